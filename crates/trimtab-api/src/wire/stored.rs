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
        })
    }

    /// The whole object.
    pub fn to_vec(&self) -> Result<Vec<u8>, DecodeError> {
        match self.shared_at.split_last() {
            Some((number, parents)) if !self.shared.is_empty() => {
                let mut field = Vec::with_capacity(self.shared.len() + 8);
                put_bytes(*number, &self.shared, &mut field);
                splice(&self.rest, parents, &[*number], &field)
            }
            _ => Ok(self.rest.to_vec()),
        }
    }
}

impl std::fmt::Debug for Stored {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Stored({} bytes)", self.rest.len() + self.shared.len())
    }
}
