//! What the flags' values may be.

use clap::{Arg, ArgMatches};
use tracing_subscriber::filter::{LevelFilter, Targets};

/// A flag with one value. As in Go the last one counts, so that an overlay can append to a pod's
/// arguments.
pub(super) fn flag(name: &'static str, value_name: &'static str) -> Arg {
    let flag = Arg::new(name).long(name).value_name(value_name);
    flag.overrides_with(name)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum LogFormat {
    Text,
    Json,
}

pub(super) fn log_format(text: &str) -> Result<LogFormat, &'static str> {
    match text {
        // `console` is zap's word.
        "text" | "console" => Ok(LogFormat::Text),
        "json" => Ok(LogFormat::Json),
        _ => Err("it must be text or json"),
    }
}

/// `Targets` has a parser too. It would take a misspelt level for a module, and so turn the log
/// off, and its numbers run the other way from zap's.
pub(super) fn log_level(text: &str) -> Result<Targets, String> {
    let mut filter = Targets::new().with_default(LevelFilter::INFO);
    for term in text.split(',') {
        filter = match term.split_once('=') {
            Some((module, name)) => filter.with_target(module.trim(), level(name.trim())?),
            None => filter.with_default(level(term.trim())?),
        };
    }
    Ok(filter)
}

fn level(name: &str) -> Result<LevelFilter, String> {
    match name.parse::<u64>() {
        Ok(0) => Ok(LevelFilter::INFO),
        Ok(1) => Ok(LevelFilter::DEBUG),
        Ok(_) => Ok(LevelFilter::TRACE),
        Err(_) if name == "panic" => Ok(LevelFilter::ERROR),
        Err(_) => name
            .parse()
            .ok()
            .filter(|_| !name.is_empty())
            .ok_or_else(|| format!("{name:?} is none of off, error, warn, info, debug and trace")),
    }
}

/// `None` for a server that is turned off.
pub(super) fn address(text: &str) -> Result<Option<String>, &'static str> {
    match text.rsplit_once(':') {
        Some((_, port)) if port.parse::<u16>().is_ok() => Ok(Some(text.into())),
        None if matches!(text, "0" | "") => Ok(None),
        _ => Err("it must be :PORT, HOST:PORT, or 0 for off"),
    }
}

/// The value of a flag whose parser is [`address`].
pub(super) fn address_in(matches: &ArgMatches, flag: &str) -> Option<String> {
    matches.get_one::<Option<String>>(flag)?.clone()
}

/// The empty name is refused: to a watch it would mean every namespace.
pub(super) fn namespace(text: &str) -> Result<String, &'static str> {
    let name = text.trim();
    if !is_name(name) {
        return Err("a namespace's name has 1 to 63 lower-case letters, digits and inner hyphens");
    }
    Ok(name.into())
}

pub(super) fn lease_name(text: &str) -> Result<String, &'static str> {
    if text.len() > 253 || !text.split('.').all(is_dns_label) {
        return Err(
            "a Lease's name has 1 to 253 lower-case letters, digits, inner hyphens and dots",
        );
    }
    Ok(text.into())
}

/// Whether it can name a namespace.
pub(crate) fn is_name(text: &str) -> bool {
    text.len() <= 63 && is_dns_label(text)
}

fn is_dns_label(text: &str) -> bool {
    let is_allowed = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
    !text.is_empty() && text.bytes().all(is_allowed) && text.trim_matches('-') == text
}
