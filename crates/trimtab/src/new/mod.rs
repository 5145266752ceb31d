//! `trimtab new`: the project of a new operator, and additions to it.

mod changes;
mod existing;
mod markers;
mod names;
mod parts;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use self::{
    changes::Changes,
    existing::Project,
    names::{Package, Resource},
    parts::Webhook,
};
use crate::text::print;

const DEFAULT_VERSION: &str = "v1";

/// Write the project of a new operator, or add a kind or a webhook to one
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The project's folder, whose last part is its name, such as shop-operator. With --add, the
    /// default is the current folder
    #[arg(required_unless_present = "add")]
    name: Option<PathBuf>,
    /// Add this to a project that exists. Nothing that is there is overwritten
    #[arg(long, value_name = "WHAT", conflicts_with_all = ["trimtab_git", "trimtab_path"])]
    add: Option<Addition>,
    /// The API group of the custom resource, such as shop.example.com. With --add, the default is
    /// the project's
    #[arg(long, required_unless_present = "add")]
    group: Option<String>,
    /// The kind, such as Shop
    #[arg(long)]
    kind: String,
    /// The API version [default: v1]
    #[arg(long)]
    version: Option<String>,
    /// Take trimtab's crates from this git repository
    #[arg(long, value_name = "URL", conflicts_with = "trimtab_path")]
    trimtab_git: Option<String>,
    /// Take them from this checkout. The default is the one that this program was built from
    #[arg(long, value_name = "DIR")]
    trimtab_path: Option<PathBuf>,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum Addition {
    /// A custom resource, with its controller and tests
    #[value(alias = "api")]
    Kind,
    /// A validating webhook for one of the project's kinds
    #[value(alias = "validating-webhook")]
    Webhook,
    /// A defaulting webhook for one of the project's kinds
    DefaultingWebhook,
}

pub fn run(args: &Args) -> Result<()> {
    print(&write(args)?);
    Ok(())
}

/// Gives what to tell the user.
fn write(args: &Args) -> Result<String> {
    let folder = args.name.as_deref().unwrap_or(Path::new("."));
    let mut changes = Changes::new(folder);
    let Some(addition) = args.add else {
        plan_project(args, folder, &mut changes)?;
        changes.commit()?;
        let folder = folder.display();
        return Ok(format!(
            "Wrote {folder}. To go on, run `cargo test` there and read its README.md."
        ));
    };
    let project = Project::read(folder)?;
    match addition {
        Addition::Kind => plan_kind(args, &project, &mut changes),
        Addition::Webhook => plan_webhook(args, &project, Webhook::Validating, &mut changes),
        Addition::DefaultingWebhook => {
            plan_webhook(args, &project, Webhook::Defaulting, &mut changes)
        }
    }
    .context("nothing was changed")?;
    changes.commit()?;
    Ok(format!("In {}:\n{}", folder.display(), changes.summary()))
}

fn plan_project(args: &Args, folder: &Path, changes: &mut Changes) -> Result<()> {
    let name = folder.file_name().and_then(|name| name.to_str());
    let package = Package::new(name.unwrap_or_default())?;
    let group = args.group.as_deref().unwrap_or_default();
    let version = args.version.as_deref().unwrap_or(DEFAULT_VERSION);
    let resource = Resource::new(group, &args.kind, version)?;
    let mut words = package.words();
    for package in ["trimtab-runtime", "trimtab-testenv"] {
        words.push((package, source(args, package)?));
    }
    check_is_empty(folder)?;
    parts::project(changes, words, &resource)
}

fn plan_kind(args: &Args, project: &Project, changes: &mut Changes) -> Result<()> {
    let group = match &args.group {
        Some(group) => group,
        None => project.only_group()?,
    };
    let version = args.version.as_deref().unwrap_or(DEFAULT_VERSION);
    let resource = Resource::new(group, &args.kind, version)?;
    project.check_lacks(&args.kind)?;
    parts::further_kind(changes, &resource, project.has_tests)
}

fn plan_webhook(
    args: &Args,
    project: &Project,
    webhook: Webhook,
    changes: &mut Changes,
) -> Result<()> {
    let resource = project.resource(&args.kind)?;
    for (flag, given, actual) in [
        ("--group", &args.group, resource.group),
        ("--version", &args.version, resource.version),
    ] {
        ensure!(
            given.as_ref().is_none_or(|given| given == actual),
            "{flag}: that of {} is {actual}",
            resource.kind
        );
    }
    parts::webhook(changes, &resource, webhook)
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
