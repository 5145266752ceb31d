//! The `scale` subresource of any kind, for planners.

use std::fmt;

use serde_json::Value;
use trimtab_api::{Key, Kind, Meta};

use super::{Live, Plan, Read, Update};
use crate::{Error, discovery::Catalog};

/// An object's scale, as it was read live.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Scale {
    /// The kind of the object.
    pub kind: Kind,
    /// The object's name, uid and resource version.
    pub meta: Meta,
    /// `spec.replicas`.
    pub desired: i32,
    /// `status.replicas`.
    pub current: i32,
    /// `status.selector`, which parses as a [`Selector`](trimtab_api::Selector). It may be empty.
    pub selector: String,
    json: Value,
}

/// Why there is no [`Scale`]. The texts are those of upstream's controllers.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum ScaleError {
    /// The server has no such kind.
    UnknownKind {
        /// The group that was asked for.
        group: String,
        /// The kind that was asked for.
        kind: String,
    },
    /// The kind has no `scale` subresource.
    NotScalable(Kind),
    /// The object does not exist.
    Absent(Kind, Key),
    /// Discovery or the read failed.
    Failed(Error),
}

impl Scale {
    /// The scale of the object that a reference names, in whatever version. As with [`Plan::read`],
    /// return if it is `None`. `catalog` is what `observe` got from
    /// [`Discovery::latest`](crate::discovery::Discovery::latest); if it lacks the kind or its
    /// scale, discovery is asked again.
    pub fn read(
        plan: &mut Plan,
        catalog: Option<&Catalog>,
        api_version: &str,
        kind: &str,
        key: &Key,
    ) -> Option<Result<Self, ScaleError>> {
        let group = api_version.split_once('/').map_or("", |(group, _)| group);
        let versions = || {
            catalog
                .into_iter()
                .flat_map(|it| [it.by_reference(api_version, kind), it.by_kind(group, kind)])
                .flatten()
        };
        let Some(resource) = versions().find(|resource| resource.subresource("scale").is_some())
        else {
            let discovery = plan.read(Read::discovery())?;
            let error = match (discovery.objects(), versions().next()) {
                (Err(error), _) => ScaleError::Failed(error.clone()),
                (Ok(_), Some(resource)) => ScaleError::NotScalable(resource.kind.clone()),
                (Ok(_), None) => ScaleError::UnknownKind {
                    group: group.into(),
                    kind: kind.into(),
                },
            };
            return Some(Err(error));
        };
        Self::read_kind(plan, &resource.kind, key)
    }

    /// As [`read`](Self::read), for a kind that is known to have a scale.
    pub fn read_kind(plan: &mut Plan, kind: &Kind, key: &Key) -> Option<Result<Self, ScaleError>> {
        let key = if kind.is_namespaced() {
            key.clone()
        } else {
            Key::cluster(&key.name)
        };
        let answer = plan.read(Read::get(kind.clone(), key.clone()).subresource("scale"))?;
        Some(match answer.object() {
            Err(error) => Err(ScaleError::Failed(error.clone())),
            Ok(None) => Err(ScaleError::Absent(kind.clone(), key)),
            Ok(Some(live)) => Self::decode(kind, live),
        })
    }

    fn decode(kind: &Kind, live: &Live) -> Result<Self, ScaleError> {
        let json: Value = live
            .json()
            .map_err(|error| ScaleError::Failed(error.into()))?;
        let replicas = |part: &str| {
            let number = json[part]["replicas"].as_i64().unwrap_or(0);
            i32::try_from(number).unwrap_or(0)
        };
        let selector = json["status"]["selector"].as_str().unwrap_or_default();
        Ok(Self {
            kind: kind.clone(),
            meta: live.meta.clone(),
            desired: replicas("spec"),
            current: replicas("status"),
            selector: selector.into(),
            json,
        })
    }

    /// Sets `spec.replicas`. It ends in a conflict if the object has changed since it was read.
    pub fn set(&self, replicas: i32) -> Update {
        let mut json = self.json.clone();
        json_patch::merge(
            &mut json,
            &serde_json::json!({"spec": {"replicas": replicas}}),
        );
        Update::replace(self.kind.clone(), self.meta.key(), json).subresource("scale")
    }
}

impl fmt::Display for ScaleError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UnknownKind { group, kind } => {
                write!(f, "no matches for kind {kind:?} in group {group:?}")
            }
            Self::NotScalable(kind) => write!(f, "{kind} does not implement the scale subresource"),
            Self::Absent(kind, key) => write!(f, "{kind} {:?} not found", key.name),
            Self::Failed(error) => error.fmt(f),
        }
    }
}

impl std::error::Error for ScaleError {}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use trimtab_api::{Raw, Time};

    use super::*;

    #[test]
    fn a_scale_is_written_back_at_the_version_that_was_read() {
        let kind = Kind::namespaced("example.com/v1", "Widget", "widgets");
        let key = Key::new("a", "b");
        let metadata = json!({"namespace": "a", "name": "b", "resourceVersion": "7"});
        let body = json!({"metadata": metadata, "spec": {}, "status": {"replicas": 2}}).to_string();
        let answer = Ok(vec![Live::new(Raw::Json(body.as_bytes())).unwrap()]).into();
        let read = Read::get(kind.clone(), key.clone()).subresource("scale");

        let scale = Scale::read_kind(
            &mut Plan::at(Time::default()).answering(read, answer),
            &kind,
            &key,
        );

        let scale = scale.unwrap().unwrap();
        assert_eq!((scale.desired, scale.current), (0, 2));
        let written = scale.set(3).because("").json().unwrap();
        assert_eq!(
            (&written["metadata"], &written["spec"]["replicas"]),
            (&metadata, &json!(3))
        );
    }

    #[test]
    fn a_kind_is_unknown_only_after_discovery_was_asked_again() {
        let read = |plan: &mut Plan| {
            Scale::read(plan, None, "example.com/v1", "Widget", &Key::new("a", "b"))
        };
        let mut plan = Plan::default();
        assert!(read(&mut plan).is_none());
        let mut plan = plan.answering(Read::discovery(), Ok(Vec::new()).into());
        assert_eq!(
            read(&mut plan).unwrap().unwrap_err().to_string(),
            r#"no matches for kind "Widget" in group "example.com""#
        );
    }
}
