use std::sync::Arc;

use http::Method;
use trimtab_api::{Encoding, Key, Kind, Raw, Selector, Str};

use super::{Create, blocking::BlockingWork, create::DryRunCreate};
use crate::{
    Client, Error, Result,
    cache::Scope,
    client::{
        Direct, Verb,
        live::{ListOptions, Live},
        mutation::Mutation,
    },
    transport::call::{Call, collection_path, field_term, path_of},
    view::{Format, Ref, View},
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
    pub(super) list: ListOptions,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Target {
    Object(Kind, Key),
    List(Kind, Str),
    Review(Kind, String),
    CatchUp(Kind, Scope),
    DryRun(Box<DryRunCreate>),
    Discovery,
    Path(Vec<String>, Vec<(String, String)>),
    Supplied(BlockingWork),
}

impl Read {
    pub(super) fn new(target: Target, format: Format) -> Self {
        Self {
            target,
            format,
            subresource: "",
            list: ListOptions::default(),
        }
    }

    /// One object. The answer is empty only if the server says that this very object does not
    /// exist.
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

    /// Brings [`Discovery::latest`](crate::discovery::Discovery::latest) up to date, so that the
    /// next `observe` sees that. The answer holds no object.
    pub fn discovery() -> Self {
        Self::new(Target::Discovery, Format::Json)
    }

    /// Asks whether the server would admit a create, for a plan that has to delete something first.
    /// Nothing is stored. The answer is the refusal, or holds no object.
    pub fn dry_run(create: Create) -> Self {
        Self::new(
            Target::DryRun(Box::new(DryRunCreate(create))),
            Format::Metadata,
        )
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
    pub fn labels(mut self, labels: Selector) -> Self {
        self.list.labels = labels;
        self
    }

    /// Lists only objects whose `field` has this value.
    pub fn field(mut self, field: &str, value: &str) -> Self {
        self.list.fields.push(field_term(field, value));
        self
    }

    /// Lists only the first page, of at most this many objects.
    pub fn limit(mut self, limit: u32) -> Self {
        self.list.limit = Some(limit as usize);
        self
    }

    /// The kind that is read.
    pub fn kind(&self) -> Option<&Kind> {
        match &self.target {
            Target::Object(kind, _)
            | Target::List(kind, _)
            | Target::Review(kind, _)
            | Target::CatchUp(kind, _) => Some(kind),
            Target::DryRun(create) => Some(&create.0.kind),
            Target::Path(..) | Target::Discovery | Target::Supplied(_) => None,
        }
    }

    pub(crate) async fn perform(&self, client: &Client) -> Result<Vec<Live>> {
        match &self.target {
            Target::Object(kind, key) => {
                let found = client
                    .get_live(kind, key, self.subresource, self.format)
                    .await?;
                Ok(Vec::from_iter(found))
            }
            Target::List(kind, namespace) => {
                client
                    .list_live(kind, namespace, &self.list, self.format)
                    .await
            }
            Target::CatchUp(kind, scope) => {
                for shard in client.cache().shards_holding(kind, scope.namespace()) {
                    shard.refresh(scope).await?;
                }
                Ok(Vec::new())
            }
            Target::Discovery => {
                client.discovery().refresh().await?;
                Ok(Vec::new())
            }
            Target::DryRun(create) => {
                let create = create.0.clone().dry_run();
                let key = create.key();
                let mutation = Mutation {
                    reason: "a dry run shows whether it would be admitted",
                    dry_run: true,
                    ..Mutation::new(Verb::Create, &create.kind, &key)
                };
                client.mutate(&mutation, &|| create.call(&key.name)).await?;
                Ok(Vec::new())
            }
            Target::Review(kind, body) => {
                let call = Call::write(Method::POST, collection_path(kind, "")?)
                    .body(Encoding::Json.media_type(), body.clone());
                fetch_json(client, call).await
            }
            Target::Path(segments, query) => {
                let mut call = Call::get(path_of(segments.iter().map(String::as_str))?);
                for (name, value) in query {
                    call = call.query(name, value);
                }
                fetch_json(client, call).await
            }
            Target::Supplied(work) => Ok(vec![Live::from_bytes(work.run().await?)]),
        }
    }

    /// As [`perform`](Self::perform), for a user who may list but perhaps not get, and who posts
    /// nothing.
    pub(crate) async fn perform_for_preview(&self, client: &Client) -> Result<Vec<Live>> {
        match &self.target {
            Target::Review(kind, _) => Err(Error::invalid(format!("it needs a {}", kind.name()))),
            Target::DryRun(_) => Ok(Vec::new()),
            Target::Supplied(work) => Err(Error::invalid(format!("it needs {}", work.what))),
            Target::Object(kind, key) if self.subresource.is_empty() => {
                // Unlike an ordinary list of metadata, this keeps the annotations, as a get does.
                let call = Call::get(collection_path(kind, &key.namespace)?)
                    .accept_list(self.format)
                    .query("fieldSelector", &field_term("metadata.name", &key.name));
                let mut found = Vec::new();
                let mut collect = |raw: Raw<'_>| found.push(Live::new(raw));
                client.session().list(call, &mut collect).await?;
                Ok(found.into_iter().collect::<Result<_, _>>()?)
            }
            _ => self.perform(client).await,
        }
    }
}

async fn fetch_json(client: &Client, call: Call) -> Result<Vec<Live>> {
    let reply = client.session().fetch(&call.accept(Format::Json)).await?;
    Ok(vec![Live::new(reply.object()?)?])
}

impl Direct<'_> {
    /// Any read, such as a list by field, in the view `V`.
    pub async fn read<V: View>(self, read: Read) -> Result<Vec<Ref<V>>> {
        let found = read.format(V::FORMAT).perform(self.0).await?;
        let objects: Result<_, _> = found.into_iter().map(Live::into_view).collect();
        Ok(objects?)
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
