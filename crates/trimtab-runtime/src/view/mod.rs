//! What the cache keeps of an object.
//!
//! | View | Keeps |
//! | --- | --- |
//! | any `k8s-openapi` type, or a `#[derive(CustomResource)]` type | everything that the type has |
//! | [`MetadataOf<K>`], or [`Metadata`] for a kind known at run time | the metadata, without annotations |
//! | [`Dynamic`] | the JSON of a kind known at run time |
//! | your own struct, with [`impl_view!`](crate::impl_view) | the fields that you name |
//! | your own [`View`] | whatever it decodes |

mod check;
pub(crate) mod declaration;
mod json;
mod probe;
mod schema;
mod size_hints;
#[cfg(test)]
mod tests;

use std::{any::TypeId, fmt, marker::PhantomData, ops::Deref, sync::Arc};

use serde::de::DeserializeOwned;
use trimtab_api::{DecodeError, Encoding, Kind, Meta, Raw, wire::Stored};

pub(crate) use self::json::from_json;
use self::{
    declaration::{Declaration, Verdict},
    json::lean_from_json,
};
use crate::versions::Versions;

/// What the server is asked to send.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// The whole object as protobuf. Only built-in kinds have it.
    Protobuf,
    /// The whole object as JSON.
    Json,
    /// The metadata alone, in either encoding.
    Metadata,
}

/// The part of an object that is kept beside its [`Meta`].
pub trait View: Send + Sync + Sized + 'static {
    /// What [`decode`](Self::decode) is given.
    const FORMAT: Format;

    /// For the built-in controllers alone.
    #[doc(hidden)]
    const VERSIONS: Option<Versions<Self>> = None;

    /// Reads the view. On an error the object is set aside, and the others go on.
    fn decode(object: Raw<'_>) -> Result<Self, DecodeError>;

    /// Whether [`Meta::annotations`] keeps this annotation. Keeping few saves memory.
    fn keeps_annotation(_key: &str) -> bool {
        true
    }

    /// The object as the server sent it, if the view keeps it. See [`Editable`].
    fn stored(&self) -> Option<&Stored> {
        None
    }

    /// For [`impl_view!`](crate::impl_view) alone.
    #[doc(hidden)]
    fn declaration() -> Option<&'static Declaration> {
        None
    }
}

/// What to ask the server for. A view that names its fields can always read JSON, and is given
/// protobuf where it loses nothing by that.
pub(crate) fn format_for<V: View>(kind: &Kind) -> Format {
    match V::declaration().map(|it| it.verdict_for(kind)) {
        Some(Verdict::Fits(Encoding::Protobuf)) => Format::Protobuf,
        _ => V::FORMAT,
    }
}

/// A view of one kind, known at compile time.
pub trait Typed: View {
    /// The kind.
    fn kind() -> Kind;
}

/// A view whose [`stored`](View::stored) is always `Some`, so that an
/// [`Update`](crate::plan::Update) made from it loses no field.
pub trait Editable: Typed {}

/// A cached object: its metadata and a view, to which it dereferences.
#[derive(Debug)]
#[non_exhaustive]
pub struct Object<V> {
    /// The metadata.
    pub meta: Meta,
    view: V,
}

/// A shared handle to a cached object. It never changes; a new version is a new handle.
pub type Ref<V> = Arc<Object<V>>;

impl<V> Object<V> {
    /// An object made by hand, as for a test.
    pub fn new(meta: Meta, view: V) -> Ref<V> {
        Arc::new(Self { meta, view })
    }

    /// The view.
    pub fn view(&self) -> &V {
        &self.view
    }
}

impl<V: View> Object<V> {
    /// Reads the metadata and the view.
    pub fn decode(object: Raw<'_>) -> Result<Ref<V>, DecodeError> {
        Ok(Self::new(
            Meta::decode(object, V::keeps_annotation)?,
            V::decode(object)?,
        ))
    }
}

impl<V: Typed> Object<V> {
    /// The kind, in the version that this object came in.
    pub(crate) fn kind_as_served(&self) -> Kind {
        V::VERSIONS.map_or_else(V::kind, |versions| (versions.kind_of)(&self.view).clone())
    }
}

impl<V> Deref for Object<V> {
    type Target = V;

    fn deref(&self) -> &V {
        &self.view
    }
}

impl<K> View for K
where
    K: kube::Resource<DynamicType = ()> + DeserializeOwned + Send + Sync + 'static,
{
    const FORMAT: Format = Format::Json;

    fn decode(object: Raw<'_>) -> Result<Self, DecodeError> {
        let mut decoded: K = lean_from_json(object.json()?)?;
        decoded.meta_mut().managed_fields = None;
        Ok(decoded)
    }
}

impl<K> Typed for K
where
    K: kube::Resource<DynamicType = ()> + DeserializeOwned + Send + Sync + 'static,
{
    fn kind() -> Kind {
        let namespaced =
            TypeId::of::<K::Scope>() == TypeId::of::<kube::core::NamespaceResourceScope>();
        Kind::new(
            K::api_version(&()),
            <K as kube::Resource>::kind(&()),
            K::plural(&()),
            namespaced,
        )
    }
}

/// The metadata of a kind that is known at run time. Annotations are dropped, since kubectl keeps a
/// copy of the whole object in one, a Secret's data included.
pub type Metadata = MetadataOf<()>;

/// The metadata of the kind `K`, without annotations.
pub struct MetadataOf<K>(PhantomData<fn() -> K>);

impl<K> Default for MetadataOf<K> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<K> fmt::Debug for MetadataOf<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Metadata")
    }
}

impl<K: 'static> View for MetadataOf<K> {
    const FORMAT: Format = Format::Metadata;

    fn decode(_: Raw<'_>) -> Result<Self, DecodeError> {
        Ok(Self::default())
    }

    fn keeps_annotation(_: &str) -> bool {
        false
    }
}

impl<K: Typed> Typed for MetadataOf<K> {
    fn kind() -> Kind {
        K::kind()
    }
}

/// The JSON of a kind that is known at run time, without managed fields.
#[derive(Debug, Clone, PartialEq)]
pub struct Dynamic(pub serde_json::Value);

impl View for Dynamic {
    const FORMAT: Format = Format::Json;

    fn decode(object: Raw<'_>) -> Result<Self, DecodeError> {
        let mut json: serde_json::Value = lean_from_json(object.json()?)?;
        if let Some(metadata) = json
            .get_mut("metadata")
            .and_then(|metadata| metadata.as_object_mut())
        {
            metadata.remove("managedFields");
        }
        Ok(Self(json))
    }
}
