//! Which version of which object some bytes are, at a fraction of the cost of reading their
//! metadata.

use trimtab_api::{DecodeError, Key, Meta, Raw, ResourceVersion, meta::NAME, wire::Path};

const NAMESPACE: Path<trimtab_api::Str> = Path::new("metadata.namespace", &[1, 3]);
const VERSION: Path<ResourceVersion> = Path::new("metadata.resourceVersion", &[1, 6]);

pub(crate) fn version(object: Raw<'_>) -> Result<ResourceVersion, DecodeError> {
    match object {
        Raw::Protobuf(object) => VERSION.get(object),
        Raw::Json(_) => Ok(Meta::decode(object, |_| false)?.resource_version().clone()),
    }
}

pub(super) fn key(object: &[u8]) -> Result<Key, DecodeError> {
    Ok(Key {
        namespace: NAMESPACE.get(object)?,
        name: NAME.get(object)?,
    })
}
