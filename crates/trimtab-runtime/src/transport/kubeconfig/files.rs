//! Reads and merges kubeconfig files. An entry gets its type only when it is used, so that a
//! mistake in one does not stop the others.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value};
use serde_saphyr::DuplicateKeyPolicy;
use trimtab_api::ErrorMessage;

type Fields = Map<String, Value>;

/// The fields whose paths are relative to the file that holds them.
const PATHS: [&str; 4] = [
    "certificate-authority",
    "client-certificate",
    "client-key",
    "tokenFile",
];

/// The first file that sets the current context, or that has an entry of some name, wins.
#[derive(Default)]
pub(in crate::transport) struct Merged {
    pub(super) current_context: Option<String>,
    pub(super) contexts: Entries,
    pub(super) clusters: Entries,
    pub(super) users: Entries,
}

#[derive(Default)]
pub(super) struct Entries(BTreeMap<String, Fields>);

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Document {
    current_context: Option<String>,
    contexts: Option<Vec<Fields>>,
    clusters: Option<Vec<Fields>>,
    users: Option<Vec<Fields>>,
}

impl Merged {
    /// Adds what the file has that the earlier ones do not.
    pub fn add(&mut self, path: &Path) -> Result<(), ErrorMessage> {
        let text = std::fs::read(path).map_err(ErrorMessage::of)?;
        let path = std::path::absolute(path).map_err(ErrorMessage::of)?;
        let folder = path.parent().unwrap_or(&path);
        Ok(self.add_text(&text, folder, ToString::to_string)?)
    }

    pub fn has_current_context(&self) -> bool {
        self.current_context.is_some()
    }

    /// As [`add`](Self::add), for the text of a file in `folder`. `describe` words a fault in its
    /// YAML.
    pub fn add_text(
        &mut self,
        mut text: &[u8],
        folder: &Path,
        describe: fn(&serde_saphyr::Error) -> String,
    ) -> Result<(), String> {
        // A snippet quotes the lines around a fault, which may hold a key or a token.
        let options = serde_saphyr::options! {
            duplicate_keys: DuplicateKeyPolicy::LastWins,
            with_snippet: false,
        };
        for document in serde_saphyr::read_with_options(&mut text, options) {
            let document: Value = document.map_err(|error| describe(&error))?;
            let document: Option<Document> = typed(document)?;
            let document = document.unwrap_or_default();
            if self.current_context.is_none() {
                self.current_context = document.current_context.filter(|name| !name.is_empty());
            }
            self.contexts.add("context", document.contexts, folder)?;
            self.clusters.add("cluster", document.clusters, folder)?;
            self.users.add("user", document.users, folder)?;
        }
        Ok(())
    }
}

impl Entries {
    pub fn get<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, String> {
        let fields = self.0.get(name).cloned();
        let entry = fields.map(|fields| typed(fields.into())).transpose();
        entry.map_err(|cause| format!("in {name:?}, {cause}"))
    }

    pub fn contains(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// The names of the fields that an entry sets.
    pub fn fields(&self, name: &str) -> impl Iterator<Item = &str> {
        let fields = self.0.get(name).into_iter().flat_map(Fields::keys);
        fields.map(String::as_str)
    }

    /// `kind` is the key under which each item of `list` has its fields.
    fn add(&mut self, kind: &str, list: Option<Vec<Fields>>, folder: &Path) -> Result<(), String> {
        let mut names = BTreeSet::new();
        for mut item in list.unwrap_or_default() {
            let name: Option<String> = typed(item.remove("name").unwrap_or_default())
                .map_err(|_| format!("the name of a {kind} is not text; put it in quotes"))?;
            let name = name.unwrap_or_default();
            if !names.insert(name.clone()) {
                return Err(format!("two {kind}s have the name {name:?}"));
            }
            let fields: Option<Fields> = typed(item.remove(kind).unwrap_or_default())
                .map_err(|_| format!("the {kind} {name:?} is not a map"))?;
            let mut fields = fields.unwrap_or_default();
            normalize(&mut fields, folder);
            self.0.entry(name).or_insert(fields);
        }
        Ok(())
    }
}

/// Drops the fields that are empty, makes paths absolute, and joins the lines of base64.
fn normalize(fields: &mut Fields, folder: &Path) {
    fields.retain(|_, value| !value.is_null() && *value != "");
    for (name, value) in fields {
        // A command without a slash is looked for in `PATH`.
        let is_path =
            |text: &str| PATHS.contains(&name.as_str()) || name == "command" && text.contains('/');
        match value {
            Value::Object(exec) if name == "exec" => normalize(exec, folder),
            Value::String(text) if is_path(text) => {
                *text = folder.join(&text).to_string_lossy().into();
            }
            Value::String(text) if name.ends_with("-data") => text.retain(|c| !c.is_whitespace()),
            _ => {}
        }
    }
}

/// Its error names the field but not the value, which may be a secret.
fn typed<T: DeserializeOwned>(value: Value) -> Result<T, String> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let cause = error.inner().to_string();
        let place = match error.path().iter().next() {
            Some(_) => error.path().to_string(),
            None => "the contents".into(),
        };
        match cause.rsplit_once(", expected ") {
            Some((_, expected)) => format!("{place} must be {expected}"),
            None => format!("{place}: {cause}"),
        }
    })
}
