use std::{any::type_name, borrow::Cow, sync::Arc};

use parking_lot::Mutex;
use serde::de::{
    DeserializeOwned, DeserializeSeed, Deserializer, EnumAccess, Error as _, MapAccess, SeqAccess,
    Unexpected, VariantAccess, Visitor,
};

use super::{
    error::{Cause, Error, StructId, Undefaulted},
    json,
    node::{Content, Member, Node},
    protobuf,
};

/// As in `serde_json`. Without a limit, a recursive type could overflow the stack.
const MAX_DEPTH: usize = 128;

/// Reads nodes into types.
///
/// Serde tells that a field has no default only by failing without it. So a decoder remembers each
/// such field, reads again, and from then on hands that field a zero where an object lacks it.
#[derive(Debug, Default)]
pub struct Decoder {
    undefaulted: Mutex<Arc<[Undefaulted]>>,
}

impl Decoder {
    /// Reads a node as a `T`.
    pub fn decode<T: DeserializeOwned>(&self, node: &Node<'_>) -> Result<T, Error> {
        self.run(node, |reader| T::deserialize(reader))
    }

    /// Has `read` deserialize a node, again after each field that turns out to need a zero.
    pub fn run<T>(
        &self,
        node: &Node<'_>,
        read: impl Fn(Reader<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        loop {
            let undefaulted = self.undefaulted.lock().clone();
            let result = read(Reader {
                content: &node.0,
                undefaulted: &undefaulted,
                depth: 0,
            });
            match result.as_ref().map_err(Error::cause) {
                Err(Cause::NeedsZero(field)) if !undefaulted.contains(&field) => self.learn(field),
                _ => return result,
            }
        }
    }

    fn learn(&self, field: Undefaulted) {
        let mut known = self.undefaulted.lock();
        if !known.contains(&field) {
            *known = known.iter().copied().chain([field]).collect();
        }
    }
}

/// The deserializer of one value.
#[derive(Debug, Clone, Copy)]
pub struct Reader<'a> {
    content: &'a Content<'a>,
    undefaulted: &'a [Undefaulted],
    depth: usize,
}

impl<'a> Reader<'a> {
    /// Reads the key of a member, or the name of a variant.
    pub fn read_key<'de, S: DeserializeSeed<'de>>(key: &str, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(NULL.child(&Content::Text(key.into())))
    }

    /// The outermost level of the value. An object may then lack the keys that are not `wanted`.
    fn open(self, wanted: Option<&[&str]>) -> Result<Cow<'a, Content<'a>>, Error> {
        if self.depth > MAX_DEPTH {
            return Err(Error::custom("it is nested too deeply"));
        }
        Ok(match self.content {
            Content::Json(text) => Cow::Owned(json::open(text)?),
            Content::Message(message, parts) => {
                let mut members = Vec::new();
                protobuf::open(message, parts, wanted, &mut members)?;
                Cow::Owned(Content::Object(members))
            }
            open => Cow::Borrowed(open),
        })
    }

    fn child<'b>(self, content: &'b Content<'b>) -> Reader<'b>
    where
        'a: 'b,
    {
        Reader {
            content,
            undefaulted: self.undefaulted,
            depth: self.depth + 1,
        }
    }

    /// What a struct gets of an open object: the members that it names and that are not null, and a
    /// null for each other that it has no default for.
    fn members_for(self, of: StructId, object: Cow<'a, Content<'a>>) -> Option<Vec<Member<'a>>> {
        let mut members = match object.into_owned() {
            Content::Object(members) => members,
            Content::Null => Vec::new(),
            _ => return None,
        };
        members.retain(|(key, value)| of.keys.iter().any(|it| it == key) && !value.is_null());
        for field in self.undefaulted.iter().filter(|field| field.of == of) {
            if !members.iter().any(|(key, _)| key == field.key) {
                members.push((field.key.into(), Content::Null));
            }
        }
        Some(members)
    }

    fn unexpected(self) -> Unexpected<'static> {
        match self.open(Some(&[])).as_deref() {
            Ok(Content::Bool(_)) => Unexpected::Bool(false),
            Ok(Content::Number(number)) if number.is_f64() => Unexpected::Float(0.0),
            Ok(Content::Number(_)) => Unexpected::Signed(0),
            Ok(Content::Text(_)) => Unexpected::Str(""),
            Ok(Content::List(_)) => Unexpected::Seq,
            _ => Unexpected::Map,
        }
    }

    fn read<'de, S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        match seed.deserialize(self) {
            Err(error) if self.content.is_null() => Err(error.of_absence()),
            result => result,
        }
    }
}

