use std::{
    fmt,
    hash::{Hash, Hasher},
};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{
    DecodeError, Str,
    wire::{Field, Fields, Wire},
};

/// The namespace and name of an object. The namespace is empty for a cluster-scoped one.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    /// The namespace, or empty.
    pub namespace: Str,
    /// The name.
    pub name: Str,
}

impl Key {
    /// The key of a namespaced object.
    pub fn new(namespace: impl Into<Str>, name: impl Into<Str>) -> Self {
        Self {
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    /// The key of a cluster-scoped object.
    pub fn cluster(name: impl Into<Str>) -> Self {
        Self::new(Str::default(), name)
    }
}

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.namespace.hash_identity(state);
        self.name.hash_identity(state);
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.namespace.is_empty() {
            f.write_str(&self.name)
        } else {
            write!(f, "{}/{}", self.namespace, self.name)
        }
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// An object's uid. The usual form, a UUID, needs no allocation; any other text is kept as it is.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Uid(UidForm);

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum UidForm {
    Uuid([u8; 16]),
    Text(Str),
}

impl From<&str> for Uid {
    fn from(text: &str) -> Self {
        Self(parse_uuid(text.as_bytes()).map_or_else(|| UidForm::Text(text.into()), UidForm::Uuid))
    }
}

fn is_dash(index: usize) -> bool {
    matches!(index, 8 | 13 | 18 | 23)
}

fn parse_uuid(text: &[u8]) -> Option<[u8; 16]> {
    let mut value = 0_u128;
    for (index, byte) in <&[u8; 36]>::try_from(text).ok()?.iter().enumerate() {
        match (is_dash(index), byte) {
            (true, b'-') => {}
            (false, b'0'..=b'9') => value = value << 4 | u128::from(byte - b'0'),
            (false, b'a'..=b'f') => value = value << 4 | u128::from(byte - b'a' + 10),
            _ => return None,
        }
    }
    Some(value.to_be_bytes())
}

impl fmt::Display for Uid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            UidForm::Text(text) => f.write_str(text),
            UidForm::Uuid(bytes) => {
                let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
                let mut text = [b'-'; 36];
                for (index, digit) in (0..36).filter(|index| !is_dash(*index)).zip(digits) {
                    text[index] = b"0123456789abcdef"[usize::from(digit)];
                }
                f.write_str(str::from_utf8(&text).map_err(|_| fmt::Error)?)
            }
        }
    }
}

/// A resource version. Two of them may be ordered only within one resource, and only if both are
/// numbers.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ResourceVersion(VersionForm);

#[derive(Clone, PartialEq, Eq, Hash)]
enum VersionForm {
    Number(u64),
    Text(Str),
}

impl ResourceVersion {
    /// The version as a number, if it is one.
    pub fn number(&self) -> Option<u64> {
        match self.0 {
            VersionForm::Number(number) => Some(number),
            VersionForm::Text(_) => None,
        }
    }
}

impl From<&str> for ResourceVersion {
    fn from(text: &str) -> Self {
        let number = text.parse().ok().filter(|_| !text.starts_with(['0', '+']));
        Self(number.map_or_else(|| VersionForm::Text(text.into()), VersionForm::Number))
    }
}

impl fmt::Display for ResourceVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            VersionForm::Number(number) => write!(f, "{number}"),
            VersionForm::Text(text) => f.write_str(text),
        }
    }
}

macro_rules! text_on_the_wire {
    ($($type:ty),*) => {$(
        impl Default for $type {
            fn default() -> Self {
                "".into()
            }
        }

        impl fmt::Debug for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }

        impl Wire for $type {
            fn merge<'a>(
                &mut self,
                field: Field<'a>,
                _: &mut Fields<'a>,
            ) -> Result<(), DecodeError> {
                let bytes = field.bytes()?;
                *self = match str::from_utf8(bytes) {
                    Ok(text) => text.into(),
                    Err(_) => (*String::from_utf8_lossy(bytes)).into(),
                };
                Ok(())
            }

            fn put(&self, number: u32, out: &mut Vec<u8>) {
                self.to_string().put(number, out);
            }
        }

        impl Serialize for $type {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                Ok(Option::<String>::deserialize(deserializer)?.unwrap_or_default().as_str().into())
            }
        }
    )*};
}
text_on_the_wire!(Uid, ResourceVersion);

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_uid_keeps_its_text(text in "[0-9a-fA]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|.*") {
            prop_assert_eq!(Uid::from(text.as_str()).to_string(), text);
        }

        #[test]
        fn a_resource_version_keeps_its_text(text in "[+]?[0-9]{0,22}|.*") {
            prop_assert_eq!(ResourceVersion::from(text.as_str()).to_string(), text);
        }
    }
}
