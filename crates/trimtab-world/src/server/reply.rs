//! Encodes answers in the form that the client accepts.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderValue, Response, StatusCode, header};
use serde_json::{Value, json};
use tokio::{sync::mpsc, time::Instant};
use trimtab_api::{Encoding, Kind, frames::seal, wire::put_bytes};

use super::{call::Call, events};
use crate::{
    Error, Object,
    json::{remove, text},
    resources::Resource,
    schema::Message,
};

pub enum Reply {
    Whole(Response<Bytes>),
    Watch(Watch),
}

/// The server's end of a watch. If `frames` closes without [`Frame::End`], the connection broke.
pub struct Watch {
    pub id: u64,
    pub encoding: Encoding,
    pub frames: mpsc::UnboundedReceiver<(Instant, Frame)>,
}

pub enum Frame {
    Event(Bytes),
    End,
}

/// The form in which a client gets objects.
#[derive(Debug, Clone, Copy)]
pub struct Form {
    pub encoding: Encoding,
    is_metadata_only: bool,
    is_new_event: bool,
}

impl Form {
    /// The client's first choice, or JSON for a kind that has no protobuf.
    pub fn accepted(call: &Call<'_>, resource: &Resource) -> Self {
        let first_choice = call
            .header(header::ACCEPT)
            .split(',')
            .next()
            .unwrap_or_default();
        let is_metadata_only = first_choice.contains("as=PartialObjectMetadata");
        let has_protobuf =
            resource.message.is_some() || (is_metadata_only && !resource.is_permissive);
        let is_new_event = call.is_for_new_events && !is_metadata_only;
        let encoding = if has_protobuf && !is_new_event {
            Encoding::of(first_choice)
        } else {
            Encoding::Json
        };
        Self {
            encoding,
            is_metadata_only,
            is_new_event,
        }
    }

    /// The form for what is no stored object.
    fn whole(self) -> Self {
        Self {
            is_metadata_only: false,
            is_new_event: false,
            ..self
        }
    }

    /// What the client is shown in place of the stored object, if that differs.
    fn converted(self, object: &Object) -> Option<Object> {
        if self.is_new_event {
            return Some(Object::new(events::from_core(object), None));
        }
        self.is_metadata_only.then(|| object.metadata_only())
    }

    pub fn object(self, code: StatusCode, object: &Object) -> Reply {
        Reply::Whole(response(code, self.encoding, self.encode(object)))
    }

    /// An answer that is no stored object, such as a `Scale` or a `Status`.
    pub fn document(self, code: StatusCode, document: Value) -> Reply {
        self.whole().object(code, &typed(document))
    }

    pub fn list(self, resource: &Resource, metadata: Value, objects: &[Arc<Object>]) -> Reply {
        let (api_version, kind) = if self.is_metadata_only {
            ("meta.k8s.io/v1", "PartialObjectMetadataList".into())
        } else if self.is_new_event {
            (events::API_VERSION, "EventList".into())
        } else {
            (
                resource.kind.api_version(),
                format!("{}List", resource.kind.name()),
            )
        };
        let objects = objects.iter().map(|object| {
            let converted = self.converted(object);
            converted.map_or_else(|| object.clone(), Arc::new)
        });
        let body = match self.encoding {
            Encoding::Protobuf => {
                let mut list = Vec::new();
                put_bytes(1, &Message::meta("ListMeta").encode(&metadata), &mut list);
                for object in objects {
                    put_bytes(2, object.protobuf().map_or(&[], |it| it), &mut list);
                }
                envelope(api_version, &kind, &list)
            }
            Encoding::Json => {
                let is_kind_implied = resource.message.is_some() && !self.is_metadata_only;
                let mut items: Vec<_> = objects.map(|object| Value::clone(&object)).collect();
                if is_kind_implied {
                    for item in &mut items {
                        remove(item, "apiVersion");
                        remove(item, "kind");
                    }
                }
                let list = json!({
                    "apiVersion": api_version,
                    "kind": kind,
                    "metadata": metadata,
                    "items": items,
                });
                list.to_string().into()
            }
        };
        Reply::Whole(response(StatusCode::OK, self.encoding, body))
    }

    pub fn event(self, event_type: &str, object: &Object) -> Frame {
        let object = self.encode(object);
        let frame = match self.encoding {
            Encoding::Protobuf => {
                let mut embedded = Vec::new();
                put_bytes(1, &object, &mut embedded);
                let mut event = Vec::new();
                put_bytes(1, event_type.as_bytes(), &mut event);
                put_bytes(2, &embedded, &mut event);
                let length = u32::try_from(event.len()).unwrap_or(u32::MAX);
                [&length.to_be_bytes()[..], &event].concat()
            }
            Encoding::Json => {
                let start = format!(r#"{{"type":"{event_type}","object":"#);
                [start.as_bytes(), &object, b"}\n"].concat()
            }
        };
        Frame::Event(frame.into())
    }

    pub fn error_event(self, error: Error) -> Frame {
        self.whole().event("ERROR", &typed(error.into_status()))
    }

    fn encode(self, object: &Object) -> Vec<u8> {
        let converted = self.converted(object);
        let object = converted.as_ref().unwrap_or(object);
        if self.encoding == Encoding::Protobuf
            && let Some(encoded) = object.protobuf()
        {
            let (api_version, kind) = object.type_names();
            return envelope(api_version, kind, encoded);
        }
        object.to_string().into()
    }
}

/// A document with the schema of its kind.
fn typed(document: Value) -> Object {
    let message = match text(&document["kind"]) {
        "Status" => Some(Message::meta("Status")),
        kind => Message::of(text(&document["apiVersion"]), kind),
    };
    Object::new(document, message)
}

fn envelope(api_version: &str, kind: &str, encoded: &[u8]) -> Vec<u8> {
    seal(
        &Kind::new(api_version.to_owned(), kind.to_owned(), "", false),
        encoded,
    )
}

/// The `Status` of a request that succeeded and has no object to show.
pub fn success() -> Value {
    json!({"apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Success"})
}

pub fn response(code: StatusCode, encoding: Encoding, body: impl Into<Bytes>) -> Response<Bytes> {
    let mut response = Response::new(body.into());
    *response.status_mut() = code;
    let media_type = HeaderValue::from_static(encoding.media_type());
    response
        .headers_mut()
        .insert(header::CONTENT_TYPE, media_type);
    response
}

/// The answer to a request that failed. It is always JSON, which every client takes.
pub fn failure_response(error: Error) -> Response<Bytes> {
    let code = StatusCode::from_u16(error.code()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    response(code, Encoding::Json, error.into_status().to_string())
}
