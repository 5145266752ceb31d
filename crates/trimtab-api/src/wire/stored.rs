use std::borrow::Cow;

use super::{find, put_bytes, splice::splice};
use crate::{Blob, DecodeError};

const METADATA: u32 = 1;
const MANAGED_FIELDS: u32 = 17;

/// An object as the server sent it, kept so that an update can send back what we did not change.
///
/// Managed fields are dropped: the server keeps its own when an update has none.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Stored {
    rest: Box<[u8]>,
    shared: Blob,
    shared_at: &'static [u32],
    #[cfg(feature = "compression")]
    is_compressed: bool,
}

impl Stored {
    /// Keeps a protobuf object.
    pub fn new(object: &[u8]) -> Result<Self, DecodeError> {
        Self::sharing(object, &[])
    }

    /// Keeps a protobuf object and interns the message at `path`, such as the pod spec that a
    /// Deployment and its ReplicaSet both hold.
    pub fn sharing(object: &[u8], path: &'static [u32]) -> Result<Self, DecodeError> {
        let mut rest = splice(object, &[METADATA], &[MANAGED_FIELDS], &[])?;
        let mut shared = Blob::default();
        if let Some((number, parents)) = path.split_last() {
            shared = Blob::new(find(object, path)?);
            if !shared.is_empty() {
                rest = splice(&rest, parents, &[*number], &[])?;
            }
        }
        // A copy of the exact size: shrinking in place would leave holes between long-lived
        // allocations.
        Ok(Self {
            rest: rest.as_slice().into(),
            shared,
            shared_at: path,
            #[cfg(feature = "compression")]
            is_compressed: false,
        })
    }

    /// The same in less memory, if the object repeats itself as a list of endpoints does.
    #[cfg(feature = "compression")]
    #[must_use]
    pub fn compressed(mut self) -> Self {
        // Few objects are larger, and each of their many changes would pay for all the bytes.
        const LARGEST: usize = 32 << 10;

        if !self.is_compressed && self.rest.len() <= LARGEST {
            let compressed = lz4_flex::block::compress_prepend_size(&self.rest);
            if compressed.len() < self.rest.len() {
                self.rest = compressed.as_slice().into();
                self.is_compressed = true;
            }
        }
        self
    }

    /// The whole object.
    pub fn to_vec(&self) -> Result<Vec<u8>, DecodeError> {
        let rest = self.rest()?;
        match self.shared_at.split_last() {
            Some((number, parents)) if !self.shared.is_empty() => {
                let mut field = Vec::with_capacity(self.shared.len() + 8);
                put_bytes(*number, &self.shared, &mut field);
                splice(&rest, parents, &[*number], &field)
            }
            _ => Ok(rest.into_owned()),
        }
    }

    fn rest(&self) -> Result<Cow<'_, [u8]>, DecodeError> {
        #[cfg(feature = "compression")]
        if self.is_compressed {
            let rest = lz4_flex::block::decompress_size_prepended(&self.rest);
            return Ok(rest.map_err(|it| DecodeError::new(it.to_string()))?.into());
        }
        Ok(Cow::Borrowed(&self.rest))
    }
}

impl std::fmt::Debug for Stored {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Stored({} bytes)", self.rest.len() + self.shared.len())
    }
}

#[cfg(all(test, feature = "compression"))]
mod tests {
    use super::*;

    #[test]
    fn a_compressed_object_comes_back_whole_and_a_repetitive_one_is_smaller() {
        for (repeats, shrinks) in [(0, false), (1, false), (100, true), (10_000, false)] {
            let mut object = Vec::new();
            put_bytes(METADATA, &[], &mut object);
            for _ in 0..repeats {
                put_bytes(2, b"an endpoint", &mut object);
            }
            put_bytes(3, b"a template", &mut object);
            let shared = Stored::sharing(&object, &[3]).unwrap().compressed();
            assert_eq!(shared.to_vec().unwrap(), object);
            let stored = Stored::new(&object).unwrap().compressed();
            assert_eq!(stored.to_vec().unwrap(), object);
            assert_eq!(stored.rest.len() < object.len(), shrinks, "{repeats}");
        }
    }
}
