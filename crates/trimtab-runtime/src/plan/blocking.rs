//! Work that the executor does for a planner, since it needs keys, randomness or files.

use std::{
    fmt,
    hash::{Hash, Hasher},
    sync::Arc,
};

use crate::{Error, Result};

#[derive(Clone)]
pub(super) struct BlockingWork {
    pub what: String,
    work: Arc<dyn Fn() -> Result<Vec<u8>> + Send + Sync>,
}

impl BlockingWork {
    pub fn new(what: String, work: impl Fn() -> Result<Vec<u8>> + Send + Sync + 'static) -> Self {
        Self {
            what,
            work: Arc::new(work),
        }
    }

    pub async fn run(&self) -> Result<Vec<u8>> {
        let work = self.work.clone();
        let done = tokio::task::spawn_blocking(move || work()).await;
        done.map_err(|error| Error::invalid_from(format!("cannot make {}", self.what), error))?
    }
}

impl PartialEq for BlockingWork {
    fn eq(&self, other: &Self) -> bool {
        self.what == other.what
    }
}

impl Eq for BlockingWork {}

impl Hash for BlockingWork {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.what.hash(state);
    }
}

impl fmt::Debug for BlockingWork {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.what)
    }
}
