//! What [`impl_view!`](crate::impl_view) knows of a view, and the items that it expands to.

use std::{any::type_name, marker::PhantomData};

use kube::CustomResourceExt;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use trimtab_api::{
    DecodeError, Encoding, Kind, Raw,
    openapi::{self, Document},
    reader::{Decoder, Node},
    schema::Message,
};

use super::{
    check::{Findings, check},
    probe::Subject,
    schema::Schema,
};

/// kubectl keeps a copy of the whole object here, a Secret's data included.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// A view that names its fields.
pub struct Declaration {
    type_name: &'static str,
    kind: Kind,
    subject: Subject,
    options: ViewOptions,
    /// For a built-in kind.
    message: Option<&'static Message>,
    verdict: Verdict,
    decoder: Decoder,
}

/// How a view fits its kind, as far as that can be told without a server.
pub(crate) enum Verdict {
    /// It reads all its fields from this encoding.
    Fits(Encoding),
    Wrong(String),
    /// Only a server of a later release can have all its fields. For others, this is the mistake.
    NeedsNewerServer(String),
    /// The kind's schema is not known here.
    Unknown,
}

impl Declaration {
    /// `definition` is the CRD of the kind's Rust type, if it has one.
    pub fn new<V: DeserializeOwned>(
        kind: Kind,
        definition: Option<Value>,
        options: ViewOptions,
    ) -> Self {
        let mut declaration = Self {
            type_name: type_name::<V>(),
            message: Message::of(kind.api_version(), kind.name()),
            kind,
            subject: Subject::of::<V>(),
            options,
            verdict: Verdict::Unknown,
            decoder: Decoder::default(),
        };
        declaration.verdict = declaration.judge(definition.as_ref());
        declaration
    }

    /// Reads the view from either encoding.
    pub fn decode<V: DeserializeOwned>(&self, object: Raw<'_>) -> Result<V, DecodeError> {
        Ok(self.decoder.decode(&self.node(object)?)?)
    }

    fn node<'a>(&self, object: Raw<'a>) -> Result<Node<'a>, DecodeError> {
        match (&self.verdict, object, self.message) {
            (Verdict::Wrong(mistake), ..) => Err(DecodeError::new(mistake.clone())),
            (Verdict::Fits(Encoding::Protobuf), Raw::Protobuf(encoded), Some(message)) => {
                Ok(Node::protobuf(message, encoded))
            }
            _ => Node::json(object.json()?),
        }
    }

    /// A view may be used for another kind than its own, as by `informer_of`.
    pub(crate) fn verdict_for(&self, kind: &Kind) -> &Verdict {
        match &self.verdict {
            Verdict::Fits(_) | Verdict::NeedsNewerServer(_) if *kind != self.kind => {
                &Verdict::Unknown
            }
            verdict => verdict,
        }
    }

    /// Checks it against what a server publishes. `None` if that lacks the kind.
    pub(crate) fn check_against(
        &self,
        document: &Document,
        kind: &Kind,
    ) -> Option<Result<(), String>> {
        let findings = self.check(Schema::OpenApi(document, document.schema_of(kind)?));
        Some(self.mistake(kind, &findings).map_or(Ok(()), Err))
    }

    fn judge(&self, definition: Option<&Value>) -> Verdict {
        let own_schema = definition.and_then(|it| schema_in(it, self.kind.version()));
        if let Some(schema) = own_schema {
            let findings = self.check(Schema::OpenApi(&Document::default(), &schema));
            let mistake = self.mistake(&self.kind, &findings);
            return mistake.map_or(Verdict::Fits(Encoding::Json), Verdict::Wrong);
        }
        let Some(message) = self.message else {
            return Verdict::Unknown;
        };
        let findings = self.check(Schema::Message(message));
        match self.mistake(&self.kind, &findings) {
            Some(mistake) if findings.mistakes.is_empty() => Verdict::NeedsNewerServer(mistake),
            Some(mistake) => Verdict::Wrong(mistake),
            // Protobuf has no names, so a field that the table lacks can be found only in JSON.
            None if findings.reads_beyond_schema => Verdict::Fits(Encoding::Json),
            None => Verdict::Fits(Encoding::Protobuf),
        }
    }

    fn check(&self, schema: Schema<'_>) -> Findings {
        check(self.subject, schema, self.options.may_lack)
    }

    fn mistake(&self, kind: &Kind, findings: &Findings) -> Option<String> {
        let all = [&findings.mistakes[..], &findings.unknown_names].concat();
        (!all.is_empty()).then(|| {
            let view = self.type_name;
            format!("the view {view} does not fit {kind}: {}", all.join("; "))
        })
    }

    pub(crate) fn type_name(&self) -> &'static str {
        self.type_name
    }
}

/// The schema of one version in a CRD.
fn schema_in(definition: &Value, version: &str) -> Option<openapi::Schema> {
    let mut versions = definition["spec"]["versions"].as_array()?.iter();
    let version = versions.find(|it| it["name"] == version)?;
    openapi::Schema::deserialize(version["schema"].get("openAPIV3Schema")?).ok()
}

/// The macro's options, each of which is a method here.
#[derive(Clone, Copy)]
pub struct ViewOptions {
    annotations: Option<&'static [&'static str]>,
    may_lack: &'static [&'static str],
}

impl ViewOptions {
    /// Without any option.
    pub const DEFAULT: Self = Self {
        annotations: None,
        may_lack: &[],
    };

    /// Keeps only these annotations.
    pub const fn annotations(mut self, keys: &'static [&'static str]) -> Self {
        self.annotations = Some(keys);
        self
    }

    /// Lets a schema lack these paths.
    pub const fn may_lack(mut self, paths: &'static [&'static str]) -> Self {
        self.may_lack = paths;
        self
    }

    /// Whether the view keeps this annotation.
    pub fn keeps_annotation(&self, key: &str) -> bool {
        match self.annotations {
            Some(keys) => keys.contains(&key),
            None => key != LAST_APPLIED,
        }
    }
}

/// The Rust type of a kind. Its inherent `definition` exists only for a custom resource, and for
/// any other kind the same call finds that of [`WithoutDefinition`].
pub struct WholeType<K>(PhantomData<K>);

impl<K: CustomResourceExt> WholeType<K> {
    /// The CRD.
    pub fn definition() -> Option<Value> {
        serde_json::to_value(K::crd()).ok()
    }
}

/// See [`WholeType`].
pub trait WithoutDefinition {
    /// There is no CRD.
    fn definition() -> Option<Value> {
        None
    }
}

impl<K> WithoutDefinition for WholeType<K> {}
