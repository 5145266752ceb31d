//! Reads manifests as kubectl does.

mod lines;

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::Value;

pub use self::lines::Source;
use crate::json::text;

#[derive(Debug)]
pub struct Manifest {
    /// The file and the place in it, for messages.
    pub origin: String,
    pub source: Source,
    pub object: Value,
}

impl Manifest {
    /// The file and the line of a field, as in `app.yaml:12`. The empty field is the object itself.
    pub fn place(&self, field: &str) -> String {
        match self.source.line_of(field) {
            Some(line) => format!("{}:{line}", self.source.file),
            None => self.origin.clone(),
        }
    }
}

/// The objects in these files, and in the files of these folders.
pub fn read_all(paths: &[PathBuf]) -> Result<Vec<Manifest>> {
    read_to_depth(paths, 0)
}

/// As [`read_all`], with the folders within folders.
pub fn read_recursively(paths: &[PathBuf]) -> Result<Vec<Manifest>> {
    read_to_depth(paths, usize::MAX)
}

fn read_to_depth(paths: &[PathBuf], depth: usize) -> Result<Vec<Manifest>> {
    let mut all = Vec::new();
    for path in paths {
        let before = all.len();
        let files = files_in(path, depth);
        for file in files.with_context(|| format!("cannot read {}", path.display()))? {
            let name = file.display().to_string();
            let bytes = read(&file).with_context(|| format!("cannot read {name}"))?;
            all.extend(parse(&name, &bytes)?);
        }
        ensure!(all.len() > before, "{} holds no objects", path.display());
    }
    Ok(all)
}

/// The first document of a file that holds no objects, such as a kubeconfig.
pub fn read_document(file: &Path) -> Result<Value> {
    let text = decode(&std::fs::read(file)?)?;
    let first = documents(&text)?.into_iter().find(|it| !it.is_null());
    first.context("it is empty")
}

fn files_in(path: &Path, depth: usize) -> std::io::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let mut files = Vec::new();
    for entry in path.read_dir()? {
        let entry = entry?;
        let file = entry.path();
        // A link to a folder is not followed, since it may lead in a circle.
        if depth > 0 && entry.file_type()?.is_dir() {
            files.extend(files_in(&file, depth - 1)?);
        }
        let extension = file.extension().and_then(|extension| extension.to_str());
        if file.is_file() && matches!(extension, Some("yaml" | "yml" | "json")) {
            files.push(file);
        }
    }
    files.sort();
    Ok(files)
}

fn read(file: &Path) -> std::io::Result<Vec<u8>> {
    if file != "-" {
        return std::fs::read(file);
    }
    let mut bytes = Vec::new();
    std::io::stdin().read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn parse(name: &str, bytes: &[u8]) -> Result<Vec<Manifest>> {
    let text = decode(bytes).with_context(|| name.to_owned())?;
    let mut documents = documents(&text).with_context(|| name.to_owned())?;
    let whole = Source {
        file: name.into(),
        text: text.into(),
        ..Source::default()
    };
    documents.retain(|document| !document.is_null());
    let several = documents.len() > 1;
    let mut all = Vec::new();
    for (index, document) in documents.into_iter().enumerate() {
        let origin = if several {
            format!("{name}, document {}", index + 1)
        } else {
            name.into()
        };
        let source = Source {
            document: index,
            ..whole.clone()
        };
        flatten(origin, source, document, &mut all)?;
    }
    Ok(all)
}

fn decode(bytes: &[u8]) -> Result<String> {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let (pairs, rest) = bytes.as_chunks();
        let units: Vec<_> = pairs.iter().copied().map(unit).collect();
        match String::from_utf16(&units) {
            Ok(text) if rest.is_empty() => Ok(text),
            _ => bail!("it begins as UTF-16 but is not"),
        }
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => {
            str::from_utf8(rest).map(Into::into).map_err(|error| {
                let line = rest[..error.valid_up_to()]
                    .split(|byte| *byte == b'\n')
                    .count();
                anyhow!("line {line} is not UTF-8: save the file in that encoding")
            })
        }
    }
}

