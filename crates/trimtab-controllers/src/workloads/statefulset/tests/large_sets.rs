//! A census that follows the caches' changes, against one that is taken from all pods.

use std::time::Duration;

use serde_json::{Value, json};
use trimtab_api::Key;
use trimtab_runtime::{Config, Manager, manager, plan::Planner};
use trimtab_world::{Server, simulate};

use super::*;
use crate::{
    features::Features,
    options::Options,
    workloads::statefulset::{census::LOOKS, planner::LARGE},
};

/// The set `db` on a server whose objects change only by the test's hand.
struct World {
    server: Server,
    planner: StatefulSets,
    spec: Value,
    manager: Manager,
}

fn key() -> Key {
    Key::new("default", "db")
}

fn owned_by(kind: &str, name: &str) -> Value {
    let version = if kind == "Pod" { "v1" } else { "apps/v1" };
    json!([{"apiVersion": version, "kind": kind, "name": name, "uid": name, "controller": true}])
}

fn metadata(name: &str) -> Value {
    json!({
        "name": name,
        "namespace": "default",
        "uid": name,
        "labels": {"app": "db"},
        "ownerReferences": owned_by("StatefulSet", "db"),
    })
}

fn healthy_pod(ordinal: usize, revision: &str) -> Value {
    let name = format!("db-{ordinal}");
    let mut metadata = metadata(&name);
    metadata["labels"][REVISION_LABEL] = revision.into();
    metadata["labels"][names::NAME_LABEL] = name.into();
    let since = Time::now().plus_seconds(-60);
    let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": since});
    json!({
        "metadata": metadata,
        "spec": {"containers": [{"name": "db", "image": "db"}]},
        "status": {"phase": "Running", "conditions": [ready]},
    })
}

fn claim(ordinal: usize, owners: Value) -> Value {
    let mut metadata = metadata(&format!("data-db-{ordinal}"));
    metadata["ownerReferences"] = owners;
    json!({"metadata": metadata})
}

fn any<T, const N: usize>(choices: [T; N]) -> T {
    fastrand::choice(choices).expect("there is a choice")
}

impl World {
    /// It has `pods` healthy pods, with their claims.
    async fn start(pods: usize, revision: &str, management: &str) -> Self {
        let server = Server::new();
        let config = Config::from_transport(server.connect("test"));
        let mut manager = Manager::new(config, manager::Options::default()).expect("a manager");
        let options = Options::default();
        let setup = Setup::new(&mut manager, &options, Features::default(), false);
        let planner = StatefulSets::new(&setup, FailingKeys::default());
        let spec = json!({
            "replicas": pods,
            "podManagementPolicy": management,
            "selector": {"matchLabels": {"app": "db"}},
            "template": {"metadata": {"labels": {"app": "db"}}},
            "updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"partition": 0}},
            "volumeClaimTemplates": [{"metadata": {"name": "data"}}],
        });
        let world = Self {
            server,
            planner,
            spec,
            manager,
        };
        world.store_set();
        for (name, number) in [("old", 1), ("new", 2)] {
            let revision = json!({"metadata": metadata(name), "revision": number});
            world.store(&history::KIND, revision);
        }
        for ordinal in 0..pods {
            world.store(&Pod::KIND, healthy_pod(ordinal, revision));
            world.store(&VolumeClaim::KIND, claim(ordinal, json!([])));
        }
        world.manager.cluster().cache().start();
        tokio::time::sleep(Duration::from_secs(2)).await;
        world
    }

    fn store(&self, kind: &trimtab_api::Kind, object: Value) {
        self.server.load(kind, object).expect("it is stored");
    }

    fn remove(&self, resource: &str, name: &str) {
        let path = format!("/api/v1/namespaces/default/{resource}/{name}");
        // It may be gone already.
        let _ = self.server.delete(&path, &json!({"gracePeriodSeconds": 0}));
    }

