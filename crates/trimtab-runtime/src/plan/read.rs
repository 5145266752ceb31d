use std::sync::Arc;

use bytes::Bytes;
use http::Method;
use serde::de::DeserializeOwned;
use trimtab_api::{DecodeError, Encoding, Key, Kind, Meta, Raw, Selector, Str};

use super::{Create, create::Trial, supply::Supply};
use crate::{
    Client, Error, Result,
    cache::Scope,
    client::{
        call::{Call, collection_path, field_term, object_path},
        writer::Before,
    },
    view::{Format, Object, Ref, View, from_json},
};

/// A consistent read from the API server. By default it asks for metadata alone.
///
/// What a [`get`](Self::get) finds, or finds absent, also goes into the cache if its format fits.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[must_use]
pub struct Read {
    target: Target,
    format: Format,
    subresource: &'static str,
    labels: Selector,
    fields: Vec<String>,
    limit: Option<u32>,
    as_cache: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Target {
    Object(Kind, Key),
    List(Kind, Str),
    Review(Kind, String),
    CatchUp(Kind, Scope),
    DryRun(Box<Trial>),
    Discovery,
    Path(Vec<String>, Vec<(String, String)>),
    Supplied(Supply),
}

impl Read {
    fn new(target: Target, format: Format) -> Self {
        let (labels, fields) = Default::default();
        Self {
            target,
            format,
            subresource: "",
            labels,
            fields,
            limit: None,
            as_cache: false,
        }
    }

    /// One object. The answer is empty only if the server says that this very object does not exist.
    pub fn get(kind: Kind, key: Key) -> Self {
        Self::new(Target::Object(kind, key), Format::Metadata)
    }

    /// One object, by a list, for a role that has no `get`.
    pub fn find(kind: Kind, key: &Key) -> Self {
        Self::list(kind, &key.namespace).field("metadata.name", &key.name)
    }

    /// The objects in a namespace, or in all if that is empty.
    pub fn list(kind: Kind, namespace: &Str) -> Self {
        Self::new(Target::List(kind, namespace.clone()), Format::Metadata)
    }

    /// Brings the cache's copy of one object up to date, or removes it, so that the next `observe` sees that. It uses
    /// the cache's own right to list, and so serves a role that may not read the kind. The answer holds no object.
    pub fn catch_up(kind: Kind, key: Key) -> Self {
        Self::new(Target::CatchUp(kind, Scope::Object(key)), Format::Metadata)
    }

    /// As [`catch_up`](Self::catch_up), for all objects in a namespace, or everywhere if that is empty.
    pub fn catch_up_all(kind: Kind, namespace: &Str) -> Self {
        Self::new(
            Target::CatchUp(kind, Scope::Namespace(namespace.clone())),
            Format::Metadata,
        )
    }

    /// Brings [`Discovery::latest`](crate::discovery::Discovery::latest) up to date, so that the next `observe` sees
    /// that. The answer holds no object.
    pub fn discovery() -> Self {
        Self::new(Target::Discovery, Format::Json)
    }

    /// Posts a review, such as a SubjectAccessReview, which the server answers and does not store.
    pub fn review(kind: Kind, spec: &serde_json::Value) -> Self {
        let body = serde_json::json!({"apiVersion": kind.api_version(), "kind": kind.name(), "spec": spec});
        Self::new(Target::Review(kind, body.to_string()), Format::Json)
    }

    /// Asks whether the server would admit a create, for a plan that has to delete something first. Nothing is stored.
    /// The answer is the refusal, or holds no object.
    pub fn dry_run(create: Create) -> Self {
        Self::new(
            Target::DryRun(Box::new(Trial(create.dry_run()))),
            Format::Metadata,
        )
    }

    /// The JSON document at the path with these segments, such as a metrics API's.
    pub fn path<S: Into<String>>(
        segments: impl IntoIterator<Item = S>,
        query: &[(&str, &str)],
    ) -> Self {
        let query = query
            .iter()
            .map(|(name, value)| ((*name).into(), (*value).into()))
            .collect();
        Self::new(
            Target::Path(segments.into_iter().map(Into::into).collect(), query),
            Format::Json,
        )
    }

