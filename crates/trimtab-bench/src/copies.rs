//! Fills a cluster quickly. A manager rolls out the first few Deployments, and the rest are copies
//! of what that left, put straight into etcd with their own names, uids, nodes and addresses.

use std::net::{Ipv4Addr, Ipv6Addr};

use anyhow::{Context, Result};
use base64::{Engine, engine::general_purpose::STANDARD};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use trimtab_api::{Key, Meta, Raw, Str, message, wire::Path};
use trimtab_testenv::ControlPlane;

use crate::{
    shape::{self, ORIGINALS, Shape},
    step,
};

/// A stored object is these bytes and an envelope, with the object as field 2.
const MAGIC: &[u8] = b"k8s\0";
const NAMESPACE: Path<Str> = Path::new("metadata.namespace", &[2, 1, 3]);
const NODE: Path<Str> = Path::new("spec.nodeName", &[2, 2, 10]);
const HOST_ADDRESS: Path<String> = Path::new("status.hostIP", &[2, 3, 5]);
const HOST_ADDRESSES: Path<Vec<Address>> = Path::new("status.hostIPs", &[2, 3, 16]);
const ADDRESS: Path<String> = Path::new("status.podIP", &[2, 3, 6]);
const ADDRESSES: Path<Vec<Address>> = Path::new("status.podIPs", &[2, 3, 12]);
/// Above those that the simulated nodes gave to the originals.
const FIRST_ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 129, 0, 0);

message! {
    struct Address {
        1 => ip: String,
    }
}

struct Node {
    name: Str,
    addresses: Vec<Address>,
}

impl Node {
    fn of(node: &Value) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let addresses = node["status"]["addresses"].as_array().into_iter().flatten();
        let addresses = addresses
            .map(|address| Address {
                ip: text(&address["address"]),
            })
            .collect();
        Self {
            name: text(&node["metadata"]["name"]).into(),
            addresses,
        }
    }
}

pub struct Etcd<'a> {
    plane: &'a ControlPlane,
    gateway: kube::Client,
}

