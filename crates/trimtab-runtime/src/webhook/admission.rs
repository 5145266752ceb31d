use std::sync::Arc;

use base64::{Engine, engine::general_purpose::STANDARD};
use futures::FutureExt;
use k8s_openapi::api::authentication::v1::UserInfo;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Responder, review::typed, verdict::Verdict};
use crate::{
    Failure,
    client::Whole,
    json::{carry_over, to_value},
    view::Typed,
};

/// What is being done to an object.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
#[non_exhaustive]
pub enum Operation {
    /// It is created.
    Create,
    /// It is updated or patched.
    Update,
    /// It is deleted.
    Delete,
}

/// A request that the API server asks about.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Admission<K> {
    /// What is being done.
    pub operation: Operation,
    /// The object as it is to be stored, or the one that is to be deleted.
    pub object: K,
    /// In an update, the object as it is stored now.
    pub old: Option<K>,
    /// The request's namespace, which the object of a create may lack.
    pub namespace: String,
    /// Who asks.
    pub user: UserInfo,
    /// Whether nothing will be stored. The webhook must then have no effect either.
    pub dry_run: bool,
}

impl<K> Admission<K> {
    /// The create of `object`, or with `old` its update, as for a unit test.
    pub fn new(object: K, old: Option<K>) -> Self {
        let operation = if old.is_some() {
            Operation::Update
        } else {
            Operation::Create
        };
        Self {
            operation,
            object,
            old,
            namespace: String::new(),
            user: UserInfo::default(),
            dry_run: false,
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ReviewRequest {
    operation: Operation,
    #[serde(default)]
    object: Value,
    #[serde(default)]
    old_object: Value,
    #[serde(default)]
    namespace: String,
    #[serde(default)]
    user_info: UserInfo,
    #[serde(default)]
    dry_run: bool,
}

impl ReviewRequest {
    /// An object that does not fit its type is refused, since the controller could not read it
    /// either. But it must be able to go, so its finalizers can be removed.
    fn admission<K: Whole>(&self) -> Result<Admission<K>, Verdict> {
        let object = typed::<K>(self.subject()).map_err(|error| {
            let mistake = format!("the object cannot be read: {error}");
            if self.only_removes_finalizers() {
                Verdict::allow().warn(mistake)
            } else {
                Verdict::deny(mistake)
            }
        })?;
        let old = match self.operation {
            // An unreadable stored object must not block the update that repairs it.
            Operation::Update => typed(&self.old_object).ok(),
            Operation::Create | Operation::Delete => None,
        };
        Ok(Admission {
            operation: self.operation,
            object,
            old,
            namespace: self.namespace.clone(),
            user: self.user_info.clone(),
            dry_run: self.dry_run,
        })
    }

    /// The object as it is to be stored, or the one that is to be deleted.
    fn subject(&self) -> &Value {
        match self.operation {
            Operation::Delete => &self.old_object,
            Operation::Create | Operation::Update => &self.object,
        }
    }

    fn only_removes_finalizers(&self) -> bool {
        let (old_finalizers, old_rest) = split_finalizers(&self.old_object);
        let (finalizers, rest) = split_finalizers(&self.object);
        self.operation == Operation::Update
            && rest == old_rest
            && finalizers.len() < old_finalizers.len()
            && finalizers.iter().all(|it| old_finalizers.contains(it))
    }

    fn respond<K: Whole>(&self, verdict: Verdict) -> Value {
        let name = self.subject()["metadata"]["name"].as_str();
        verdict.into_response(&<K as Typed>::kind(), name.unwrap_or_default())
    }
}

/// An object's finalizers, and the rest of it but for the server's own bookkeeping.
fn split_finalizers(object: &Value) -> (&[Value], Value) {
    let mut rest = object.clone();
    if let Some(metadata) = rest.get_mut("metadata").and_then(Value::as_object_mut) {
        for field in [
            "finalizers",
            "generation",
            "managedFields",
            "resourceVersion",
        ] {
            metadata.remove(field);
        }
    }
    let finalizers = object["metadata"]["finalizers"].as_array();
    (finalizers.map_or(&[], Vec::as_slice), rest)
}

pub(super) fn validating<K: Whole, F>(
    validate: impl Fn(Admission<K>) -> F + Send + Sync + 'static,
) -> Responder
where
    F: Future<Output = Verdict> + Send + 'static,
{
    let validate = Arc::new(validate);
    Arc::new(move |request| {
        let validate = validate.clone();
        async move {
            let request: ReviewRequest = typed(&request)?;
            let verdict = match request.admission() {
                Ok(admission) => validate(admission).await,
                Err(verdict) => verdict,
            };
            Ok(request.respond::<K>(verdict))
        }
        .boxed()
    })
}

pub(super) fn defaulting<K: Whole, F>(
    default: impl Fn(Admission<K>) -> F + Send + Sync + 'static,
) -> Responder
where
    F: Future<Output = Result<K, Failure>> + Send + 'static,
{
    let default = Arc::new(default);
    Arc::new(move |request| {
        let default = default.clone();
        async move {
            let request: ReviewRequest = typed(&request)?;
            let admission = match request.admission::<K>() {
                Ok(admission) => admission,
                Err(verdict) => return Ok(request.respond::<K>(verdict)),
            };
            let patch = async {
                let before = to_value(&admission.object)?;
                let after = to_value(&default(admission).await?)?;
                let defaulted = carry_over(&request.object, &before, &after);
                Ok::<_, Failure>(json_patch::diff(&request.object, &defaulted))
            };
            Ok(match patch.await {
                Ok(patch) => {
                    let patch = STANDARD.encode(json!(patch).to_string());
                    json!({"allowed": true, "patchType": "JSONPatch", "patch": patch})
                }
                Err(failure) => request.respond::<K>(Verdict::deny(failure.to_string())),
            })
        }
        .boxed()
    })
}
