//! Lists a collection and follows its changes.

use std::collections::VecDeque;
use std::time::Duration;

use http::Method;
use http_body_util::BodyExt;
use kube::client::Body;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::{Client, JSON, escape, with_query};
use crate::error::Context;
use crate::{Error, Result};

/// What a [`Watch`] saw.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Change<T> {
    /// A list begins, at the start or after changes were missed. Whatever is not put before
    /// `Listed` is gone.
    Listing,
    /// The list is complete.
    Listed,
    /// An object was listed, created or changed.
    Put(T),
    /// An object was deleted.
    Gone(T),
}

/// Lists a collection and then follows its changes, through restarts of the API server.
pub struct Watch<T> {
    client: Client,
    path: String,
    stage: Stage,
    ready: VecDeque<Change<T>>,
}

enum Stage {
    List {
        page: String,
    },
    Connect {
        version: String,
    },
    Read {
        version: String,
        body: Body,
        buffer: Vec<u8>,
    },
}

#[derive(Deserialize, Default)]
#[serde(rename_all = "camelCase", default)]
struct Position {
    resource_version: String,
    r#continue: String,
}

#[derive(Deserialize)]
struct Page {
    metadata: Position,
    items: Option<Vec<Box<RawValue>>>,
}

#[derive(Deserialize)]
struct Frame<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Head {
    metadata: Position,
}

impl<T: DeserializeOwned> Watch<T> {
    pub(super) fn new(client: Client, path: &str) -> Self {
        Self {
            client,
            path: path.into(),
            stage: Stage::List {
                page: String::new(),
            },
            ready: VecDeque::new(),
        }
    }

    /// The next change. Failures are logged and retried for ever. Cancelling the call loses
    /// nothing.
    pub async fn next(&mut self) -> Change<T> {
        loop {
            if let Some(change) = self.ready.pop_front() {
                return change;
            }
            if let Err(error) = self.advance().await {
                tracing::debug!(path = self.path, %error, "watch interrupted");
                if error.code() == Some(410) {
                    self.stage = Stage::List {
                        page: String::new(),
                    };
                } else if let Stage::Read { version, .. } = &self.stage {
                    self.stage = Stage::Connect {
                        version: version.clone(),
                    };
                }
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        }
    }

    async fn advance(&mut self) -> Result<()> {
        match &mut self.stage {
            Stage::List { page } => {
                let path = with_query(&self.path, &format!("limit=500&continue={}", escape(page)));
                let list: Page = self.client.call(Method::GET, &path, JSON, None).await?;
                if page.is_empty() {
                    self.ready.push_back(Change::Listing);
                }
                for item in list.items.iter().flatten() {
                    self.ready.extend(decode(item).map(Change::Put));
                }
                *page = list.metadata.r#continue;
                if page.is_empty() {
                    self.ready.push_back(Change::Listed);
                    self.stage = Stage::Connect {
                        version: list.metadata.resource_version,
                    };
                }
            }
            Stage::Connect { version } => {
                let query = format!(
                    "watch=true&allowWatchBookmarks=true&resourceVersion={}",
                    escape(version)
                );
                let body = self
                    .client
                    .open(Method::GET, &with_query(&self.path, &query), JSON, None)
                    .await?;
                self.stage = Stage::Read {
                    version: version.clone(),
                    body,
                    buffer: Vec::new(),
                };
            }
            Stage::Read {
                version,
                body,
                buffer,
            } => {
                let frame = body
                    .frame()
                    .await
                    .ok_or_else(|| Error::Other("the server ended the watch".into()))?;
                let data = frame.context("cannot read")?.into_data();
                buffer.extend_from_slice(&data.unwrap_or_default());
                let last_newline = buffer.iter().rposition(|byte| *byte == b'\n');
                let whole_lines = last_newline.map_or(0, |end| end + 1);
                read_events(&buffer[..whole_lines], &mut self.ready, version)?;
                buffer.drain(..whole_lines);
            }
        }
        Ok(())
    }
}

/// Adds the changes in `lines` to `ready`, and moves `version` past each.
fn read_events<T: DeserializeOwned>(
    lines: &[u8],
    ready: &mut VecDeque<Change<T>>,
    version: &mut String,
) -> Result<()> {
    for frame in serde_json::Deserializer::from_slice(lines).into_iter() {
        let Frame { r#type, object } = frame.context("bad watch event")?;
        match r#type {
            "ADDED" | "MODIFIED" => ready.extend(decode(object).map(Change::Put)),
            "DELETED" => ready.extend(decode(object).map(Change::Gone)),
            "BOOKMARK" => {}
            // Whatever the server's complaint, it is safe to list again, which a 410 leads to.
            _ => {
                return Err(Error::Api {
                    code: 410,
                    reason: r#type.into(),
                    message: object.to_string(),
                });
            }
        }
        let head: Head = decode(object).unwrap_or_default();
        *version = head.metadata.resource_version;
    }
    Ok(())
}

fn decode<T: DeserializeOwned>(object: &RawValue) -> Option<T> {
    serde_json::from_str(object.get())
        .inspect_err(|error| tracing::warn!(%error, "skipping an object"))
        .ok()
}
