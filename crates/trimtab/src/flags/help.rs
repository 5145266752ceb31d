//! `--help` and `--version`.

use super::table::SECTIONS;
use super::{Fate, Flag, Kind};

/// The flags' part of `--help`, with a subcommand's `extra` flags first. The caller puts its usage line above.
pub fn help(extra: &[Flag]) -> String {
    let sections = [("Command", extra)]
        .into_iter()
        .chain(SECTIONS.iter().copied());
    let section = |(title, flags): (&str, &[Flag])| {
        format!(
            "{title} flags:\n{}",
            String::from_iter(flags.iter().map(entry))
        )
    };
    sections
        .filter(|(_, flags)| !flags.is_empty())
        .map(section)
        .collect::<Vec<_>>()
        .join("\n")
}

fn entry(flag: &Flag) -> String {
    let short = flag
        .short
        .map_or("    ".to_owned(), |letter| format!("-{letter}, "));
    let value = match flag.kind {
        Kind::Bool => "",
        Kind::Version => "[=raw]",
        Kind::Int32 | Kind::Int | Kind::Level => " INTEGER",
        Kind::Float => " NUMBER",
        Kind::Duration => " DURATION",
        Kind::Quantity => " QUANTITY",
        Kind::Ip => " ADDRESS",
        Kind::Text | Kind::Repeated => " TEXT",
        Kind::List => " LIST",
    };
    let default = match flag.default {
        "" | "false" | "0" | "0s" => String::new(),
        default => format!(" (default {default})"),
    };
    let fate = match flag.fate {
        Fate::Honoured => String::new(),
        Fate::Meaningless(reason) => format!("          No effect: {reason}\n"),
        Fate::Lacking(reason) => format!("          Not supported: {reason}\n"),
    };
    format!(
        "  {short}--{}{value}\n          {}{default}\n{fate}",
        flag.name, flag.help
    )
}

/// The line that `--version` prints, or `--version=raw`.
pub fn version(raw: bool) -> String {
    use std::env::consts::{ARCH, OS};
    let own = env!("CARGO_PKG_VERSION");
    if raw {
        format!(
            r#"version.Info{{Major:"1", Minor:"34", GitVersion:"v1.34.3+trimtab.{own}", Platform:"{OS}/{ARCH}"}}"#
        )
    } else {
        format!("trimtab {own} (Kubernetes v1.34.3)")
    }
}
