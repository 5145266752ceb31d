//! Work that the executor does for a planner, since it needs keys, randomness or files.

use std::{
    fmt,
    hash::{Hash, Hasher},
    sync::Arc,
};

use crate::{Error, Result};

#[derive(Clone)]
pub(super) struct Supply {
    pub what: String,
    work: Arc<dyn Fn() -> Result<Vec<u8>> + Send + Sync>,
}

impl Supply {
    pub fn new(what: String, work: impl Fn() -> Result<Vec<u8>> + Send + Sync + 'static) -> Self {
        Self {
            what,
            work: Arc::new(work),
        }
    }

    pub async fn run(&self) -> Result<Vec<u8>> {
        let work = self.work.clone();
        let done = tokio::task::spawn_blocking(move || work()).await;
        done.map_err(|error| Error::Invalid(format!("cannot make {}: {error}", self.what)))?
    }
}

impl PartialEq for Supply {
    fn eq(&self, other: &Self) -> bool {
        self.what == other.what
    }
}

impl Eq for Supply {}

impl Hash for Supply {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.what.hash(state);
    }
}

impl fmt::Debug for Supply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.what)
    }
}