fn documents(text: &str) -> Result<Vec<Value>> {
    let mut documents = json_or_yaml(text)?;
    for document in &mut documents {
        make_whole_numbers_integers(document);
    }
    Ok(documents)
}

/// kubectl sends `2.0` and `1e3` as integers, and the server takes nothing else in an integer
/// field.
fn make_whole_numbers_integers(value: &mut Value) {
    match value {
        Value::Array(items) => {
            for item in items {
                make_whole_numbers_integers(item);
            }
        }
        Value::Object(fields) => {
            for field in fields.values_mut() {
                make_whole_numbers_integers(field);
            }
        }
        Value::Number(number) if number.is_f64() => {
            if let Some(float) = number.as_f64()
                && float.fract() == 0.0
                && float.abs() < i64::MAX as f64
            {
                *number = (float as i64).into();
            }
        }
        _ => {}
    }
}

fn yaml_options() -> serde_saphyr::Options {
    // kubectl reads YAML 1.1, where `no` is false and `0644` is octal, and lets a repeated key win.
    serde_saphyr::options! {
        legacy_octal_numbers: true,
        strict_booleans: false,
        duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins,
        with_snippet: false,
        // A large chart with its CRDs is past the usual limits.
        budget: serde_saphyr::budget! {
            max_documents: 100_000,
            max_nodes: 5_000_000,
            max_events: 10_000_000,
        },
    }
}

fn json_or_yaml(text: &str) -> Result<Vec<Value>> {
    let yaml = || serde_saphyr::from_str_multiple_with_options(text, yaml_options());
    if !text.trim_start().starts_with('{') {
        return yaml().map_err(|error| anyhow!("bad YAML: {error}"));
    }
    // JSON objects may follow each other with nothing between them. A brace may also open YAML's
    // flow style.
    let json: Result<_, _> = serde_json::Deserializer::from_str(text)
        .into_iter()
        .collect();
    json.or_else(|error| yaml().map_err(|_| anyhow!("bad JSON: {error}")))
}

