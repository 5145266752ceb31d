//! Turns trimtab's requests into the floor's.
//!
//! A read is sent as it was. A write cannot be, since it has happened. It becomes a dry run of the
//! same verb on a sample of the same resource, so that an answer of the real size comes back.

use std::collections::HashMap;

use anyhow::{Context, Result};
use http::Method;
use serde_json::{Value, json};
use trimtab_api::{Encoding, wire};
use trimtab_testenv::{AuditEntry, RequestInfo};

use super::formats::Formats;
use super::lists;
use super::order::{Body, Order, Request, with_parameter};
use crate::cluster::{Cluster, unique};
use crate::shape::{self, Shape};

const JSON: &str = Encoding::Json.media_type();
const PROTOBUF: &str = Encoding::Protobuf.media_type();
/// A Deployment that no rollout changes, so that its pods stay.
const STEADY: usize = 1;

// The numbers of protobuf fields: in an object, and then in its metadata.
const METADATA: u32 = 1;
const STATUS: u32 = 3;
const NAME: u32 = 1;
const UID: u32 = 5;
const RESOURCE_VERSION: u32 = 6;
const MANAGED_FIELDS: u32 = 17;

pub struct Mirror<'a> {
    cluster: &'a Cluster,
    namespace: String,
    formats: &'a Formats,
    /// By verb, resource and subresource.
    dry_runs: HashMap<[String; 3], Option<Request>>,
    /// The writes for which no dry run could be prepared.
    pub left_out: usize,
}

impl<'a> Mirror<'a> {
    pub fn new(cluster: &'a Cluster, shape: &Shape, formats: &'a Formats) -> Self {
        Self {
            cluster,
            namespace: shape.namespace(STEADY),
            formats,
            dry_runs: HashMap::new(),
            left_out: 0,
        }
    }

    pub async fn orders(&mut self, requests: &[AuditEntry]) -> Result<Vec<Order>> {
        let listing = requests
            .iter()
            .filter(|it| matches!(&*it.verb, "list" | "watch") && it.code == 200);
        let lists = lists::assemble(listing.map(|it| &*it.uri), self.formats)?;
        let mut orders = Vec::from_iter(lists.into_iter().map(Order::List));
        for request in requests {
            if request.is_write() {
                let dry_run = self.dry_run(request).await?;
                self.left_out += usize::from(dry_run.is_none());
                orders.extend(dry_run.map(Order::Send));
            } else if request.verb == "get" {
                orders.push(Order::Send(self.request(
                    Method::GET,
                    &request.uri,
                    None,
                )?));
            }
        }
        Ok(orders)
    }

    fn request(&self, method: Method, uri: &str, body: Option<Body>) -> Result<Request> {
        Ok(Request {
            accept: self.formats.accept(&method, uri)?,
            method: method.to_string(),
            uri: uri.into(),
            body,
        })
    }

    async fn dry_run(&mut self, write: &AuditEntry) -> Result<Option<Request>> {
        let class = [&write.verb, &write.resource, &write.subresource].map(String::clone);
        if let Some(known) = self.dry_runs.get(&class) {
            return Ok(known.clone());
        }
        let prepared = self.prepare(write).await;
        let prepared = prepared.with_context(|| format!("cannot mirror {}", write.uri))?;
        self.dry_runs.insert(class, prepared.clone());
        Ok(prepared)
    }

    async fn prepare(&self, write: &AuditEntry) -> Result<Option<Request>> {
        let Some(sample) = self.sample(write).await? else {
            return Ok(None);
        };
        let text = |body: Value| body.to_string().into_bytes();
        let object = format!(
            "{}/{}/{}",
            sample.collection, sample.name, write.subresource
        );
        let object = object.trim_end_matches('/');
        let (method, path, media_type, body) = match (&*write.verb, &*write.subresource) {
            ("create", "") => (Method::POST, &*sample.collection, PROTOBUF, sample.copy()?),
            ("create", "token") => (Method::POST, object, JSON, text(json!({"spec": {}}))),
            ("update", "" | "status") => (Method::PUT, object, PROTOBUF, sample.update()?),
            ("patch", "" | "status") => {
                let media_type = "application/merge-patch+json";
                (Method::PATCH, object, media_type, text(json!({})))
            }
            // The server ignores the query of a delete that has a body.
            ("delete", "") => {
                let options = json!({"dryRun": ["All"]});
                (Method::DELETE, object, JSON, text(options))
            }
            _ => return Ok(None),
        };
        let file = self.cluster.plane.dir().join(format!("body-{}", unique()));
        std::fs::write(&file, body)?;
        let body = Body {
            media_type: media_type.into(),
            file,
        };
        let uri = with_parameter(path, "dryRun", "All");
        self.request(method, &uri, Some(body)).map(Some)
    }

