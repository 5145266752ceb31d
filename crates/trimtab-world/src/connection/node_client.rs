//! Lets the simulated nodes run on a connection.

use std::time::Duration;

use futures::TryStreamExt;
use http::Method;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use trimtab_api::transport::{self, Lane, Request, Transport};

use super::Connection;
use crate::{
    Error, Result,
    json::text,
    nodes::{NodeClient, Observation},
    server::{JSON, json_answer, json_request},
};

/// Longer than any request takes, and than the server lets a watch last.
const TIMEOUT: Duration = Duration::from_secs(3600);

#[derive(Deserialize)]
struct List<T> {
    metadata: Value,
    items: Vec<T>,
}

#[derive(Deserialize)]
struct Event<T> {
    r#type: String,
    object: T,
}

impl Connection {
    pub(super) async fn open(
        &self,
        method: Method,
        path: &str,
        media_type: &str,
        body: &Value,
    ) -> Result<transport::Response> {
        let http = json_request(method, path, media_type, body)?;
        let request = Request {
            http,
            lane: Lane::Requests,
            timeout: TIMEOUT,
        };
        Transport::send(self, request, &|| true)
            .await
            .map_err(unavailable)
    }

    /// Ends when the watch does.
    async fn list_and_watch<T: DeserializeOwned + Send>(
        &self,
        path: &str,
        observe: &mut impl FnMut(Observation<T>),
    ) -> Result<()> {
        observe(Observation::ListBegins);
        let list: List<T> = self.request(Method::GET, path, JSON, &Value::Null).await?;
        for item in list.items {
            observe(Observation::Exists(item));
        }
        observe(Observation::ListEnds);

        let version = text(&list.metadata["resourceVersion"]);
        let path = format!("{path}?watch=true&resourceVersion={version}");
        let response = self.open(Method::GET, &path, JSON, &Value::Null).await?;
        let code = response.status();
        let mut events = response.into_body();
        // This server sends each event as one chunk.
        while let Some(event) = events.try_next().await.map_err(unavailable)? {
            let event: Event<T> = json_answer(code, &event)?;
            match event.r#type.as_str() {
                "ADDED" | "MODIFIED" => observe(Observation::Exists(event.object)),
                "DELETED" => observe(Observation::Gone(event.object)),
                _ => break,
            }
        }
        Ok(())
    }
}

impl NodeClient for Connection {
    type Error = Error;

    fn code(error: &Error) -> Option<u16> {
        Some(error.code())
    }

    fn error(message: String) -> Error {
        Error::bad_request(message)
    }

    async fn request<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        media_type: &str,
        body: &Value,
    ) -> Result<T> {
        let (head, mut body) = self
            .open(method, path, media_type, body)
            .await?
            .into_parts();
        let whole = body.try_next().await.map_err(unavailable)?;
        json_answer(head.status, &whole.unwrap_or_default())
    }

    async fn follow<T: DeserializeOwned + Send>(
        &self,
        path: &str,
        mut observe: impl FnMut(Observation<T>) + Send,
    ) {
        loop {
            if let Err(error) = self.list_and_watch(path, &mut observe).await {
                tracing::debug!(path, %error, "A simulated node's watch failed");
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
}

fn unavailable(error: transport::Error) -> Error {
    Error::new(503, "ServiceUnavailable", error)
}
