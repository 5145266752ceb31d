//! Flags' values: read from text as Go reads them, and handed out by name.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use jiff::SignedDuration;
use serde_json::json;
use trimtab_api::duration;
use trimtab_api::quantity::Quantity;
use trimtab_controllers::options::KeyPair;

use super::{Flag, FlagError, Kind, invalid};

#[derive(Clone, Debug, PartialEq)]
enum Value {
    Bool(bool),
    Int(i64),
    Float(f64),
    Duration(SignedDuration),
    Text(String),
    List(Vec<String>),
}

#[derive(Clone, Debug, PartialEq)]
struct Entry {
    default: Value,
    given: Option<Value>,
}

/// The value of every flag. Asking for a name that is no flag of that type is a bug, and panics.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Values(BTreeMap<&'static str, Entry>);

macro_rules! typed {
    ($values:ident, $name:ident, $variant:ident) => {
        match $values.get($name) {
            Some(Value::$variant(value)) => value,
            _ => unreachable!("--{} is no flag of type {}", $name, stringify!($variant)),
        }
    };
}

impl Values {
    pub(super) fn defaults(flags: &[&Flag]) -> Result<Self, FlagError> {
        let entry = |flag: &&Flag| {
            Ok((
                flag.name,
                Entry {
                    default: read(flag, flag.default)?,
                    given: None,
                },
            ))
        };
        flags.iter().map(entry).collect::<Result<_, _>>().map(Self)
    }

    pub(super) fn set(&mut self, flag: &Flag, text: &str) -> Result<(), FlagError> {
        // In Go an empty address changes nothing.
        if flag.kind == Kind::Ip && text.is_empty() {
            return Ok(());
        }
        if let Some(entry) = self.0.get_mut(flag.name) {
            match (&mut entry.given, read(flag, text)?) {
                (Some(Value::List(items)), Value::List(more)) => items.extend(more),
                (given, value) => *given = Some(value),
            }
        }
        Ok(())
    }

    fn get(&self, name: &str) -> Option<&Value> {
        self.0
            .get(name)
            .map(|entry| entry.given.as_ref().unwrap_or(&entry.default))
    }

    /// Whether the flag was on the command line.
    pub fn is_given(&self, name: &str) -> bool {
        self.0.get(name).is_some_and(|entry| entry.given.is_some())
    }

    pub(super) fn is_default(&self, name: &str) -> bool {
        self.get(name) == self.0.get(name).map(|entry| &entry.default)
    }

    /// A boolean.
    pub fn bool(&self, name: &str) -> bool {
        *typed!(self, name, Bool)
    }

    /// An integer.
    pub fn int(&self, name: &str) -> i64 {
        *typed!(self, name, Int)
    }

    /// An integer that has to lie in `range`.
    pub fn int_in<T: TryFrom<i64>>(
        &self,
        name: &str,
        range: RangeInclusive<i64>,
    ) -> Result<T, FlagError> {
        let value = self.int(name);
        T::try_from(value)
            .ok()
            .filter(|_| range.contains(&value))
            .ok_or_else(|| match range.into_inner() {
                (least, i64::MAX) => {
                    invalid(name, format!("must be at least {least}, not {value}"))
                }
                (least, most) => {
                    invalid(name, format!("must be from {least} to {most}, not {value}"))
                }
            })
    }

    /// A number.
    pub fn float(&self, name: &str) -> f64 {
        *typed!(self, name, Float)
    }

    /// A duration, which may not be negative.
    pub fn duration(&self, name: &str) -> Result<Duration, FlagError> {
        (*typed!(self, name, Duration))
            .try_into()
            .map_err(|_| invalid(name, "must not be negative"))
    }

    /// Text.
    pub fn text(&self, name: &str) -> &str {
        typed!(self, name, Text)
    }

    /// A path, unless it is empty.
    pub fn path(&self, name: &str) -> Option<PathBuf> {
        Some(self.text(name))
            .filter(|path| !path.is_empty())
            .map(PathBuf::from)
    }

    /// The items of a list or of a repeated flag.
    pub fn list(&self, name: &str) -> &[String] {
        typed!(self, name, List)
    }

    pub(super) fn key_pair(&self, cert: &str, key: &str) -> Result<Option<KeyPair>, FlagError> {
        match (self.path(cert), self.path(key)) {
            (Some(cert_file), Some(key_file)) => Ok(Some(KeyPair {
                cert_file,
                key_file,
            })),
            (None, None) => Ok(None),
            (Some(_), None) => Err(invalid(cert, format!("needs --{key}"))),
            (None, Some(_)) => Err(invalid(key, format!("needs --{cert}"))),
        }
    }

