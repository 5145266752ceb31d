use std::{collections::BTreeMap, fmt::Debug, hash::Hash};

use bytes::Bytes;

use super::{Field, Fields, fields::enclose, put_bytes, put_varint};
use crate::{Blob, DecodeError, List, Map, Shared, Str, quantity::Quantity};

/// A type that a protobuf field can have.
pub trait Wire: Default + PartialEq + Debug {
    /// Whether a field without content counts as absent, as Go's zero time does.
    const EMPTY_IS_ABSENT: bool = false;

    /// Reads `field`. A list may also take the entries that follow it from `rest`.
    fn merge<'a>(&mut self, field: Field<'a>, rest: &mut Fields<'a>) -> Result<(), DecodeError>;

    /// Appends the value as field `number`.
    fn put(&self, number: u32, out: &mut Vec<u8>);

    /// Lists, as `name: old -> new`, how the value differs from `old`.
    fn describe(&self, old: &Self, name: &str, changes: &mut Vec<String>) {
        if self != old {
            changes.push(format!("{name}: {old:?} -> {self:?}"));
        }
    }
}

/// A protobuf message, of which the type names some or all fields. See
/// [`message!`](crate::message).
pub trait Message: Wire {
    /// The numbers of the fields that the type names.
    const NUMBERS: &'static [u32];

    /// Reads the named fields and skips the others.
    fn decode(message: &[u8]) -> Result<Self, DecodeError>;

    /// The named fields that differ from their default.
    fn encode(&self) -> Vec<u8>;
}

macro_rules! integer {
    ($($type:ty),*) => {$(
        impl Wire for $type {
            fn merge<'a>(
                &mut self,
                field: Field<'a>,
                _: &mut Fields<'a>,
            ) -> Result<(), DecodeError> {
                *self = field.varint()? as $type;
                Ok(())
            }

            fn put(&self, number: u32, out: &mut Vec<u8>) {
                put_varint(number, i64::from(*self) as u64, out);
            }
        }
    )*};
}
integer!(i32, i64);

impl Wire for bool {
    fn merge<'a>(&mut self, field: Field<'a>, _: &mut Fields<'a>) -> Result<(), DecodeError> {
        *self = field.varint()? != 0;
        Ok(())
    }

    fn put(&self, number: u32, out: &mut Vec<u8>) {
        put_varint(number, u64::from(*self), out);
    }
}

macro_rules! delimited {
    ($($type:ty => |$bytes:ident| $read:expr),* $(,)?) => {$(
        impl Wire for $type {
            fn merge<'a>(
                &mut self,
                field: Field<'a>,
                _: &mut Fields<'a>,
            ) -> Result<(), DecodeError> {
                let $bytes = field.bytes()?;
                *self = $read;
                Ok(())
            }

            fn put(&self, number: u32, out: &mut Vec<u8>) {
                put_bytes(number, self.as_ref(), out);
            }
        }
    )*};
}
// Go's strings are any bytes, so text that is not UTF-8 must not make its object unreadable.
delimited! {
    Str => |bytes| Str::lossy(bytes),
    String => |bytes| String::from_utf8_lossy(bytes).into_owned(),
    Blob => |bytes| Blob::new(bytes),
}

/// Bytes that are not shared and may be secret: their content is left out of descriptions.
impl Wire for Bytes {
    fn merge<'a>(&mut self, field: Field<'a>, _: &mut Fields<'a>) -> Result<(), DecodeError> {
        *self = Bytes::copy_from_slice(field.bytes()?);
        Ok(())
    }

    fn put(&self, number: u32, out: &mut Vec<u8>) {
        put_bytes(number, self, out);
    }

    fn describe(&self, old: &Self, name: &str, changes: &mut Vec<String>) {
        if self != old {
            changes.push(format!(
                "{name}: {} bytes -> {} other bytes",
                old.len(),
                self.len()
            ));
        }
    }
}

impl Wire for Quantity {
    fn merge<'a>(&mut self, field: Field<'a>, _: &mut Fields<'a>) -> Result<(), DecodeError> {
        let text = String::from_utf8_lossy(super::find(field.bytes()?, &[1])?);
        *self = text
            .parse()
            .map_err(|error| DecodeError::new(format!("{error}")))?;
        Ok(())
    }

    fn put(&self, number: u32, out: &mut Vec<u8>) {
        let mut message = Vec::new();
        self.to_string().put(1, &mut message);
        put_bytes(number, &message, out);
    }
}

fn read_one<'a, T: Wire>(field: Field<'a>, rest: &mut Fields<'a>) -> Result<T, DecodeError> {
    let mut value = T::default();
    value.merge(field, rest).map(|()| value)
}

/// Reads `first` and the fields of the same number that follow it.
fn read_repeated<'a, T: Wire>(
    first: Field<'a>,
    rest: &mut Fields<'a>,
    into: &mut Vec<T>,
) -> Result<(), DecodeError> {
    // Counting is cheaper than growing the list and then shrinking it.
    let mut ahead = rest.clone();
    let following = std::iter::from_fn(|| ahead.next_numbered(first.number())).count();
    into.reserve_exact(1 + following);
    let mut next = Some(first);
    while let Some(field) = next {
        into.push(read_one(field, rest)?);
        next = rest.next_numbered(field.number());
    }
    Ok(())
}

