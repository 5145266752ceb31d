//! Running sums against sums of all pods, and which quotas a pod concerns.

use serde_json::{Value, json};
use trimtab_runtime::{Config, Manager, manager};
use trimtab_world::{Server, simulate};

use super::*;
use crate::{
    options::Options,
    policy::quota::pod_sums::{PodSums, SUMMED},
    views::{pod_resources::Accounting, resource_quota::Quota},
};

/// A namespace whose objects change only by the test's hand.
struct World {
    server: Server,
    planner: Quotas,
    /// Of the quotas, which are named after their positions.
    memories: Vec<Memory>,
    manager: Manager,
}

fn key(name: impl ToString) -> Key {
    Key::new("default", name.to_string())
}

fn any<T, const N: usize>(choices: [T; N]) -> T {
    fastrand::choice(choices).expect("there is a choice")
}

fn pod(name: impl ToString, requests: Value) -> Value {
    json!({
        "metadata": {"name": name.to_string(), "namespace": "default"},
        "spec": {"containers": [{"name": "app", "resources": {"requests": requests}}]},
        "status": {"phase": "Running", "qosClass": "Burstable"},
    })
}

fn random_pod(name: usize) -> Value {
    let memory = any(["1Gi", "512Mi", "1G", "12e6", "1e30"]);
    let requests = any([
        json!({"cpu": any(["100m", "1", "1n", "0"]), "memory": memory}),
        json!({"memory": memory, "example.com/gpu": "2"}),
        json!({}),
    ]);
    let mut pod = pod(name, requests);
    pod["spec"]["priorityClassName"] = any(["", "low", "high"]).into();
    pod["status"]["qosClass"] = any(["Burstable", "BestEffort"]).into();
    match fastrand::u8(..8) {
        0 => pod["status"]["phase"] = "Succeeded".into(),
        1 => pod["spec"]["activeDeadlineSeconds"] = 60.into(),
        2 => pod["spec"]["containers"][0]["resources"]["limits"] = json!({"cpu": "2"}),
        3 | 4 => {
            pod["metadata"]["deletionTimestamp"] = json!(Time::now());
            pod["metadata"]["deletionGracePeriodSeconds"] = fastrand::u8(..6).into();
        }
        _ => {}
    }
    pod
}

fn of_class(operator: &str, classes: &[&str], hard: &Value) -> Value {
    let term = json!({"scopeName": "PriorityClass", "operator": operator, "values": classes});
    json!({"hard": hard, "scopeSelector": {"matchExpressions": [term]}})
}

impl World {
    async fn start(quotas: Vec<Value>, pods: impl Iterator<Item = Value>) -> Self {
        let server = Server::new();
        let config = Config::from_transport(server.connect("test"));
        let mut manager = Manager::new(config, manager::Options::default()).expect("a manager");
        let options = Options::default();
        let mut setup = Setup::new(&mut manager, &options, Features::default(), false);
        let world = Self {
            server,
            planner: Quotas::new(QuotaCaches::new(&mut setup), Duration::ZERO),
            memories: quotas.iter().map(|_| Memory::default()).collect(),
            manager,
        };
        for (name, spec) in quotas.into_iter().enumerate() {
            let metadata = json!({"name": name.to_string(), "namespace": "default"});
            let status = json!({"hard": spec["hard"]});
            let quota = json!({"metadata": metadata, "spec": spec, "status": status});
            world.store(&Quota::KIND, quota);
        }
        pods.for_each(|pod| world.store(&Pod::KIND, pod));
        world.manager.cluster().cache().start();
        pass(2000).await;
        world
    }

    fn store(&self, kind: &Kind, object: Value) {
        self.server.load(kind, object).expect("it is stored");
    }

    fn remove_pod(&self, name: usize) {
        let path = format!("/api/v1/namespaces/default/pods/{name}");
        // It may be gone already.
        let _ = self.server.delete(&path, &json!({"gracePeriodSeconds": 0}));
    }

    /// What the executor would plan each quota on.
    fn observe_changes(&mut self) -> Vec<Snapshot> {
        let memories = self.memories.iter_mut().enumerate();
        let snapshots = memories.map(|(at, memory)| self.planner.observe_changes(&key(at), memory));
        snapshots.map(|it| it.expect("the quota exists")).collect()
    }
}

async fn pass(milliseconds: u64) {
    tokio::time::sleep(Duration::from_millis(milliseconds)).await;
}

/// The usage as it is printed, and the time of the next count.
fn count_at(now: Time, snapshot: &Snapshot) -> (String, Option<Time>) {
    let mut plan = Plan::at(now);
    decide(snapshot, &mut plan);
    let status = plan.statuses()[0].field(STATUS).expect("a status");
    (format!("{:?}", status.used), plan.wake())
}

