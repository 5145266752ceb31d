//! When the API server calls an admission webhook, and what it does if the call fails.

use std::time::Duration;

use serde::Serialize;
use serde_json::{Map, Value, json};
use trimtab_api::Selector;

use super::admission::Operation;

/// What the API server does with a request when the webhook cannot be reached, or fails.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub enum FailurePolicy {
    /// It refuses the request.
    Fail,
    /// It goes on without the webhook, so an object that was never checked may be stored.
    Ignore,
}

/// Which API versions of its kind a webhook is asked about.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub enum MatchPolicy {
    /// All of them. The API server converts the object first.
    Equivalent,
    /// Only its type's. A request in another version passes it by.
    Exact,
}

/// Whether a defaulting webhook is called a second time.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub enum ReinvocationPolicy {
    /// It is called once.
    Never,
    /// It is called again if a later webhook has changed the object.
    IfNeeded,
}

/// What a webhook changes beside the object.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub enum SideEffects {
    /// Nothing.
    None,
    /// Something, but not in a [dry run](super::Admission::dry_run).
    NoneOnDryRun,
}

/// The settings of one admission webhook, for [`Webhooks::with`](super::Webhooks::with). They go
/// into its configuration, which the API server checks when it is applied.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[must_use]
pub struct Settings {
    pub(super) operations: Option<Vec<Operation>>,
    /// The fields of the webhook's entry that were set.
    pub(super) fields: Map<String, Value>,
}

impl Settings {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The requests that it is asked about. The default is creates and updates, or for
    /// [`validating_deletion`](super::Webhooks::validating_deletion) deletions.
    pub fn operations(self, operations: impl IntoIterator<Item = Operation>) -> Self {
        Self {
            operations: Some(operations.into_iter().collect()),
            ..self
        }
    }

    /// The default is [`Fail`](FailurePolicy::Fail): while no replica is ready, no such request
    /// succeeds.
    pub fn failure_policy(self, policy: FailurePolicy) -> Self {
        self.set("failurePolicy", json!(policy))
    }

    /// How long the API server waits for an answer, rounded up to seconds. It takes 1 to 30 s, and
    /// the default is 10 s.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.set("timeoutSeconds", json!(timeout.as_secs_f64().ceil() as u64))
    }

    /// Only objects in namespaces with these labels. Every namespace has its name in the label
    /// `kubernetes.io/metadata.name`. The default is all.
    pub fn namespace_selector(self, selector: Selector) -> Self {
        self.set("namespaceSelector", label_selector(&selector))
    }

    /// Only objects that have these labels, before or after the request. The default is all. Who
    /// writes an object chooses its labels, and so can avoid the webhook.
    pub fn object_selector(self, selector: Selector) -> Self {
        self.set("objectSelector", label_selector(&selector))
    }

    /// Only requests for which this CEL expression is true, such as
    /// `request.userInfo.username != 'admin'`. Of several, all must be.
    pub fn match_condition(mut self, name: &str, expression: &str) -> Self {
        let conditions = self.fields.entry("matchConditions").or_insert(json!([]));
        if let Value::Array(conditions) = conditions {
            conditions.push(json!({"name": name, "expression": expression}));
        }
        self
    }

    /// The default is [`Equivalent`](MatchPolicy::Equivalent).
    pub fn match_policy(self, policy: MatchPolicy) -> Self {
        self.set("matchPolicy", json!(policy))
    }

    /// For a defaulting webhook. The default is [`Never`](ReinvocationPolicy::Never).
    pub fn reinvocation_policy(self, policy: ReinvocationPolicy) -> Self {
        self.set(REINVOCATION_POLICY, json!(policy))
    }

    /// The default is [`NoneOnDryRun`](SideEffects::NoneOnDryRun).
    pub fn side_effects(self, side_effects: SideEffects) -> Self {
        self.set("sideEffects", json!(side_effects))
    }

    /// Adds what `other` sets, in place of what this one has for the same setting.
    pub(super) fn merge(&mut self, other: Self) {
        self.operations = other.operations.or(self.operations.take());
        self.fields.extend(other.fields);
    }

    pub(super) fn sets_reinvocation(&self) -> bool {
        self.fields.contains_key(REINVOCATION_POLICY)
    }

    fn set(mut self, field: &str, value: Value) -> Self {
        self.fields.insert(field.into(), value);
        self
    }
}

const REINVOCATION_POLICY: &str = "reinvocationPolicy";

fn label_selector(selector: &Selector) -> Value {
    let mut json = json!({});
    for (key, value) in selector.match_labels.entries() {
        json["matchLabels"][key.as_str()] = value.as_str().into();
    }
    let terms = selector.match_expressions.iter().map(|term| {
        let mut json = json!({"key": term.key.as_str(), "operator": term.operator.as_str()});
        if !term.values.is_empty() {
            json["values"] = term.values.iter().map(|value| value.as_str()).collect();
        }
        json
    });
    let terms: Vec<_> = terms.collect();
    if !terms.is_empty() {
        json["matchExpressions"] = terms.into();
    }
    json
}
