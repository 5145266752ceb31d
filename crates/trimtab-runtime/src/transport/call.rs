//! One HTTP exchange with the API server.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, header};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use trimtab_api::{Encoding, Key, Kind, Raw, frames, status::Status};

use crate::{Error, Result, view::Format};

/// How long the server may work on a write. It gives no write longer, whatever it is asked.
pub(crate) const WRITE_TIMEOUT: Duration = Duration::from_secs(34);
/// The server's default limit for any other request that is not a watch.
const READ_TIMEOUT: Duration = Duration::from_secs(60);
/// How much longer than the server we wait, so that its own account of a time-out arrives.
const SLACK: Duration = Duration::from_secs(5);

const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b':');

#[derive(Debug, Clone)]
pub(crate) struct Call {
    pub method: Method,
    /// The path and query.
    pub uri: String,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub deadline: Duration,
}

impl Call {
    pub fn get(uri: String) -> Self {
        Self {
            method: Method::GET,
            uri,
            headers: HeaderMap::new(),
            body: Bytes::new(),
            deadline: READ_TIMEOUT + SLACK,
        }
    }

    pub fn write(method: Method, uri: String) -> Self {
        Self {
            method,
            deadline: WRITE_TIMEOUT + SLACK,
            ..Self::get(uri)
        }
        .query("timeout", &format!("{}s", WRITE_TIMEOUT.as_secs()))
    }

    /// Adds a parameter, unless its value is empty.
    pub fn query(mut self, name: &str, value: &str) -> Self {
        if value.is_empty() {
            return self;
        }
        let separator = if self.uri.contains('?') { '&' } else { '?' };
        self.uri.push(separator);
        self.uri.push_str(name);
        self.uri.push('=');
        self.uri
            .extend(form_urlencoded::byte_serialize(value.as_bytes()));
        self
    }

    pub fn accept_media(mut self, media_types: &'static str) -> Self {
        self.headers
            .insert(header::ACCEPT, HeaderValue::from_static(media_types));
        self
    }

    /// Asks for one object, or a watch, in this format.
    pub fn accept(self, format: Format) -> Self {
        self.accept_media(match format {
            Format::Protobuf => "application/vnd.kubernetes.protobuf,application/json",
            Format::Json => "application/json",
            Format::Metadata => {
                "application/vnd.kubernetes.protobuf;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,\
                 application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
            }
        })
    }

    /// Asks for a list in this format.
    pub fn accept_list(self, format: Format) -> Self {
        match format {
            Format::Metadata => self.accept_media(
                "application/vnd.kubernetes.protobuf;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,\
                 application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json",
            ),
            _ => self.accept(format),
        }
    }

    pub fn body(mut self, media_type: &'static str, body: impl Into<Bytes>) -> Self {
        self.headers
            .insert(header::CONTENT_TYPE, HeaderValue::from_static(media_type));
        self.body = body.into();
        self
    }

    pub fn protobuf(self, kind: &Kind, object: &[u8]) -> Self {
        self.body(Encoding::Protobuf.media_type(), frames::seal(kind, object))
    }

    pub fn json(self, object: &serde_json::Value) -> Self {
        self.body(Encoding::Json.media_type(), object.to_string())
    }
}

/// The path of a kind's objects in a namespace, or in all if that is empty.
pub(crate) fn collection_path(kind: &Kind, namespace: &str) -> Result<String> {
    let root = if kind.group().is_empty() {
        "api"
    } else {
        "apis"
    };
    let mut path = path_of([root, kind.group(), kind.version()])?;
    if kind.is_namespaced() && !namespace.is_empty() {
        push_segment(&mut path, "namespaces")?;
        push_segment(&mut path, namespace)?;
    }
    push_segment(&mut path, kind.plural())?;
    Ok(path)
}

/// The path with these segments, of which the empty ones are left out.
pub(crate) fn path_of<'a>(segments: impl IntoIterator<Item = &'a str>) -> Result<String> {
    let mut path = String::new();
    for segment in segments {
        push_segment(&mut path, segment)?;
    }
    Ok(path)
}

/// The path of one object, or of its subresource.
pub(crate) fn object_path(kind: &Kind, key: &Key, subresource: &str) -> Result<String> {
    // Without either, this would turn a request for one object into one for a whole collection.
    if key.name.is_empty() {
        return Err(Error::invalid(format!(
            "{kind} {:?} lacks a name: give one in its key or in `metadata.name`",
            key.to_string()
        )));
    }
    check_namespace(kind, key)?;
    let mut path = collection_path(kind, &key.namespace)?;
    push_segment(&mut path, &key.name)?;
    push_segment(&mut path, subresource)?;
    Ok(path)
}

pub(crate) fn check_namespace(kind: &Kind, key: &Key) -> Result<()> {
    if kind.is_namespaced() && key.namespace.is_empty() {
        return Err(Error::invalid(format!(
            "{kind} {:?} needs a namespace: give one with `Key::new(namespace, name)` or in \
             `metadata.namespace`",
            key.name
        )));
    }
    Ok(())
}

fn push_segment(path: &mut String, segment: &str) -> Result<()> {
    if matches!(segment, "." | "..") || segment.contains(['/', '%']) {
        return Err(Error::invalid(format!(
            "{segment:?} cannot be the name of an object"
        )));
    }
    if !segment.is_empty() {
        path.push('/');
        path.extend(utf8_percent_encode(segment, SEGMENT));
    }
    Ok(())
}

/// A `fieldSelector` term, with the value escaped.
pub(crate) fn field_term(field: &str, value: &str) -> String {
    format!(
        "{field}={}",
        value
            .replace('\\', "\\\\")
            .replace(',', "\\,")
            .replace('=', "\\=")
    )
}

/// A whole response.
#[derive(Debug, Clone)]
pub(crate) struct Reply {
    pub code: http::StatusCode,
    pub encoding: Encoding,
    pub body: Bytes,
}

impl Reply {
    pub fn object(&self) -> Result<Raw<'_>> {
        Ok(self.encoding.open(&self.body)?)
    }

    pub fn into_error(self) -> Error {
        let code = i32::from(self.code.as_u16());
        let mut status = match self.encoding.open(&self.body).and_then(Status::read) {
            Ok(status) if !status.message.is_empty() => status,
            _ => {
                let text = String::from_utf8_lossy(&self.body[..self.body.len().min(200)]);
                let message = format!("the server answered {}: {}", self.code, text.trim());
                Status::new(code, "", message)
            }
        };
        status.code = code;
        status.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROLES: Kind = Kind::namespaced("rbac.authorization.k8s.io/v1", "Role", "roles");

    #[test]
    fn a_name_stays_one_segment_of_the_path() {
        let path = object_path(&ROLES, &Key::new("a", "b:c?d #é"), "").unwrap();
        assert_eq!(
            path,
            "/apis/rbac.authorization.k8s.io/v1/namespaces/a/roles/b:c%3Fd%20%23%C3%A9"
        );
        for (namespace, name) in [("a", ".."), ("a", "b/c"), ("a", ""), ("", "b"), ("..", "b")] {
            assert!(
                object_path(&ROLES, &Key::new(namespace, name), "").is_err(),
                "{namespace} {name}"
            );
        }
    }

    #[test]
    fn a_value_stays_one_term_of_the_query() {
        let call =
            Call::get("/x".into()).query("fieldSelector", &field_term("metadata.name", "a,b=c&d"));
        assert_eq!(
            call.uri,
            "/x?fieldSelector=metadata.name%3Da%5C%2Cb%5C%3Dc%26d"
        );
    }
}
