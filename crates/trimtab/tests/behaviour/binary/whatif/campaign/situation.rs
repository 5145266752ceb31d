//! What a seed builds: three nodes, and workloads with what surrounds them.

use fastrand::Rng;

use super::*;

/// The label that keeps a seed's pods on its nodes. Those are also a zone of their own.
pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const NODES: usize = 3;

#[derive(Debug)]
pub struct Situation {
    pub namespace: String,
    /// What kubectl applies.
    pub manifests: Vec<Value>,
    /// The last node then takes only the DaemonSet's pods.
    has_taint: bool,
    /// What a quota limits, and how much of that is spare.
    quota: Option<(&'static str, i64)>,
}

pub fn one_of<T: Clone>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())].clone()
}

pub fn one_in(random: &mut Rng, times: u32) -> bool {
    random.u32(..times) == 0
}

pub fn pod_spec(workload: &mut Value) -> &mut Value {
    if workload["kind"] == "Pod" {
        &mut workload["spec"]
    } else {
        &mut workload["spec"]["template"]["spec"]
    }
}

/// Two such pods fill a node.
pub fn make_large(workload: &mut Value) {
    pod_spec(workload)["containers"][0]["resources"] = json!({"requests": {"cpu": "100"}});
}

impl Situation {
    pub fn pick(random: &mut Rng, namespace: &str) -> Self {
        let mut manifests = vec![web(random), service("web"), service("db")];
        manifests.extend(database(random, namespace));
        if random.bool() {
            let tolerations = json!({"tolerations": [{"key": "dedicated", "operator": "Exists"}]});
            manifests.push(
                daemon_set("agent").with(json!({"spec": {"template": {"spec": tolerations}}})),
            );
        }
        if one_in(random, 3) {
            let spec =
                json!({"parallelism": random.i64(1..=2), "backoffLimit": one_of(random, &[0, 6])});
            manifests.push(job("work").with(json!({"spec": spec})));
        }
        if one_in(random, 3) {
            manifests.push(pod("solo", "solo"));
        }
        if random.bool() {
            let limits = [
                json!({"maxUnavailable": 0}),
                json!({"maxUnavailable": 1}),
                json!({"minAvailable": 1}),
            ];
            let selector =
                json!({"selector": {"matchLabels": {"app": one_of(random, &["web", "db"])}}});
            let spec = one_of(random, &limits).with(selector);
            manifests.push(
                object("policy/v1", "PodDisruptionBudget", "budget").with(json!({"spec": spec})),
            );
        }
        for manifest in &mut manifests {
            confine(manifest, namespace);
        }
        let quota = (one_of(random, &["pods", "requests.cpu"]), random.i64(0..=2));
        Self {
            namespace: namespace.into(),
            manifests,
            has_taint: one_in(random, 4),
            quota: one_in(random, 3).then_some(quota),
        }
    }

    pub fn node(&self, index: usize) -> String {
        format!("{}-node-{index}", self.namespace)
    }

    /// Returns once the cluster is at rest, which it may be with something stuck.
    pub fn build(&self, t: &Test, observer: &Observer, pace: &Pace) {
        t.create(object("v1", "Namespace", &self.namespace));
        for index in 0..NODES {
            let disk = if index == 0 { "ssd" } else { "hdd" };
            let taint = json!({"key": "dedicated", "effect": "NoSchedule"});
            let taints = (self.has_taint && index == NODES - 1).then_some([taint]);
            let labels = json!({ZONE: self.namespace, "disk": disk});
            let node = json!({"metadata": {"labels": labels}, "spec": {"taints": taints}});
            block_on(t.nodes().add(&self.node(index), node)).expect("the node joins");
        }
        if self.quota.is_some_and(|(limit, _)| limit == "requests.cpu") {
            let limits = json!([{"type": "Container", "defaultRequest": {"cpu": "1"}}]);
            t.create(
                object("v1", "LimitRange", "defaults").with(json!({"spec": {"limits": limits}})),
            );
        }
        t.wait_for("serviceaccount/default", json!({}));
        let (_file, line) = applying(&self.manifests);
        t.kubectl(&format!("{line} --validate=false"));
        observer.wait_for_rest(t, pace);

        if let Some((limit, spare)) = self.quota {
            let amount = |pod: &Value| match limit {
                "pods" => 1,
                _ => pod
                    .text("/spec/containers/0/resources/requests/cpu")
                    .parse()
                    .unwrap_or(0),
            };
            let used: i64 = t.list("pods").iter().map(amount).sum();
            let hard = json!({limit: (used + spare).to_string()});
            t.enforce_quota("quota", hard);
            t.wait_for(
                "quota/quota",
                json!({"status": {"used": {limit: used.to_string()}}}),
            );
        }
    }
}

