//! For the views that are read as JSON. Their kinds have few objects, and fields that keep their
//! names but not their numbers from one API version to the next.

use serde::de::DeserializeOwned;
use serde_json::Value;
use trimtab_api::{DecodeError, Raw};
use trimtab_runtime::view::{Dynamic, View};

/// The whole object, as an update may send it back.
pub fn whole(object: Raw<'_>) -> Result<Value, DecodeError> {
    Ok(Dynamic::decode(object)?.0)
}

/// The field at a path such as `/spec/taint`, or its default if the object lacks it.
pub fn field<T: DeserializeOwned + Default>(object: &Value, path: &str) -> Result<T, DecodeError> {
    match object.pointer(path) {
        None | Some(Value::Null) => Ok(T::default()),
        Some(value) => {
            T::deserialize(value).map_err(|error| DecodeError::new(format!("{path}: {error}")))
        }
    }
}