    /// Bytes that a pure planner cannot work out, such as a signature. The executor calls `supply`, which may block,
    /// and [`Live::bytes`] gives its result. `what` names it for people, and reads with the same `what` are one read.
    pub fn supplied(
        what: String,
        supply: impl Fn() -> Result<Vec<u8>> + Send + Sync + 'static,
    ) -> Self {
        Self::new(
            Target::Supplied(Supply::new(what, supply)),
            Format::Protobuf,
        )
    }

    /// Makes a list with the cache's credentials, for a role that may not list the kind.
    pub fn as_cache(self) -> Self {
        Self {
            as_cache: true,
            ..self
        }
    }

    /// Asks for whole objects in this format.
    pub fn format(self, format: Format) -> Self {
        Self { format, ..self }
    }

    /// Reads a subresource, such as `scale`, as JSON.
    pub fn subresource(self, subresource: &'static str) -> Self {
        Self {
            subresource,
            format: Format::Json,
            ..self
        }
    }

    /// Lists only objects with these labels.
    pub fn labels(self, labels: Selector) -> Self {
        Self { labels, ..self }
    }

    /// Lists only objects whose `field` has this value.
    pub fn field(mut self, field: &str, value: &str) -> Self {
        self.fields.push(field_term(field, value));
        self
    }

    /// Lists only the first page, of at most this many objects.
    pub fn limit(self, limit: u32) -> Self {
        Self {
            limit: Some(limit),
            ..self
        }
    }

    /// The kind that is read.
    pub fn kind(&self) -> Option<&Kind> {
        match &self.target {
            Target::Object(kind, _)
            | Target::List(kind, _)
            | Target::Review(kind, _)
            | Target::CatchUp(kind, _) => Some(kind),
            Target::DryRun(trial) => Some(&trial.0.kind),
            Target::Path(..) | Target::Discovery | Target::Supplied(_) => None,
        }
    }

    pub(crate) async fn perform(&self, client: &Client) -> Result<Vec<Live>> {
        let call = match &self.target {
            Target::Object(kind, key) => {
                return self.get_object(client, kind, key).await.map(Vec::from_iter);
            }
            Target::List(kind, namespace) => {
                return self.list_objects(client, kind, namespace).await;
            }
            Target::Discovery => return client.discovery().refresh().await.map(|_| Vec::new()),
            Target::Supplied(supply) => {
                return supply.run().await.map(|bytes| vec![Live::supplied(bytes)]);
            }
            Target::CatchUp(kind, scope) => {
                for shard in client.cache().shards_holding(kind, scope.namespace()) {
                    shard.refresh(scope).await?;
                }
                return Ok(Vec::new());
            }
            Target::DryRun(trial) => {
                let call = trial.0.call(&trial.0.meta.name)?;
                return client.session().fetch(&call).await.map(|_| Vec::new());
            }
            Target::Review(kind, body) => Call::write(Method::POST, collection_path(kind, "")?)
                .body(Encoding::Json.media_type(), body.clone()),
            Target::Path(segments, query) => {
                let call = Call::get(crate::client::call::path_of(
                    segments.iter().map(String::as_str),
                )?);
                query
                    .iter()
                    .fold(call, |call, (name, value)| call.query(name, value))
            }
        };
        Ok(vec![Live::new(
            client
                .session()
                .fetch(&call.accept(Format::Json))
                .await?
                .object()?,
        )?])
    }

    /// As `perform`, for one who may list but perhaps not get, and who posts nothing.
    pub(crate) async fn perform_as_onlooker(&self, client: &Client) -> Result<Vec<Live>> {
        match &self.target {
            Target::Review(kind, _) => Err(Error::Invalid(format!("it needs a {}", kind.name()))),
            Target::DryRun(_) => Ok(Vec::new()),
            Target::Supplied(supply) => Err(Error::Invalid(format!("it needs {}", supply.what))),
            Target::Object(kind, key) if self.subresource.is_empty() => {
                let call =
                    Call::get(collection_path(kind, &key.namespace)?).accept_list(self.format);
                let call = call.query("fieldSelector", &field_term("metadata.name", &key.name));
                let mut found = Vec::new();
                client
                    .session()
                    .list(&call, &mut |raw| found.push(Live::new(raw)))
                    .await?;
                Ok(found.into_iter().collect::<Result<_, _>>()?)
            }
            _ => self.perform(client).await,
        }
    }

