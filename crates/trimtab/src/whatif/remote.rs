//! The real cluster. All requests pass here, and of a Secret they ask only for the metadata.

use std::sync::Arc;

use serde_json::Value;
use trimtab_api::{DecodeError, Key, Kind, Meta, Raw, status::Status};
use trimtab_controllers::views::pod::Pod;
use trimtab_runtime::{
    Cluster, Error,
    discovery::Catalog,
    internal::{DryRun, Inspector, Listing},
    view::{Format, Object, Ref},
};

use super::{
    kinds::{self, POD, REPLICA_SET, REVISION, SECRET},
    objects::{Id, Item},
};
use crate::text::excerpt;

/// How many requests to have in flight.
pub const CONCURRENCY: usize = 16;

#[derive(Clone)]
pub struct Remote {
    inspector: Inspector,
    pub catalog: Arc<Catalog>,
}

/// A read that failed.
#[derive(Debug, thiserror::Error)]
#[error("cannot read {id}: {error}")]
pub struct Unread {
    pub id: Id,
    pub error: Box<Error>,
}

impl Unread {
    pub fn is_denied(&self) -> bool {
        is_denied(&self.error)
    }

    /// In words that "so" can follow.
    pub fn cause(&self) -> String {
        if self.is_denied() {
            return "you may not read this".into();
        }
        format!("reading this failed ({})", excerpt(&self.error.to_string()))
    }
}

/// What a dry run shows.
#[derive(Debug, Clone)]
pub enum Answer {
    /// The object as it would be stored. That of a delete or a scale is null.
    Accepted(Value),
    Refused(Arc<Status>),
    /// The server cannot decode the object. It may name a field that it does not know.
    Malformed {
        unknown_field: Option<String>,
        message: String,
    },
    /// There was no dry run, for this reason.
    Missing(String),
}

impl Remote {
    pub async fn new(cluster: &Cluster) -> anyhow::Result<Self> {
        Ok(Self {
            inspector: Inspector::new(cluster, "whatif"),
            catalog: cluster.discovery().refresh().await?,
        })
    }

    /// As much of an object as a simulation needs.
    pub async fn get(&self, kind: &Kind, key: &Key) -> Result<Option<Item>, Unread> {
        self.get_as(kind, key, needed_format(kind)).await
    }

    /// The whole object, unless it is a Secret.
    pub async fn get_whole(&self, kind: &Kind, key: &Key) -> Result<Option<Item>, Unread> {
        self.get_as(kind, key, fullest_format(kind)).await
    }

    async fn get_as(&self, kind: &Kind, key: &Key, format: Format) -> Result<Option<Item>, Unread> {
        let found = self
            .inspector
            .get(kind, key, format, |raw| item(kind, format, raw));
        found.await.map_err(|error| Unread {
            id: Id::new(kind.name(), &key.namespace, &key.name),
            error: error.into(),
        })
    }

    /// As much of each object as a simulation needs.
    pub async fn list(&self, kind: &Kind, listing: &Listing) -> Result<Vec<Item>, Unread> {
        let format = needed_format(kind);
        self.list_as(kind, listing, format, |raw| item(kind, format, raw))
            .await
    }

    /// Whole objects, unless they are Secrets.
    pub async fn list_whole(&self, kind: &Kind, listing: &Listing) -> Result<Vec<Item>, Unread> {
        let format = fullest_format(kind);
        self.list_as(kind, listing, format, |raw| item(kind, format, raw))
            .await
    }

    pub async fn list_metadata(&self, kind: &Kind, listing: &Listing) -> Result<Vec<Meta>, Unread> {
        self.list_as(kind, listing, Format::Metadata, metadata)
            .await
    }

    /// Pods as the controllers see them, which costs a fraction of their JSON.
    pub async fn list_pods(&self, listing: &Listing) -> Result<Vec<Ref<Pod>>, Unread> {
        self.list_as(&POD, listing, Format::Protobuf, Object::<Pod>::decode)
            .await
    }

    async fn list_as<T: Send>(
        &self,
        kind: &Kind,
        listing: &Listing,
        format: Format,
        decode: impl Fn(Raw<'_>) -> Result<T, DecodeError> + Sync,
    ) -> Result<Vec<T>, Unread> {
        let is_numerous = [POD, REPLICA_SET, REVISION].contains(kind);
        let found = self
            .inspector
            .list(kind, listing, format, is_numerous, decode);
        found.await.map_err(|error| Unread {
            id: Id::new(kind.name(), &listing.namespace, ""),
            error: error.into(),
        })
    }

    pub async fn dry_run(&self, kind: &Kind, key: &Key, write: DryRun<'_>) -> Answer {
        let format = fullest_format(kind);
        let decode = |raw: Raw<'_>| match write {
            DryRun::Delete(_) | DryRun::Scale(_) => Ok(Value::Null),
            _ => Ok(item(kind, format, raw)?.json),
        };
        match self
            .inspector
            .dry_run(kind, key, write, format, decode)
            .await
        {
            Ok(object) => Answer::Accepted(object),
            Err(error) => interpret(&error, kind.same_resource(&SECRET)),
        }
    }
}