impl<T: Wire> Wire for Option<T> {
    fn merge<'a>(&mut self, field: Field<'a>, rest: &mut Fields<'a>) -> Result<(), DecodeError> {
        if T::EMPTY_IS_ABSENT && field.bytes()?.is_empty() {
            return Ok(());
        }
        self.get_or_insert_default().merge(field, rest)
    }

    fn put(&self, number: u32, out: &mut Vec<u8>) {
        if let Some(value) = self {
            value.put(number, out);
        }
    }

    fn describe(&self, old: &Self, name: &str, changes: &mut Vec<String>) {
        match (old, self) {
            (Some(old), Some(new)) => new.describe(old, name, changes),
            (None, Some(new)) if *new == T::default() => changes.push(format!("{name}: set")),
            (None, Some(new)) => new.describe(&T::default(), name, changes),
            (Some(_), None) => changes.push(format!("{name}: removed")),
            (None, None) => {}
        }
    }
}

impl<T: Wire> Wire for Box<T> {
    fn merge<'a>(&mut self, field: Field<'a>, rest: &mut Fields<'a>) -> Result<(), DecodeError> {
        T::merge(self, field, rest)
    }

    fn put(&self, number: u32, out: &mut Vec<u8>) {
        T::put(self, number, out);
    }
}

impl<T: Wire> Wire for Vec<T> {
    fn merge<'a>(&mut self, field: Field<'a>, rest: &mut Fields<'a>) -> Result<(), DecodeError> {
        read_repeated(field, rest, self)
    }

    fn put(&self, number: u32, out: &mut Vec<u8>) {
        for item in self.iter() {
            item.put(number, out);
        }
    }
}

impl<T: Wire + Eq + Hash + Send + Sync + 'static> Wire for Shared<T> {
    fn merge<'a>(&mut self, field: Field<'a>, rest: &mut Fields<'a>) -> Result<(), DecodeError> {
        *self = Shared::new(read_one(field, rest)?);
        Ok(())
    }

    fn put(&self, number: u32, out: &mut Vec<u8>) {
        T::put(self, number, out);
    }
}

impl<T: Wire + Clone + Eq + Hash + Send + Sync + 'static> Wire for List<T> {
    fn merge<'a>(&mut self, field: Field<'a>, rest: &mut Fields<'a>) -> Result<(), DecodeError> {
        let mut items = self.to_vec();
        read_repeated(field, rest, &mut items)?;
        *self = items.into();
        Ok(())
    }

    fn put(&self, number: u32, out: &mut Vec<u8>) {
        for item in self.iter() {
            item.put(number, out);
        }
    }
}

fn put_entry(key: &Str, value: &impl Wire, number: u32, out: &mut Vec<u8>) {
    let start = out.len();
    key.put(1, out);
    value.put(2, out);
    enclose(number, start, out);
}

/// An entry of a map.
impl<T: Wire> Wire for (Str, T) {
    fn merge<'a>(&mut self, field: Field<'a>, _: &mut Fields<'a>) -> Result<(), DecodeError> {
        let mut fields = Fields::new(field.bytes()?);
        while let Some(field) = fields.next().transpose()? {
            match field.number() {
                1 => self.0.merge(field, &mut fields)?,
                2 => self.1.merge(field, &mut fields)?,
                _ => {}
            }
        }
        Ok(())
    }

    fn put(&self, number: u32, out: &mut Vec<u8>) {
        put_entry(&self.0, &self.1, number, out);
    }
}

impl<T: Wire> Wire for BTreeMap<Str, T> {
    fn merge<'a>(&mut self, field: Field<'a>, rest: &mut Fields<'a>) -> Result<(), DecodeError> {
        let (key, value) = read_one(field, rest)?;
        self.insert(key, value);
        Ok(())
    }

    fn put(&self, number: u32, out: &mut Vec<u8>) {
        for (key, value) in self {
            put_entry(key, value, number, out);
        }
    }

    fn describe(&self, old: &Self, name: &str, changes: &mut Vec<String>) {
        for (key, value) in self {
            value.describe(
                old.get(key).unwrap_or(&T::default()),
                &format!("{name}[{key}]"),
                changes,
            );
        }
        changes.extend(
            old.keys()
                .filter(|key| !self.contains_key(*key))
                .map(|key| format!("{name}[{key}]: removed")),
        );
    }
}

impl Wire for Map {
    fn merge<'a>(&mut self, field: Field<'a>, rest: &mut Fields<'a>) -> Result<(), DecodeError> {
        let mut entries = self.entries().to_vec();
        read_repeated(field, rest, &mut entries)?;
        *self = entries.into_iter().collect();
        Ok(())
    }

    fn put(&self, number: u32, out: &mut Vec<u8>) {
        for entry in self.entries() {
            entry.put(number, out);
        }
    }

    fn describe(&self, old: &Self, name: &str, changes: &mut Vec<String>) {
        let tree = |map: &Map| map.entries().iter().cloned().collect::<BTreeMap<_, _>>();
        tree(self).describe(&tree(old), name, changes);
    }
}
