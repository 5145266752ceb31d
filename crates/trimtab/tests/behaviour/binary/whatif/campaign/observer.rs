//! Follows the objects of every seed, and stands in for a storage driver.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Instant;

use tokio::task::JoinSet;
use trimtab_testenv::{Change as Event, Client};

use super::situation::ZONE;
use super::*;

/// The kinds that are compared. The others are bookkeeping, such as events and Leases.
pub const KINDS: [&str; 18] = [
    "ConfigMap",
    "ControllerRevision",
    "DaemonSet",
    "Deployment",
    "EndpointSlice",
    "Endpoints",
    "Job",
    "Namespace",
    "Node",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "Pod",
    "PodDisruptionBudget",
    "ReplicaSet",
    "ResourceQuota",
    "Service",
    "ServiceAccount",
    "StatefulSet",
];
/// How long nothing must happen when all is well.
const MOMENT: Duration = Duration::from_secs(3);
/// Upstream's Job controller waits for up to 20 s after two failures, and its others for less.
const JOB_BACKOFF: Duration = Duration::from_secs(25);

/// One seed's objects, by uid.
#[derive(Clone, Default)]
pub struct Seen {
    pub existing: BTreeMap<String, Value>,
    /// Every object since the change began, in its last state.
    pub all: BTreeMap<String, Value>,
    last_change: Option<Instant>,
}

impl Seen {
    pub fn of<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Value> {
        self.existing.values().filter(move |it| it["kind"] == kind)
    }
}

/// By namespace.
type Seeds = Arc<Mutex<HashMap<String, Seen>>>;

pub struct Observer {
    seeds: Seeds,
    _tasks: JoinSet<()>,
}

impl Observer {
    pub fn start(t: &Test) -> Self {
        let seeds = Seeds::default();
        let mut tasks = JoinSet::new();
        for kind in KINDS {
            let path = t.resource(kind).collection(None);
            tasks.spawn_on(
                follow(kind, path, t.client().clone(), seeds.clone()),
                runtime().handle(),
            );
        }
        Self {
            seeds,
            _tasks: tasks,
        }
    }

    pub fn seen(&self, namespace: &str) -> Seen {
        self.seeds
            .lock()
            .get(namespace)
            .cloned()
            .unwrap_or_default()
    }

    /// Returns what there is before the change.
    pub fn begin_change(&self, namespace: &str) -> Seen {
        let mut seeds = self.seeds.lock();
        let seen = seeds.entry(namespace.into()).or_default();
        seen.all = seen.existing.clone();
        seen.clone()
    }

    /// Silence proves nothing on a busy machine, so it must also outlast a change that goes through
    /// the manager and the scheduler.
    pub fn wait_for_rest(&self, t: &Test, pace: &Pace) {
        let began = Instant::now();
        let last_change = || {
            self.seeds
                .lock()
                .get(&t.namespace)
                .and_then(|it| it.last_change)
        };
        let mut needed = (None, MOMENT);
        poll("the seed's objects are at rest", PATIENCE * 4, &mut || {
            let changed = last_change();
            let silence = changed.map_or(began, |it| it.max(began)).elapsed();
            if silence >= MOMENT && needed.0 != changed {
                needed = (changed, silence_needed(&self.seen(&t.namespace), pace));
            }
            if silence < MOMENT || silence < needed.1 {
                return Err(format!("silent for {silence:?}"));
            }
            round_trip(t);
            if last_change() == changed {
                Ok(())
            } else {
                Err("it moved again".into())
            }
        });
    }
}

fn silence_needed(seen: &Seen, pace: &Pace) -> Duration {
    let amiss = outcome::amiss(seen);
    // Upstream may release a volume only at its next sync.
    let has_lost_claim = |volume: &Value| {
        !seen
            .existing
            .contains_key(volume.text("/spec/claimRef/uid"))
    };
    let awaits_release = seen
        .of("PersistentVolume")
        .any(|it| has_lost_claim(it) && it["status"]["phase"] == "Bound");
    if amiss.contains_key("Job/work") {
        pace.patience.max(JOB_BACKOFF)
    } else if amiss.is_empty() && !awaits_release {
        MOMENT
    } else {
        pace.patience
    }
}

/// Has the manager make a pod, and the scheduler turn it down.
fn round_trip(t: &Test) {
    let elsewhere = t.in_namespace("default");
    let nowhere = json!({"spec": {"template": {"spec": {"nodeSelector": {ZONE: "nowhere"}}}}});
    let name = format!("probe-{}", fastrand::u32(..));
    let target = elsewhere
        .create(replica_set(&name, 1).with(nowhere))
        .target();
    elsewhere.wait_list(
        &format!("pods?resourceVersion=0&labelSelector=app={name}"),
        "it is judged",
        |pods| {
            pods.iter()
                .any(|it| !it.condition("PodScheduled").is_null())
        },
    );
    elsewhere.delete(&target);
}

async fn follow(kind: &'static str, path: String, client: Client, seeds: Seeds) {
    let mut watch = client.watch::<Value>(&path);
    loop {
        let (object, exists) = match watch.next().await {
            Event::Put(object) => (object, true),
            Event::Gone(object) => (object, false),
            _ => continue,
        };
        let object = object.with(json!({"kind": kind, "metadata": {"managedFields": null}}));
        let namespace = match kind {
            "Namespace" => object.name(),
            "Node" => object.label(ZONE),
            "PersistentVolume" => object.text("/spec/claimRef/namespace"),
            _ => object.text("/metadata/namespace"),
        };
        if exists {
            tokio::spawn(drive_storage(client.clone(), object.clone()));
        }
        let mut seeds = seeds.lock();
        let seen = seeds.entry(namespace.into()).or_default();
        // The scheduler keeps rewording why a pod fits nowhere, as other seeds' nodes come and go.
        let is_reworded = object.condition("PodScheduled")["status"] == "False"
            && !object.is_terminating()
            && seen.existing.contains_key(object.uid());
        // A namespace that waits for its content keeps reporting on that.
        if !is_reworded && (kind != "Namespace" || !exists) {
            seen.last_change = Some(Instant::now());
        }
        seen.all.insert(object.uid().into(), object.clone());
        if exists {
            seen.existing.insert(object.uid().into(), object);
        } else {
            seen.existing.remove(object.uid());
        }
    }
}

/// Makes a volume for a claim that is handed to the driver, and deletes one that is released.
async fn drive_storage(client: Client, object: Value) {
    let volumes = "/api/v1/persistentvolumes";
    if object["status"]["phase"] == "Released"
        && object["spec"]["persistentVolumeReclaimPolicy"] == "Delete"
    {
        let _ = client
            .delete(&format!("{volumes}/{}", object.name()), &json!({}))
            .await;
    }
    let is_handed_over = !object
        .annotation("volume.kubernetes.io/storage-provisioner")
        .is_empty();
    if !is_handed_over || !object.text("/spec/volumeName").is_empty() {
        return;
    }
    let class = format!(
        "/apis/storage.k8s.io/v1/storageclasses/{}",
        object.text("/spec/storageClassName")
    );
    let class = client.get(&class).await.expect("the class exists");
    let mut volume = volume_for(&object, class.text("/reclaimPolicy"));
    let node = object.annotation("volume.kubernetes.io/selected-node");
    if !node.is_empty() {
        let rule = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": [node]});
        volume["spec"]["nodeAffinity"] =
            json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [rule]}]}});
    }
    // Each change to the claim comes here, so the volume may exist already.
    let _ = client.create(volumes, &volume).await;
}