fn needed_format(kind: &Kind) -> Format {
    if kinds::is_modelled(kind) {
        Format::Json
    } else {
        Format::Metadata
    }
}

fn fullest_format(kind: &Kind) -> Format {
    if kind.same_resource(&SECRET) {
        Format::Metadata
    } else {
        Format::Json
    }
}

/// Without annotations, since kubectl keeps a Secret's data in one.
fn metadata(raw: Raw<'_>) -> Result<Meta, DecodeError> {
    Meta::decode(raw, |_| false)
}

fn item(kind: &Kind, format: Format, raw: Raw<'_>) -> Result<Item, DecodeError> {
    if format == Format::Metadata {
        return Ok(Item::from_meta(kind, &metadata(raw)?));
    }
    let fields: serde_json::Map<_, _> = serde_json::from_slice(raw.json()?)?;
    Ok(Item::new(kind, fields.into()))
}

/// Admission also answers 403, but only the authorizer names the user.
fn is_denied(error: &Error) -> bool {
    error.code() == Some(403) && error.to_string().contains("forbidden: User ")
}

/// A message about a Secret may quote its data, so little of it is passed on.
fn interpret(error: &Error, is_secret: bool) -> Answer {
    let Some(status) = error.status() else {
        return Answer::Missing(format!(
            "its dry run failed ({})",
            excerpt(&error.to_string())
        ));
    };
    let message = &status.message;
    let is_undecodable = [
        "strict decoding error",
        "cannot be handled as a",
        "failed to create typed patch object",
    ];
    let is_undecodable = is_undecodable.iter().any(|it| message.contains(it))
        || status.details.causes.iter().any(|it| it.field == "patch");
    let is_harmless = status.details.kind == "namespaces" || is_from_quota(status);
    let mut status = status.clone();
    if is_secret && !is_harmless {
        status.message = format!(
            "{} {}, with a message that is withheld since it may quote the Secret",
            status.code, status.reason
        );
        status
            .details
            .causes
            .iter_mut()
            .for_each(|it| it.message.clear());
    }
    let lacks_support = message.contains("does not support dry run");
    if is_denied(error) {
        Answer::Missing("you may not make a dry run".into())
    } else if is_undecodable {
        let field = message
            .rsplit_once("unknown field \"")
            .and_then(|(_, it)| it.split_once('"'));
        // The message of a patch begins with the whole object.
        let (_, cause) = status
            .message
            .rsplit_once("}\": ")
            .unwrap_or(("", &status.message));
        Answer::Malformed {
            unknown_field: field.map(|(field, _)| field.to_owned()),
            message: excerpt(cause),
        }
    } else if lacks_support || error.is_outcome_unknown() || matches!(status.code, 401 | 429) {
        Answer::Missing(format!("its dry run failed ({})", excerpt(&status.message)))
    } else {
        Answer::Refused(status.into())
    }
}

/// A quota is the last to judge, so all other admission has then been passed.
pub fn is_from_quota(status: &Status) -> bool {
    let Some((_, cause)) = status.message.split_once("\" is forbidden: ") else {
        return false;
    };
    let beginnings = [
        "exceeded quota: ",
        "failed quota: ",
        "status unknown for quota: ",
    ];
    status.code == 403 && beginnings.iter().any(|it| cause.starts_with(it))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_dry_run_is_a_refusal_only_if_the_write_would_fail_too() {
        for (code, message, expected) in [
            (
                403,
                r#"pods is forbidden: User "a" cannot create hunter2"#,
                "Missing",
            ),
            (
                403,
                r#"pods "a" is forbidden: violates PodSecurity hunter2"#,
                "Refused",
            ),
            (
                400,
                r#"admission webhook "a" denied the request: hunter2"#,
                "Refused",
            ),
            (
                400,
                r#"admission webhook "hunter2" does not support dry run"#,
                "Missing",
            ),
            (
                500,
                r#"failed calling webhook "hunter2": connection refused"#,
                "Refused",
            ),
            (500, "etcdserver: hunter2", "Missing"),
            (422, "is invalid: data: Invalid value: hunter2", "Refused"),
            (
                400,
                "Secret cannot be handled as a Secret: hunter2",
                "Malformed",
            ),
        ] {
            for is_secret in [false, true] {
                let answer = interpret(&Status::new(code, "", message).into(), is_secret);
                let shown = format!("{answer:?}");
                assert!(shown.starts_with(expected), "{message}: {shown}");
                assert!(!is_secret || !shown.contains("hunter2"), "{shown}");
            }
        }
    }
}
