//! The default values that depend on no other field.

use std::sync::LazyLock;

use serde_json::Value;

static TABLE: LazyLock<Value> = LazyLock::new(|| {
    serde_json::from_str(include_str!("kinds/defaults.json"))
        .expect("the table of defaults is JSON")
});

/// Those of a message such as `core/v1.ServicePort`, by field.
pub fn of(message: &str) -> &'static Value {
    &TABLE[message]
}
