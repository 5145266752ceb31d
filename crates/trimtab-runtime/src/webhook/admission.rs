use std::sync::Arc;

use base64::{Engine, engine::general_purpose::STANDARD};
use futures::FutureExt;
use k8s_openapi::api::authentication::v1::UserInfo;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Responder, review::typed};
use crate::{
    Failure,
    client::Whole,
    json::{carry_over, to_value},
};

/// What is being done to an object.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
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

/// A validating webhook's answer.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct Verdict {
    denial: Option<String>,
    warnings: Vec<String>,
}

impl Verdict {
    /// The request may go on.
    pub fn allow() -> Self {
        Self {
            denial: None,
            warnings: Vec::new(),
        }
    }

    /// The request is refused, and its author is shown `reason`.
    pub fn deny(reason: impl Into<String>) -> Self {
        Self {
            denial: Some(reason.into()),
            ..Self::allow()
        }
    }

    /// Shows the request's author a warning, whether or not it is allowed.
    pub fn warn(mut self, warning: impl Into<String>) -> Self {
        self.warnings.push(warning.into());
        self
    }

    /// Why the request is refused, if it is.
    pub fn denial(&self) -> Option<&str> {
        self.denial.as_deref()
    }

    /// The warnings.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    fn into_response(self) -> Value {
        let status = self
            .denial
            .as_ref()
            .map(|message| json!({"code": 403, "reason": "Forbidden", "message": message}));
        json!({"allowed": self.denial.is_none(), "status": status, "warnings": self.warnings})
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
    /// either.
    fn admission<K: Whole>(&self) -> Result<Admission<K>, Verdict> {
        let read = |object| {
            typed::<K>(object)
                .map_err(|error| Verdict::deny(format!("the object cannot be read: {error}")))
        };
        let object = match self.operation {
            Operation::Delete => read(&self.old_object)?,
            Operation::Create | Operation::Update => read(&self.object)?,
        };
        let old = match self.operation {
            // An unreadable stored object must not block the update that repairs it.
            Operation::Update => read(&self.old_object).ok(),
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
            let verdict = match typed::<ReviewRequest>(&request)?.admission() {
                Ok(admission) => validate(admission).await,
                Err(verdict) => verdict,
            };
            Ok(verdict.into_response())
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
                Err(verdict) => return Ok(verdict.into_response()),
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
                Err(failure) => Verdict::deny(failure.to_string()).into_response(),
            })
        }
        .boxed()
    })
}
