//! Requests that cannot change a cluster: reads, and writes that the server only checks.

use http::Method;
use serde_json::Value;
use trimtab_api::{DecodeError, Key, Kind, Raw};

use crate::{
    Cluster, Result,
    transport::{
        call::{Call, collection_path, field_term, object_path},
        session::Session,
        throttle::RateLimit,
    },
    view::Format,
};

/// A client that passes the cache by, and adds `dryRun=All` to every write.
#[derive(Clone)]
pub struct Inspector(Session);

/// Which objects to list. What is empty does not narrow the list.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Listing {
    /// Their namespace.
    pub namespace: String,
    /// A label selector.
    pub labels: String,
    /// The node that they are bound to. Only pods have one.
    pub node: String,
}

/// A write for the server to check.
#[derive(Debug, Clone, Copy)]
pub enum DryRun<'a> {
    /// Makes this object. Of the key only the namespace counts.
    Create(&'a Value),
    /// Sends this JSON merge patch.
    Merge(&'a Value),
    /// Applies this object on the server.
    Apply {
        /// The object.
        object: &'a Value,
        /// The field manager.
        manager: &'a str,
        /// Whether to take fields from other managers.
        force: bool,
    },
    /// Sets the replicas through the `scale` subresource.
    Scale(i32),
    /// Deletes the object, with this propagation policy.
    Delete(&'a str),
}

impl Inspector {
    /// One with the configuration's credentials. `name` is a part of its user agent.
    pub fn new(cluster: &Cluster, name: &str) -> Self {
        Self(cluster.session(name, RateLimit::Adaptive))
    }

    /// An object, or `None` if the server says that it does not exist.
    pub async fn get<T>(
        &self,
        kind: &Kind,
        key: &Key,
        format: Format,
        decode: impl FnOnce(Raw<'_>) -> Result<T, DecodeError>,
    ) -> Result<Option<T>> {
        let call = Call::get(object_path(kind, key, "")?).accept(format);
        match self.0.fetch(&call).await {
            Ok(reply) => Ok(Some(decode(reply.object()?)?)),
            Err(error) if error.is_not_found() => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Objects. With `is_from_cache` they come from the server's cache, which may be a moment
    /// behind. That spares etcd a read of every object that the selector then rejects.
    pub async fn list<T: Send>(
        &self,
        kind: &Kind,
        listing: &Listing,
        format: Format,
        is_from_cache: bool,
        decode: impl Fn(Raw<'_>) -> Result<T, DecodeError> + Sync,
    ) -> Result<Vec<T>> {
        let mut call = Call::get(collection_path(kind, &listing.namespace)?)
            .accept_list(format)
            .query("labelSelector", &listing.labels);
        if !listing.node.is_empty() {
            call = call.query("fieldSelector", &field_term("spec.nodeName", &listing.node));
        }
        let mut found = Vec::new();
        let mut collect = |raw: Raw<'_>| found.push(decode(raw));
        if is_from_cache {
            // A server without a cache would send pages, so the limit has to be none.
            let mut pager = self.0.pager(call.query("resourceVersion", "0"));
            pager.next_page(0, &mut collect).await?;
        } else {
            self.0.list(call, &mut collect).await?;
        }
        Ok(found.into_iter().collect::<Result<_, _>>()?)
    }

    /// What the server would answer to a write. As for kubectl, an unknown field is an error.
    pub async fn dry_run<T>(
        &self,
        kind: &Kind,
        key: &Key,
        write: DryRun<'_>,
        format: Format,
        decode: impl FnOnce(Raw<'_>) -> Result<T, DecodeError>,
    ) -> Result<T> {
        const MERGE: &str = "application/merge-patch+json";
        let strict = |method, path| Call::write(method, path).query("fieldValidation", "Strict");
        let call = match write {
            DryRun::Create(object) => {
                strict(Method::POST, collection_path(kind, &key.namespace)?).json(object)
            }
            DryRun::Merge(patch) => {
                strict(Method::PATCH, object_path(kind, key, "")?).body(MERGE, patch.to_string())
            }
            DryRun::Apply {
                object,
                manager,
                force,
            } => strict(Method::PATCH, object_path(kind, key, "")?)
                .query("fieldManager", manager)
                .query("force", &force.to_string())
                .body("application/apply-patch+yaml", object.to_string()),
            DryRun::Scale(replicas) => {
                let patch = serde_json::json!({"spec": {"replicas": replicas}});
                strict(Method::PATCH, object_path(kind, key, "scale")?)
                    .body(MERGE, patch.to_string())
            }
            // It must have no body: the server would then ignore the query, and with it `dryRun`.
            DryRun::Delete(policy) => Call::write(Method::DELETE, object_path(kind, key, "")?)
                .query("propagationPolicy", policy),
        };
        let call = call.query("dryRun", "All").accept(format);
        Ok(decode(self.0.fetch(&call).await?.object()?)?)
    }
}

impl std::fmt::Debug for Inspector {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Inspector").finish_non_exhaustive()
    }
}