    fn store_set(&self) {
        let mut metadata = metadata("db");
        metadata["ownerReferences"] = json!([]);
        let mut set = json!({"metadata": metadata, "spec": self.spec});
        let stored = self.server.load(&StatefulSet::KIND, set.clone());
        set["status"] = json!({
            "observedGeneration": stored.expect("it is stored")["metadata"]["generation"],
            "currentRevision": "old",
            "updateRevision": "new",
        });
        self.store(&StatefulSet::KIND, set);
    }

    fn change_spec(&mut self) {
        let policy = || any(["Retain", "Delete"]);
        let partition = any([0, 0, LARGE, 2 * LARGE]);
        let rolling = json!({"partition": partition, "maxUnavailable": any([1, 4, 9])});
        let (field, value) = match fastrand::u8(..6) {
            0 => ("replicas", json!(LARGE + fastrand::usize(..8))),
            1 => ("ordinals", json!({"start": any([0, 0, 2])})),
            2 => ("minReadySeconds", json!(any([0, 3, 10]))),
            3 => (
                "persistentVolumeClaimRetentionPolicy",
                json!({"whenDeleted": policy(), "whenScaled": policy()}),
            ),
            _ => (
                "updateStrategy",
                any([
                    json!({"type": "RollingUpdate", "rollingUpdate": rolling}),
                    json!({"type": "RollingUpdate", "rollingUpdate": rolling}),
                    json!({"type": "RollingUpdate"}),
                    json!({"type": "OnDelete"}),
                ]),
            ),
        };
        self.spec[field] = value;
        self.store_set();
    }

    /// Most changes leave a pod healthy, or else a set would hardly ever get to its update.
    fn change_pod(&self, ordinal: usize) {
        let mut pod = healthy_pod(ordinal, any(["old", "old", "new", "new", "bad"]));
        match fastrand::u8(..24) {
            0 => return self.remove("pods", &format!("db-{ordinal}")),
            1 => pod["status"]["phase"] = any(["Failed", "Succeeded"]).into(),
            2 => pod["status"] = json!({"phase": "Pending"}),
            3 | 4 => pod["status"]["conditions"][0]["status"] = "False".into(),
            5 | 6 => pod["status"]["conditions"][0]["lastTransitionTime"] = json!(Time::now()),
            7 => pod["metadata"]["deletionTimestamp"] = json!(Time::now()),
            8 => pod["metadata"]["labels"][names::NAME_LABEL] = "other".into(),
            9 => match fastrand::u8(..3) {
                0 => pod["metadata"]["labels"]["app"] = "other".into(),
                1 => pod["metadata"]["ownerReferences"] = json!([]),
                _ => pod["metadata"]["ownerReferences"] = owned_by("StatefulSet", "other"),
            },
            _ => {}
        }
        self.store(&Pod::KIND, pod);
    }

    fn change_claim(&self, ordinal: usize) {
        let owners = match fastrand::u8(..4) {
            0 => return self.remove("persistentvolumeclaims", &format!("data-db-{ordinal}")),
            1 => owned_by("StatefulSet", "db"),
            2 => owned_by("Pod", &format!("db-{ordinal}")),
            _ => json!([]),
        };
        self.store(&VolumeClaim::KIND, claim(ordinal, owners));
    }

    fn change_at_random(&mut self) {
        let ordinal = any([0, 1, 7, LARGE, LARGE + 1, LARGE + 2, LARGE + 3]);
        match fastrand::u8(..10) {
            0 => self.change_spec(),
            1 | 2 => self.change_claim(ordinal),
            _ => self.change_pod(ordinal),
        }
    }

    /// Lets the caches catch up, and gives what the executor would plan on.
    async fn observe_changes(&self, memory: &mut Memory) -> Snapshot {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let snapshot = self.planner.observe_changes(&key(), memory);
        snapshot.expect("the set exists")
    }
}