    pub(super) fn json(&self, name: &str) -> serde_json::Value {
        self.get(name).map_or(json!(null), |value| match value {
            Value::Bool(value) => json!(value),
            Value::Int(value) => json!(value),
            Value::Float(value) => json!(value),
            Value::Duration(value) => json!(duration::format(*value)),
            Value::Text(value) => json!(value),
            Value::List(value) => json!(value),
        })
    }
}

fn read(flag: &Flag, text: &str) -> Result<Value, FlagError> {
    let as_text = |valid: bool| valid.then(|| Value::Text(text.trim().to_owned()));
    let (value, expected) = match flag.kind {
        Kind::Text => return Ok(Value::Text(text.to_owned())),
        Kind::Repeated => {
            return Ok(Value::List(
                (!text.is_empty())
                    .then(|| text.to_owned())
                    .into_iter()
                    .collect(),
            ));
        }
        Kind::Bool => (boolean(text).map(Value::Bool), "true or false"),
        Kind::Int => (integer(text).map(Value::Int), "an integer"),
        Kind::Int32 => (
            integer(text)
                .filter(|n| i32::try_from(*n).is_ok())
                .map(Value::Int),
            "a 32-bit integer",
        ),
        Kind::Level => {
            let level = text
                .parse::<i32>()
                .ok()
                .filter(|_| !text.starts_with(['+', '-']));
            (
                level.map(|level| Value::Int(level.into())),
                "a level, such as 2",
            )
        }
        Kind::Float => (
            text.parse::<f64>()
                .ok()
                .filter(|n| (*n as f32).is_finite())
                .map(Value::Float),
            "a number",
        ),
        Kind::Duration => (
            duration::parse(text).ok().map(Value::Duration),
            "a duration with units, such as 1m30s",
        ),
        Kind::Quantity => (
            as_text(text.parse::<Quantity>().is_ok()),
            "a quantity, such as 64Ki",
        ),
        Kind::Ip => (
            as_text(text.trim().parse::<IpAddr>().is_ok()),
            "an IP address",
        ),
        Kind::List => (
            csv(text).map(Value::List),
            "a comma-separated list with quotes only around whole items",
        ),
        Kind::Version => {
            let mode = boolean(text).map(|on| Value::Text(on.to_string()));
            (
                mode.or(as_text(text == "raw" || text.starts_with('v'))),
                "true, false, raw or a version",
            )
        }
    };
    value.ok_or_else(|| invalid(flag.name, format!("{text:?} is not {expected}")))
}

pub(super) fn boolean(text: &str) -> Option<bool> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Some(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Some(false),
        _ => None,
    }
}

/// An integer literal of Go: `0x1f`, `0b1`, `1_000`, and `010` for eight.
fn integer(text: &str) -> Option<i64> {
    let unsigned = text
        .strip_prefix(['+', '-'])
        .unwrap_or(text)
        .to_ascii_lowercase();
    let (radix, digits) = match unsigned.split_at_checked(2) {
        Some(("0x", digits)) => (16, digits),
        Some(("0o", digits)) => (8, digits),
        Some(("0b", digits)) => (2, digits),
        _ => (
            if unsigned.starts_with('0') { 8 } else { 10 },
            unsigned.as_str(),
        ),
    };
    if unsigned.split('_').any(str::is_empty) || digits.contains(['+', '-']) {
        return None;
    }
    let size = i128::from_str_radix(&digits.replace('_', ""), radix).ok()?;
    (if text.starts_with('-') { -size } else { size })
        .try_into()
        .ok()
}

/// One CSV record. Like Go, it ignores any further lines.
fn csv(text: &str) -> Option<Vec<String>> {
    let mut items = Vec::new();
    let mut rest = text.trim_start_matches(['\r', '\n']);
    if rest.is_empty() {
        return text.is_empty().then_some(items);
    }
    loop {
        let mut parts = Vec::new();
        while let Some(quoted) = rest.strip_prefix('"') {
            let (part, after) = quoted.split_once('"')?;
            parts.push(part);
            rest = after;
        }
        let (bare, after) = rest.split_at(rest.find([',', '\r', '\n']).unwrap_or(rest.len()));
        if bare.contains('"') || !(parts.is_empty() || bare.is_empty()) {
            return None;
        }
        items.push(parts.join("\"") + bare);
        match after.strip_prefix(',') {
            Some(more) => rest = more,
            None => return Some(items),
        }
    }
}
