use std::marker::PhantomData;

use super::{Fields, Message, Wire, fields::enclose, find};
use crate::DecodeError;

/// Where a field of type `T` lies in an object: its name for people, and the field numbers that
/// lead to it.
///
/// ```
/// use trimtab_api::wire::Path;
///
/// const REPLICAS: Path<Option<i32>> = Path::new("spec.replicas", &[2, 1]);
/// let object = REPLICAS.set(&[], &Some(3))?;
/// assert_eq!(REPLICAS.get(&object)?, Some(3));
/// # Ok::<(), trimtab_api::DecodeError>(())
/// ```
#[derive(Debug)]
pub struct Path<T> {
    name: &'static str,
    parents: &'static [u32],
    number: u32,
    value: PhantomData<fn() -> T>,
}

impl<T> Clone for Path<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Path<T> {}

impl<T: Wire> Path<T> {
    /// A path through singular message fields.
    ///
    /// # Panics
    /// If `numbers` is empty; in a constant that is a compile error.
    pub const fn new(name: &'static str, numbers: &'static [u32]) -> Self {
        let Some((number, parents)) = numbers.split_last() else {
            panic!("a path needs a field number")
        };
        Self {
            name,
            parents,
            number: *number,
            value: PhantomData,
        }
    }

    /// The dotted name.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The field's value in `object`, or the default if it is absent.
    pub fn get(&self, object: &[u8]) -> Result<T, DecodeError> {
        let mut value = T::default();
        let mut fields = Fields::new(find(object, self.parents)?);
        while let Some(field) = fields.next().transpose()? {
            if field.number() == self.number {
                value
                    .merge(field, &mut fields)
                    .map_err(|error| error.within(self.name))?;
            }
        }
        Ok(value)
    }

    /// `object` with the whole field replaced. A default value removes it.
    pub fn set(&self, object: &[u8], value: &T) -> Result<Vec<u8>, DecodeError> {
        let mut encoded = Vec::new();
        if *value != T::default() {
            value.put(self.number, &mut encoded);
        }
        splice(object, self.parents, &[self.number], &encoded)
    }

    /// `object` with those fields of the message replaced that `T` names. Its other fields stay.
    pub fn merge(&self, object: &[u8], value: &T) -> Result<Vec<u8>, DecodeError>
    where
        T: Message,
    {
        splice(
            object,
            &[self.parents, &[self.number]].concat(),
            T::NUMBERS,
            &value.encode(),
        )
    }
}

/// In the message at `path`, cuts out the fields `numbers` and puts `replacement` in their place.
/// Appending alone would not do: concatenated protobuf adds to lists.
pub(super) fn splice(
    message: &[u8],
    path: &[u32],
    numbers: &[u32],
    replacement: &[u8],
) -> Result<Vec<u8>, DecodeError> {
    // Each message on the way may be new, and then needs a key and a length.
    let mut out = Vec::with_capacity(message.len() + replacement.len() + 8 * path.len());
    splice_into(message, path, numbers, replacement, &mut out)?;
    Ok(out)
}

fn splice_into(
    message: &[u8],
    path: &[u32],
    numbers: &[u32],
    replacement: &[u8],
    out: &mut Vec<u8>,
) -> Result<(), DecodeError> {
    let cut = path.get(..1).unwrap_or(numbers);
    let put_replacement = |out: &mut Vec<u8>| -> Result<(), DecodeError> {
        let Some((first, rest)) = path.split_first() else {
            out.extend_from_slice(replacement);
            return Ok(());
        };
        let start = out.len();
        splice_into(find(message, &[*first])?, rest, numbers, replacement, out)?;
        enclose(*first, start, out);
        Ok(())
    };
    let lowest = cut.iter().copied().min().unwrap_or(u32::MAX);
    let mut is_replaced = false;
    for field in Fields::new(message) {
        let field = field?;
        // Upstream writes fields in ascending order. Keeping to it makes cutting and restoring a
        // field exact.
        if !is_replaced && field.number() >= lowest {
            put_replacement(out)?;
            is_replaced = true;
        }
        if !cut.contains(&field.number()) {
            out.extend_from_slice(field.encoded());
        }
    }
    if !is_replaced {
        put_replacement(out)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::{
        Str, message,
        wire::{put_bytes, put_varint},
    };

    message! {
        struct Known {
            1 => count: i32,
            3 => names: Vec<Str>,
        }
    }
    const STATUS: Path<Known> = Path::new("status", &[3]);
    const NAMES: Path<Vec<Str>> = Path::new("status.names", &[3, 3]);
    const UNKNOWN: Path<i64> = Path::new("status.unknown", &[3, 99]);

    fn object() -> Vec<u8> {
        let mut status = Known {
            count: -1,
            names: vec!["a".into(), "b".into()],
        }
        .encode();
        put_varint(99, 7, &mut status);
        let mut object = Vec::new();
        put_bytes(3, &status, &mut object);
        object
    }

    #[test]
    fn a_list_is_replaced_not_appended_to() {
        let edited = NAMES.set(&object(), &vec!["c".into()]).unwrap();
        assert_eq!(
            STATUS.get(&edited).unwrap(),
            Known {
                count: -1,
                names: vec!["c".into()]
            }
        );
    }

    #[test]
    fn merging_clears_known_fields_and_keeps_unknown_ones() {
        let edited = STATUS.merge(&object(), &Known::default()).unwrap();
        assert_eq!(STATUS.get(&edited).unwrap(), Known::default());
        assert_eq!(UNKNOWN.get(&edited).unwrap(), 7);
    }

    #[test]
    fn an_error_names_the_field() {
        let broken = Path::<Str>::new("", &[3, 1])
            .set(&[], &"text".into())
            .unwrap();
        assert_eq!(
            STATUS.get(&broken).unwrap_err().to_string(),
            "status: count: expected an integer"
        );
    }

    proptest! {
        #[test]
        fn what_is_set_in_any_bytes_is_read_back(bytes: Vec<u8>, value: i64) {
            if let Ok(edited) = UNKNOWN.set(&bytes, &value) {
                prop_assert_eq!(UNKNOWN.get(&edited), Ok(value));
            }
        }
    }
}
