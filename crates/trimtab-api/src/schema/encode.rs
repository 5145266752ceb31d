//! Converts JSON to protobuf, byte for byte as kube-apiserver encodes.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Count, Field, Message, Shape};
use crate::{
    Time, gojson,
    wire::{put_bytes, put_varint},
};

impl Message {
    /// Encodes an object that is [normal](Self::normalize).
    pub fn encode(&self, object: &Value) -> Vec<u8> {
        let mut out = Vec::new();
        for field in self.fields() {
            let value = field.key.map_or(object, |key| &object[key]);
            field.encode(value, &mut out);
        }
        out
    }
}

impl Field {
    fn encode(&self, value: &Value, out: &mut Vec<u8>) {
        match self.count {
            Count::Optional if value.is_null() => {}
            // Go's encoder writes a field that is no pointer even if it is zero.
            Count::One | Count::Optional => self.encode_one(self.number, value, out),
            Count::List => {
                for item in value.as_array().into_iter().flatten() {
                    self.encode_one(self.number, item, out);
                }
            }
            Count::Map => {
                let entries = value.as_object().into_iter().flat_map(Map::iter);
                let mut sorted: Vec<_> = entries.collect();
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
            Shape::Int => put_varint(number, value.as_i64().unwrap_or(0).cast_unsigned(), out),
            Shape::String => put_bytes(number, value.as_str().unwrap_or("").as_bytes(), out),
            _ => put_bytes(number, &self.encode_content(value), out),
        }
    }

    fn encode_content(&self, value: &Value) -> Vec<u8> {
        if let Some(message) = self.message() {
            return message.encode(value);
        }
        let mut out = Vec::new();
        match self.shape {
            Shape::Bytes => {
                out = BASE64_STANDARD
                    .decode(value.as_str().unwrap_or(""))
                    .unwrap_or_default()
            }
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
                put_varint(2, value.as_i64().unwrap_or(0).cast_unsigned(), &mut out);
                put_bytes(3, value.as_str().unwrap_or("").as_bytes(), &mut out);
            }
            Shape::Json if !value.is_null() => put_bytes(1, &gojson::to_vec_exact(value), &mut out),
            Shape::Strings => {
                for item in value.as_array().into_iter().flatten() {
                    put_bytes(1, item.as_str().unwrap_or("").as_bytes(), &mut out);
                }
            }
            _ => {}
        }
        out
    }
}

pub(super) fn parse_time(value: &Value) -> Option<Time> {
    Time::deserialize(value).ok()
}
