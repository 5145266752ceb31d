//! The two encodings, and the envelope around a protobuf object.

use crate::{DecodeError, Kind, wire};

pub(crate) const MAGIC: &[u8] = b"k8s\0";

/// The encodings that the API server speaks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Encoding {
    /// For built-in kinds, and for the metadata of any kind.
    Protobuf,
    /// For every kind.
    Json,
}

impl Encoding {
    /// The media type.
    pub const fn media_type(self) -> &'static str {
        match self {
            Self::Protobuf => "application/vnd.kubernetes.protobuf",
            Self::Json => "application/json",
        }
    }

    /// The encoding that a `Content-Type` names.
    pub fn of(content_type: &str) -> Self {
        if content_type.starts_with(Self::Protobuf.media_type()) {
            Self::Protobuf
        } else {
            Self::Json
        }
    }

    /// The object in a response body.
    pub fn open(self, body: &[u8]) -> Result<Raw<'_>, DecodeError> {
        match self {
            Self::Protobuf => wire::find(strip_magic(body)?, &[2]).map(Raw::Protobuf),
            Self::Json => Ok(Raw::Json(body)),
        }
    }

    /// The `kind` that a response body declares.
    pub fn kind_in(self, body: &[u8]) -> Result<String, DecodeError> {
        #[derive(serde::Deserialize)]
        struct Typed {
            #[serde(default)]
            kind: String,
        }
        match self {
            Self::Protobuf => {
                Ok(String::from_utf8_lossy(wire::find(strip_magic(body)?, &[1, 2])?).into_owned())
            }
            Self::Json => Ok(serde_json::from_slice::<Typed>(body)?.kind),
        }
    }
}

pub(crate) fn strip_magic(body: &[u8]) -> Result<&[u8], DecodeError> {
    body.strip_prefix(MAGIC)
        .ok_or_else(|| DecodeError::new("the body lacks Kubernetes' protobuf prefix"))
}

/// One encoded object, without an envelope.
#[derive(Clone, Copy)]
pub enum Raw<'a> {
    /// A protobuf message.
    Protobuf(&'a [u8]),
    /// A JSON document.
    Json(&'a [u8]),
}

impl<'a> Raw<'a> {
    /// The encoding.
    pub fn encoding(self) -> Encoding {
        match self {
            Self::Protobuf(_) => Encoding::Protobuf,
            Self::Json(_) => Encoding::Json,
        }
    }

    /// The message, or an error if the object is JSON.
    pub fn protobuf(self) -> Result<&'a [u8], DecodeError> {
        match self {
            Self::Protobuf(bytes) => Ok(bytes),
            Self::Json(_) => Err(DecodeError::new(
                "expected protobuf, but the server sent JSON",
            )),
        }
    }

    /// The document, or an error if the object is protobuf.
    pub fn json(self) -> Result<&'a [u8], DecodeError> {
        match self {
            Self::Json(bytes) => Ok(bytes),
            Self::Protobuf(_) => Err(DecodeError::new(
                "expected JSON, but the server sent protobuf",
            )),
        }
    }
}

/// Wraps a protobuf object for a request body.
pub fn seal(kind: &Kind, object: &[u8]) -> Vec<u8> {
    let mut type_meta = Vec::new();
    wire::put_bytes(1, kind.api_version().as_bytes(), &mut type_meta);
    wire::put_bytes(2, kind.name().as_bytes(), &mut type_meta);
    let mut body = Vec::with_capacity(object.len() + type_meta.len() + 16);
    body.extend_from_slice(MAGIC);
    wire::put_bytes(1, &type_meta, &mut body);
    wire::put_bytes(2, object, &mut body);
    body
}
