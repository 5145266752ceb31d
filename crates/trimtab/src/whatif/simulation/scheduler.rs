//! Stands in for the scheduler. It knows node selectors and affinity, taints, cordons, volumes, and
//! the room on each node.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};
use trimtab_api::Uid;
use trimtab_controllers::views::{
    pod::Pod,
    pod_resources::{Amounts, add},
};
use trimtab_runtime::view::Ref;
use trimtab_world::{
    Object, Server,
    nodes::{Node, PodInfo},
};

use super::{
    bridge::Bridge,
    loading::path_of,
    placement,
    records::Shared,
    room::{self, Outsiders, requests},
    volumes::{Demand, Storage},
};
use crate::{
    json::items,
    whatif::{copy::Excerpt, kinds::POD, objects::Id},
};

/// With this many nodes that fit, no further node's pods are read.
const ENOUGH_CANDIDATES: usize = 4;

/// A pod without a node, as a view and as JSON.
type Waiting = (Ref<Pod>, Arc<Object>);

struct Machine {
    object: Arc<Object>,
    node: Node,
    allocatable: Amounts,
}

pub struct Scheduler {
    machines: BTreeMap<String, Arc<Machine>>,
    outsiders: Outsiders,
    /// The pods for which the real scheduler has found no node.
    refused: HashSet<Uid>,
    /// Those of them that fit here. A rule that is lacking here holds them back, so they stay.
    held_back: HashSet<Uid>,
}

/// The copy's pods during one pass.
struct Pass {
    by_node: HashMap<String, Vec<Ref<Pod>>>,
    /// What the pods of a node take, once that has been needed.
    taken: HashMap<String, Amounts>,
    /// The running pods that have volumes.
    holders: Vec<Ref<Pod>>,
    storage: Storage,
}

impl Scheduler {
    pub fn new(bridge: Bridge, excerpt: &Excerpt) -> Self {
        let pods = || excerpt.items().filter(|it| it.kind == POD);
        let is_refusal = |it: &Value| it["type"] == "PodScheduled" && it["status"] == "False";
        let refused = pods().filter(|pod| {
            items(&pod.json, "/status/conditions")
                .iter()
                .any(is_refusal)
        });
        Self {
            machines: BTreeMap::new(),
            outsiders: Outsiders::new(bridge, pods().map(|it| it.uid().into()).collect()),
            refused: refused.map(|it| it.uid().into()).collect(),
            held_back: HashSet::new(),
        }
    }

    pub fn begin_change(&mut self) {
        self.refused.clear();
    }

    /// Binds each waiting pod, or says in its status why it cannot.
    pub fn schedule(&mut self, server: &Server, records: &Shared) -> Result<()> {
        let (mut waiting, placed) = self.pods(records);
        if waiting.is_empty() {
            return Ok(());
        }
        self.follow_nodes(server)?;
        let mut pass = Pass {
            by_node: HashMap::new(),
            taken: HashMap::new(),
            holders: placed
                .iter()
                .filter(|it| !it.volumes().is_empty())
                .cloned()
                .collect(),
            storage: Storage::read(server),
        };
        for pod in placed {
            pass.by_node
                .entry(pod.node.to_string())
                .or_default()
                .push(pod);
        }
        waiting.sort_by_key(|(_, pod)| Reverse(pod["spec"]["priority"].as_i64().unwrap_or(0)));
        // A pod like one that found no node will find none either.
        let mut failures = HashMap::<Uid, String>::new();
        for (view, pod) in waiting {
            let owner = view
                .meta
                .controller()
                .filter(|it| it.kind == "ReplicaSet" && view.volumes().is_empty());
            let outcome = match owner.and_then(|it| failures.get(&it.uid)) {
                Some(message) => Err(message.clone()),
                None => self.choose(&view, &PodInfo::deserialize(&**pod)?, &mut pass),
            };
            match outcome {
                Ok(_) if self.refused.contains(view.meta.uid()) => {
                    self.held_back.insert(view.meta.uid().clone());
                }
                Ok((machine, demands)) => {
                    self.note_doubts(records, &pod, &demands, &pass);
                    bind(server, &view, &pod, &machine.node, &demands, &mut pass)?;
                }
                Err(message) => {
                    mark_unschedulable(server, records, &pod, &message)?;
                    failures.extend(owner.map(|it| (it.uid.clone(), message)));
                }
            }
        }
        Ok(())
    }

    /// The pods that wait for a node, and those that take room on one.
    fn pods(&self, records: &Shared) -> (Vec<Waiting>, Vec<Ref<Pod>>) {
        let records = records.lock();
        let all = records.inventory.values().flat_map(|it| it.pods.values());
        let (unplaced, placed): (Vec<_>, _) = all
            .filter(|it| !it.has_ended())
            .cloned()
            .partition(|it| it.node.is_empty());
        let with_json = |view: Ref<Pod>| {
            let pod = records
                .history
                .latest(&view.meta.uid().to_string())?
                .clone();
            let is_kept_back = self.held_back.contains(view.meta.uid())
                || pod["spec"]["schedulingGates"].is_array();
            (!pod.is_deleting() && !is_kept_back).then_some((view, pod))
        };
        (unplaced.into_iter().filter_map(with_json).collect(), placed)
    }

    fn follow_nodes(&mut self, server: &Server) -> Result<()> {
        let mut known = std::mem::take(&mut self.machines);
        for object in server.objects("nodes") {
            let machine = match known.remove(object.name()) {
                Some(same) if Arc::ptr_eq(&same.object, &object) => same,
                _ => Arc::new(Machine {
                    node: Node::deserialize(&**object)?,
                    allocatable: Amounts::deserialize(&object["status"]["allocatable"])
                        .unwrap_or_default(),
                    object,
                }),
            };
            self.machines.insert(machine.node.name().into(), machine);
        }
        Ok(())
    }

