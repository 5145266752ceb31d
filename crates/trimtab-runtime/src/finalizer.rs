//! Cleaning up before an object goes, for what an owner reference cannot reach.
//!
//! ```
//! use k8s_openapi::api::core::v1::ConfigMap;
//! use trimtab_runtime::{
//!     Action, Client, Failure, Request,
//!     finalizer::{Event, finalizer},
//! };
//!
//! async fn reconcile(request: Request, client: Client) -> Result<Action, Failure> {
//!     let Some(map) = client.get::<ConfigMap>(&request).await? else {
//!         return Ok(Action::Done);
//!     };
//!     finalizer(&client, "example.com/export", map, async |event| {
//!         match event {
//!             Event::Apply(map) => println!("exporting {}", map.meta.key()),
//!             Event::Cleanup(map) => println!("withdrawing {}", map.meta.key()),
//!         }
//!         Ok(Action::Done)
//!     })
//!     .await
//! }
//! ```

use crate::{
    Action, Client, Error, Failure, Result,
    view::{Ref, Typed},
};

/// How often a removal is sent while its object keeps changing.
const ATTEMPTS: usize = 5;

/// What [`finalizer`] asks of a reconciler.
#[derive(Debug)]
pub enum Event<V> {
    /// The object has the finalizer and is not being deleted: do the usual work.
    Apply(Ref<V>),
    /// The object is being deleted: undo that work. This may be asked more than once, and without
    /// an earlier `Apply`.
    Cleanup(Ref<V>),
}

/// Runs `reconcile` under the finalizer `name`, such as `example.com/bucket`.
///
/// The finalizer is stored before the first [`Event::Apply`]. It is removed only once an
/// [`Event::Cleanup`] returns [`Action::Done`]: after a failure or a requeue it stays. Other
/// finalizers are left as they are. For an object that is being deleted and lacks this finalizer,
/// `reconcile` is not called.
///
/// It needs `patch` on the kind, and `get` unless the cache holds the object.
pub async fn finalizer<V: Typed, F>(
    client: &Client,
    name: &str,
    object: Ref<V>,
    reconcile: impl FnOnce(Event<V>) -> F,
) -> Result<Action, Failure>
where
    F: Future<Output = Result<Action, Failure>>,
{
    let key = object.meta.key();
    if !object.meta.is_deleting() {
        let object = match client.add_finalizer(&object, name).await {
            Err(error) if error.is_absence_of(&key) => return Ok(Action::Done),
            other => other?,
        };
        if !object.meta.has_finalizer(name) {
            let kind = V::kind();
            let message =
                format!("{kind} {key} did not keep the finalizer {name}: see its webhooks");
            return Err(message.into());
        }
        return reconcile(Event::Apply(object)).await;
    }
    if !object.meta.has_finalizer(name) {
        return Ok(Action::Done);
    }
    let action = reconcile(Event::Cleanup(object.clone())).await?;
    if action == Action::Done {
        remove(client, name, object).await?;
    }
    Ok(action)
}

/// The clean-up itself may have changed the object, as by writing its status. To fail on that
/// conflict would be to clean up for ever.
async fn remove<V: Typed>(client: &Client, name: &str, mut object: Ref<V>) -> Result<()> {
    for _ in 1..ATTEMPTS {
        match client.remove_finalizer(&object, name).await {
            Err(error) if error.is_conflict() => {}
            other => return other,
        }
        match later_version(client, &object).await? {
            Some(later) => object = later,
            None => return Ok(()),
        }
    }
    client.remove_finalizer(&object, name).await
}

/// `None` if this very object is gone.
async fn later_version<V: Typed>(client: &Client, object: &Ref<V>) -> Result<Option<Ref<V>>> {
    let key = object.meta.key();
    let is_same = |other: &Ref<V>| other.meta.uid() == object.meta.uid();
    let is_later = |other: &Ref<V>| other.meta.resource_version() != object.meta.resource_version();
    match client.get::<V>(&key).await {
        Ok(Some(cached)) if is_same(&cached) && is_later(&cached) => Ok(Some(cached)),
        Ok(_) | Err(Error::NotCached(_)) => Ok(client.direct().get(&key).await?.filter(is_same)),
        Err(error) => Err(error),
    }
}
