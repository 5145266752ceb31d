//! What the simulated nodes need of an API server, be it real or in memory.

use http::Method;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// A client that speaks JSON.
pub trait NodeClient: Clone + Send + Sync + 'static {
    /// Why a request failed.
    type Error: std::fmt::Display + Send;

    /// The HTTP status of a failure, if the server answered.
    fn code(error: &Self::Error) -> Option<u16>;

    /// A failure that is not the server's.
    fn error(message: String) -> Self::Error;

    /// Sends a body of this media type, or none for null, and decodes the answer.
    fn request<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        media_type: &str,
        body: &Value,
    ) -> impl Future<Output = Result<T, Self::Error>> + Send;

    /// Lists a collection and follows its changes for ever, through any failure.
    fn follow<T: DeserializeOwned + Send>(
        &self,
        path: &str,
        observe: impl FnMut(Observation<T>) + Send,
    ) -> impl Future<Output = ()> + Send;
}

/// What [`NodeClient::follow`] sees.
#[derive(Debug)]
pub enum Observation<T> {
    /// A list begins. Whatever it does not show before it ends is gone.
    ListBegins,
    /// The list is complete.
    ListEnds,
    /// An object was listed, created or changed.
    Exists(T),
    /// An object was deleted.
    Gone(T),
}
