//! Tells each `Vec` its length before it is filled from JSON.
//!
//! JSON gives no lengths, so a `Vec` of one item gets room for four. A `Container` or a `Volume` is
//! over a kilobyte, and a cached object would keep that room for its life. Cloning it would do as
//! well, but a view need not be `Clone`.

use std::{cell::Cell, fmt};

use serde::de::{
    self, DeserializeOwned, DeserializeSeed, Deserializer, EnumAccess, IgnoredAny, MapAccess,
    SeqAccess, Visitor,
};

/// As [`serde_json::from_slice`], without spare capacity in the arrays that are values of fields.
pub(super) fn from_slice<T: DeserializeOwned>(json: &[u8]) -> serde_json::Result<T> {
    let text = Text {
        json,
        after_string: Cell::new(&[]),
    };
    let mut parser = serde_json::Deserializer::from_slice(json);
    let value = T::deserialize(text.wrap(&mut parser))?;
    parser.end()?;
    Ok(value)
}

/// The parser does not say where it is, but the address of a field's name does.
struct Text<'j> {
    json: &'j [u8],
    /// What follows the last string that was borrowed from the text.
    after_string: Cell<&'j [u8]>,
}

impl<'j> Text<'j> {
    fn wrap<T>(&self, inner: T) -> Hinted<'_, 'j, T> {
        Hinted { inner, text: self }
    }

    fn saw(&self, string: &str) {
        let end = string.as_bytes().as_ptr_range().end.addr();
        let offset = end.wrapping_sub(self.json.as_ptr().addr());
        self.after_string
            .set(self.json.get(offset..).unwrap_or_default());
    }

    /// The length of the array that begins here, if it follows a field's name.
    fn array_length(&self) -> Option<usize> {
        let after_name = self.after_string.take().strip_prefix(b"\"")?;
        let array = after_name.trim_ascii_start().strip_prefix(b":")?;
        let mut parser = serde_json::Deserializer::from_slice(array);
        let items: Vec<IgnoredAny> = de::Deserialize::deserialize(&mut parser).ok()?;
        Some(items.len())
    }
}

/// A deserializer, a visitor, a seed or a map, which wraps whatever it hands on.
struct Hinted<'t, 'j, T> {
    inner: T,
    text: &'t Text<'j>,
}

struct Items<'t, 'j, A> {
    items: Hinted<'t, 'j, A>,
    remaining: Option<usize>,
}

macro_rules! forward_deserialize {
    ($($method:ident($($argument:ident: $type:ty),*))*) => {$(
        fn $method<V>(self, $($argument: $type,)* visitor: V) -> Result<V::Value, D::Error>
        where
            V: Visitor<'de>,
        {
            self.inner.$method($($argument,)* self.text.wrap(visitor))
        }
    )*};
}

