//! The names of a new project, which must suit Cargo, Rust and Kubernetes alike.

use anyhow::{Result, ensure};

/// Rust's keywords, the names that Cargo refuses, and the project's own dependencies.
const TAKEN_NAMES: &str = "\
    abstract alloc as async await become box break build const continue core crate default deps do \
    dyn else enum examples extern false final fn for gen if impl in incremental k8s-openapi kube \
    let loop macro match mod move mut override priv proc-macro pub ref return schemars self serde \
    serde-json static std struct super test tokio trait trimtab-api trimtab-controllers \
    trimtab-runtime trimtab-testenv true try type typeof unsafe unsized use virtual where while \
    yield";
/// What the code that `#[derive(CustomResource)]` writes relies on.
const TAKEN_KINDS: &str =
    "Box Clone Debug Default Err None Ok Option PartialEq Result S Self Some String Vec";
/// What a kind's module cannot be called, beside the taken names.
const TAKEN_MODULES: &str = "api clippy controller main rustfmt webhook";
/// A longer kind goes by an alias in the code, so that no line has to be wrapped.
const LONGEST_TYPE: usize = 18;
pub const ALIAS: &str = "Resource";
/// rustfmt wraps the attribute of a longer group.
const LONGEST_UNWRAPPED_GROUP: usize = 81;

/// The words that the templates use, with their values.
pub type Words = Vec<(&'static str, String)>;

pub struct Package<'a> {
    name: &'a str,
    /// The name of its library.
    library: String,
}

/// A custom resource.
pub struct Resource<'a> {
    pub group: &'a str,
    pub kind: &'a str,
    pub version: &'a str,
    /// The name of its modules.
    pub module: String,
}

fn is_among(list: &str, word: &str) -> bool {
    list.split(' ').any(|taken| taken == word)
}

fn is_label(text: &str) -> bool {
    let fits = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    (1..=63).contains(&text.len())
        && text.chars().all(fits)
        && !text.starts_with('-')
        && !text.ends_with('-')
}

fn is_name(text: &str) -> bool {
    is_label(text) && text.starts_with(|c: char| c.is_ascii_lowercase())
}

impl<'a> Package<'a> {
    pub fn new(name: &'a str) -> Result<Self> {
        ensure!(
            is_name(name) && name.len() <= 50,
            "the name {name:?} must be at most 50 lower-case letters, digits and dashes, \
             and begin with a letter"
        );
        // Rust warns of a library with two underscores in a row.
        let parts: Vec<_> = name.split('-').filter(|part| !part.is_empty()).collect();
        ensure!(
            !is_among(TAKEN_NAMES, &parts.join("-")),
            "the name {name:?} is taken by Rust, Cargo or a dependency"
        );
        let library = parts.join("_");
        Ok(Self { name, library })
    }

    pub fn words(&self) -> Words {
        let Self { name, library } = self;
        let library_table = if name.contains("--") {
            format!("[lib]\nname = \"{library}\"\n\n")
        } else {
            String::new()
        };
        vec![
            ("name", (*name).into()),
            ("crate", library.clone()),
            ("library-table", library_table),
        ]
    }
}

impl<'a> Resource<'a> {
    pub fn new(group: &'a str, kind: &'a str, version: &'a str) -> Result<Self> {
        ensure!(
            group.contains('.') && group.split('.').all(is_label) && group.len() <= 100,
            "--group: {group:?} must be a lower-case domain name with a dot, \
             such as shop.example.com"
        );
        let is_under = |domain| format!(".{group}").ends_with(&format!(".{domain}"));
        ensure!(
            !is_under("k8s.io") && !is_under("kubernetes.io"),
            "--group: {group:?} belongs to the Kubernetes project; use a domain of your own"
        );
        let is_type_name = kind.starts_with(|c: char| c.is_ascii_uppercase())
            && is_name(&kind.to_lowercase())
            && !kind.contains('-');
        ensure!(
            is_type_name && kind.len() <= 50,
            "--kind: {kind:?} must be at most 50 letters and digits, \
             and begin with a capital, such as Shop"
        );
        ensure!(
            !is_among(TAKEN_KINDS, kind),
            "--kind: {kind:?} is taken by Rust, or by the code that kube derives"
        );
        ensure!(
            is_name(version),
            "--version: {version:?} must be lower-case letters and digits, such as v1alpha1"
        );
        let mut module = kind.to_lowercase();
        if is_among(TAKEN_NAMES, &module) || is_among(TAKEN_MODULES, &module) {
            module += "_kind";
        }
        Ok(Self {
            group,
            kind,
            version,
            module,
        })
    }

    pub fn is_long(&self) -> bool {
        self.kind.len() > LONGEST_TYPE
    }

    /// The words for `template`, in which the kind must not clash with another name.
    pub fn words(&self, template: &str) -> Words {
        let Self { group, kind, .. } = *self;
        let code = template.lines().filter(|line| !line.contains("//"));
        let mut names = code.flat_map(|line| line.split(|c: char| !c.is_ascii_alphanumeric()));
        let (type_name, import) = if self.is_long() || names.any(|name| name == kind) {
            (ALIAS, format!("{kind} as {ALIAS}"))
        } else {
            (kind, kind.into())
        };
        let group_argument = if group.len() > LONGEST_UNWRAPPED_GROUP {
            format!("\n    group = \"{group}\"\n")
        } else {
            format!("group = \"{group}\"")
        };
        vec![
            ("group", group.into()),
            ("group-argument", group_argument),
            ("Kind", kind.into()),
            ("kind", kind.to_lowercase()),
            ("module", self.module.clone()),
            ("Type", type_name.into()),
            ("import", import),
            ("version", self.version.into()),
        ]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(name: &str, group: &str, kind: &str, version: &str) -> Result<()> {
        Package::new(name)?;
        Resource::new(group, kind, version).map(drop)
    }

    #[test]
    fn a_name_that_would_not_build_or_install_is_refused_with_the_reason() {
        for ([name, group, kind, version], reason) in [
            (["Shop", "a.b", "Shop", "v1"], "lower-case letters"),
            (["1shop", "a.b", "Shop", "v1"], "begin with a letter"),
            (["", "a.b", "Shop", "v1"], "the name"),
            (["test", "a.b", "Shop", "v1"], "is taken"),
            (["shop", "nodot", "Shop", "v1"], "with a dot"),
            (["shop", "a\".b", "Shop", "v1"], "--group"),
            (["shop", "x.k8s.io", "Shop", "v1"], "belongs to"),
            (["shop", "a.b", "shop", "v1"], "a capital"),
            (["shop", "a.b", "My-Shop", "v1"], "--kind"),
            (["shop", "a.b", "Option", "v1"], "taken by Rust"),
            (["shop", "a.b", "S", "v1"], "kube derives"),
            (["shop", "a.b", "Shop", "V1"], "--version"),
        ] {
            let error = check(name, group, kind, version).unwrap_err().to_string();
            assert!(error.contains(reason), "{error}");
        }
        assert!(check("shop-2", "x-k8s.io", "HTTPRoute2", "v1beta1").is_ok());
    }
}
