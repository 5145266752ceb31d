//! `apply` and `apply_child`. One that names a controlling owner must not take an object that is
//! somebody else's.
//!
//! The object is read, and the apply is sent on condition that it is still as it was read. So a
//! stale cache, or an object that appears meanwhile, ends in a conflict and a fresh look.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::Patch;
use serde_json::{Value, json};
use trimtab_api::{Meta, Owner, Uid};

use super::{Client, Verb, Whole, apply::Apply, live::Live};
use crate::{
    Error, Result, owners,
    view::{Format, Object, Ref, Typed},
};

/// An apply has no "only if absent". But the server ignores a resource version when it creates, and
/// no object has this one.
const NO_OBJECTS_VERSION: &str = "9223372036854775807";
/// How often an apply is sent while its object keeps changing.
const ATTEMPTS: usize = 5;

impl Client {
    /// Server-side apply: the object's fields become this client's, and those that it applied
    /// before and now leaves out are removed. It creates the object if need be, and wins over other
    /// managers unless the client is [`without_force`](Self::without_force).
    ///
    /// If `object` names a controlling owner, this fails with [`Error::NotOwned`] rather than take
    /// an existing object from another owner, or one to which this field manager has never applied.
    /// [`apply_child`](Self::apply_child) is stricter.
    ///
    /// Nothing is sent if the kind is watched, this process has applied the same before, and only
    /// the object's status has changed since.
    ///
    /// It needs `create` and `patch`. For a child of a kind that is not watched, `get` saves a
    /// request.
    pub async fn apply<K: Whole>(&self, object: &K) -> Result<Ref<K>> {
        let apply = Apply::new(self, object, "")?;
        match controller_of(object) {
            Some(owner) => Child::new(apply, owner, true).send().await,
            None => apply.send_if_needed().await,
        }
    }

    /// As [`apply`](Self::apply), with `owner` as the child's controller. A child without a
    /// namespace gets its owner's.
    ///
    /// It fails with [`Error::NotOwned`], and changes nothing, if an object of that name exists
    /// that `owner` does not control: one without a controller, another owner's, or that of an
    /// earlier owner of the same name. That holds however stale or filtered the cache is.
    ///
    /// It needs the same rights. A server that enforces those of owner references also wants
    /// `update` on the owner's `finalizers`.
    pub async fn apply_child<O: Typed, K: Whole>(
        &self,
        owner: &Object<O>,
        child: &K,
    ) -> Result<Ref<K>> {
        let mut child = child.clone();
        let namespace = &mut child.meta_mut().namespace;
        if <K as Typed>::kind().is_namespaced() && namespace.as_deref().is_none_or(str::is_empty) {
            *namespace = Some(owner.meta.namespace().to_string());
        }
        owners::set_controller(&mut child, owner)?;
        let owner = Owner::controlling(&O::kind(), &owner.meta);
        Child::new(Apply::new(self, &child, "")?, owner, false)
            .send()
            .await
    }
}

fn controller_of(object: &impl Whole) -> Option<Owner> {
    let is_controller = |reference: &&OwnerReference| reference.controller == Some(true);
    let mut references = object.meta().owner_references.iter().flatten();
    let reference = references.find(is_controller)?;
    let mut owner = Owner::default();
    owner.kind = reference.kind.as_str().into();
    owner.name = reference.name.as_str().into();
    owner.uid = Uid::from(reference.uid.as_str());
    Some(owner)
}

struct Child<'a, K> {
    apply: Apply<'a, K>,
    owner: Owner,
    /// Whether an object that this field manager has applied to may be taken back, if it has no
    /// controller or an earlier one of the same name.
    takes_back: bool,
}

/// An object that may be applied to.
struct Existing<K> {
    meta: Meta,
    /// `None` if someone has edited it so that it does not decode.
    object: Option<Ref<K>>,
}

impl<'a, K: Whole> Child<'a, K> {
    fn new(apply: Apply<'a, K>, owner: Owner, takes_back: bool) -> Self {
        Self {
            apply,
            owner,
            takes_back,
        }
    }

