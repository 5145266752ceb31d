//! Flags' values: read from text as upstream reads them, and handed out by name.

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

use super::{Flag, FlagError, FlagType, invalid};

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
    /// Where in a list the items of the flag's last use begin.
    last_use: usize,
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
    pub(super) fn defaults(flags: &[Flag]) -> Result<Self, FlagError> {
        let mut entries = BTreeMap::new();
        for flag in flags {
            let default = read(flag, flag.default)?;
            entries.insert(
                flag.name,
                Entry {
                    default,
                    given: None,
                    last_use: 0,
                },
            );
        }
        Ok(Self(entries))
    }

    pub(super) fn set(&mut self, flag: &Flag, text: &str) -> Result<(), FlagError> {
        // Upstream ignores an empty address.
        if flag.kind == FlagType::Ip && text.is_empty() {
            return Ok(());
        }
        if let Some(entry) = self.0.get_mut(flag.name) {
            match (&mut entry.given, read(flag, text)?) {
                (Some(Value::List(items)), Value::List(more)) => {
                    entry.last_use = items.len();
                    items.extend(more);
                }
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
        if range.contains(&value)
            && let Ok(value) = T::try_from(value)
        {
            return Ok(value);
        }
        let problem = match range.into_inner() {
            (least, i64::MAX) => format!("must be at least {least}, not {value}"),
            (least, most) => format!("must be from {least} to {most}, not {value}"),
        };
        Err(invalid(name, problem))
    }

    /// A number. Some flags end up in an `f32`, so infinity becomes the largest of those.
    pub fn float(&self, name: &str) -> f64 {
        typed!(self, name, Float).clamp(f32::MIN.into(), f32::MAX.into())
    }

    /// Takes the flag as not given.
    pub(super) fn forget(&mut self, name: &str) {
        if let Some(entry) = self.0.get_mut(name) {
            entry.given = None;
            entry.last_use = 0;
        }
    }

    /// Replaces a value that upstream takes and that has no meaning of its own: a negative duration
    /// has passed at once, and NaN is no number. Returns what stands in for it.
    pub(super) fn replace_senseless(&mut self, flag: &Flag) -> Option<&'static str> {
        let given = &mut self.0.get_mut(flag.name)?.given;
        match given {
            Some(Value::Duration(duration)) if duration.is_negative() => {
                *duration = SignedDuration::ZERO;
                Some("0s")
            }
            Some(Value::Float(number)) if number.is_nan() => {
                *given = None;
                Some(flag.default)
            }
            _ => None,
        }
    }

    /// A duration, which may not be negative.
    pub fn duration(&self, name: &str) -> Result<Duration, FlagError> {
        let signed = *typed!(self, name, Duration);
        Duration::try_from(signed).map_err(|_| invalid(name, "must not be negative"))
    }

    /// Text.
    pub fn text(&self, name: &str) -> &str {
        typed!(self, name, Text)
    }

    /// A path, unless it is empty.
    pub fn path(&self, name: &str) -> Option<PathBuf> {
        match self.text(name) {
            "" => None,
            path => Some(path.into()),
        }
    }

    /// The items of a list or of a repeated flag.
    pub fn list(&self, name: &str) -> &[String] {
        typed!(self, name, List)
    }

    /// The items that the last use of a list's flag gave.
    pub fn last_use(&self, name: &str) -> &[String] {
        let start = self.0.get(name).map_or(0, |entry| entry.last_use);
        &self.list(name)[start..]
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

    /// `--master` without the password that a URL may carry. No other flag holds a secret.
    pub(super) fn redacted_master(&self) -> String {
        match self.text("master").rsplit_once('@') {
            Some((_, host)) => format!("[redacted]@{host}"),
            None => self.text("master").to_owned(),
        }
    }

    /// Every flag with its value, as `/flagz` shows it.
    pub fn shown(&self) -> BTreeMap<&'static str, String> {
        let show = |name: &&'static str| {
            let text = match self.get(name)? {
                _ if *name == "master" => self.redacted_master(),
                Value::Bool(value) => value.to_string(),
                Value::Int(value) => value.to_string(),
                Value::Float(value) => value.to_string(),
                Value::Duration(value) => duration::format(*value),
                Value::Text(value) => value.clone(),
                Value::List(items) => format!("[{}]", items.join(",")),
            };
            Some((*name, text))
        };
        self.0.keys().filter_map(show).collect()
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
    parse(flag.kind, text).ok_or_else(|| {
        let expected = description(flag.kind);
        invalid(flag.name, format!("{text:?} is not {expected}"))
    })
}