/// Keeps the pods of a workload on the seed's nodes.
pub fn confine(manifest: &mut Value, namespace: &str) {
    if manifest["kind"] == "Pod" || manifest["spec"]["template"].is_object() {
        let spec = pod_spec(manifest);
        spec["nodeSelector"][ZONE] = namespace.into();
        spec["terminationGracePeriodSeconds"] = 1.into();
    }
}

fn web(random: &mut Rng) -> Value {
    let rolling = |surge, unavailable| {
        let limits = json!({"maxSurge": surge, "maxUnavailable": unavailable});
        json!({"rollingUpdate": limits})
    };
    let strategy = one_of(
        random,
        &[
            json!({}),
            json!({"type": "Recreate"}),
            rolling(0, 1),
            rolling(1, 0),
        ],
    );
    let mut web =
        deployment("web", random.i64(1..=5)).with(json!({"spec": {"strategy": strategy}}));
    pod_spec(&mut web)["containers"][0]["env"] = json!([{"name": "MODE", "value": "old"}]);
    if one_in(random, 4) {
        make_large(&mut web);
    }
    if one_in(random, 6) {
        pod_spec(&mut web)["nodeSelector"]["disk"] = "ssd".into();
    }
    if one_in(random, 6) {
        pod_spec(&mut web)["volumes"] = json!([{"name": "scratch", "emptyDir": {}}]);
    }
    web
}

/// A StatefulSet, perhaps with claims and their class. The volumes of a class that waits for the
/// first pod are local to its node.
fn database(random: &mut Rng, namespace: &str) -> Vec<Value> {
    let policies = ["Delete", "Retain"];
    let mut set = stateful_set("db", random.i64(1..=3)).with(json!({"spec": {
        "podManagementPolicy": one_of(random, &["OrderedReady", "Parallel"]),
        "persistentVolumeClaimRetentionPolicy": {
            "whenDeleted": one_of(random, &policies),
            "whenScaled": one_of(random, &policies),
        },
    }}));
    if one_in(random, 5) {
        return vec![set];
    }
    set["spec"]["volumeClaimTemplates"] = json!([claim_template(namespace)]);
    let class = object("storage.k8s.io/v1", "StorageClass", namespace).with(json!({
        "provisioner": "disks.example.com",
        "reclaimPolicy": one_of(random, &policies),
        "volumeBindingMode": one_of(random, &["Immediate", "WaitForFirstConsumer"]),
    }));
    vec![class, set]
}

/// Takes away what would keep the cluster busy. Deleting the namespace would cost hundreds of
/// requests, and hold up the seeds that delete theirs.
pub fn clear(t: &Test) {
    let nodes = format!("nodes?labelSelector={ZONE}%3D{}", t.namespace);
    let options = json!({"propagationPolicy": "Background", "gracePeriodSeconds": 0});
    for kind in [
        "quota",
        "deploy",
        "sts",
        "ds",
        "jobs",
        "rs",
        "pods",
        nodes.as_str(),
    ] {
        let _ = block_on(t.client().delete(&t.collection(kind), &options));
    }
}
