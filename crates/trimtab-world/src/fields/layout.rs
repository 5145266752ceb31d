//! The parts that a value has, for built-in kinds and custom ones alike.

use std::{collections::BTreeMap, sync::LazyLock};

use serde_json::{Map, Value};

use crate::{
    constants,
    json::{items, text},
    resources::Resource,
    schema::Message,
};

/// By message and field. The rule of a whole message has the empty field.
static RULES: LazyLock<BTreeMap<(&str, &str), &str>> = LazyLock::new(|| {
    let rows = include_str!("merge-rules.txt").lines();
    let rows = rows.filter(|row| !row.starts_with('#'));
    rows.filter_map(|row| row.split_once(' '))
        .map(|(name, rule)| match name.rsplit_once('.') {
            Some((message, field)) if message.contains('.') => ((message, field), rule),
            _ => ((name, ""), rule),
        })
        .collect()
});

/// What a schema says of one value.
#[derive(Clone, Copy)]
pub enum Layout<'a> {
    /// A value of a built-in kind. A list and its items have the same layout.
    BuiltIn {
        message: Option<&'static Message>,
        /// With commas between them. See [`list_keys`](Self::list_keys).
        list_keys: Option<&'static str>,
        is_atomic: bool,
    },
    /// A value of a custom resource. A null schema allows anything.
    Custom {
        schema: &'a Value,
        is_resource: bool,
    },
}

impl<'a> Layout<'a> {
    const ANYTHING: Self = Self::Custom {
        schema: &Value::Null,
        is_resource: false,
    };

    pub fn of(resource: &'a Resource) -> Self {
        match resource.message {
            Some(message) => Self::of_message(message),
            None => Self::Custom {
                schema: resource.schema(),
                is_resource: true,
            },
        }
    }

    fn of_message(message: &'static Message) -> Self {
        Self::BuiltIn {
            message: Some(message),
            list_keys: None,
            is_atomic: false,
        }
    }

    fn of_schema(schema: &'a Value) -> Self {
        let is_resource = schema["x-kubernetes-embedded-resource"] == true;
        Self::Custom {
            schema,
            is_resource,
        }
    }

    /// The layout under a key of an object, unless the schema forbids that key.
    pub fn entry(self, key: &str) -> Option<Self> {
        if let Some(named) = self.named_field(key) {
            return Some(named);
        }
        match self {
            Self::BuiltIn { message, .. } => message.is_none().then_some(Self::ANYTHING),
            Self::Custom { schema, .. } => {
                let others = &schema["additionalProperties"];
                if others.is_object() {
                    return Some(Self::of_schema(others));
                }
                let keeps_all = schema["x-kubernetes-preserve-unknown-fields"] == true;
                (schema.is_null() || keeps_all || others == true).then_some(Self::ANYTHING)
            }
        }
    }

    /// The layout of a field that the schema names, as opposed to a key of a map.
    pub fn named_field(self, key: &str) -> Option<Self> {
        let is_type = matches!(key, "apiVersion" | "kind");
        match self {
            Self::BuiltIn { message, .. } => {
                let message = message?;
                let Some(field) = message.field(key) else {
                    let has_type = is_type && message.field("metadata").is_some();
                    return has_type.then_some(Self::ANYTHING);
                };
                let own_rule = RULES.get(&(message.name, key)).copied();
                let rule_of_type = field.message().and_then(|it| RULES.get(&(it.name, "")));
                let is_atomic = match own_rule {
                    Some("atomic") => true,
                    Some("granular") => false,
                    _ => rule_of_type.is_some(),
                };
                Some(Self::BuiltIn {
                    message: field.message(),
                    list_keys: own_rule.map_or(field.merge_key, |it| it.strip_prefix("keys=")),
                    is_atomic,
                })
            }
            Self::Custom {
                schema,
                is_resource,
            } => match key {
                "metadata" if is_resource => Some(Self::of_message(Message::meta("ObjectMeta"))),
                _ if is_resource && is_type => Some(Self::ANYTHING),
                _ => schema["properties"].get(key).map(Self::of_schema),
            },
        }
    }

    /// The layout of a list's items.
    pub fn item(self) -> Self {
        match self {
            Self::BuiltIn { .. } => self,
            Self::Custom { schema, .. } => Self::of_schema(&schema["items"]),
        }
    }

    /// Whether an object has one owner as a whole.
    pub fn is_atomic(self) -> bool {
        match self {
            Self::BuiltIn { is_atomic, .. } => is_atomic,
            Self::Custom { schema, .. } => schema["x-kubernetes-map-type"] == "atomic",
        }
    }

    /// The fields that tell a list's items apart. A set has none. `None` if the list has one owner
    /// as a whole.
    pub fn list_keys(self) -> Option<Vec<&'a str>> {
        match self {
            Self::BuiltIn { list_keys, .. } => Some(list_keys?.split_terminator(',').collect()),
            Self::Custom { schema, .. } => {
                let keys = items(&schema["x-kubernetes-list-map-keys"]);
                let is_keyed = matches!(text(&schema["x-kubernetes-list-type"]), "map" | "set");
                is_keyed.then(|| keys.iter().map(text).collect())
            }
        }
    }

    /// How `managedFields` names an item of a list that has these keys.
    pub fn step_to_item(self, keys: &[&str], item: &Value) -> String {
        if keys.is_empty() {
            return format!("v:{item}");
        }
        let with_value = |key: &&str| {
            let stated = item.get(key).filter(|value| !value.is_null());
            let value = stated.or_else(|| self.item().default_of(key))?;
            Some(((*key).to_owned(), value.clone()))
        };
        let identity: Map<_, _> = keys.iter().filter_map(with_value).collect();
        format!("k:{}", Value::Object(identity))
    }

    fn default_of(self, key: &str) -> Option<&'a Value> {
        match self {
            Self::BuiltIn { message, .. } => constants::of(message?.name).get(key),
            Self::Custom { schema, .. } => schema["properties"][key].get("default"),
        }
    }
}
