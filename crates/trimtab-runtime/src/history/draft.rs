use std::{fmt, sync::Arc};

use bytes::Bytes;
use serde_json::Value;
use trimtab_api::{
    DecodeError, Kind, Map, Meta, NewMeta, Owner, Selector, Str, gojson, hash::revision_hash,
};

use super::{DATA, KIND, NUMBER, Revision};
use crate::{
    plan::{Create, Write},
    view::{Object, Typed},
};

const HASH_LABEL: &str = "controller.kubernetes.io/hash";
const USUAL_PREFIX: usize = 223;
/// What a name of 253 bytes leaves beside a dash and ten letters.
const LONGEST_PREFIX: usize = 242;

type Hasher = Arc<dyn Fn(Option<i32>) -> String + Send + Sync>;

/// A parent's present state, and how a revision of it is to be named and labelled.
#[derive(Clone)]
#[must_use]
pub struct Draft {
    pub(super) kind: Kind,
    pub(super) parent: Meta,
    pub(super) selector: Selector,
    pub(super) hash_label: Str,
    data: Bytes,
    labels: Map,
    annotations: Map,
    hasher: Option<Hasher>,
    same: fn(&Value, &Value) -> bool,
}

impl Draft {
    /// A revision of `parent`, which must be namespaced. `selector` takes all of the parent's
    /// revisions.
    ///
    /// `data` is stored as upstream would store it, with sorted keys.
    /// The labels are the selector's `matchLabels`, and the annotations the parent's.
    pub fn new<P: Typed>(parent: &Object<P>, selector: &Selector, data: &Value) -> Self {
        Self {
            kind: P::kind(),
            parent: parent.meta.clone(),
            selector: selector.clone(),
            hash_label: HASH_LABEL.into(),
            data: gojson::to_vec_exact(data).into(),
            labels: selector.match_labels.clone(),
            annotations: parent.meta.annotations().clone(),
            hasher: None,
            same: Value::eq,
        }
    }

    /// Other labels, which the selector must take.
    pub fn labels(self, labels: Map) -> Self {
        Self { labels, ..self }
    }

    /// Other annotations.
    pub fn annotations(self, annotations: Map) -> Self {
        Self {
            annotations,
            ..self
        }
    }

    /// Says when different JSON is the same state, so that no new revision is made for it.
    pub fn compare_with(self, same: fn(&Value, &Value) -> bool) -> Self {
        Self { same, ..self }
    }

    /// A hash of your own, of at most ten letters, given the collision count; and the label that
    /// holds it.
    ///
    /// The default is the FNV-1 hash of the data and the count, in the label
    /// `controller.kubernetes.io/hash`.
    pub fn hashed_by(
        self,
        label: &str,
        hash: impl Fn(Option<i32>) -> String + Send + Sync + 'static,
    ) -> Self {
        Self {
            hash_label: label.into(),
            hasher: Some(Arc::new(hash)),
            ..self
        }
    }

    /// The hash after this many collisions.
    pub fn hash(&self, collision_count: Option<i32>) -> String {
        match &self.hasher {
            Some(hash) => hash(collision_count),
            None => revision_hash(&self.data, collision_count.or(Some(0))),
        }
    }

    /// The name after this many collisions: the parent's and the hash. As upstream, the parent's is
    /// cut at 223 bytes, or with a hash of your own where it must be.
    pub fn name(&self, collision_count: Option<i32>) -> Str {
        let name = self.parent.name();
        let limit = if self.hasher.is_some() {
            LONGEST_PREFIX
        } else {
            USUAL_PREFIX
        };
        let prefix = name[..name.floor_char_boundary(limit)].trim_end_matches('.');
        format!("{prefix}-{}", self.hash(collision_count)).into()
    }

    /// Whether `revision` holds this state.
    pub fn matches(&self, revision: &Revision) -> bool {
        let both = || {
            Some((
                serde_json::from_slice(&self.data).ok()?,
                revision.parse().ok()?,
            ))
        };
        self.data == revision.data
            || both().is_some_and(|(ours, theirs)| (self.same)(&ours, &theirs))
    }

    pub(super) fn create(
        &self,
        number: i64,
        collision_count: Option<i32>,
    ) -> Result<Write, DecodeError> {
        let meta = NewMeta {
            name: self.name(collision_count),
            namespace: self.parent.namespace().clone(),
            labels: self
                .labels
                .with(&self.hash_label, self.hash(collision_count)),
            annotations: self.annotations.clone(),
            owner_references: vec![Owner::controlling(&self.kind, &self.parent)],
            ..NewMeta::default()
        };
        // Only protobuf keeps the data's bytes as they are.
        let create = Create::protobuf(
            KIND,
            meta,
            NUMBER.set(&DATA.set(&[], &self.data)?, &number)?,
        );
        let reason = format!(
            "no revision holds the present state of {} {}",
            self.kind.name(),
            self.parent.name()
        );
        Ok(create.because(reason))
    }
}

impl fmt::Debug for Draft {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Draft({} bytes of {} {})",
            self.data.len(),
            self.kind,
            self.parent.key()
        )
    }
}
