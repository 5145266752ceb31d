//! Reading and building JSON objects.

use serde_json::{Value, json};

/// What is absent reads as `""`, 0, `false` or null, as it does in Go.
pub trait Object {
    /// The text at a JSON pointer, such as `/status/phase`.
    fn text(&self, pointer: &str) -> &str;
    fn int(&self, pointer: &str) -> i64;
    fn items(&self, pointer: &str) -> &[Value];
    fn name(&self) -> &str;
    fn uid(&self) -> &str;
    /// `kind/name`, as the methods of `Test` take it.
    fn target(&self) -> String;
    fn label(&self, key: &str) -> &str;
    fn annotation(&self, key: &str) -> &str;
    /// The owner reference that is the controller.
    fn controller(&self) -> &Value;
    /// A reference that makes this object the controller of another.
    fn owner_reference(&self) -> Value;
    fn condition(&self, kind: &str) -> &Value;
    /// The first container's, of a pod or of a template.
    fn image(&self) -> &str;
    fn is_ready(&self) -> bool;
    fn is_terminating(&self) -> bool;
    /// A pod that has neither ended nor is being deleted.
    fn is_active(&self) -> bool;
    /// Whether everything in the pattern is here. Each element of a pattern's list must match some
    /// element, in any order; an empty list asks for none. `null`, 0, `false` and `""` match what
    /// is absent.
    fn has(&self, pattern: &Value) -> bool;
    #[track_caller]
    fn assert_has(&self, pattern: Value);
    /// This object with a JSON merge patch applied.
    fn with(self, patch: Value) -> Value;
}

impl Object for Value {
    fn text(&self, pointer: &str) -> &str {
        self.pointer(pointer)
            .and_then(Value::as_str)
            .unwrap_or_default()
    }

    fn int(&self, pointer: &str) -> i64 {
        self.pointer(pointer)
            .and_then(Value::as_i64)
            .unwrap_or_default()
    }

    fn items(&self, pointer: &str) -> &[Value] {
        self.pointer(pointer)
            .and_then(Value::as_array)
            .map_or(&[], Vec::as_slice)
    }

    fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    fn uid(&self) -> &str {
        self.text("/metadata/uid")
    }

    fn target(&self) -> String {
        let group = self
            .text("/apiVersion")
            .split_once('/')
            .map(|(group, _)| format!(".{group}"));
        format!(
            "{}{}/{}",
            self.text("/kind"),
            group.unwrap_or_default(),
            self.name()
        )
    }

    fn label(&self, key: &str) -> &str {
        self["metadata"]["labels"][key].text("")
    }

    fn annotation(&self, key: &str) -> &str {
        self["metadata"]["annotations"][key].text("")
    }

    fn controller(&self) -> &Value {
        self.items("/metadata/ownerReferences")
            .iter()
            .find(|owner| owner["controller"] == true)
            .unwrap_or(&Value::Null)
    }

    fn owner_reference(&self) -> Value {
        json!({
            "apiVersion": self["apiVersion"],
            "kind": self["kind"],
            "name": self.name(),
            "uid": self.uid(),
            "controller": true,
            "blockOwnerDeletion": true,
        })
    }

    fn condition(&self, kind: &str) -> &Value {
        self.items("/status/conditions")
            .iter()
            .find(|condition| condition["type"] == kind)
            .unwrap_or(&Value::Null)
    }

    fn image(&self) -> &str {
        self.pointer("/spec/template")
            .unwrap_or(self)
            .text("/spec/containers/0/image")
    }

    fn is_ready(&self) -> bool {
        self.condition("Ready")["status"] == "True"
    }

    fn is_terminating(&self) -> bool {
        !self["metadata"]["deletionTimestamp"].is_null()
    }

    fn is_active(&self) -> bool {
        !self.is_terminating() && !matches!(self.text("/status/phase"), "Succeeded" | "Failed")
    }

    fn has(&self, pattern: &Value) -> bool {
        match pattern {
            Value::Object(fields) => fields.iter().all(|(key, pattern)| self[key].has(pattern)),
            Value::Array(patterns) if patterns.is_empty() => self.items("").is_empty(),
            Value::Array(patterns) => patterns
                .iter()
                .all(|pattern| self.items("").iter().any(|it| it.has(pattern))),
            _ => {
                self == pattern
                    || self.is_null() && [json!(0), json!(false), json!("")].contains(pattern)
            }
        }
    }

    fn assert_has(&self, pattern: Value) {
        assert!(
            self.has(&pattern),
            "expected {pattern}\nin {}",
            self.clone()
                .with(json!({"metadata": {"managedFields": null}}))
        );
    }

    fn with(mut self, patch: Value) -> Value {
        json_patch::merge(&mut self, &patch);
        self
    }
}

/// Sorted.
pub fn names<'a>(objects: impl IntoIterator<Item = &'a Value>) -> Vec<&'a str> {
    sorted(objects.into_iter().map(Object::name).collect())
}

/// Sorted.
pub fn uids<'a>(objects: impl IntoIterator<Item = &'a Value>) -> Vec<&'a str> {
    sorted(objects.into_iter().map(Object::uid).collect())
}

fn sorted(mut texts: Vec<&str>) -> Vec<&str> {
    texts.sort_unstable();
    texts
}

pub fn count(objects: &[Value], holds: impl Fn(&Value) -> bool) -> usize {
    objects.iter().filter(|object| holds(object)).count()
}
