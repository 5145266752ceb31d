//! Takes out of an answer what two servers need not agree on. All else is compared.

use serde_json::Value;

const TOKEN_VOLUME: &str = "kube-api-access-";

/// Uids and resource versions are numbered as they first appear, so it still shows which are equal.
#[derive(Default)]
pub struct Scrubber {
    pub keeps_managed_fields: bool,
    uids: Vec<String>,
    versions: Vec<String>,
}

impl Scrubber {
    pub fn scrub(&mut self, value: &mut Value) {
        match value {
            Value::Array(items) => {
                for item in items {
                    self.scrub(item);
                }
            }
            Value::Object(_) => self.scrub_object(value),
            Value::String(text) if text.parse::<jiff::Timestamp>().is_ok() => {
                *text = format!("a time of {} characters", text.len());
            }
            Value::String(text) if text.starts_with(TOKEN_VOLUME) => *text = TOKEN_VOLUME.into(),
            Value::String(text) if text.starts_with("10.96.") => *text = "an address".into(),
            Value::String(text) if text.len() == 36 && text.matches('-').count() == 4 => {
                *text = format!("uid {}", number(&mut self.uids, text));
            }
            _ => {}
        }
    }

    fn scrub_object(&mut self, object: &mut Value) {
        if object["status"] == "Failure" {
            scrub_failure(object);
        }
        // A real server's own Leases move the version of a list.
        if object.get("items").is_some() && object["kind"].is_string() {
            object["metadata"]["resourceVersion"].take();
        }
        let Value::Object(fields) = object else {
            return;
        };
        match fields.get_mut("managedFields") {
            // Their order depends on the clock.
            Some(Value::Array(entries)) if self.keeps_managed_fields => entries.sort_by_key(|it| {
                ["manager", "operation", "subresource"].map(|key| it[key].to_string())
            }),
            _ => drop(fields.remove("managedFields")),
        }
        let prefix = fields.get("generateName").cloned();
        for (key, value) in fields {
            match (key.as_str(), value.as_str(), &prefix) {
                ("resourceVersion", Some(version), _) => {
                    *value = number(&mut self.versions, version).into()
                }
                ("nodePort" | "healthCheckNodePort", ..) => *value = "a port".into(),
                ("continue" | "token", Some(_), _) => *value = "a token".into(),
                ("name", Some(name), Some(_)) => {
                    *value = format!("{} characters", name.len()).into()
                }
                _ => self.scrub(value),
            }
        }
    }
}

/// No client reads the wording of validation or of a failed precondition.
fn scrub_failure(status: &mut Value) {
    let message = status["message"]
        .as_str()
        .unwrap_or_default()
        .to_lowercase();
    if matches!(status["code"].as_u64(), Some(400 | 415 | 422))
        || message.contains("precondition")
        || message.contains("typed patch object")
    {
        *status = serde_json::json!({"code": status["code"], "reason": status["reason"]});
    } else if let Some(details) = status.get_mut("details").and_then(Value::as_object_mut) {
        details.retain(|key, value| key != "retryAfterSeconds" && value != "");
        if let Some(Value::Array(causes)) = details.get_mut("causes") {
            // The conflicts of an apply come in a random order.
            causes.sort_by_key(|cause| cause["field"].to_string());
            for cause in causes {
                cause["message"].take();
            }
        }
    }
}

fn number(seen: &mut Vec<String>, text: &str) -> usize {
    seen.iter()
        .position(|known| known == text)
        .unwrap_or_else(|| {
            seen.push(text.into());
            seen.len() - 1
        })
}