    async fn send(&self) -> Result<Ref<K>> {
        let mut existing = self.find().await?;
        let mut attempts = 1;
        loop {
            if let Some(object) = existing.as_ref().and_then(|it| it.object.as_ref())
                && self.apply.would_keep(object)
            {
                return Ok(object.clone());
            }
            let tried = preconditions(existing.as_ref());
            let conflict = match self.apply.send(tried.clone()).await {
                Err(error) if error.code() == Some(409) => error,
                other => return other,
            };
            existing = self.read().await?;
            let has_changed = preconditions(existing.as_ref()) != tried;
            if !has_changed || self.apply.version.is_some() || attempts == ATTEMPTS {
                return Err(conflict);
            }
            attempts += 1;
        }
    }

    /// A refusal is never based on the cache alone.
    async fn find(&self) -> Result<Option<Existing<K>>> {
        match self.apply.cached() {
            Some(None) if self.apply.version.is_none() => Ok(None),
            Some(Some(object))
                if self.controls(&object.meta) && self.apply.accepts_version(&object.meta) =>
            {
                Ok(Some(Existing {
                    meta: object.meta.clone(),
                    object: Some(object),
                }))
            }
            _ => self.read().await,
        }
    }

    /// Asks the server, and fails if the object is somebody else's.
    async fn read(&self) -> Result<Option<Existing<K>>> {
        let found = match self.apply.read().await {
            Err(error) if error.code() == Some(403) => self.read_by_dry_run().await?,
            other => other?,
        };
        let Some(live) = found else {
            return Ok(None);
        };
        if let Some(cause) = self.objection(&live)? {
            return Err(Error::NotOwned {
                kind: Box::new(<K as Typed>::kind()),
                key: self.apply.key.clone(),
                cause,
            });
        }
        Ok(Some(Existing {
            object: live.view().ok(),
            meta: live.meta,
        }))
    }

    /// A role that is made for applying need not have `get`. The answer to an empty patch is the
    /// object too.
    async fn read_by_dry_run(&self) -> Result<Option<Live>> {
        let Apply { client, key, .. } = &self.apply;
        let target = client.subresource::<K>(key, "");
        let call = target.patch_call(&Patch::Merge(json!({})), Format::Json)?;
        match target.send(Verb::Patch, call.query("dryRun", "All")).await {
            Ok(reply) => Ok(Some(Live::new(reply.object()?)?)),
            Err(error) if error.is_absence_of(key) => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn controls(&self, meta: &Meta) -> bool {
        meta.controller().is_some_and(|it| it.uid == self.owner.uid)
    }

    /// Why the object must be left alone, and the way out.
    fn objection(&self, live: &Live) -> Result<Option<String>> {
        if self.controls(&live.meta) {
            return Ok(None);
        }
        let Owner { kind, name, .. } = &self.owner;
        let objection = match live.meta.controller() {
            None => {
                "it has no controller. Delete it, give the child another name, or adopt it with \
                 `owners::set_controller`"
            }
            Some(other) if other.kind == *kind && other.name == *name => {
                "an earlier owner of that name controls it. Wait for the garbage collector, or \
                 delete it"
            }
            Some(other) => {
                return Ok(Some(format!(
                    "{kind} {name:?} does not control it: {} {:?} does. Give the child another \
                     name",
                    other.kind, other.name
                )));
            }
        };
        if self.takes_back && self.has_applied_to(&live.json()?) {
            return Ok(None);
        }
        Ok(Some(format!(
            "{kind} {name:?} does not control it: {objection}"
        )))
    }

    fn has_applied_to(&self, object: &Value) -> bool {
        let manager = self.apply.client.field_manager();
        let entries = object["metadata"]["managedFields"].as_array();
        entries.into_iter().flatten().any(|entry| {
            entry["manager"] == manager
                && entry["operation"] == "Apply"
                && entry["subresource"].is_null()
        })
    }
}

/// The uid alone would not do: an orphaning delete may just have released the object, and the
/// garbage collector would remove it if it got its owner back.
fn preconditions<K>(existing: Option<&Existing<K>>) -> Value {
    match existing {
        Some(existing) => super::delete::preconditions(&existing.meta, true),
        None => json!({"resourceVersion": NO_OBJECTS_VERSION}),
    }
}
