//! The cluster, and what its administrator does on the nodes.

use std::time::Instant;

use trimtab_testenv::real_nodes::{Machines, Node};

use super::apps::OPEN;
use crate::support::workspace::workspace;
use crate::support::*;

/// The mirror of the static pod.
const MANAGER_POD: &str = "pod/kube-controller-manager-cp";
const PATCH: &str = "kube-controller-manager+strategic.yaml";

/// The kubelets renew their Leases every 2 s.
const CONFIG: &str = "\
controllerManager:
  extraArgs:
  - {name: node-monitor-period, value: 1s}
  - {name: node-monitor-grace-period, value: 15s}";

/// A part of a test, which gets a namespace of its own.
pub type Story = fn(&Kubeadm, &Test);

pub struct Kubeadm {
    pub machines: Machines,
    pub control_plane: Node,
    pub workers: Vec<Node>,
    /// The namespace `kube-system`.
    pub system: Test,
}

#[track_caller]
pub fn must<T>(outcome: trimtab_testenv::Result<T>) -> T {
    match outcome {
        Ok(value) => value,
        Err(error) => panic!("{error}"),
    }
}

impl Kubeadm {
    /// Returns once every node is ready. Without workers, pods run on the control plane.
    pub fn start(manager: Which, workers: usize) -> Self {
        let mut started = None;
        let t = Test::on_foreign_cluster(|| {
            let machines = must(block_on(Machines::new(&trimtab_binary())));
            let node = must(machines.boot("cp"));
            let patch = workspace().join("deploy/kubeadm").join(PATCH);
            must(machines.copy_in(&patch, &format!("/usr/local/patches/{PATCH}")));
            if manager == Which::Trimtab {
                must(node.run("cp -r /usr/local/patches ."));
            }
            let _runtime = runtime().enter();
            let client = node
                .init(CONFIG)
                .unwrap_or_else(|error| panic!("{error}{}", node.logs()));
            started = Some((machines, node));
            client
        });
        let (machines, control_plane) = started.expect("the control plane runs");
        let boot = |number| must(machines.boot(&format!("worker-{number}")));
        let cluster = Self {
            workers: (1..=workers).map(boot).collect(),
            machines,
            control_plane,
            system: t.in_namespace("kube-system"),
        };
        cluster.join(manager);
        cluster
    }

    fn join(&self, manager: Which) {
        self.wait_leader(manager, "");
        must(self.control_plane.start_pod_network());
        for worker in &self.workers {
            must(worker.join(&self.control_plane));
            must(worker.start_pod_network());
        }
        if self.workers.is_empty() {
            self.run("kubectl taint node cp node-role.kubernetes.io/control-plane-");
        }
        self.open_gate(OPEN);
        for node in self.nodes() {
            self.wait_node_ready(node);
            self.approve_serving_certificate(node);
        }
    }

    /// No manager approves these, since none knows a node's addresses.
    fn approve_serving_certificate(&self, node: &Node) {
        let pattern = json!({"spec": {
            "signerName": "kubernetes.io/kubelet-serving",
            "username": format!("system:node:{}", node.name()),
        }});
        let request = self.wait_request(&pattern);
        self.run(&format!("kubectl certificate approve {}", request.name()));
    }

    #[track_caller]
    pub fn wait_request(&self, pattern: &Value) -> Value {
        self.system.until(&format!("a CSR has {pattern}"), || {
            let requests = self.system.list("csr");
            let found = requests.iter().find(|it| it.has(pattern));
            found.cloned().ok_or(format!("{:?}", names(&requests)))
        })
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        std::iter::once(&self.control_plane).chain(&self.workers)
    }

    #[track_caller]
    pub fn wait_node_ready(&self, node: &Node) {
        let target = format!("node/{}", node.name());
        self.system.wait(&target, "ready and untainted", |node| {
            let mut taints = node.items("/spec/taints").iter();
            node.is_ready() && taints.all(|it| !it.text("/key").starts_with("node.kubernetes.io/"))
        });
    }

    /// Runs a script on the control plane's node.
    #[track_caller]
    pub fn run(&self, script: &str) -> String {
        must(self.control_plane.run(script))
    }

    /// Lets the pods that wait for this gate go on. See [`super::apps`].
    pub fn open_gate(&self, gate: &str) {
        self.run(&format!(
            "install -D -m 644 /dev/null /usr/local/gates/{gate}"
        ));
    }

    /// Who holds a Lease in `kube-system`, or nothing.
    pub fn holder(&self, lease: &str) -> String {
        let lease = self.system.try_get(&format!("lease/{lease}"));
        lease
            .unwrap_or_default()
            .text("/spec/holderIdentity")
            .into()
    }

    pub fn leader(&self) -> String {
        self.holder("kube-controller-manager")
    }

    /// Waits until the static pod runs this manager, and `former` has lost the Lease to it.
    #[track_caller]
    pub fn wait_leader(&self, manager: Which, former: &str) {
        let image = match manager {
            Which::Trimtab => "localhost/trimtab:",
            Which::Upstream => "localhost/kube-controller-manager:",
        };
        self.system.wait(MANAGER_POD, image, |pod| {
            pod.image().starts_with(image) && pod["status"]["phase"] == "Running"
        });
        self.system.wait_until("it holds the Lease", || {
            !["", former].contains(&self.leader().as_str())
        });
    }

    /// Has kubeadm write the static pod anew, with or without trimtab's patch.
    #[track_caller]
    pub fn swap_to(&self, manager: Which) {
        let former = self.leader();
        let prepare = match manager {
            Which::Trimtab => {
                "ctr --namespace k8s.io images import /usr/local/images/trimtab.tar
                 cp /usr/local/patches/* patches"
            }
            Which::Upstream => "rm patches/*",
        };
        self.run(prepare);
        self.run("kubeadm init phase control-plane controller-manager --config /run/init.yaml");
        self.wait_leader(manager, &former);
    }

    /// Runs the stories at the same time.
    pub fn tell(&self, stories: &[Story]) {
        let start = Instant::now();
        std::thread::scope(|scope| {
            for story in stories {
                let t = self.system.another_namespace();
                scope.spawn(move || story(self, &t));
            }
        });
        println!("{} stories took {:.0?}", stories.len(), start.elapsed());
    }
}

impl Drop for Kubeadm {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let overview = "kubectl get nodes,pods --all-namespaces --output=wide";
            eprintln!("{}", self.control_plane.run(overview).unwrap_or_default());
            for node in self.nodes() {
                eprintln!("--- logs of {}\n{}", node.name(), node.logs());
            }
        }
    }
}
