//! Defaulting, validating and conversion webhooks, and the configurations that point the API server
//! at them.
//!
//! ```no_run
//! use k8s_openapi::api::core::v1::ConfigMap;
//! use trimtab_runtime::{
//!     serve::{Certificate, Server},
//!     webhook::{Admission, Verdict, Webhooks},
//! };
//!
//! async fn validate(admission: Admission<ConfigMap>) -> Verdict {
//!     match admission.object.data {
//!         None => Verdict::allow().warn("it holds no data"),
//!         Some(data) if data.contains_key("password") => {
//!             Verdict::deny("passwords belong in a Secret")
//!         }
//!         Some(_) => Verdict::allow(),
//!     }
//! }
//!
//! # fn set_up(manager: &mut trimtab_runtime::Manager) -> trimtab_runtime::Result<()> {
//! let webhooks = Webhooks::new().validating(validate);
//! let certificate = Certificate::from_files("/certs/tls.crt", "/certs/tls.key")?;
//! manager.add("webhooks", Server::bind("0.0.0.0:9443")?.tls(certificate)?.webhooks(&webhooks));
//! # Ok(()) }
//! ```
//!
//! [`Settings`] say when a webhook is called, a [`FieldError`] names the field at fault, and a
//! [`CertificateRotator`] takes the place of cert-manager.

mod admission;
mod configuration;
mod conversion;
mod field_error;
mod review;
mod rotator;
mod settings;
#[cfg(test)]
mod tests;
mod verdict;

use std::sync::Arc;

pub use admission::{Admission, Operation};
pub use configuration::Endpoint;
pub use conversion::Conversion;
pub use field_error::FieldError;
use futures::future::BoxFuture;
pub use rotator::CertificateRotator;
use serde_json::Value;
pub use settings::{FailurePolicy, MatchPolicy, ReinvocationPolicy, Settings, SideEffects};
use trimtab_api::Kind;
pub use verdict::Verdict;

use crate::{Failure, client::Whole, serve::Server, view::Typed};

/// Answers the `request` of a review with its `response`, or says why the review is malformed.
type Responder = Arc<dyn Fn(Value) -> BoxFuture<'static, Result<Value, String>> + Send + Sync>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Role {
    Mutate,
    Validate,
    ValidateDeletion,
    Convert,
}

#[derive(Clone)]
struct Hook {
    role: Role,
    kind: Kind,
    path: String,
    settings: Settings,
    answer: Responder,
}

/// A set of webhooks. [`Server::webhooks`] serves them.
#[derive(Clone, Default)]
#[must_use]
pub struct Webhooks(Vec<Hook>);

impl Webhooks {
    /// None yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Has `default` fill in each object of the kind that is created or updated. Only what it
    /// changes goes into the patch, so fields that `K` does not know survive. A failure refuses the
    /// request.
    pub fn defaulting<K: Whole, F>(
        self,
        default: impl Fn(Admission<K>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<K, Failure>> + Send + 'static,
    {
        self.add(
            Role::Mutate,
            <K as Typed>::kind(),
            admission::defaulting(default),
        )
    }

    /// Has `validate` judge each object of the kind that is created or updated.
    ///
    /// An object that does not deserialize as `K` is refused unasked, here and by a defaulting
    /// webhook. Only an update that removes finalizers from it, and changes nothing else, is
    /// allowed.
    pub fn validating<K: Whole, F>(
        self,
        validate: impl Fn(Admission<K>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Verdict> + Send + 'static,
    {
        self.add(
            Role::Validate,
            <K as Typed>::kind(),
            admission::validating(validate),
        )
    }

    /// Has `validate` judge each deletion of an object of the kind.
    pub fn validating_deletion<K: Whole, F>(
        self,
        validate: impl Fn(Admission<K>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Verdict> + Send + 'static,
    {
        self.add(
            Role::ValidateDeletion,
            <K as Typed>::kind(),
            admission::validating(validate),
        )
    }

    /// Converts between the versions of a custom resource.
    pub fn converting<Hub: Whole>(self, conversion: Conversion<Hub>) -> Self {
        self.add(
            Role::Convert,
            <Hub as Typed>::kind(),
            conversion.into_responder(),
        )
    }

    /// Gives settings to the webhook that was added last. A setting that it has already is
    /// replaced.
    ///
    /// # Panics
    /// If that is no admission webhook, if a validating one gets a reinvocation policy, or if a
    /// defaulting one gets [`Operation::Delete`].
    #[track_caller]
    pub fn with(mut self, settings: Settings) -> Self {
        let last = self.0.last_mut().filter(|hook| hook.role != Role::Convert);
        let hook = last.expect("`with` must follow a defaulting or a validating webhook");
        let mut operations = settings.operations.iter().flatten();
        if hook.role == Role::Mutate {
            assert!(
                !operations.any(|it| *it == Operation::Delete),
                "a deletion has no object to default"
            );
        } else {
            assert!(
                !settings.sets_reinvocation(),
                "only a defaulting webhook has a reinvocation policy"
            );
        }
        hook.settings.merge(settings);
        self
    }

    pub(crate) async fn answer(&self, path: &str, request: Value) -> Result<Value, String> {
        let hook = self.0.iter().find(|hook| hook.path == path);
        let hook = hook.ok_or_else(|| format!("there is no webhook at {path}"))?;
        (hook.answer)(request).await
    }

    #[cfg(feature = "flags")]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn add(mut self, role: Role, kind: Kind, answer: Responder) -> Self {
        let verb = match role {
            Role::Mutate => "mutate",
            Role::Validate => "validate",
            Role::ValidateDeletion => "validate-deletion",
            Role::Convert => "convert",
        };
        // Kubebuilder's form, with a number for a second hook of the same role and kind.
        let mut path = format!(
            "/{verb}-{}-{}-{}",
            kind.group().replace('.', "-"),
            kind.version(),
            kind.name().to_lowercase()
        );
        let is_alike = |hook: &&Hook| hook.role == role && hook.kind == kind;
        let earlier = self.0.iter().filter(is_alike).count();
        if earlier > 0 {
            path += &format!("-{}", earlier + 1);
        }
        self.0.push(Hook {
            role,
            kind,
            path,
            settings: Settings::new(),
            answer,
        });
        self
    }
}

impl Server {
    /// Adds a route for each webhook. The API server calls only HTTPS.
    pub fn webhooks(mut self, webhooks: &Webhooks) -> Self {
        for hook in &webhooks.0 {
            let served = hook.clone();
            self = self.route(&hook.path, move |request| {
                review::answer(served.clone(), request)
            });
        }
        self
    }
}

impl std::fmt::Debug for Webhooks {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list()
            .entries(self.0.iter().map(|hook| &hook.path))
            .finish()
    }
}
