//! `--help` and `--version`.

use super::table::SECTIONS;
use super::{Flag, FlagType, Support};
use crate::version::{KUBERNETES, TRIMTAB};

/// The flags' part of `--help`, with a subcommand's `extra` flags first. The caller puts its usage
/// line above.
pub fn help(extra: &[Flag]) -> String {
    let mut sections = Vec::new();
    if !extra.is_empty() {
        sections.push(section("Command", extra));
    }
    for (title, flags) in SECTIONS {
        sections.push(section(title, flags));
    }
    sections.join("\n")
}

fn section(title: &str, flags: &[Flag]) -> String {
    let entries: String = flags.iter().map(entry).collect();
    format!("{title} flags:\n{entries}")
}

fn entry(flag: &Flag) -> String {
    let short = flag
        .short
        .map_or("    ".to_owned(), |letter| format!("-{letter}, "));
    let value = match flag.kind {
        FlagType::Bool => "",
        FlagType::Version => "[=raw]",
        FlagType::Int32 | FlagType::Int | FlagType::Level => " INTEGER",
        FlagType::Float => " NUMBER",
        FlagType::Duration => " DURATION",
        FlagType::Quantity => " QUANTITY",
        FlagType::Ip => " ADDRESS",
        FlagType::Text | FlagType::Repeated => " TEXT",
        FlagType::List => " LIST",
    };
    let default = match flag.default {
        "" | "false" | "0" | "0s" => String::new(),
        default => format!(" (default {default})"),
    };
    let support = match flag.support {
        Support::Honoured => String::new(),
        Support::NoEffect(reason) => format!("          No effect: {reason}\n"),
    };
    format!(
        "  {short}--{}{value}\n          {}{default}\n{support}",
        flag.name, flag.help
    )
}

/// The line that `--version` prints, or `--version=raw`.
pub fn version(raw: bool) -> String {
    use std::env::consts::{ARCH, OS};
    if raw {
        let git_version = format!(r#"GitVersion:"{KUBERNETES}+trimtab.{TRIMTAB}""#);
        format!(r#"version.Info{{Major:"1", Minor:"37", {git_version}, Platform:"{OS}/{ARCH}"}}"#)
    } else {
        format!("trimtab {TRIMTAB} (Kubernetes {KUBERNETES})")
    }
}