#[test]
fn running_sums_equal_new_ones_and_a_pod_concerns_each_quota_that_it_changes() {
    let all = json!({"pods": "9", "count/pods": "9", "cpu": "9", "requests.memory": "9"});
    let quotas = vec![
        json!({"hard": all}),
        json!({"hard": {"memory": "9"}}),
        json!({"hard": {"limits.cpu": "9"}}),
        json!({"hard": {"requests.example.com/gpu": "9"}}),
        json!({"hard": all, "scopes": ["NotBestEffort", "Terminating"]}),
        json!({"hard": all, "scopes": ["BestEffort"]}),
        json!({"hard": all, "scopes": ["NotTerminating"]}),
        of_class("In", &["low", "other"], &json!({"requests.cpu": "9"})),
        of_class("NotIn", &["low"], &all),
        of_class("Exists", &[], &all),
        of_class("DoesNotExist", &[], &all),
    ];
    for seed in 0..4 {
        simulate(seed, async {
            let mut world = World::start(quotas.clone(), (0..8).map(random_pod)).await;
            let caches = world.planner.caches.clone();
            for _ in 0..40 {
                let before = world.observe_changes();
                let mut concerned = Vec::new();
                for _ in 0..fastrand::u8(1..4) {
                    let name = fastrand::usize(..6);
                    let old = caches.pods.get(&key(name));
                    match fastrand::u8(..4) {
                        0 => world.remove_pod(name),
                        _ => world.store(&Pod::KIND, random_pod(name)),
                    }
                    pass(500).await;
                    for pod in old.into_iter().chain(caches.pods.get(&key(name))) {
                        concerned.extend(caches.interests.in_pod(&pod));
                    }
                }

                let now = Time::now();
                for (before, after) in before.iter().zip(world.observe_changes()) {
                    let key = after.quota.meta.key();
                    let fresh = world.planner.observe(&key).unwrap();
                    assert_eq!(count_at(now, &after), count_at(now, &fresh), "{key}");
                    let is_concerned = concerned.iter().any(|it| it.meta.key() == key);
                    assert!(is_concerned || count_at(now, before).0 == count_at(now, &after).0);
                }
                let running = world.memories[0].sums.as_ref().map(SharedSums::catch_up);
                let fresh = PodSums::of(&caches.pods.all(), caches.rules.pods);
                assert!(running.is_none_or(|running| *running == fresh));
            }
            assert!(world.memories[0].sums.is_some());
        });
    }
}

#[test]
fn a_pod_that_has_gone_leaves_no_trace_in_a_value_or_a_format() {
    let asking = |memory| releases::pod_asking("memory", &[memory]).view::<Pod>();
    for (staying, leaving, expected) in [
        ("1Gi", "1G", "2Gi"),
        ("1G", "1Gi", "2G"),
        ("12e6", "1Gi", "24e6"),
        ("1Gi", "1e30", "2Gi"),
    ] {
        let pods = [leaving, staying, leaving, staying].map(asking);
        let mut sums = PodSums::of(&pods, Accounting::SPEC);
        let gone = [0, 2].map(|at| trimtab_runtime::cache::Change {
            old: Some(pods[at].clone()),
            new: None,
        });

        sums.apply(&gone);

        let used = sums.usage(&[], &mut Plan::at(NOW));
        assert_eq!(used["requests.memory"].to_string(), expected);
    }
}

#[test]
fn a_pod_is_summed_once_however_many_pods_and_quotas_there_are() {
    for (pods, quotas) in [(40, 1), (200, 1), (40, 20)] {
        simulate(1, async {
            let quotas = vec![json!({"hard": {"cpu": "999"}}); quotas];
            let asking = |name| pod(name, json!({"cpu": "1"}));
            let mut world = World::start(quotas, (0..pods).map(asking)).await;
            let mut summed = async |change: &dyn Fn(&World)| {
                change(&world);
                pass(100).await;
                SUMMED.set(0);
                for snapshot in world.observe_changes() {
                    count_at(Time::now(), &snapshot);
                }
                SUMMED.get()
            };

            assert_eq!(summed(&|_| {}).await, pods);
            assert_eq!(summed(&|world| world.remove_pod(0)).await, 1);
            assert_eq!(summed(&|it| it.store(&Pod::KIND, asking(0))).await, 1);
        });
    }
}

#[test]
fn a_pod_finds_its_quota_without_a_look_at_the_others() {
    let pods = json!({"pods": "9"});
    let other = |at: usize| match at % 5 {
        0 => of_class("In", &[&format!("class-{at}")], &pods),
        1 => json!({"hard": pods, "scopes": ["NotBestEffort", "Terminating"]}),
        2 => json!({"hard": pods, "scopes": ["BestEffort"]}),
        3 => json!({"hard": {format!("requests.example.com/thing-{at}"): "9"}}),
        _ => json!({"hard": {"services": "9", "count/secrets": "9"}}),
    };
    simulate(1, async {
        let own = json!({"hard": {"cpu": "9", "memory": "9"}});
        let quotas = [own].into_iter().chain((1..100).map(other)).collect();
        let web = pod("web", json!({"cpu": "1", "memory": "1Gi"}));
        let world = World::start(quotas, [web].into_iter()).await;
        let caches = &world.planner.caches;

        let pod = caches.pods.get(&key("web")).unwrap();
        let found = caches.interests.candidates(&pod);

        let found: Vec<_> = found.iter().map(|quota| quota.meta.key()).collect();
        assert_eq!(found, [key(0)]);
    });
}

#[test]
fn only_a_complete_count_confirms_a_quota() {
    let complete = json!({"hard": {"limits.cpu": "9"}});
    let incomplete = json!({"hard": {"limits.cpu": "9", "count/widgets.example.com": "9"}});
    simulate(1, async {
        let mut world = World::start(vec![complete, incomplete], std::iter::empty()).await;
        let unconfirmed = world.planner.caches.unconfirmed.clone();
        unconfirmed.insert(key(0));
        unconfirmed.insert(key(1));

        for snapshot in world.observe_changes() {
            let mut plan = Plan::at(Time::now());
            world
                .planner
                .plan(&snapshot, &mut Memory::default(), &mut plan);
        }

        assert_eq!(unconfirmed.in_namespace(&"default".into()), [key(1)]);
    });
}
