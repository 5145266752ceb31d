//! The simulated nodes of `trimtab-world`, on a real API server.

use http::Method;
use serde::de::DeserializeOwned;
use serde_json::Value;
use trimtab_world::nodes::{self, NodeClient, Observation};

use crate::{Change, Client, Error, Result};

/// Simulated nodes that bind, start, finish and remove pods, and renew their Leases, until this
/// value is dropped. [`trimtab_world::nodes::Nodes`] describes them and their methods.
pub type Nodes = nodes::Nodes<Client>;

/// Options for [`Nodes`].
pub type NodesBuilder = nodes::NodesBuilder<Client>;

impl NodeClient for Client {
    type Error = Error;

    fn code(error: &Error) -> Option<u16> {
        error.code()
    }

    fn error(message: String) -> Error {
        Error::Other(message)
    }

    async fn request<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        media_type: &str,
        body: &Value,
    ) -> Result<T> {
        let body = Some(body).filter(|body| !body.is_null());
        self.call(method, path, media_type, body).await
    }

    async fn follow<T: DeserializeOwned + Send>(
        &self,
        path: &str,
        mut observe: impl FnMut(Observation<T>) + Send,
    ) {
        let mut watch = self.watch(path);
        loop {
            observe(match watch.next().await {
                Change::Listing => Observation::ListBegins,
                Change::Listed => Observation::ListEnds,
                Change::Put(object) => Observation::Exists(object),
                Change::Gone(object) => Observation::Gone(object),
            });
        }
    }
}
