//! The long lists in slices and Endpoints, compared and edited without decoding their entries.

use std::{borrow::Cow, marker::PhantomData};

use trimtab_api::{
    DecodeError,
    collections::HashMap,
    wire::{self, Field, Fields, Path, Wire},
};

/// One encoded message of a list.
pub type Entry<'a> = &'a [u8];

/// The number of both a slice's `endpoints` and the `subsets` of Endpoints.
pub const LIST: u32 = 2;
/// The number of `name` in a reference to an object.
const TARGET_NAME: u32 = 3;

/// The entries of the list `number` in `message`.
pub fn of(message: &[u8], number: u32) -> Result<Vec<Entry<'_>>, DecodeError> {
    let mut entries = Vec::new();
    for field in Fields::new(message) {
        let field = field?;
        if field.number() == number {
            entries.push(field.bytes()?);
        }
    }
    Ok(entries)
}

/// The name of the pod that the entry's field `target` refers to. It is empty if there is none.
pub fn pod_name(entry: Entry<'_>, target: u32) -> Cow<'_, str> {
    let name = wire::find(entry, &[target, TARGET_NAME]).unwrap_or_default();
    str::from_utf8(name).map_or_else(|_| String::from_utf8_lossy(name), Cow::Borrowed)
}

/// The entries that only `old` has, and those that only `new` has. Each copy of an entry counts.
pub fn difference<'a>(old: &[Entry<'a>], new: &[Entry<'a>]) -> (Vec<Entry<'a>>, Vec<Entry<'a>>) {
    let head = old.iter().zip(new).take_while(|(a, b)| a == b).count();
    let (old, new) = (&old[head..], &new[head..]);
    let from_the_end = old.iter().rev().zip(new.iter().rev());
    let tail = from_the_end.take_while(|(a, b)| a == b).count();
    let (old, new) = (&old[..old.len() - tail], &new[..new.len() - tail]);

    let mut surplus = HashMap::<Entry, isize>::default();
    for entry in old {
        *surplus.entry(entry).or_default() -= 1;
    }
    for entry in new {
        *surplus.entry(entry).or_default() += 1;
    }
    let mut removed = Vec::new();
    let mut added = Vec::new();
    for (entry, copies) in surplus {
        let side = if copies < 0 { &mut removed } else { &mut added };
        side.extend(std::iter::repeat_n(entry, copies.unsigned_abs()));
    }
    (removed, added)
}

/// The field [`LIST`] of an object, as a value for an update. Its entries are messages of type `T`.
#[derive(Debug, Default, PartialEq)]
pub struct EncodedList<T> {
    fields: Vec<u8>,
    entry: PhantomData<T>,
}

impl<T: Wire> EncodedList<T> {
    pub const fn path(name: &'static str) -> Path<Self> {
        Path::new(name, &[LIST])
    }

    pub fn push(&mut self, entry: Entry<'_>) {
        wire::put_bytes(LIST, entry, &mut self.fields);
    }

    fn decoded(&self) -> Vec<T> {
        Path::new("", &[LIST]).get(&self.fields).unwrap_or_default()
    }
}

impl<T: Wire> Wire for EncodedList<T> {
    fn merge<'a>(&mut self, field: Field<'a>, _: &mut Fields<'a>) -> Result<(), DecodeError> {
        self.fields.extend_from_slice(field.encoded());
        Ok(())
    }

    fn put(&self, _: u32, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.fields);
    }

    fn describe(&self, old: &Self, name: &str, changes: &mut Vec<String>) {
        self.decoded().describe(&old.decoded(), name, changes);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_difference_has_what_came_and_went_wherever_it_stands() {
        let table = [
            ("abc", "abc", "", ""),
            ("abc", "cab", "", ""),
            ("abcd", "axcy", "bd", "xy"),
            ("aa", "aaa", "", "a"),
            ("aba", "b", "aa", ""),
        ];
        for (old, new, removed, added) in table {
            let [old, new] = [old, new].map(|it| Vec::from_iter(it.as_bytes().chunks(1)));
            let (mut went, mut came) = difference(&old, &new);
            went.sort();
            came.sort();
            assert_eq!(went.concat(), removed.as_bytes());
            assert_eq!(came.concat(), added.as_bytes());
        }
    }
}
