//! `trimtab image`: one program as an OCI image, made without a container engine or a registry.

mod archive;
mod program;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use self::archive::{Entry, Tree};
use self::program::Program;
use crate::text::print;

const PROGRAM_FOLDER: &str = "usr/local/bin";

/// Pack a Linux program, by default this one, as an OCI image
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The program. Its shared libraries are packed too
    program: Option<PathBuf>,
    /// The image's full name, such as registry.example.com/shop:1
    #[arg(long, value_name = "HOST/NAME:TAG")]
    tag: String,
    /// The archive to write
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
    /// The id of the user, and of the group, that the program runs as
    #[arg(long, value_name = "ID", default_value_t = 65532)]
    user: u32,
    /// The arguments that the program gets if a container names none
    #[arg(last = true)]
    arguments: Vec<String>,
}

pub fn run(args: &Args) -> Result<()> {
    let version = version_of(&args.tag)?;
    let (program, name) = match &args.program {
        Some(path) => (Program::read(path)?, file_name(path)?),
        None => {
            let path = std::env::current_exe().context("cannot find this program's file")?;
            (Program::read(&path)?, "trimtab")
        }
    };
    let mut config = json!({
        "Entrypoint": [format!("/{PROGRAM_FOLDER}/{name}")],
        "Env": environment(&program),
        "User": format!("{0}:{0}", args.user),
    });
    if !args.arguments.is_empty() {
        config["Cmd"] = json!(args.arguments);
    }
    let architecture = program.architecture;
    let mut files = files(program, name);
    if args.program.is_none() {
        // The command of kubeadm's static pod.
        let alias = format!("{PROGRAM_FOLDER}/kube-controller-manager");
        files.add(&alias, Entry::Link(name.into()));
    }
    let image = archive::Image {
        name: &args.tag,
        version,
        architecture,
        config,
        files,
    };
    let output = args.output.display();
    let (bytes, digest) = image.pack()?;
    std::fs::write(&args.output, bytes).with_context(|| format!("cannot write {output}"))?;
    print(&format!("Wrote {output}: {}@{digest}", args.tag));
    Ok(())
}

fn file_name(path: &Path) -> Result<&str> {
    let name = path.file_name().and_then(|name| name.to_str());
    name.with_context(|| format!("{path:?} has no file name in UTF-8"))
}

/// The part after the last colon. A runtime stores an imported image under exactly its name, but
/// looks for a short name under a default host. So the host is required.
fn version_of(name: &str) -> Result<&str> {
    let (host, rest) = name.split_once('/').unwrap_or_default();
    let (path, version) = rest.split_once(':').unwrap_or_default();
    let is_word = |text: &str, signs: &str| {
        text.starts_with(|it: char| it.is_ascii_alphanumeric())
            && text
                .chars()
                .all(|it| it.is_ascii_alphanumeric() || signs.contains(it))
    };
    let is_host = is_word(host, ".:-") && (host == "localhost" || host.contains(['.', ':']));
    let is_path = path.split('/').all(|part| is_word(part, "._-"))
        && !path.contains(|it: char| it.is_ascii_uppercase());
    ensure!(
        is_host && is_path && is_word(version, "._-"),
        "--tag: {name:?} is not a host, a lower-case name and a tag, such as localhost/shop:1"
    );
    Ok(version)
}

fn environment(program: &Program) -> Vec<String> {
    let mut variables = vec![format!("PATH=/{PROGRAM_FOLDER}")];
    // The image has no loader's cache, which says on this machine where the libraries are.
    let folders: BTreeSet<_> = program
        .libraries
        .iter()
        .filter_map(|(path, _)| Some(path.rsplit_once('/')?.0))
        .collect();
    if !folders.is_empty() {
        let folders = Vec::from_iter(folders).join(":");
        variables.push(format!("LD_LIBRARY_PATH={folders}"));
    }
    variables
}

fn files(program: Program, name: &str) -> Tree {
    let mut tree = Tree::default();
    let path = format!("{PROGRAM_FOLDER}/{name}");
    tree.add(&path, Entry::Program(program.bytes));
    for (path, bytes) in program.libraries {
        tree.add(path.trim_start_matches('/'), Entry::Program(bytes));
    }
    // The two sources of host names that a static glibc has built in.
    let sources = b"hosts: files dns\n".to_vec();
    tree.add("etc/nsswitch.conf", Entry::File(sources));
    tree.add("tmp", Entry::SharedFolder);
    tree
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_needs_a_host_and_a_tag() {
        for (name, expected) in [
            ("localhost/shop:1", Some("1")),
            ("example.com:5000/team/shop:v1.2-RC_1", Some("v1.2-RC_1")),
            ("shop:1", None),
            ("team/shop:1", None),
            ("localhost/shop", None),
            ("localhost:5000/shop", None),
            ("localhost/shop:", None),
            ("localhost/Shop:1", None),
            ("localhost//shop:1", None),
            ("localhost/shop@sha256:00", None),
            ("https://example.com/shop:1", None),
            ("", None),
        ] {
            assert_eq!(version_of(name).ok(), expected, "{name}");
        }
    }
}
