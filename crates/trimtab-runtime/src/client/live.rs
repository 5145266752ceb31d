//! Consistent reads from the API server. A reconciler's direct reads and a planner's reads both end
//! here.

use bytes::Bytes;
use serde::de::DeserializeOwned;
use trimtab_api::{DecodeError, Encoding, Key, Kind, Meta, Raw, Selector};

use super::{Client, response::CachedBefore};
use crate::{
    Error, Result,
    transport::call::{Call, collection_path, object_path},
    view::{Format, Object, Ref, View, from_json},
};

/// Which objects a list asks for, and with whose credentials.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct ListOptions {
    pub labels: Selector,
    /// The terms of the field selector.
    pub fields: Vec<String>,
    /// Only the first page, of at most this many objects.
    pub limit: Option<usize>,
    /// With the cache's credentials, and not the client's.
    pub as_cache: bool,
}

impl Client {
    /// An object or its subresource. What this shows of an object, present or absent, also goes
    /// into the cache.
    pub(crate) async fn get_live(
        &self,
        kind: &Kind,
        key: &Key,
        subresource: &str,
        format: Format,
    ) -> Result<Option<Live>> {
        let shards = if subresource.is_empty() {
            CachedBefore::all(self.cache(), kind, key)
        } else {
            Vec::new()
        };
        let call = Call::get(object_path(kind, key, subresource)?).accept(format);
        let reply = match self.session().fetch(&call).await {
            Ok(reply) => reply,
            Err(error) if error.is_absence_of(key) => {
                for before in &shards {
                    before.mark_deleted();
                }
                return Ok(None);
            }
            Err(error) => return Err(error),
        };
        let live = Live::new(reply.object()?)?;
        for before in &shards {
            let complete = format != Format::Metadata && before.shard.served_kind() == kind;
            before.shard.respond(live.raw(), &live.meta, complete);
        }
        Ok(Some(live))
    }

    /// The objects in a namespace, or in all if that is empty.
    pub(crate) async fn list_live(
        &self,
        kind: &Kind,
        namespace: &str,
        options: &ListOptions,
        format: Format,
    ) -> Result<Vec<Live>> {
        let path = collection_path(kind, namespace)?;
        let labels = options
            .labels
            .to_query()
            .map_err(|error| Error::invalid_from("cannot use the label selector", error))?;
        let call = Call::get(path)
            .accept_list(format)
            .query("labelSelector", &labels)
            .query("fieldSelector", &options.fields.join(","));
        let mut found = Vec::new();
        let mut collect = |raw: Raw<'_>| {
            found.push(match format {
                // Only the compact form is kept, since the annotations may be huge or secret.
                Format::Metadata => Meta::decode(raw, |_| false).map(Live::from),
                Format::Protobuf | Format::Json => Live::new(raw),
            });
        };
        let session = if options.as_cache {
            self.cache().session()
        } else {
            self.session()
        };
        match options.limit {
            Some(limit) => session.pager(call).next_page(limit, &mut collect).await?,
            None => session.list(call, &mut collect).await?,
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

    /// Bytes that are no object.
    pub(crate) fn from_bytes(bytes: impl Into<Bytes>) -> Self {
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

    /// As [`view`](Self::view), but also for an item of a list of metadata, which keeps no bytes.
    pub(crate) fn into_view<V: View>(self) -> Result<Ref<V>, DecodeError> {
        match V::FORMAT {
            Format::Metadata => Ok(Object::new(self.meta.clone(), V::decode(self.raw())?)),
            Format::Protobuf | Format::Json => self.view(),
        }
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