    async fn get_object(&self, client: &Client, kind: &Kind, key: &Key) -> Result<Option<Live>> {
        let shards = if self.subresource.is_empty() {
            client.before(kind, key)
        } else {
            Vec::new()
        };
        match client
            .session()
            .fetch(&Call::get(object_path(kind, key, self.subresource)?).accept(self.format))
            .await
        {
            Ok(reply) => {
                let live = Live::new(reply.object()?)?;
                for shard in shards.iter().map(|before| &before.shard) {
                    shard.respond(
                        live.raw(),
                        &live.meta,
                        self.format != Format::Metadata && shard.kind == *kind,
                    );
                }
                Ok(Some(live))
            }
            Err(error) if error.is_absence_of(key) => {
                shards.iter().for_each(Before::bury);
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    async fn list_objects(
        &self,
        client: &Client,
        kind: &Kind,
        namespace: &str,
    ) -> Result<Vec<Live>> {
        let call = Call::get(collection_path(kind, namespace)?)
            .accept_list(self.format)
            .query(
                "labelSelector",
                &self
                    .labels
                    .to_query()
                    .map_err(|error| Error::Invalid(error.to_string()))?,
            )
            .query("fieldSelector", &self.fields.join(","));
        let mut found = Vec::new();
        let mut collect = |raw: Raw<'_>| {
            // Of metadata only the compact form is kept, since its annotations may be huge or secret.
            found.push(if self.format == Format::Metadata {
                Meta::decode(raw, |_| false).map(Live::from)
            } else {
                Live::new(raw)
            });
        };
        let session = if self.as_cache {
            client.cache().session()
        } else {
            client.session()
        };
        match self.limit {
            Some(limit) => {
                session
                    .page(&call.query("limit", &limit.to_string()), &mut collect)
                    .await?
            }
            None => session.list(&call, &mut collect).await?,
        };
        Ok(found.into_iter().collect::<Result<_, _>>()?)
    }
}

/// An object as it was read live.
#[derive(Clone)]
#[non_exhaustive]
pub struct Live {
    /// Its metadata. A list of metadata leaves out the annotations.
    pub meta: Meta,
    encoding: Encoding,
    bytes: Bytes,
}

impl Live {
    /// Keeps a copy of an encoded object.
    pub fn new(object: Raw<'_>) -> Result<Self, DecodeError> {
        let (Raw::Protobuf(bytes) | Raw::Json(bytes)) = object;
        Ok(Self {
            meta: Meta::decode(object, |_| true)?,
            encoding: object.encoding(),
            bytes: Bytes::copy_from_slice(bytes),
        })
    }

    /// The result of a [`Read::supplied`].
    pub fn supplied(bytes: impl Into<Bytes>) -> Self {
        Self {
            meta: Meta::default(),
            encoding: Encoding::Protobuf,
            bytes: bytes.into(),
        }
    }

    /// The bytes as they came.
    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// The encoded object.
    pub fn raw(&self) -> Raw<'_> {
        match self.encoding {
            Encoding::Protobuf => Raw::Protobuf(&self.bytes),
            Encoding::Json => Raw::Json(&self.bytes),
        }
    }

    /// The object in a view of the format that was asked for.
    pub fn view<V: View>(&self) -> Result<Ref<V>, DecodeError> {
        Object::decode(self.raw())
    }

    /// The object deserialized, if JSON was asked for.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, DecodeError> {
        from_json(self.raw().json()?)
    }
}

impl From<Meta> for Live {
    fn from(meta: Meta) -> Self {
        Self {
            meta,
            encoding: Encoding::Json,
            bytes: Bytes::new(),
        }
    }
}

impl std::fmt::Debug for Live {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Live({})", self.meta.key())
    }
}

/// What a [`Read`] found. An error is never absence.
#[derive(Debug, Clone)]
pub struct Answer(Result<Arc<[Live]>>);

impl Answer {
    /// The object, or `None` if it certainly does not exist.
    pub fn object(&self) -> Result<Option<&Live>, &Error> {
        self.objects().map(<[Live]>::first)
    }

    /// The objects of a list.
    pub fn objects(&self) -> Result<&[Live], &Error> {
        self.0.as_deref()
    }
}

impl From<Result<Vec<Live>>> for Answer {
    fn from(result: Result<Vec<Live>>) -> Self {
        Self(result.map(Into::into))
    }
}
