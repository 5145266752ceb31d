//! Brings an object into the one form in which kube-apiserver would send it back.
//!
//! Unknown fields go, types are checked, defaults are set, and empty values are left out or
//! written out as each field's options say.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Map, Value, json};

use super::{Count, Field, Message, Shape, encode::parse_time};
use crate::quantity::Quantity;

/// Sets the defaults of the named message. It sees no field that has its zero value.
pub type Defaulter = fn(&str, &mut Value);

impl Message {
    /// The error names the field at fault.
    pub fn normalize(&self, object: Value, set_defaults: Defaulter) -> Result<Value, String> {
        let mut given = match object {
            Value::Null => Map::new(),
            Value::Object(given) => given,
            _ => return Err(": expected an object".into()),
        };
        given.retain(|key, value| self.field(key).is_some_and(|field| !field.is_unset(value)));
        let mut given = Value::Object(given);
        set_defaults(self.name, &mut given);

        let mut normal = Map::new();
        self.normalize_fields(&mut given, &mut normal, set_defaults)?;
        Ok(normal.into())
    }

    fn normalize_fields(
        &self,
        given: &mut Value,
        normal: &mut Map<String, Value>,
        set_defaults: Defaulter,
    ) -> Result<(), String> {
        for field in self.fields() {
            let Some(key) = field.key else {
                if let Some(inline) = field.message() {
                    inline.normalize_fields(given, normal, set_defaults)?;
                }
                continue;
            };
            let value = given.get_mut(key).map(Value::take).unwrap_or_default();
            let value = field
                .normalize(value, set_defaults)
                .map_err(|cause| format!(".{key}{cause}"))?;
            if !(field.omits_zero() && field.is_unset(&value)) {
                normal.insert(key.into(), value);
            }
        }
        Ok(())
    }
}

impl Field {
    /// Whether the server cannot tell this value from none.
    fn is_unset(&self, value: &Value) -> bool {
        match (self.count, &self.shape, value) {
            (_, _, Value::Null) => true,
            (Count::One, Shape::Bool, Value::Bool(flag)) => !flag,
            (Count::One, Shape::Int, Value::Number(number)) => number.as_i64() == Some(0),
            (Count::One, Shape::String | Shape::Bytes, Value::String(text)) => text.is_empty(),
            (Count::List, _, Value::Array(items)) => items.is_empty(),
            (Count::Map, _, Value::Object(entries)) => entries.is_empty(),
            _ => false,
        }
    }

    fn normalize(&self, value: Value, set_defaults: Defaulter) -> Result<Value, String> {
        let one = |value| self.normalize_one(value, set_defaults);
        match (self.count, value) {
            (Count::Optional | Count::List | Count::Map, Value::Null) => Ok(Value::Null),
            (Count::One | Count::Optional, value) => one(value),
            (Count::List, Value::Array(items)) => items.into_iter().map(one).collect(),
            (Count::Map, Value::Object(entries)) => entries
                .into_iter()
                .map(|(key, value)| Ok((key, one(value)?)))
                .collect(),
            (Count::List, _) => Err(": expected a list".into()),
            (Count::Map, _) => Err(": expected a map".into()),
        }
    }

    fn normalize_one(&self, value: Value, set_defaults: Defaulter) -> Result<Value, String> {
        if let Some(message) = self.message() {
            return message.normalize(value, set_defaults);
        }
        if value.is_null() {
            return Ok(self.shape.zero());
        }
        self.shape
            .normalize(value)
            .ok_or_else(|| format!(": expected {:?}", self.shape))
    }
}

impl Shape {
    fn zero(&self) -> Value {
        match self {
            Self::Bool => json!(false),
            Self::Int | Self::IntOrString => json!(0),
            Self::String | Self::Bytes => json!(""),
            Self::Quantity => json!("0"),
            Self::Strings => json!([]),
            Self::Time | Self::MicroTime | Self::Json | Self::Message(..) => Value::Null,
        }
    }

    fn normalize(&self, value: Value) -> Option<Value> {
        let fits = match self {
            Self::Bool => value.is_boolean(),
            Self::Int => value.is_i64(),
            Self::String => value.is_string(),
            Self::Bytes => BASE64_STANDARD.decode(value.as_str()?).is_ok(),
            Self::IntOrString => value.is_i64() || value.is_string(),
            Self::Strings => value.as_array()?.iter().all(Value::is_string),
            Self::Json | Self::Message(..) => true,
            Self::Time => return Some(parse_time(&value)?.to_string().into()),
            Self::MicroTime => {
                return Some(format!("{:.6}", parse_time(&value)?.timestamp()).into());
            }
            Self::Quantity => {
                let text = value
                    .as_str()
                    .map_or_else(|| value.to_string(), str::to_owned);
                return Some(text.parse::<Quantity>().ok()?.to_string().into());
            }
        };
        fits.then_some(value)
    }
}