    /// The least loaded of the nodes that fit, or the scheduler's message.
    fn choose(
        &mut self,
        view: &Ref<Pod>,
        info: &PodInfo,
        pass: &mut Pass,
    ) -> Result<(Arc<Machine>, Vec<Demand>), String> {
        let none = format!("0/{} nodes are available", self.machines.len());
        let demands = pass
            .storage
            .demands(view)
            .map_err(|cause| format!("{none}: {cause}."))?;
        if !placement::shared_claims(&demands, "ReadWriteOncePod", &pass.holders).is_empty() {
            return Err(format!(
                "{none}: another pod uses its claim, whose access mode is ReadWriteOncePod."
            ));
        }
        let wanted = requests(view);
        // A pod that is pinned to one node need not hear why it does not fit the others.
        let pinned = self.machines.get(view.pinned_node.as_str());
        let mut machines: Vec<_> = pinned.map_or_else(
            || self.machines.values().cloned().collect(),
            |it| vec![it.clone()],
        );
        machines.sort_by_key(|it| !self.outsiders.are_known_on(it.node.name()));

        let mut objections = BTreeMap::<String, usize>::new();
        let mut candidates = Vec::new();
        for machine in machines {
            if candidates.len() >= ENOUGH_CANDIDATES
                && !self.outsiders.are_known_on(machine.node.name())
            {
                break;
            }
            let objection = machine.node.objection_to(info);
            let objection = objection.or_else(|| {
                pass.storage
                    .objection(&demands, &machine.node)
                    .map(Into::into)
            });
            match objection.map_or_else(|| self.load_with(&wanted, &machine, pass), Err) {
                Ok(load) => candidates.push((load, machine)),
                Err(objection) => *objections.entry(objection).or_default() += 1,
            }
        }
        let Some((_, machine)) = candidates.into_iter().min_by_key(|(load, _)| *load) else {
            let counted: Vec<_> = objections
                .iter()
                .map(|(why, count)| format!("{count} {why}"))
                .collect();
            return Err(format!("{none}: {}.", counted.join(", ")));
        };
        Ok((machine, demands))
    }

    /// How full the node would be with these requests, in millionths, or what it lacks.
    fn load_with(
        &mut self,
        wanted: &Amounts,
        machine: &Machine,
        pass: &mut Pass,
    ) -> Result<u64, String> {
        // A node that was made up states no room, and has no pods to read.
        if machine.allocatable.is_empty() {
            return Ok(0);
        }
        let name = machine.node.name();
        let taken = pass.taken.entry(name.into()).or_insert_with(|| {
            let mut taken = self.outsiders.on(name);
            let copied = pass.by_node.get(name).into_iter().flatten();
            add(&mut taken, copied.flat_map(|pod| requests(pod)));
            taken
        });
        room::load_with(wanted, taken, &machine.allocatable)
    }

    fn note_doubts(&self, records: &Shared, pod: &Value, demands: &[Demand], pass: &Pass) {
        // A pod that is being deleted lets go soon, unless its node is silent.
        let is_silent = |node: &str| {
            let conditions = self
                .machines
                .get(node)
                .map_or(&[][..], |it| items(&it.object, "/status/conditions"));
            conditions
                .iter()
                .any(|it| it["type"] == "Ready" && it["status"] == "Unknown")
        };
        let holders = pass.holders.iter().filter(|_| !demands.is_empty());
        let holders = holders
            .filter(|it| !it.node.is_empty() && (!it.meta.is_deleting() || is_silent(&it.node)));
        let holders: Vec<_> = holders.cloned().collect();
        let mut records = records.lock();
        for why in placement::doubts(pod)
            .into_iter()
            .chain(placement::attachment_doubts(demands, &holders))
        {
            records.doubt(pod, why);
        }
        if let Some(cause) = &self.outsiders.failure {
            let why = format!("{cause} in all namespaces, so the room on the nodes is uncertain");
            records.doubts.add(Id::new("Pod", "", ""), why);
        }
    }
}

fn bind(
    server: &Server,
    view: &Ref<Pod>,
    pod: &Value,
    node: &Node,
    demands: &[Demand],
    pass: &mut Pass,
) -> Result<()> {
    pass.storage.reserve(server, demands, node)?;
    let binding = json!({"target": {"name": node.name()}});
    server.create(&format!("{}/binding", path_of(&POD, pod)), &binding)?;
    add(
        pass.taken.entry(node.name().into()).or_default(),
        requests(view),
    );
    if !demands.is_empty() {
        pass.holders.push(view.clone());
    }
    Ok(())
}

fn mark_unschedulable(server: &Server, records: &Shared, pod: &Value, message: &str) -> Result<()> {
    if items(pod, "/status/conditions")
        .iter()
        .any(|it| it["message"] == message)
    {
        return Ok(());
    }
    let lacks_room = message.contains("Insufficient ") || message.contains("Too many pods");
    if lacks_room && pod["spec"]["priority"].as_i64() > Some(0) {
        records.lock().doubt(
            pod,
            "its pods have a priority, and may get room by preempting others",
        );
    }
    let condition = json!({
        "type": "PodScheduled",
        "status": "False",
        "reason": "Unschedulable",
        "message": message,
        "lastTransitionTime": pod["metadata"]["creationTimestamp"],
    });
    let patch = json!({"status": {"conditions": [condition]}});
    server.patch(&format!("{}/status", path_of(&POD, pod)), &patch)?;
    Ok(())
}