impl<'de, D: Deserializer<'de>> Deserializer<'de> for Hinted<'_, '_, D> {
    type Error = D::Error;

    forward_deserialize! {
        deserialize_any() deserialize_ignored_any() deserialize_identifier()
        deserialize_bool() deserialize_char() deserialize_f32() deserialize_f64()
        deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64() deserialize_i128()
        deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64() deserialize_u128()
        deserialize_str() deserialize_string() deserialize_bytes() deserialize_byte_buf()
        deserialize_unit() deserialize_option() deserialize_seq() deserialize_map()
        deserialize_tuple(length: usize)
        deserialize_unit_struct(name: &'static str)
        deserialize_newtype_struct(name: &'static str)
        deserialize_tuple_struct(name: &'static str, length: usize)
        deserialize_struct(name: &'static str, fields: &'static [&'static str])
        deserialize_enum(name: &'static str, variants: &'static [&'static str])
    }
}

macro_rules! forward_visit {
    ($($method:ident($($value:ident: $type:ty)?))*) => {$(
        fn $method<E: de::Error>(self $(, $value: $type)?) -> Result<V::Value, E> {
            self.inner.$method($($value)?)
        }
    )*};
}

/// The methods for narrower numbers lead to these by default.
impl<'de, V: Visitor<'de>> Visitor<'de> for Hinted<'_, '_, V> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.expecting(f)
    }

    forward_visit! {
        visit_none() visit_unit() visit_bool(value: bool) visit_f32(value: f32)
        visit_f64(value: f64) visit_i64(value: i64) visit_i128(value: i128) visit_u64(value: u64)
        visit_u128(value: u128) visit_str(value: &str) visit_string(value: String)
        visit_bytes(value: &[u8]) visit_borrowed_bytes(value: &'de [u8])
        visit_byte_buf(value: Vec<u8>)
    }

    fn visit_borrowed_str<E: de::Error>(self, value: &'de str) -> Result<V::Value, E> {
        self.text.saw(value);
        self.inner.visit_borrowed_str(value)
    }

    fn visit_some<D: Deserializer<'de>>(self, value: D) -> Result<V::Value, D::Error> {
        self.inner.visit_some(self.text.wrap(value))
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, value: D) -> Result<V::Value, D::Error> {
        self.inner.visit_newtype_struct(self.text.wrap(value))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<V::Value, A::Error> {
        self.inner.visit_seq(Items {
            items: self.text.wrap(items),
            remaining: self.text.array_length(),
        })
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<V::Value, A::Error> {
        self.inner.visit_map(self.text.wrap(map))
    }

    fn visit_enum<A: EnumAccess<'de>>(self, variant: A) -> Result<V::Value, A::Error> {
        self.inner.visit_enum(variant)
    }
}

impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for Hinted<'_, '_, S> {
    type Value = S::Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<S::Value, D::Error> {
        self.inner.deserialize(self.text.wrap(deserializer))
    }
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Hinted<'_, '_, A> {
    type Error = A::Error;

    fn next_key_seed<S>(&mut self, seed: S) -> Result<Option<S::Value>, A::Error>
    where
        S: DeserializeSeed<'de>,
    {
        // A name with an escape is not borrowed, and must not be taken for the one before.
        self.text.after_string.take();
        self.inner.next_key_seed(self.text.wrap(seed))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, A::Error> {
        self.inner.next_value_seed(self.text.wrap(seed))
    }
}

impl<'de, A: SeqAccess<'de>> SeqAccess<'de> for Items<'_, '_, A> {
    type Error = A::Error;

    fn next_element_seed<S>(&mut self, seed: S) -> Result<Option<S::Value>, A::Error>
    where
        S: DeserializeSeed<'de>,
    {
        self.remaining = self.remaining.map(|count| count.saturating_sub(1));
        let Hinted { inner, text } = &mut self.items;
        text.after_string.take();
        inner.next_element_seed(text.wrap(seed))
    }

    fn size_hint(&self) -> Option<usize> {
        self.remaining
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde::Deserialize;
    use serde_json::{Value, json, value::RawValue};

    use super::*;

    #[derive(Debug, Default, Deserialize)]
    #[serde(default)]
    struct Node {
        names: Vec<String>,
        children: Option<Vec<Node>>,
        by_number: BTreeMap<u8, Vec<i32>>,
        raw: Option<Box<RawValue>>,
        choice: Option<Result<Vec<f32>, char>>,
        #[serde(rename = "a\"b")]
        escaped: Vec<Vec<bool>>,
        any: Value,
    }

    #[test]
    fn the_arrays_of_fields_have_no_spare_capacity() {
        let child = json!({"ignored": [[1], [2]], "names": ["a", "],[", "\"", "d", "e"]});
        let node = json!({"children": [child], "names": ["x", "y"]});
        for text in [format!("{node}"), format!("{node:#}")] {
            let node: Node = from_slice(text.as_bytes()).unwrap();
            let children = node.children.unwrap();
            assert_eq!(node.names.capacity(), 2);
            assert_eq!(children.capacity(), 1);
            assert_eq!(children[0].names.capacity(), 5);
        }
    }

    #[test]
    fn values_and_errors_are_those_of_the_plain_parser() {
        for text in [
            r#"{"by_number": {"7": [1, -2]}, "raw": [1, {"a": []}], "names": ["a"]}"#,
            r#"{"choice": {"Ok": [0.5]}, "a\"b": [[true], []], "any": [{"a": [null, 1e3]}]}"#,
            r#"{"choice": {"Err": "c"}, "children": [{}, {"children": null}]}"#,
            r#"{"names": ["a", 7]}"#,
            r#"{"names": ["a", "#,
            r#"{"by_number": {"700": []}}"#,
            r#"{} {}"#,
        ] {
            let plain = serde_json::from_str::<Node>(text);
            let hinted = from_slice::<Node>(text.as_bytes());
            assert_eq!(format!("{hinted:?}"), format!("{plain:?}"));
        }
    }
}