    /// An object of the resource that `write` went to, as like the rolled ones as there is.
    async fn sample(&self, write: &AuditEntry) -> Result<Option<Sample>> {
        let version = RequestInfo::of(&Method::GET, &write.uri.parse()?).api_version;
        let root = if version.contains('/') { "apis" } else { "api" };
        let collection = |namespace: &str| match namespace {
            "" => format!("/{root}/{version}/{}", write.resource),
            _ => format!(
                "/{root}/{version}/namespaces/{namespace}/{}",
                write.resource
            ),
        };
        let mut queries = Vec::new();
        if !write.namespace.is_empty() && write.resource != "namespaces" {
            let near = collection(&self.namespace);
            let label = format!("{}={}", shape::NAME_LABEL, shape::name(STEADY));
            queries.push(format!("{near}?resourceVersion=0&labelSelector={label}"));
            queries.push(format!("{near}?limit=1"));
        }
        queries.push(format!("{}?limit=1", collection("")));
        for query in queries {
            let Some(object) = self.cluster.client().list(&query).await?.pop() else {
                continue;
            };
            let text = |field| object["metadata"][field].as_str().unwrap_or_default();
            let collection = collection(text("namespace"));
            let name = text("name").to_owned();
            let path = format!("{collection}/{name}");
            return Ok(Some(Sample {
                envelope: self.cluster.get_bytes(&path, PROTOBUF).await?,
                has_status: !object["status"].is_null(),
                collection,
                name,
            }));
        }
        Ok(None)
    }
}

struct Sample {
    collection: String,
    name: String,
    /// The object as the server sends it in protobuf.
    envelope: Vec<u8>,
    has_status: bool,
}

impl Sample {
    /// A new object like this one.
    fn copy(&self) -> Result<Vec<u8>> {
        let mut metadata = self.metadata_without(&[NAME, UID, RESOURCE_VERSION, MANAGED_FIELDS])?;
        wire::put_bytes(
            NAME,
            format!("floor-{}", unique()).as_bytes(),
            &mut metadata,
        );
        let dropped: &[u32] = match self.has_status {
            true => &[METADATA, STATUS],
            false => &[METADATA],
        };
        self.rebuild(&metadata, dropped)
    }

    /// The object without its version, so that it meets no conflict.
    fn update(&self) -> Result<Vec<u8>> {
        let metadata = self.metadata_without(&[RESOURCE_VERSION, MANAGED_FIELDS])?;
        self.rebuild(&metadata, &[METADATA])
    }

    fn object(&self) -> Result<&[u8]> {
        Ok(Encoding::Protobuf.open(&self.envelope)?.protobuf()?)
    }

    fn metadata_without(&self, dropped: &[u32]) -> Result<Vec<u8>> {
        without(wire::find(self.object()?, &[METADATA])?, dropped)
    }

    fn rebuild(&self, metadata: &[u8], dropped: &[u32]) -> Result<Vec<u8>> {
        let mut object = Vec::new();
        wire::put_bytes(METADATA, metadata, &mut object);
        object.extend(without(self.object()?, dropped)?);
        // An envelope is four magic bytes and a message, with the object as field 2.
        let parts = self.envelope.split_at_checked(4);
        let (magic, message) = parts.context("the sample is not protobuf")?;
        let mut envelope = [magic, &without(message, &[2])?].concat();
        wire::put_bytes(2, &object, &mut envelope);
        Ok(envelope)
    }
}

fn without(message: &[u8], dropped: &[u32]) -> Result<Vec<u8>> {
    let mut kept = Vec::new();
    for field in wire::Fields::new(message) {
        let field = field?;
        if !dropped.contains(&field.number()) {
            kept.extend_from_slice(field.encoded());
        }
    }
    Ok(kept)
}
