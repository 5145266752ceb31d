//! `trimtab new`: the project of a new operator.

mod names;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use self::names::Names;
use crate::text::print;

/// Each file's path and template.
const FILES: &[(&str, &str)] = &[
    (".gitignore", "/target\n"),
    ("Cargo.toml", include_str!("template/Cargo.toml.in")),
    ("README.md", include_str!("template/README.md.in")),
    ("src/api.rs", include_str!("template/api.rs.in")),
    (
        "src/controller.rs",
        include_str!("template/controller.rs.in"),
    ),
    (
        "src/lib.rs",
        "pub mod api;\npub mod controller;\npub mod manifests;\npub mod webhook;\n",
    ),
    ("src/main.rs", include_str!("template/main.rs.in")),
    ("src/manifests.rs", include_str!("template/manifests.rs.in")),
    ("src/webhook.rs", include_str!("template/webhook.rs.in")),
    ("tests/cluster.rs", include_str!("template/cluster.rs.in")),
];

/// Write the project of a new operator
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The project's folder, whose last part is its name, such as shop-operator
    name: PathBuf,
    /// The API group of its custom resource, such as shop.example.com
    #[arg(long)]
    group: String,
    /// The kind, such as Shop
    #[arg(long)]
    kind: String,
    /// The API version
    #[arg(long, default_value = "v1")]
    version: String,
    /// Take trimtab's crates from this git repository
    #[arg(long, value_name = "URL", conflicts_with = "trimtab_path")]
    trimtab_git: Option<String>,
    /// Take them from this checkout. The default is the one that this program was built from
    #[arg(long, value_name = "DIR")]
    trimtab_path: Option<PathBuf>,
}

pub fn run(args: &Args) -> Result<()> {
    let folder = &args.name;
    let name = folder
        .file_name()
        .and_then(|name| name.to_str())
        .unwrap_or_default();
    let names = Names::new(name, &args.group, &args.kind, &args.version)?;
    let mut words = names.words();
    for package in ["trimtab-runtime", "trimtab-testenv"] {
        words.push((package, source(args, package)?));
    }
    check_is_empty(folder)?;
    for (path, template) in FILES {
        let path = folder.join(path);
        write(&path, &fill(template, &words))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    print(&format!(
        "Wrote {}. To go on, run `cargo test` there and read its README.md.",
        folder.display()
    ));
    Ok(())
}

/// A folder that does not exist yet passes too.
fn check_is_empty(folder: &Path) -> Result<()> {
    let name = folder.display();
    match std::fs::read_dir(folder) {
        Ok(mut entries) => ensure!(
            entries.next().is_none(),
            "{name} is not empty; choose another name, or empty it"
        ),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => {}
        Err(error) => bail!("cannot use {name}: {error}"),
    }
    Ok(())
}

fn write(path: &Path, text: &str) -> std::io::Result<()> {
    if let Some(folder) = path.parent() {
        std::fs::create_dir_all(folder)?;
    }
    std::fs::write(path, text)
}

/// The inside of a dependency's table in Cargo.toml.
fn source(args: &Args, package: &str) -> Result<String> {
    let quoted = |text: &str| serde_json::Value::from(text).to_string();
    if let Some(url) = &args.trimtab_git {
        ensure!(
            url.contains("://"),
            "--trimtab-git: {url:?} is not a URL, such as https://... or file://..."
        );
        return Ok(format!("git = {}", quoted(url)));
    }
    let own = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let checkout = args.trimtab_path.as_ref().unwrap_or(&own);
    if let Ok(folder) = checkout.join("crates").join(package).canonicalize()
        && folder.join("Cargo.toml").exists()
    {
        return Ok(format!("path = {}", quoted(&folder.to_string_lossy())));
    }
    if let Some(given) = &args.trimtab_path {
        bail!(
            "--trimtab-path: {} is no checkout of trimtab",
            given.display()
        );
    }
    bail!("say where trimtab's crates are, with --trimtab-git URL or --trimtab-path DIR")
}

/// Replaces each `@word@` by its value. It takes one pass, so an `@` in a value is left alone.
fn fill(template: &str, words: &[(&str, String)]) -> String {
    let mut filled = String::new();
    for (position, part) in template.split('@').enumerate() {
        let is_placeholder = position % 2 == 1;
        match words.iter().find(|(word, _)| *word == part) {
            Some((_, value)) if is_placeholder => filled += value,
            _ => filled += part,
        }
    }
    filled
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_word_of_the_templates_has_a_value() {
        let words = Names::new("shop", "example.com", "Shop", "v1")
            .unwrap()
            .words();
        for word in FILES
            .iter()
            .flat_map(|(_, template)| template.split('@').skip(1).step_by(2))
        {
            assert!(
                word.starts_with("trimtab-") || words.iter().any(|(known, _)| *known == word),
                "{word}"
            );
        }
    }
}