/// Adds the object to `all`, or its items if it is a list.
fn flatten(
    origin: String,
    source: Source,
    mut object: Value,
    all: &mut Vec<Manifest>,
) -> Result<()> {
    let line = |field: &str| {
        let line = source.line_of(field);
        line.map(|line| format!(" (line {line})"))
            .unwrap_or_default()
    };
    ensure!(
        object.is_object(),
        "{origin}: expected an object with apiVersion, kind and metadata"
    );
    let require = |field: &str| match object.pointer(&format!("/{}", field.replace('.', "/"))) {
        Some(Value::String(text)) if !text.is_empty() => Ok(()),
        None | Some(Value::Null | Value::String(_)) => {
            bail!("{origin}: {field} is missing{}", line(field))
        }
        Some(other) => {
            bail!(
                "{origin}: {field} must be a string, but reads as {other}: put it in quotes{}",
                line(field)
            )
        }
    };
    require("kind")?;
    require("apiVersion")?;
    let kind = text(&object, "/kind").to_owned();
    let is_list = kind.ends_with("List") && object.get("items").is_some();
    if !is_list {
        if text(&object, "/metadata/generateName").is_empty() {
            require("metadata.name")?;
        }
        all.push(Manifest {
            origin,
            source,
            object,
        });
        return Ok(());
    }
    let item_kind = kind.strip_suffix("List").unwrap_or_default();
    let items = match object["items"].take() {
        Value::Array(items) => items,
        Value::Null => Vec::new(),
        _ => bail!("{origin}: items must be a list{}", line("items")),
    };
    for (index, mut item) in items.into_iter().enumerate() {
        // The server leaves these out of a typed list's items.
        if item.is_object() && item["kind"].is_null() && item["apiVersion"].is_null() {
            item["kind"] = item_kind.into();
            item["apiVersion"] = object["apiVersion"].clone();
        }
        let source = Source {
            path: format!("{}.items[{index}]", source.path),
            ..source.clone()
        };
        flatten(format!("{origin}, items[{index}]"), source, item, all)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const YAML: &str = "\
# two maps
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: a
data:
  text: |
    é
    ---
--- # next
---
apiVersion: v1
kind: ConfigMap
metadata: {name: b}
...
";

    fn objects(bytes: &[u8]) -> Vec<Value> {
        parse("f", bytes)
            .unwrap()
            .into_iter()
            .map(|manifest| manifest.object)
            .collect()
    }

    #[test]
    fn every_spelling_of_the_same_objects_reads_the_same() {
        let a = json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": "a"},
            "data": {"text": "é\n---\n"},
        });
        let b = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "b"}});
        let list = |kind, items| json!({"apiVersion": "v1", "kind": kind, "items": items});
        let nested = list(
            "List",
            json!([
                a,
                list("ConfigMapList", json!([{"metadata": {"name": "b"}}]))
            ]),
        );
        for text in [
            YAML.into(),
            format!("{a:#}\n{b}"),
            format!("{a}\n---\n{b}"),
            format!("{nested:#}"),
        ] {
            for text in [text.replace('\n', "\r\n"), text] {
                let marked = format!("\u{feff}{text}");
                let utf16 = |unit: fn(u16) -> [u8; 2]| {
                    marked.encode_utf16().flat_map(unit).collect::<Vec<_>>()
                };
                for bytes in [
                    text.as_bytes(),
                    marked.as_bytes(),
                    &utf16(u16::to_le_bytes),
                    &utf16(u16::to_be_bytes),
                ] {
                    assert_eq!(objects(bytes), [a.clone(), b.clone()], "{text}");
                }
            }
        }
    }

    #[test]
    fn scalars_are_those_of_yaml_1_1() {
        for (yaml, expected) in [
            ("0644", json!(420)),
            ("0o644", json!(420)),
            ("0x10", json!(16)),
            ("1_000", json!(1000)),
            ("'0644'", json!("0644")),
            ("yes", json!(true)),
            ("Off", json!(false)),
            ("n", json!(false)),
            ("'no'", json!("no")),
            ("~", json!(null)),
            ("1.5", json!(1.5)),
            ("[2.0, 1e3, 08]", json!([2, 1000, 8])),
            ("500m", json!("500m")),
            ("12:30", json!("12:30")),
            ("2024-01-02", json!("2024-01-02")),
            ("{80: http}", json!({"80": "http"})),
            ("{a: 1, a: 2}", json!({"a": 2})),
            (
                "[&base {a: 1}, {<<: *base, b: 2}]",
                json!([{"a": 1}, {"a": 1, "b": 2}]),
            ),
        ] {
            assert_eq!(
                documents(&format!("value: {yaml}")).unwrap()[0]["value"],
                expected,
                "{yaml}"
            );
        }
    }

    #[test]
    fn a_bad_manifest_is_named_with_its_field_or_line() {
        for (bytes, expected) in [
            (
                &b"apiVersion: v1\nmetadata: {name: a}"[..],
                "f: kind is missing",
            ),
            (
                b"kind: Pod\napiVersion: v1\nmetadata: {name: 12}",
                "f: metadata.name must be a string, but reads as 12",
            ),
            (
                b"{kind: A, apiVersion: v1, metadata: {name: a}}\n---\nkind: B",
                "f, document 2: apiVersion is missing (line 3)",
            ),
            (
                b"{kind: List, apiVersion: v1, items: [{kind: A, apiVersion: v1}]}",
                "f, items[0]: metadata.name is missing",
            ),
            (b"- a", "f: expected an object"),
            (b"kind: Pod\nmetadata:\n\tname: a", "line 3"),
            (b"{\"kind\":\n\"Pod\"", "line 2"),
            (b"kind: Pod\nnote: caf\xe9", "f: line 2 is not UTF-8"),
        ] {
            let message = format!("{:#}", parse("f", bytes).unwrap_err());
            assert!(
                message.starts_with('f') && message.contains(expected),
                "{message}"
            );
        }
    }
}
