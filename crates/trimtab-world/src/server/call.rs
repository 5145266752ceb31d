//! A request, taken apart.

use std::{collections::BTreeMap, str::FromStr, sync::Arc};

use bytes::Bytes;
use http::{HeaderName, Request, header};
use serde_json::Value;
use trimtab_api::{
    DecodeError, Encoding, Raw,
    reader::{Decoder, Node},
    wire,
};

use super::events;
use crate::{
    Error, RequestInfo, Result,
    fields::{Layout, Manager, unknown_fields},
    resources::Resource,
    schema::Message,
};

const APPLY: &str = "application/apply-patch+yaml";

/// etcd's own limit is lower, at 1.5 MiB.
const MAX_BODY: usize = 3 << 20;

const MODELLED_PARAMETERS: &[&str] = &[
    "allowWatchBookmarks",
    "continue",
    "dryRun",
    "fieldManager",
    "fieldSelector",
    "fieldValidation",
    "force",
    "gracePeriodSeconds",
    "labelSelector",
    "limit",
    "propagationPolicy",
    "resourceVersion",
    "resourceVersionMatch",
    "timeout",
    "timeoutSeconds",
    "watch",
];

pub struct Call<'a> {
    pub info: RequestInfo,
    pub request: &'a Request<Bytes>,
    pub author: &'a Arc<str>,
    /// It came for `events.k8s.io`. Its `info` and its body read as if it were for the core group.
    pub is_for_new_events: bool,
    parameters: BTreeMap<String, String>,
}

/// Who writes, and whether the write is to be stored.
#[derive(Clone, Copy)]
pub struct Writer<'a> {
    pub author: &'a Arc<str>,
    pub manager: Manager<'a>,
    pub is_dry_run: bool,
}

impl<'a> Call<'a> {
    pub fn read(request: &'a Request<Bytes>, author: &'a Arc<str>) -> Result<Self> {
        if request.body().len() > MAX_BODY {
            let message = format!("Request entity too large: limit is {MAX_BODY}");
            return Err(Error::new(413, "RequestEntityTooLarge", message));
        }
        let query = request.uri().query().unwrap_or_default();
        Ok(Self {
            info: RequestInfo::of(request.method(), request.uri()),
            is_for_new_events: false,
            parameters: form_urlencoded::parse(query.as_bytes())
                .into_owned()
                .collect(),
            request,
            author,
        })
    }

    /// Leads a request for `events.k8s.io` to the core group, where all Events are stored.
    pub fn redirect_new_events(&mut self) {
        if self.info.api_version == events::API_VERSION {
            self.is_for_new_events = true;
            self.info.api_version = "v1".into();
        }
    }

    pub fn check_parameters(&self) -> Result<()> {
        let mut names = self.parameters.keys();
        match names.find(|name| !MODELLED_PARAMETERS.contains(&name.as_str())) {
            Some(name) => Err(Error::not_modelled(format!("the parameter {name}"))),
            None => Ok(()),
        }
    }

    /// Empty if it is absent.
    pub fn parameter(&self, name: &str) -> &str {
        self.parameters.get(name).map_or("", String::as_str)
    }

    pub fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        match self.parameter(name) {
            "" => Ok(None),
            text => text
                .parse()
                .map(Some)
                .map_err(|_| Error::bad_request(format!("invalid {name}: {text:?}"))),
        }
    }

    /// Empty if it is absent.
    pub fn header(&self, name: HeaderName) -> &str {
        let value = self.request.headers().get(name);
        value
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default()
    }

    pub fn is_apply(&self) -> bool {
        self.header(header::CONTENT_TYPE) == APPLY
    }

    pub fn writer(&self) -> Writer<'_> {
        let program = self.header(header::USER_AGENT).split('/').next();
        let names = [self.parameter("fieldManager"), program.unwrap_or_default()];
        let name = names.into_iter().find(|name| !name.is_empty());
        Writer {
            author: self.author,
            manager: Manager {
                name: name.unwrap_or("unknown"),
                is_applier: self.is_apply(),
                subresource: &self.info.subresource,
            },
            is_dry_run: !self.parameter("dryRun").is_empty(),
        }
    }

    /// The body as JSON, or null if there is none.
    pub fn body(&self) -> Result<Value> {
        let mut body = body_of(self.request)?;
        if self.is_for_new_events {
            events::to_core(&mut body);
        }
        Ok(body)
    }

    /// Under `fieldValidation=Strict`, refuses an object with fields that its schema lacks.
    pub fn check_fields(&self, resource: &Resource, object: &Value) -> Result<()> {
        if self.parameter("fieldValidation") != "Strict" {
            return Ok(());
        }
        let unknown = unknown_fields(object, Layout::of(resource));
        if unknown.is_empty() {
            return Ok(());
        }
        let each: Vec<_> = unknown
            .iter()
            .map(|it| format!("unknown field {it:?}"))
            .collect();
        let message = format!("strict decoding error: {}", each.join(", "));
        Err(match self.info.verb.as_str() {
            "patch" => Error::new(422, "Invalid", message),
            _ => Error::bad_request(message),
        })
    }
}

/// The body of a request as JSON, whichever encoding it has, or null if there is none.
pub fn body_of(request: &Request<Bytes>) -> Result<Value> {
    let media_type = request.headers().get(header::CONTENT_TYPE);
    let encoding = Encoding::of(
        media_type
            .and_then(|it| it.to_str().ok())
            .unwrap_or_default(),
    );
    let decoded = decode(encoding, request.body());
    decoded.map_err(|error| Error::bad_request(format!("cannot read the request's body: {error}")))
}

fn decode(encoding: Encoding, body: &[u8]) -> Result<Value, DecodeError> {
    if body.is_empty() {
        return Ok(Value::Null);
    }
    let Raw::Protobuf(object) = encoding.open(body)? else {
        return Ok(serde_json::from_slice(body)?);
    };
    // The envelope follows a prefix of four bytes, which `open` has checked.
    let api_version = String::from_utf8_lossy(wire::find(&body[4..], &[1, 1])?);
    let kind = encoding.kind_in(body)?;
    let message = Message::of(&api_version, &kind).ok_or_else(|| {
        DecodeError::new(format!("{kind} of {api_version} has no protobuf form here"))
    })?;
    let mut json: Value = Decoder::default().decode(&Node::protobuf(message, object))?;
    json["apiVersion"] = api_version.into();
    json["kind"] = kind.into();
    Ok(json)
}
