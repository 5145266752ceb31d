//! What a seed does, in words that both `trimtab whatif` and kubectl take.

use fastrand::Rng;

use super::situation::{NODES, ZONE, confine, make_large, one_in, one_of, pod_spec};
use super::*;

pub struct Change {
    pub line: String,
    pub summary: String,
    /// The workload that it edits or makes.
    pub edited: String,
    /// The nodes that it drains or loses.
    pub nodes: Vec<String>,
    _file: Option<NamedTempFile>,
}

impl Change {
    /// The seeds take the five verbs in turn.
    pub fn pick(seed: u64, random: &mut Rng, situation: &Situation) -> Self {
        match seed % 5 {
            1 => apply(random, situation),
            2 => delete(random, situation),
            3 => {
                let (kind, name) = one_of(random, &[("deploy", "web"), ("sts", "db")]);
                let mut workloads = situation.manifests.iter().filter(|it| it.name() == name);
                let old = workloads
                    .find_map(|it| it["spec"]["replicas"].as_i64())
                    .unwrap_or(0);
                let replicas = (old + random.i64(1..=7)) % 8;
                Self {
                    edited: name.into(),
                    ..Self::of(format!("scale {kind}/{name} --replicas={replicas}"))
                }
            }
            verb => {
                let first = random.usize(..NODES);
                let count = one_of(random, &[1, 1, 1, 2, 2, NODES]);
                let nodes: Vec<_> = (0..count)
                    .map(|it| situation.node((first + it) % NODES))
                    .collect();
                let which = if count == NODES {
                    format!("-l {ZONE}={}", situation.namespace)
                } else {
                    nodes.join(" ")
                };
                let flags = one_of(random, &["", "--force", "--force --delete-emptydir-data"]);
                let line = match verb {
                    4 => format!("drain {which} --ignore-daemonsets {flags}"),
                    _ => format!("lose {which}"),
                };
                Self {
                    nodes,
                    ..Self::of(line)
                }
            }
        }
    }

    fn of(line: String) -> Self {
        Self {
            summary: line.clone(),
            line,
            edited: String::new(),
            nodes: Vec::new(),
            _file: None,
        }
    }

    pub fn is(&self, verb: &str) -> bool {
        self.line.starts_with(verb)
    }

    /// Returns kubectl's complaint, if it fails.
    pub fn make(&self, t: &Test, pace: &Pace) -> String {
        if self.is("lose") {
            for node in &self.nodes {
                t.nodes().silence(node).expect("the node is simulated");
            }
            for node in &self.nodes {
                let taints =
                    json!([{"key": "node.kubernetes.io/unreachable", "effect": "NoExecute"}]);
                t.wait_for(&format!("node/{node}"), json!({"spec": {"taints": taints}}));
            }
            let awaits_eviction = |pod: &Value| {
                let tolerations = json!([{"tolerationSeconds": TOLERATION}]);
                let is_lost = self.nodes.iter().any(|it| pod["spec"]["nodeName"] == *it);
                is_lost && !pod.is_terminating() && pod["spec"]["tolerations"].has(&tolerations)
            };
            t.wait_list("pods", "those of lost nodes are evicted", |pods| {
                !pods.iter().any(awaits_eviction)
            });
            return String::new();
        }
        let timeout = format!("--timeout={}s", pace.patience.as_secs() * 2);
        let mut words: Vec<_> = self.line.split_whitespace().collect();
        match words[0] {
            "apply" => words.push("--validate=false"),
            "delete" => words.push("--wait=false"),
            "drain" => words.push(&timeout),
            _ => {}
        }
        let output = t.try_kubectl(&words);
        // Upstream may pause for long between its sweeps, and no seed has what would hold one up.
        if self.is("delete namespace") {
            let namespace = format!("namespace/{}", t.namespace);
            poll("the namespace is gone", PATIENCE * 5, &mut || {
                (!t.exists(&namespace))
                    .then_some(())
                    .ok_or_else(String::new)
            });
        }
        if output.status.success() {
            String::new()
        } else {
            String::from_utf8_lossy(&output.stderr).into()
        }
    }
}

/// All the manifests again, with an edit to one.
fn apply(random: &mut Rng, situation: &Situation) -> Change {
    let mut all = situation.manifests.clone();
    let is_editable = |it: &Value| it.text("/apiVersion") == "apps/v1";
    let editable: Vec<_> = (0..all.len()).filter(|it| is_editable(&all[*it])).collect();
    let mut index = if random.bool() {
        0
    } else {
        one_of(random, &editable)
    };
    let edit = one_of(
        random,
        &[
            "image", "image", "variable", "size", "selector", "nowhere", "large", "new", "recreate",
        ],
    );
    if edit == "new" {
        let with_claims = json!({"spec": {"volumeClaimTemplates": [claim_template("missing")]}});
        let mut extra = one_of(
            random,
            &[
                deployment("extra", 3),
                stateful_set("extra", 2).with(with_claims),
            ],
        );
        confine(&mut extra, &situation.namespace);
        index = all.len();
        all.push(extra);
    }
    let workload = &mut all[index];
    let is_deployment = workload["kind"] == "Deployment";
    match edit {
        "variable" if is_deployment => {
            let container = &mut pod_spec(workload)["containers"][0];
            *container = container.take().with(json!({"env": null}));
        }
        "size" if workload["kind"] != "DaemonSet" => {
            workload["spec"]["replicas"] =
                ((workload.int("/spec/replicas") + random.i64(1..=5)) % 6).into();
        }
        "selector" => {
            workload["spec"]["selector"]["matchLabels"]["new"] = "yes".into();
            workload["spec"]["template"]["metadata"]["labels"]["new"] = "yes".into();
        }
        "nowhere" => {
            pod_spec(workload)["nodeSelector"]["disk"] = one_of(random, &["ssd", "tape"]).into()
        }
        "new" => {}
        _ => {
            pod_spec(workload)["containers"][0]["image"] = "app:2".into();
            if edit == "large" && is_deployment {
                make_large(workload);
            } else if edit == "recreate" && is_deployment {
                workload["spec"]["strategy"] = json!({"type": "Recreate"});
            }
        }
    }
    let edited = workload.name().to_owned();
    let (file, mut line) = applying(&all);
    if edit == "image" && one_in(random, 3) {
        line += " --server-side --force-conflicts";
    }
    Change {
        summary: format!(
            "apply {edit} to {edited}{}",
            if line.contains("--") {
                ", server-side"
            } else {
                ""
            }
        ),
        edited,
        _file: Some(file),
        ..Change::of(line)
    }
}

fn delete(random: &mut Rng, situation: &Situation) -> Change {
    let mut targets = [
        "deploy web",
        "sts/db",
        "sts/db",
        "pod db-0",
        "deploy,sts -l app",
        "all --all",
        "svc/web",
    ]
    .map(String::from)
    .to_vec();
    targets.push(format!("namespace {}", situation.namespace));
    for manifest in &situation.manifests {
        match manifest.text("/kind") {
            "DaemonSet" | "Job" => targets.push(manifest.target()),
            "StorageClass" => targets.push("pvc data-db-0".into()),
            _ => {}
        }
    }
    let target = one_of(random, &targets);
    // kubectl deletes one object after another, and the controllers replace pods meanwhile.
    let target = target.replace("all --all", "deploy,sts,ds,jobs,svc --all");
    let cascade = one_of(
        random,
        &["", "", "--cascade=foreground", "--cascade=orphan"],
    );
    Change::of(format!("delete {target} {cascade}"))
}
