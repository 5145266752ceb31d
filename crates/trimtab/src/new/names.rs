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
    "Box Clone Debug Default Err None Ok Option PartialEq Result Self Some String Vec";

pub struct Names<'a> {
    name: &'a str,
    group: &'a str,
    kind: &'a str,
    version: &'a str,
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

impl<'a> Names<'a> {
    pub fn new(name: &'a str, group: &'a str, kind: &'a str, version: &'a str) -> Result<Self> {
        let is_among = |list: &str, word| list.split(' ').any(|taken| taken == word);
        ensure!(
            is_name(name) && name.len() <= 50,
            "the name {name:?} must be at most 50 lower-case letters, digits and dashes, \
             and begin with a letter"
        );
        ensure!(
            !is_among(TAKEN_NAMES, name),
            "the name {name:?} is taken by Rust, Cargo or a dependency"
        );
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
            "--kind: {kind:?} is taken by Rust"
        );
        ensure!(
            is_name(version),
            "--version: {version:?} must be lower-case letters and digits, such as v1alpha1"
        );
        Ok(Self {
            name,
            group,
            kind,
            version,
        })
    }

    /// The words that the templates use.
    pub fn words(&self) -> Vec<(&'static str, String)> {
        vec![
            ("name", self.name.into()),
            ("crate", self.name.replace('-', "_")),
            ("group", self.group.into()),
            ("Kind", self.kind.into()),
            ("kind", self.kind.to_lowercase()),
            ("version", self.version.into()),
        ]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
            (["shop", "a.b", "Shop", "V1"], "--version"),
        ] {
            let error = Names::new(name, group, kind, version)
                .err()
                .unwrap()
                .to_string();
            assert!(error.contains(reason), "{error}");
        }
        assert!(Names::new("shop-2", "x-k8s.io", "HTTPRoute2", "v1beta1").is_ok());
    }
}
