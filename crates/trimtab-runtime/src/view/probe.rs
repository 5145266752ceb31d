//! Asks a type what it reads, by having it deserialize an object that has one value.
//!
//! Each run leads the type along one path, notes what it asks for at the end, and stops it. So no
//! run has to make up a whole object that the type would accept.

use std::{any::type_name, cell::Cell, marker::PhantomData, panic::AssertUnwindSafe};

use serde::de::{
    DeserializeOwned, DeserializeSeed, Deserializer, EnumAccess, Error as _, MapAccess, SeqAccess,
    VariantAccess, Visitor,
};
use serde_json::Value;
use trimtab_api::reader::{Decoder, Error, Node, Reader};

/// From a value to a part of it.
#[derive(Debug, Clone, Copy)]
pub(super) enum Step<'a> {
    /// A struct's field, or the payload of an enum's variant.
    Field(&'a str),
    /// An item of a list.
    Item,
    /// The key of a map's entry.
    EntryKey,
    /// The value of the map's entry with this key.
    Entry(&'a str),
}

/// What a type asks for. An `Option`, a `Box`, a `Shared` or a newtype asks for what it holds.
#[derive(Debug, Clone, Copy)]
pub(super) enum Wanted {
    Struct(Struct),
    Enum(&'static [&'static str]),
    List,
    Map,
    /// The name of a field. As the key of a map, it shows `#[serde(flatten)]`.
    Identifier,
    Text,
    /// A boolean or a number.
    Scalar,
    /// Whatever is there, as a `serde_json::Value` or an untagged enum does.
    Any,
    Nothing,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Struct {
    pub name: &'static str,
    pub type_name: &'static str,
    pub keys: &'static [&'static str],
}

/// A type that can be probed.
#[derive(Clone, Copy)]
pub(super) struct Subject(fn(Probe<'_>));

impl Subject {
    pub fn of<T: DeserializeOwned>() -> Self {
        Self(|probe| drop(probe.lead(PhantomData::<T>)))
    }

    /// `None` if the type does not go there.
    pub fn wanted_at(self, steps: &[Step<'_>]) -> Option<Wanted> {
        self.run(steps, None).wanted.get()
    }

    /// Why the part of the type at the end of `steps` refuses this value, if it does.
    pub fn refusal_at(self, steps: &[Step<'_>], sample: &Value) -> Option<Error> {
        let sample = sample.to_string();
        let node = Node::json(sample.as_bytes()).ok()?;
        let read = |reader: Reader<'_>| {
            let refusal = self.run(steps, Some(reader)).refusal.take();
            refusal.map_or(Ok(()), Err)
        };
        Decoder::default().run(&node, read).err()
    }

    fn run(self, steps: &[Step<'_>], sample: Option<Reader<'_>>) -> Notes {
        let notes = Notes::default();
        let probe = Probe {
            steps,
            sample,
            notes: &notes,
        };
        // A hand-written `Deserialize` may panic on a made-up value, and not on real ones.
        let _ = std::panic::catch_unwind(AssertUnwindSafe(|| self.0(probe)));
        notes
    }
}

/// Kept beside the result, since a type may swallow an error.
#[derive(Default)]
struct Notes {
    wanted: Cell<Option<Wanted>>,
    refusal: Cell<Option<Error>>,
}

#[derive(Clone, Copy)]
struct Probe<'a> {
    /// What is left of the path.
    steps: &'a [Step<'a>],
    /// The value at its end, if the type is to read one.
    sample: Option<Reader<'a>>,
    notes: &'a Notes,
}

fn stop<T>() -> Result<T, Error> {
    Err(Error::custom("the probe has ended"))
}

impl Probe<'_> {
    fn lead<'de, S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        match self.sample {
            Some(sample) if self.steps.is_empty() => {
                self.notes.refusal.set(seed.deserialize(sample).err());
            }
            _ => drop(seed.deserialize(self)),
        }
        stop()
    }

    /// Takes the next step.
    fn lead_on<'de, S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        let steps = self.steps.get(1..).unwrap_or_default();
        Self { steps, ..self }.lead(seed)
    }

    /// Goes on only if the path does.
    fn note(self, wanted: Wanted) -> Result<(), Error> {
        if !self.steps.is_empty() {
            return Ok(());
        }
        self.notes.wanted.set(Some(wanted));
        stop()
    }

    fn name_key<'de, S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        match self.steps.first() {
            Some(Step::Field(key) | Step::Entry(key)) => Reader::read_key(key, seed),
            Some(Step::EntryKey) => self.lead_on(seed),
            Some(Step::Item) | None => stop(),
        }
    }
}

/// Methods at which a path ends.
macro_rules! wants {
    ($wanted:ident: $($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Error> {
            self.note(Wanted::$wanted)?;
            stop()
        }
    )*};
}

impl<'de> Deserializer<'de> for Probe<'_> {
    type Error = Error;

    wants!(Any: deserialize_any);
    wants!(Nothing: deserialize_ignored_any);
    wants!(Identifier: deserialize_identifier);
    wants!(Text: deserialize_char deserialize_str deserialize_string);
    wants!(Scalar: deserialize_bool deserialize_f32 deserialize_f64
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128);

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.note(Wanted::List)?;
        visitor.visit_seq(self)
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.note(Wanted::Map)?;
        visitor.visit_map(self)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        keys: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.note(Wanted::Struct(Struct {
            name,
            type_name: type_name::<V::Value>(),
            keys,
        }))?;
        visitor.visit_map(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.note(Wanted::Enum(variants))?;
        visitor.visit_enum(self)
    }

    serde::forward_to_deserialize_any! { bytes byte_buf unit unit_struct tuple_struct }
}

impl<'de> SeqAccess<'de> for Probe<'_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        self.lead_on(seed).map(Some)
    }
}

impl<'de> MapAccess<'de> for Probe<'_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        self.name_key(seed).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        self.lead_on(seed)
    }
}

impl<'de> EnumAccess<'de> for Probe<'_> {
    type Error = Error;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self), Error> {
        Ok((self.name_key(seed)?, self))
    }
}

impl<'de> VariantAccess<'de> for Probe<'_> {
    type Error = Error;

    fn unit_variant(self) -> Result<(), Error> {
        stop()
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        self.lead_on(seed)
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, _: V) -> Result<V::Value, Error> {
        stop()
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        keys: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.lead_on(StructVariant(keys, visitor))
    }
}

struct StructVariant<V>(&'static [&'static str], V);

impl<'de, V: Visitor<'de>> DeserializeSeed<'de> for StructVariant<V> {
    type Value = V::Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<V::Value, D::Error> {
        deserializer.deserialize_struct("", self.0, self.1)
    }
}
