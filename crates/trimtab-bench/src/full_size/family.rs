//! A Deployment and all that belongs to it, as a pattern for copies. A copy is the pattern's
//! protobuf with other names, uids, nodes and addresses, each as long as the one that it replaces.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use trimtab_api::{Kind, schema::Message};
use trimtab_world::Server;

use crate::{
    served::node_name,
    shape::{self, REPLICAS},
};

const KINDS: [Kind; 6] = [
    Kind::namespaced("v1", "Endpoints", "endpoints"),
    Kind::namespaced("discovery.k8s.io/v1", "EndpointSlice", "endpointslices"),
    Kind::namespaced("v1", "Service", "services"),
    Kind::namespaced("apps/v1", "Deployment", "deployments"),
    Kind::namespaced("apps/v1", "ReplicaSet", "replicasets"),
    Kind::namespaced("v1", "Pod", "pods"),
];

/// Where one pod runs. Its addresses are data only, and none that the simulated nodes give out.
struct Place {
    node: String,
    host_addresses: [String; 2],
    addresses: [String; 2],
}

impl Place {
    fn of(serial: usize, nodes: usize) -> Self {
        let node = serial % nodes;
        Self {
            node: node_name(node),
            host_addresses: [v4(10, node), v6(2, node)],
            addresses: [v4(100, serial), v6(3, serial)],
        }
    }
}

/// Of one length for all serials below a million.
fn v4(network: u8, serial: usize) -> String {
    let [high, middle, low] = [10_000, 100, 1].map(|unit| 100 + serial / unit % 100);
    format!("{network}.{high}.{middle}.{low}")
}

fn v6(network: u8, serial: usize) -> String {
    let [high, low] = [serial >> 12, serial & 0xfff].map(|part| 0x1000 + part);
    format!("fd00:{network}::{high:x}:{low:x}")
}

/// Above those of the nodes.
fn service_address(index: usize) -> String {
    v4(10, 100_000 + index)
}

/// All that tells the family `index` from others, in a fixed order.
fn words(index: usize, nodes: usize, uids: &[String]) -> Vec<String> {
    let mut words = vec![
        shape::name(index),
        shape::team(index),
        service_address(index),
    ];
    for position in 0..REPLICAS {
        let place = Place::of(index * REPLICAS + position, nodes);
        words.push(place.node);
        words.extend(place.host_addresses);
        words.extend(place.addresses);
    }
    words.extend(uids.iter().map(|uid| shape::uid_of_copy(uid, index)));
    words
}

struct Member {
    kind: Kind,
    encoded: Vec<u8>,
    /// Each is an offset, and the position of the word that goes there.
    holes: Vec<(usize, usize)>,
}

pub struct Family {
    members: Vec<Member>,
    uids: Vec<String>,
    word_lengths: Vec<usize>,
}

impl Family {
    /// Reads the Deployment `index`, which has to be rolled out.
    pub fn read(server: &Server, index: usize) -> Result<Self> {
        let name = shape::name(index);
        let mut objects = Vec::new();
        for kind in KINDS {
            let all = server.objects(&kind.to_string());
            let own = all.iter().filter(|it| it.name().starts_with(&name));
            objects.extend(own.map(|object| (kind.clone(), Value::clone(object))));
        }
        // New addresses rise in the order that the Endpoints have, and so leave those sorted.
        let (_, endpoints) = objects.first().context("a Deployment is missing")?;
        let addresses = endpoints["subsets"][0]["addresses"].as_array();
        let pods = addresses.into_iter().flatten();
        let pods: Vec<_> = pods.map(|it| it["targetRef"]["name"].clone()).collect();
        ensure!(pods.len() == REPLICAS, "{name} lacks endpoints");

        let uid_of = |object: &Value| object["metadata"]["uid"].as_str().map(str::to_owned);
        let uids: Vec<_> = objects.iter().filter_map(|(_, it)| uid_of(it)).collect();
        // In the pattern no two pods share a node, so that each has words of its own.
        let mut markers = words(index, usize::MAX, &[]);
        markers.extend(uids.clone());
        let place_of = |pod: &Value| {
            let position = pods.iter().position(|it| it == pod);
            let position = position.with_context(|| format!("the pod {pod} is no endpoint"))?;
            Ok(Place::of(index * REPLICAS + position, usize::MAX))
        };

        let mut members = Vec::new();
        for (kind, mut object) in objects {
            relocate(&kind, &mut object, index, place_of)?;
            let message = Message::of(kind.api_version(), kind.name());
            let encoded = message.context("a kind has no protobuf")?.encode(&object);
            let mut holes = Vec::new();
            for (position, marker) in markers.iter().enumerate() {
                let offsets = memchr::memmem::find_iter(&encoded, marker);
                holes.extend(offsets.map(|offset| (offset, position)));
            }
            members.push(Member {
                kind,
                encoded,
                holes,
            });
        }
        Ok(Self {
            members,
            uids,
            word_lengths: markers.iter().map(String::len).collect(),
        })
    }

    /// The size of a pod on the wire.
    pub fn pod_bytes(&self) -> usize {
        self.members.last().map_or(0, |pod| pod.encoded.len())
    }

    pub fn copy(&self, server: &Server, index: usize, nodes: usize) -> Result<()> {
        let words = words(index, nodes, &self.uids);
        let lengths = words.iter().map(String::len);
        ensure!(
            lengths.eq(self.word_lengths.iter().copied()),
            "there are too many Deployments"
        );
        for member in &self.members {
            let mut encoded = member.encoded.clone();
            for &(offset, position) in &member.holes {
                let word = words[position].as_bytes();
                encoded[offset..offset + word.len()].copy_from_slice(word);
            }
            server.load_protobuf(&member.kind, encoded)?;
        }
        Ok(())
    }
}

/// Puts nodes and addresses of a fixed length in place of those that an object has.
fn relocate(
    kind: &Kind,
    object: &mut Value,
    index: usize,
    place_of: impl Fn(&Value) -> Result<Place>,
) -> Result<()> {
    let listed = |addresses: [String; 2]| json!(addresses.map(|ip| json!({"ip": ip})));
    match kind.name() {
        "Service" => {
            object["spec"]["clusterIP"] = json!(service_address(index));
            object["spec"]["clusterIPs"] = json!([service_address(index)]);
        }
        "Pod" => {
            let place = place_of(&object["metadata"]["name"])?;
            object["spec"]["nodeName"] = json!(place.node);
            let status = &mut object["status"];
            status["hostIP"] = json!(place.host_addresses[0]);
            status["hostIPs"] = listed(place.host_addresses);
            status["podIP"] = json!(place.addresses[0]);
            status["podIPs"] = listed(place.addresses);
        }
        "Endpoints" => {
            let addresses = object["subsets"][0]["addresses"].as_array_mut();
            for address in addresses.into_iter().flatten() {
                let place = place_of(&address["targetRef"]["name"])?;
                address["nodeName"] = json!(place.node);
                address["ip"] = json!(place.addresses[0]);
            }
        }
        "EndpointSlice" => {
            for endpoint in object["endpoints"].as_array_mut().into_iter().flatten() {
                let place = place_of(&endpoint["targetRef"]["name"])?;
                endpoint["nodeName"] = json!(place.node);
                endpoint["addresses"] = json!([place.addresses[0]]);
            }
        }
        _ => {}
    }
    Ok(())
}
