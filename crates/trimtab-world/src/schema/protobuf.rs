//! Converts between JSON and protobuf, byte for byte as kube-apiserver encodes.

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use serde_json::{Map, Value};
use trimtab_api::{
    DecodeError, gojson,
    wire::{self, Fields, put_bytes, put_varint},
};

use super::{Count, Field, Message, Shape};
use crate::json::{entries, int, items, parse_time, text};

impl Message {
    /// Encodes an object that is [normal](Self::normalize).
    pub fn encode(&self, object: &Value) -> Vec<u8> {
        let mut out = Vec::new();
        for field in &self.fields {
            let value = field.key.map_or(object, |key| &object[key]);
            field.encode(value, &mut out);
        }
        out
    }

    /// Decodes an object, and drops the fields that the schema lacks.
    pub fn decode(&self, encoded: &[u8]) -> Result<Value, DecodeError> {
        let mut object = Map::new();
        self.decode_into(encoded, &mut object)?;
        Ok(object.into())
    }

    fn decode_into(
        &self,
        encoded: &[u8],
        object: &mut Map<String, Value>,
    ) -> Result<(), DecodeError> {
        for found in Fields::new(encoded) {
            let found = found?;
            let Some(field) = self.fields.iter().find(|it| it.number == found.number()) else {
                continue;
            };
            match (field.key, field.message()) {
                (Some(key), _) => {
                    field.decode_into(found, object.entry(key).or_insert(Value::Null))?
                }
                (None, Some(inline)) => inline.decode_into(found.bytes()?, object)?,
                (None, None) => {}
            }
        }
        Ok(())
    }
}

impl Field {
    fn encode(&self, value: &Value, out: &mut Vec<u8>) {
        match self.count {
            Count::Optional if value.is_null() => {}
            // Go's encoder writes a field that is no pointer even if it is zero.
            Count::One | Count::Optional => self.encode_one(self.number, value, out),
            Count::List => {
                for item in items(value) {
                    self.encode_one(self.number, item, out);
                }
            }
            Count::Map => {
                let mut sorted: Vec<_> = entries(value).collect();
                sorted.sort_by_key(|(key, _)| *key);
                for (key, value) in sorted {
                    let mut entry = Vec::new();
                    put_bytes(1, key.as_bytes(), &mut entry);
                    self.encode_one(2, value, &mut entry);
                    put_bytes(self.number, &entry, out);
                }
            }
        }
    }

    fn encode_one(&self, number: u32, value: &Value, out: &mut Vec<u8>) {
        match self.shape {
            Shape::Bool => put_varint(number, u64::from(*value == true), out),
            Shape::Int => put_varint(number, int(value).cast_unsigned(), out),
            Shape::String => put_bytes(number, text(value).as_bytes(), out),
            _ => put_bytes(number, &self.encode_content(value), out),
        }
    }

    fn encode_content(&self, value: &Value) -> Vec<u8> {
        if let Some(message) = self.message() {
            return message.encode(value);
        }
        let mut out = Vec::new();
        match self.shape {
            Shape::Bytes => out = BASE64_STANDARD.decode(text(value)).unwrap_or_default(),
            Shape::Time | Shape::MicroTime => {
                if let Some(time) = parse_time(value) {
                    let nanoseconds = time.timestamp().subsec_nanosecond();
                    put_varint(1, time.unix().cast_unsigned(), &mut out);
                    put_varint(2, nanoseconds.unsigned_abs().into(), &mut out);
                }
            }
            Shape::Quantity => put_bytes(1, value.as_str().unwrap_or("0").as_bytes(), &mut out),
            Shape::IntOrString => {
                put_varint(1, u64::from(value.is_string()), &mut out);
                put_varint(2, int(value).cast_unsigned(), &mut out);
                put_bytes(3, text(value).as_bytes(), &mut out);
            }
            Shape::Json if !value.is_null() => put_bytes(1, &gojson::to_vec_exact(value), &mut out),
            Shape::Strings => {
                for item in items(value) {
                    put_bytes(1, text(item).as_bytes(), &mut out);
                }
            }
            _ => {}
        }
        out
    }

    /// As protobuf has it, a second occurrence extends a list or a message and replaces a scalar.
    fn decode_into(&self, found: wire::Field<'_>, value: &mut Value) -> Result<(), DecodeError> {
        match (self.count, self.message(), value) {
            (Count::List, _, list) => crate::json::push(list, self.decode_one(found)?),
            (Count::Map, _, map) => {
                let entry = found.bytes()?;
                let key = utf8(wire::find(entry, &[1])?)?;
                map[key] = match numbered(entry, 2)? {
                    Some(found) => self.decode_one(found)?,
                    None => self.shape.zero(),
                };
            }
            (_, Some(message), Value::Object(known)) => {
                message.decode_into(found.bytes()?, known)?
            }
            (_, _, value) => *value = self.decode_one(found)?,
        }
        Ok(())
    }

    fn decode_one(&self, found: wire::Field<'_>) -> Result<Value, DecodeError> {
        if let Some(message) = self.message() {
            return message.decode(found.bytes()?);
        }
        let inner = |number| wire::find(found.bytes()?, &[number]);
        let inner_int = |number| match numbered(found.bytes()?, number)? {
            Some(field) => field.varint().map(u64::cast_signed),
            None => Ok(0),
        };
        Ok(match self.shape {
            Shape::Bool => (found.varint()? != 0).into(),
            Shape::Int => found.varint()?.cast_signed().into(),
            Shape::String => utf8(found.bytes()?)?.into(),
            Shape::Bytes => BASE64_STANDARD.encode(found.bytes()?).into(),
            Shape::Time | Shape::MicroTime | Shape::Json if found.bytes()?.is_empty() => {
                Value::Null
            }
            Shape::Time | Shape::MicroTime => {
                let nanoseconds = i32::try_from(inner_int(2)?).unwrap_or_default();
                let time = Timestamp::new(inner_int(1)?, nanoseconds);
                time.map_err(|error| DecodeError::new(error.to_string()))?
                    .to_string()
                    .into()
            }
            Shape::Quantity => utf8(inner(1)?)?.into(),
            Shape::IntOrString if inner_int(1)? == 0 => inner_int(2)?.into(),
            Shape::IntOrString => utf8(inner(3)?)?.into(),
            Shape::Json => serde_json::from_slice(inner(1)?)?,
            Shape::Strings => Fields::new(found.bytes()?)
                .map(|item| utf8(item?.bytes()?))
                .collect::<Result<_, _>>()?,
            Shape::Message(..) => Value::Null,
        })
    }
}

fn numbered(message: &[u8], number: u32) -> Result<Option<wire::Field<'_>>, DecodeError> {
    for field in Fields::new(message) {
        let field = field?;
        if field.number() == number {
            return Ok(Some(field));
        }
    }
    Ok(None)
}

fn utf8(bytes: &[u8]) -> Result<&str, DecodeError> {
    std::str::from_utf8(bytes).map_err(|_| DecodeError::new("a string is not UTF-8"))
}