fn describe(plan: &Plan) -> String {
    let mut steps: Vec<_> = plan.steps().iter().map(|it| format!("{it:?}")).collect();
    steps.sort();
    let versions = plan.writes().into_iter().filter_map(|it| it.planned_on());
    let mut versions: Vec<_> = versions.map(|it| it.resource_version().number()).collect();
    versions.sort();
    let statuses: Vec<_> = plan.statuses().iter().map(|it| it.field(STATUS)).collect();
    let rest = (
        plan.waits(),
        warnings(plan),
        plan.pending_reads(),
        plan.wake(),
    );
    format!("{steps:?} {versions:?} {statuses:?} {rest:?}")
}

#[test]
fn a_census_that_follows_the_changes_equals_a_new_one_and_gives_the_same_plan() {
    for seed in 0..6 {
        simulate(seed, async {
            let management = ["Parallel", "OrderedReady"][seed as usize % 2];
            let mut world = World::start(LARGE + 4, any(["old", "new"]), management).await;
            let mut memory = super::memory();
            let mut oracles_memory = super::memory();
            let mut tracked_rounds = 0;
            for round in 0..50 {
                for _ in 0..fastrand::u8(..5) {
                    world.change_at_random();
                }
                let mut followed = world.observe_changes(&mut memory).await;
                let mut fresh = world.planner.observe(&key()).unwrap();
                tracked_rounds += usize::from(memory.census.is_some());
                assert_eq!(followed.census.tally(), fresh.census.tally());

                followed.update_rules = any(RULES);
                fresh.update_rules = followed.update_rules;
                let mut plan = Plan::at(Time::now());
                let mut expected = Plan::at(plan.now());
                decide(&followed, &mut memory, &mut plan);
                decide(&fresh, &mut oracles_memory, &mut expected);
                assert_eq!(describe(&plan), describe(&expected), "{seed}, {round}");
            }
            assert!(tracked_rounds > 25, "{tracked_rounds}");
        });
    }
}

/// How many pods are looked at for each of some events, in a set in the middle of an update.
async fn looks(pods: usize, management: &str) -> Vec<usize> {
    let mut world = World::start(pods, "old", management).await;
    let mut memory = super::memory();
    let mut looks = Vec::new();
    let mut unready = healthy_pod(5, "old");
    unready["status"]["conditions"][0]["status"] = "False".into();
    for event in ["start", "unready", "ready", "gone", "updated", "scaled"] {
        match event {
            "unready" => world.store(&Pod::KIND, unready.clone()),
            "ready" => world.store(&Pod::KIND, healthy_pod(5, "old")),
            "gone" => world.remove("pods", &format!("db-{}", pods - 1)),
            "updated" => world.store(&Pod::KIND, healthy_pod(pods - 1, "new")),
            "scaled" => {
                world.spec["replicas"] = (pods + 1).into();
                world.store_set();
            }
            _ => {}
        }
        LOOKS.set(0);
        let mut snapshot = world.observe_changes(&mut memory).await;
        for rules in RULES {
            snapshot.update_rules = rules;
            let mut plan = Plan::at(Time::now());
            decide(&snapshot, &mut memory, &mut plan);
            assert_eq!(plan.statuses().len(), 1, "{event}");
        }
        looks.push(LOOKS.get());
    }
    assert!(looks.remove(0) >= pods, "the first plan counts all pods");
    looks
}

#[test]
fn an_event_has_as_few_pods_looked_at_in_a_set_of_five_times_the_size() {
    for management in ["Parallel", "OrderedReady"] {
        simulate(1, async {
            let small = looks(40, management).await;
            assert_eq!(looks(200, management).await, small, "{management}");
            assert!(small.iter().all(|looks| *looks < 40), "{small:?}");
        });
    }
}

#[test]
fn a_small_set_keeps_no_census() {
    simulate(1, async {
        let world = World::start(LARGE, "new", "Parallel").await;
        let mut memory = Memory::default();
        world.observe_changes(&mut memory).await;
        assert!(memory.census.is_some());

        world.remove("pods", "db-0");

        let snapshot = world.observe_changes(&mut memory).await;
        assert_eq!(snapshot.census.pod_count(), LARGE - 1);
        assert_eq!(memory, Memory::default());
    });
}