/// Methods that read null as this zero, and anything else as it is.
macro_rules! null_reads_as {
    ($visit:ident($zero:expr): $($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            if self.content.is_null() {
                visitor.$visit($zero)
            } else {
                self.deserialize_any(visitor)
            }
        }
    )*};
}

impl<'de> Deserializer<'de> for Reader<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match &*self.open(None)? {
            Content::Bool(flag) => visitor.visit_bool(*flag),
            Content::Number(number) => match (number.as_u64(), number.as_i64()) {
                (Some(number), _) => visitor.visit_u64(number),
                (_, Some(number)) => visitor.visit_i64(number),
                _ => visitor.visit_f64(number.as_f64().unwrap_or_default()),
            },
            Content::Text(text) => visitor.visit_str(text),
            Content::List(items) => visitor.visit_seq(Items(self, items.iter().enumerate())),
            Content::Object(members) => visitor.visit_map(Members(self, members)),
            Content::Null | Content::Json(_) | Content::Message(..) => visitor.visit_unit(),
        }
    }

    null_reads_as!(visit_bool(false): deserialize_bool);
    null_reads_as!(visit_u64(0):
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128
        deserialize_f32 deserialize_f64);
    null_reads_as!(visit_str(""): deserialize_str deserialize_string deserialize_identifier);
    null_reads_as!(visit_seq(Items::none()): deserialize_seq);
    null_reads_as!(visit_map(Members(NULL, &[])): deserialize_map);

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.content.is_null() {
            visitor.visit_none()
        } else {
            visitor.visit_some(self)
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        keys: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let of = StructId {
            type_name: type_name::<V::Value>(),
            keys,
        };
        let Some(members) = self.members_for(of, self.open(Some(keys))?) else {
            return Err(Error::invalid_type(self.unexpected(), &visitor));
        };
        let result = visitor.visit_map(Members(self, &members));
        result.map_err(|error| error.leaving(of))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match &*self.open(None)? {
            Content::Null => visitor.visit_enum(Variant("", self)),
            Content::Text(name) => visitor.visit_enum(Variant(name, self.child(NULL.content))),
            Content::Object(members) if members.len() == 1 => {
                let (name, payload) = &members[0];
                visitor.visit_enum(Variant(name, self.child(payload)))
            }
            _ => Err(Error::invalid_type(self.unexpected(), &visitor)),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! { char bytes byte_buf unit unit_struct tuple tuple_struct }
}

const NULL: Reader<'static> = Reader {
    content: &Content::Null,
    undefaulted: &[],
    depth: 0,
};

/// The list, and the items that are yet to be read.
struct Items<'a>(
    Reader<'a>,
    std::iter::Enumerate<std::slice::Iter<'a, Content<'a>>>,
);

impl Items<'_> {
    fn none() -> Self {
        Self(NULL, [].iter().enumerate())
    }
}

impl<'de> SeqAccess<'de> for Items<'_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        let Some((index, item)) = self.1.next() else {
            return Ok(None);
        };
        let result = self.0.child(item).read(seed);
        result.map(Some).map_err(|error| error.within(index))
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.1.len())
    }
}

/// The object, and the members that are yet to be read.
struct Members<'a>(Reader<'a>, &'a [Member<'a>]);

impl<'de> MapAccess<'de> for Members<'_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        let next = self.1.first();
        next.map(|(key, _)| Reader::read_key(key, seed)).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        let Some((key, value)) = self.1.split_off_first() else {
            return Err(Error::custom("the type asked for a value without a key"));
        };
        let result = self.0.child(value).read(seed);
        result.map_err(|error| error.within(key))
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.1.len())
    }
}

/// The name of a variant, and its payload.
struct Variant<'a>(&'a str, Reader<'a>);

impl<'de, 'a> EnumAccess<'de> for Variant<'a> {
    type Error = Error;
    type Variant = Reader<'a>;

    fn variant_seed<S: DeserializeSeed<'de>>(
        self,
        seed: S,
    ) -> Result<(S::Value, Reader<'a>), Error> {
        Ok((Reader::read_key(self.0, seed)?, self.1))
    }
}

impl<'de> VariantAccess<'de> for Reader<'_> {
    type Error = Error;

    fn unit_variant(self) -> Result<(), Error> {
        Ok(())
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        self.read(seed)
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_seq(visitor)
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        keys: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.deserialize_struct("", keys, visitor)
    }
}