/// A resource, and one of its objects as etcd has it.
type Stored = (&'static str, Vec<u8>);

impl<'a> Etcd<'a> {
    pub fn of(plane: &'a ControlPlane) -> Result<Self> {
        Ok(Self {
            plane,
            gateway: kube::Config::new(plane.etcd_url().parse()?).try_into()?,
        })
    }

    async fn call(&self, method: &str, body: Value) -> Result<Value> {
        let request =
            http::Request::post(format!("/v3/kv/{method}")).body(body.to_string().into_bytes())?;
        self.gateway
            .request(request)
            .await
            .with_context(|| format!("etcd refused a {method}"))
    }

    pub async fn has_all(&self, shape: &Shape) -> Result<bool> {
        let mut range = with_prefix("/registry/deployments/team-");
        range["count_only"] = true.into();
        let found = self.call("range", range).await?;
        Ok(found["count"].as_str() == Some(&shape.deployments.to_string()))
    }

    /// The Deployment comes first.
    async fn family(&self, shape: &Shape, index: usize) -> Result<Vec<Stored>> {
        let mut family = Vec::new();
        for resource in ["deployments", "replicasets", "pods"] {
            let prefix = format!(
                "/registry/{resource}/{}/{}",
                shape.namespace(index),
                shape::name(index)
            );
            let found = self.call("range", with_prefix(&prefix)).await?;
            for entry in found["kvs"].as_array().into_iter().flatten() {
                family.push((
                    resource,
                    STANDARD.decode(entry["value"].as_str().unwrap_or_default())?,
                ));
            }
        }
        Ok(family)
    }

    /// Adds the Deployments that are missing, each with its ReplicaSets and pods. No manager may be
    /// running.
    pub async fn multiply(&self, shape: &Shape) -> Result<()> {
        let bar = step(
            "Copying Deployments",
            shape.deployments.saturating_sub(ORIGINALS),
        );
        let nodes = Vec::from_iter(
            self.plane
                .client()
                .list("/api/v1/nodes")
                .await?
                .iter()
                .map(Node::of),
        );
        let mut originals = Vec::new();
        for index in shape.originals() {
            originals.push(self.family(shape, index).await?);
        }
        let put = async |index: usize| {
            let mut puts = Vec::new();
            for (position, (resource, original)) in originals[index % ORIGINALS].iter().enumerate()
            {
                let (key, mut value) = rename(original, shape, index)?;
                if *resource == "pods" {
                    let serial = index * shape::REPLICAS + position % shape::REPLICAS;
                    value = place(&value, &nodes[serial % nodes.len()], serial.try_into()?)?;
                }
                let key = format!("/registry/{resource}/{key}");
                let value = [MAGIC, &value].concat();
                puts.push(json!({"request_put": {
                    "key": STANDARD.encode(key),
                    "value": STANDARD.encode(value),
                }}));
            }
            let deployment =
                &puts.first().context("the original is missing")?["request_put"]["key"];
            let is_missing = json!({"key": deployment, "target": "CREATE", "create_revision": 0});
            self.call("txn", json!({"compare": [is_missing], "success": puts}))
                .await?;
            bar.inc(1);
            anyhow::Ok(())
        };
        stream::iter(ORIGINALS..shape.deployments)
            .map(&put)
            .buffer_unordered(4)
            .try_collect()
            .await
    }
}

/// etcd's request for the keys that begin with `prefix`.
fn with_prefix(prefix: &str) -> Value {
    let end = [prefix.as_bytes(), &[0xff]].concat();
    json!({"key": STANDARD.encode(prefix), "range_end": STANDARD.encode(end)})
}

/// The key and the envelope of the copy for the Deployment `index`.
fn rename(original: &[u8], shape: &Shape, index: usize) -> Result<(Key, Vec<u8>)> {
    let mut object = original
        .strip_prefix(MAGIC)
        .context("an object is not stored as protobuf")?
        .to_vec();
    let meta_of = |object: &[u8]| {
        Meta::decode(
            Raw::Protobuf(trimtab_api::wire::find(object, &[2])?),
            |_| false,
        )
    };
    let meta = meta_of(&object)?;
    let uids = meta
        .owners()
        .iter()
        .map(|owner| &owner.uid)
        .chain([meta.uid()])
        .map(ToString::to_string);
    let uids = uids.map(|uid| (uid.clone(), shape::uid_of_copy(&uid, index)));
    for (old, new) in
        uids.chain([shape::name, shape::team].map(|text| (text(index % ORIGINALS), text(index))))
    {
        // Of equal length, so that every length on the wire still holds.
        anyhow::ensure!(
            old.len() == new.len(),
            "{new} is longer than {old}: there are too many Deployments"
        );
        for at in Vec::from_iter(memchr::memmem::find_iter(&object, &old)) {
            object[at..at + new.len()].copy_from_slice(new.as_bytes());
        }
    }
    object = NAMESPACE.set(&object, &shape.namespace(index).into())?;
    Ok((meta_of(&object)?.key(), object))
}

fn place(pod: &[u8], node: &Node, serial: u32) -> Result<Vec<u8>> {
    let v4 = Ipv4Addr::from_bits(FIRST_ADDRESS.to_bits() + serial);
    let v6 = Ipv6Addr::from_bits(0xfd00_0001 << 96 | u128::from(v4.to_bits()));
    let own = Vec::from([v4.to_string(), v6.to_string()].map(|ip| Address { ip }));
    let mut pod = NODE.set(pod, &node.name)?;
    for (first, all, addresses) in [
        (ADDRESS, ADDRESSES, &own),
        (HOST_ADDRESS, HOST_ADDRESSES, &node.addresses),
    ] {
        let primary = addresses.first().context("a node has no address")?;
        pod = first.set(&pod, &primary.ip)?;
        pod = all.set(&pod, addresses)?;
    }
    Ok(pod)
}
