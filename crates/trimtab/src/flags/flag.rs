//! The description of one flag.

/// How a flag's value is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FlagType {
    /// True when bare; takes a value only after `=`.
    Bool,
    /// A 32-bit integer.
    Int32,
    /// A 64-bit integer.
    Int,
    /// A decimal integer that is not negative.
    Level,
    /// A finite number.
    Float,
    /// A duration with units, such as `1m30s`.
    Duration,
    /// A Kubernetes quantity.
    Quantity,
    /// An IP address.
    Ip,
    /// Any text.
    Text,
    /// Comma-separated items, which add up when the flag is repeated.
    List,
    /// One item for each use of the flag.
    Repeated,
    /// A boolean, `raw` or a version.
    Version,
}

impl FlagType {
    /// Whether the flag takes the next argument when it has no `=`.
    pub fn needs_value(self) -> bool {
        !matches!(self, Self::Bool | Self::Version)
    }
}

/// What trimtab does about a flag.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Support {
    /// It does what it says.
    Honoured,
    /// It has no meaning here, and giving it logs this reason.
    NoEffect(&'static str),
}

/// A flag.
#[derive(Clone, Copy, Debug)]
pub struct Flag {
    /// Its name, without dashes in front.
    pub name: &'static str,
    /// Its one-letter form.
    pub short: Option<char>,
    /// Its type.
    pub kind: FlagType,
    /// Its default, as a user would write it.
    pub default: &'static str,
    /// One line for `--help`.
    pub help: &'static str,
    /// What trimtab does about it.
    pub support: Support,
}

impl Flag {
    /// A flag that is honoured.
    pub const fn new(
        name: &'static str,
        kind: FlagType,
        default: &'static str,
        help: &'static str,
    ) -> Self {
        Self {
            name,
            short: None,
            kind,
            default,
            help,
            support: Support::Honoured,
        }
    }

    /// Adds a one-letter form.
    pub const fn short(self, letter: char) -> Self {
        Self {
            short: Some(letter),
            ..self
        }
    }

    pub(super) const fn no_effect(self, reason: &'static str) -> Self {
        Self {
            support: Support::NoEffect(reason),
            ..self
        }
    }
}