fn parse(flag_type: FlagType, text: &str) -> Option<Value> {
    let trimmed = || Value::Text(text.trim().to_owned());
    let value = match flag_type {
        FlagType::Text => Value::Text(text.to_owned()),
        FlagType::Repeated if text.is_empty() => Value::List(Vec::new()),
        FlagType::Repeated => Value::List(vec![text.to_owned()]),
        FlagType::List => Value::List(csv(text)?),
        FlagType::Bool => Value::Bool(boolean(text)?),
        FlagType::Int => Value::Int(integer(text)?),
        FlagType::Int32 => Value::Int(i32::try_from(integer(text)?).ok()?.into()),
        FlagType::Level if text.starts_with(['+', '-']) => return None,
        FlagType::Level => Value::Int(text.parse::<i32>().ok()?.into()),
        FlagType::Float => Value::Float(float(text)?),
        FlagType::Duration => Value::Duration(duration::parse(text).ok()?),
        FlagType::Quantity if text.parse::<Quantity>().is_ok() => trimmed(),
        FlagType::Ip if text.trim().parse::<IpAddr>().is_ok() => trimmed(),
        FlagType::Quantity | FlagType::Ip => return None,
        FlagType::Version if text == "raw" || text.starts_with('v') => trimmed(),
        FlagType::Version => Value::Text(boolean(text)?.to_string()),
    };
    Some(value)
}

/// What a value of this type looks like, for an error message.
fn description(flag_type: FlagType) -> &'static str {
    match flag_type {
        FlagType::Text | FlagType::Repeated => "text",
        FlagType::List => "a comma-separated list with quotes only around whole items",
        FlagType::Bool => "true or false",
        FlagType::Int => "an integer",
        FlagType::Int32 => "a 32-bit integer",
        FlagType::Level => "a level, such as 2",
        FlagType::Float => "a number",
        FlagType::Duration => "a duration with units, such as 1m30s",
        FlagType::Quantity => "a quantity, such as 64Ki",
        FlagType::Ip => "an IP address",
        FlagType::Version => "true, false, raw or a version",
    }
}

/// A number as the Go language spells it, which includes `0x1.8p4`.
fn float(text: &str) -> Option<f64> {
    let text = text.to_ascii_lowercase();
    let Some((sign, hexadecimal)) = text.split_once("0x") else {
        return text.parse().ok();
    };
    let (mantissa, exponent) = hexadecimal.split_once('p')?;
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = integer(&format!("{sign}0x{whole}{fraction}"))?;
    let exponent = f64::from(exponent.parse::<i16>().ok()?) - 4.0 * fraction.len() as f64;
    Some(digits as f64 * exponent.exp2())
}

pub(super) fn boolean(text: &str) -> Option<bool> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Some(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Some(false),
        _ => None,
    }
}

/// An integer as the Go language spells it: `0x1f`, `0b1`, `1_000`, and `010` for eight.
fn integer(text: &str) -> Option<i64> {
    let unsigned = text
        .strip_prefix(['+', '-'])
        .unwrap_or(text)
        .to_ascii_lowercase();
    let (radix, digits) = match unsigned.split_at_checked(2) {
        Some(("0x", digits)) => (16, digits),
        Some(("0o", digits)) => (8, digits),
        Some(("0b", digits)) => (2, digits),
        _ if unsigned.starts_with('0') => (8, unsigned.as_str()),
        _ => (10, unsigned.as_str()),
    };
    if unsigned.split('_').any(str::is_empty) || digits.contains(['+', '-']) {
        return None;
    }
    let size = i128::from_str_radix(&digits.replace('_', ""), radix).ok()?;
    let number = if text.starts_with('-') { -size } else { size };
    number.try_into().ok()
}

/// One CSV record. Like upstream, it ignores any further lines.
pub(super) fn csv(text: &str) -> Option<Vec<String>> {
    let mut items = Vec::new();
    let mut rest = text.trim_start_matches(['\r', '\n']);
    if text.is_empty() {
        return Some(items);
    }
    if rest.is_empty() {
        return None;
    }
    loop {
        // A doubled quote stands for one, so `"a""b"` is read as the parts `a` and `b`.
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
