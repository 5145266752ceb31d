//! The files and lines that make a project, a kind and a webhook.
//!
//! What comes out must be as rustfmt would lay it out, whatever the length of the names. A test
//! tries every length.

use anyhow::Result;

use super::{
    changes::Changes,
    markers::{add_line, add_module},
    names::{ALIAS, Resource, Words},
};

/// The root of the project's tests.
pub const TESTS: &str = "tests/operator/main.rs";
const API: &str = "src/api.rs";
const CONTROLLERS: &str = "src/controller.rs";
const WEBHOOKS: &str = "src/webhook.rs";

/// The path and template of each file that belongs to no kind.
const FRAME: &[(&str, &str)] = &[
    (".gitignore", "/target\n"),
    ("Cargo.toml", include_str!("template/Cargo.toml.in")),
    ("README.md", include_str!("template/README.md.in")),
    (
        "src/lib.rs",
        "pub mod api;\npub mod controller;\npub mod webhook;\n",
    ),
    ("src/main.rs", include_str!("template/main.rs.in")),
    (API, include_str!("template/api.rs.in")),
    (CONTROLLERS, include_str!("template/controller.rs.in")),
    (WEBHOOKS, include_str!("template/webhook.rs.in")),
    (TESTS, include_str!("template/tests.rs.in")),
];
const KIND_TEST: &str = include_str!("template/kind/test.rs.in");

/// An added webhook reads no field, since its user may have changed them all.
#[derive(Debug, Clone, Copy)]
pub enum Webhook {
    /// That of a new project, which judges the sample's fields.
    First,
    Validating,
    Defaulting,
}

pub fn project(changes: &mut Changes, mut words: Words, resource: &Resource) -> Result<()> {
    words.extend(resource.words(""));
    for (path, template) in FRAME {
        changes.create(path, fill(template, &words)?)?;
    }
    let test = [KIND_TEST, include_str!("template/webhook/first_test.rs.in")].concat();
    kind(changes, resource, "", Some(&test))?;
    webhook(changes, resource, Webhook::First)
}

/// Its children have the kind in their name, since objects of two kinds may have the same one.
pub fn further_kind(changes: &mut Changes, resource: &Resource, with_test: bool) -> Result<()> {
    let suffix = format!("-{}", resource.kind.to_lowercase());
    kind(changes, resource, &suffix, with_test.then_some(KIND_TEST))
}

fn kind(
    changes: &mut Changes,
    resource: &Resource,
    child_suffix: &str,
    test: Option<&str>,
) -> Result<()> {
    let Resource { module, kind, .. } = resource;
    let child_name = match child_suffix {
        "" => "owner.meta.name()".into(),
        suffix => format!("format!(\"{{}}{suffix}\", owner.meta.name())"),
    };
    let render = |template: &str| {
        let mut words = resource.words(template);
        words.push(("child-name", child_name.clone()));
        words.push(("child-suffix", child_suffix.into()));
        fill(template, &words)
    };

    let mut api = render(include_str!("template/kind/api.rs.in"))?;
    let mut type_name = *kind;
    if resource.is_long() {
        api += &format!("\npub type {ALIAS} = {kind};\n");
        type_name = ALIAS;
    }
    submodule(changes, API, module, api)?;
    let crd = format!("{module}::{type_name}::crd(),");
    changes.edit(API, |text| add_line(text, "CRDs", &crd))?;

    let controller = render(include_str!("template/kind/controller.rs.in"))?;
    submodule(changes, CONTROLLERS, module, controller)?;
    let call = format!("{module}::add_to(manager);");
    changes.edit(CONTROLLERS, |text| add_line(text, "controllers", &call))?;

    match test {
        Some(test) => submodule(changes, TESTS, module, render(test)?),
        None => Ok(()),
    }
}

pub fn webhook(changes: &mut Changes, resource: &Resource, webhook: Webhook) -> Result<()> {
    let (suffix, template) = match webhook {
        Webhook::First => ("", include_str!("template/webhook/first.rs.in")),
        Webhook::Validating => ("", include_str!("template/webhook/validating.rs.in")),
        Webhook::Defaulting => (
            "_defaults",
            include_str!("template/webhook/defaulting.rs.in"),
        ),
    };
    let module = format!("{}{suffix}", resource.module);
    let code = fill(template, &resource.words(template))?;
    submodule(changes, WEBHOOKS, &module, code)?;
    let call = format!("all = {module}::add_to(all);");
    changes.edit(WEBHOOKS, |text| add_line(text, "webhooks", &call))
}

/// Makes a module's file, and declares it in the file `parent`.
fn submodule(changes: &mut Changes, parent: &str, name: &str, code: String) -> Result<()> {
    let (folder, visibility) = match parent.strip_suffix("/main.rs") {
        Some(folder) => (folder, ""),
        None => (parent.trim_end_matches(".rs"), "pub "),
    };
    changes.create(&format!("{folder}/{name}.rs"), code)?;
    changes.edit(parent, |text| add_module(text, visibility, name))
}

/// Replaces each `@word@` by its value. It takes one pass, so an `@` in a value is left alone.
fn fill(template: &str, words: &Words) -> Result<String> {
    let mut filled = String::new();
    for (position, part) in template.split('@').enumerate() {
        let is_placeholder = position % 2 == 1;
        filled += match words.iter().find(|(word, _)| *word == part) {
            Some((_, value)) if is_placeholder => value,
            None if is_placeholder => anyhow::bail!("a template has the unknown word {part:?}"),
            _ => part,
        };
    }
    Ok(filled)
}
