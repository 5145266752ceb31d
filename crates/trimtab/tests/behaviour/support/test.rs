use std::process::Output;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};
use trimtab_testenv::{AuditEntry, Client, ControlPlane, Nodes, PodInfo, PodState, Shutdown};

use super::cluster::{self, Cluster, block_on, lock};
use super::{Manager, Object, OwnCluster, Which, object};

/// A namespace on a running cluster. The API is in `api.rs`, the waiting in `wait.rs`.
pub struct Test {
    pub namespace: String,
    pub(super) cluster: Arc<Cluster>,
    /// False for a visit to a namespace that is not this value's to tidy.
    owner: bool,
}

impl Test {
    /// A new namespace on the shared cluster: three nodes, and the manager under test with every
    /// controller. Leave the nodes alone there, and name cluster-scoped objects with
    /// [`Test::unique`].
    pub fn new() -> Self {
        Self::on(Cluster::shared())
    }

    /// A cluster for one `slow_` test alone: `Test::own_cluster().start()`, then
    /// `t.start_manager(&[])`.
    pub fn own_cluster() -> OwnCluster {
        OwnCluster::new()
    }

    /// Runs `body`, which starts a control plane by other means, within the limit on those.
    pub fn with_room_for_a_cluster<T>(body: impl FnOnce() -> T) -> T {
        cluster::with_slot(body)
    }

    /// A namespace on the cluster that `start` sets up, such as one of real nodes. It has no
    /// `plane`, no simulated `nodes` and no `writes`.
    pub fn on_foreign_cluster(start: impl FnOnce() -> Client) -> Self {
        Self::on(Arc::new(Cluster::foreign(start)))
    }

    pub(super) fn on(cluster: Arc<Cluster>) -> Self {
        static SERIAL: AtomicUsize = AtomicUsize::new(1);
        let test = cluster::test_name().replace('_', "-");
        let namespace = format!("{test:.30}-{:04}", SERIAL.fetch_add(1, Ordering::Relaxed));
        let t = Self {
            namespace,
            cluster,
            owner: true,
        };
        t.create(
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": t.namespace}}),
        );
        if t.cluster.is_shared() {
            t.wait_for("serviceaccount/default", json!({}));
        } else {
            // No manager may be running yet, and no pod is admitted without this.
            t.apply(object("v1", "ServiceAccount", "default"));
        }
        t
    }

    /// One more new namespace on the same cluster.
    pub fn another_namespace(&self) -> Self {
        Self::on(self.cluster.clone())
    }

    /// The same cluster as seen from an existing namespace, such as `kube-system`.
    pub fn in_namespace(&self, namespace: &str) -> Self {
        Self {
            namespace: namespace.into(),
            cluster: self.cluster.clone(),
            owner: false,
        }
    }

    /// A name that no other test uses, for a cluster-scoped object.
    pub fn unique(&self, name: &str) -> String {
        format!(
            "{name}-{}",
            self.namespace.rsplit('-').next().unwrap_or_default()
        )
    }

    pub fn plane(&self) -> &ControlPlane {
        &self.cluster.local().plane
    }

    pub fn client(&self) -> &Client {
        &self.cluster.client
    }

    /// Whether the API server is older than `1.minor`, for a test of something that came then.
    pub fn server_predates(&self, minor: u16) -> bool {
        let version = block_on(self.client().get("/version")).expect("the server answers");
        let actual = version.text("/minor").trim_end_matches('+').parse::<u16>();
        actual.expect("a minor version") < minor
    }

    pub fn nodes(&self) -> &Nodes {
        &self.cluster.local().nodes
    }

    /// The manager that was started last.
    pub fn manager(&self) -> Manager {
        lock(&self.cluster.managers)
            .last()
            .cloned()
            .expect("a manager was started")
    }

    /// Starts the manager under test, on a cluster of the test's own. A flag replaces the usual one
    /// of its name.
    pub fn start_manager(&self, flags: &[&str]) -> Manager {
        self.start(Which::under_test(), flags)
    }

    /// Starts one particular manager, as for a handover.
    pub fn start(&self, which: Which, flags: &[&str]) -> Manager {
        assert!(
            !self.cluster.is_shared(),
            "a test that starts managers needs Test::own_cluster()"
        );
        Manager::start(&self.cluster, which, flags).expect("the manager starts")
    }

    /// Decides the state of this namespace's pods, present and future. The default is `Ready`.
    pub fn script(&self, script: impl Fn(&PodInfo) -> PodState + Send + 'static) {
        self.nodes().script(&self.namespace, script);
    }

    /// Decides how this namespace's pods end when deleted. The default is to exit with 143 and go.
    pub fn script_shutdown(&self, script: impl Fn(&PodInfo) -> Shutdown + Send + 'static) {
        self.nodes().script_shutdown(&self.namespace, script);
    }

    /// Puts one pod in a state, whatever the script says, and returns once that is written.
    #[track_caller]
    pub fn set_pod(&self, name: &str, state: PodState) {
        block_on(self.nodes().set(&self.namespace, name, state)).expect("the pod takes the state");
    }

    /// Runs kubectl in this namespace, with the words of `line` as arguments, and returns its
    /// output.
    #[track_caller]
    pub fn kubectl(&self, line: &str) -> String {
        let output = self.try_kubectl(&line.split_whitespace().collect::<Vec<_>>());
        let text = String::from_utf8_lossy(&output.stdout).into_owned();
        assert!(
            output.status.success(),
            "kubectl {line} failed:\n{text}{}",
            String::from_utf8_lossy(&output.stderr)
        );
        text
    }

    pub fn try_kubectl(&self, arguments: &[&str]) -> Output {
        let mut kubectl = block_on(self.plane().kubectl()).expect("kubectl is installed");
        kubectl
            .args(["--namespace", &self.namespace])
            .args(arguments)
            .output()
            .expect("kubectl runs")
    }

    /// Every write so far in this namespace by a manager (by anyone but an administrator), failed
    /// ones and events too.
    pub fn writes(&self) -> Vec<AuditEntry> {
        self.writes_where(&|write| write.namespace == self.namespace)
    }

    /// As `writes`, over the whole cluster.
    pub fn writes_where(&self, wanted: &dyn Fn(&AuditEntry) -> bool) -> Vec<AuditEntry> {
        let (log, writes) = &mut *lock(&self.cluster.local().writes);
        writes.extend(
            log.read()
                .expect("the audit log is readable")
                .into_iter()
                .filter(AuditEntry::is_write),
        );
        writes
            .iter()
            .filter(|write| wanted(write))
            .cloned()
            .collect()
    }

    /// The events about an object such as `deployment/web`.
    #[track_caller]
    pub fn events(&self, target: &str) -> Vec<Value> {
        let (resource, name) = self.resolve(target);
        let about = json!({"involvedObject": {"kind": resource.kind, "name": name}});
        let home = self.in_namespace(if resource.namespaced {
            &self.namespace
        } else {
            "default"
        });
        home.list("events")
            .into_iter()
            .filter(|event| event.has(&about))
            .collect()
    }
}

impl Drop for Test {
    fn drop(&mut self) {
        if !self.owner {
            return;
        }
        if std::thread::panicking() {
            for manager in lock(&self.cluster.managers).iter() {
                manager.print_log(&self.namespace);
            }
        }
        // Deleting a namespace takes over a hundred requests. It is cheaper to leave it, with
        // nothing that moves.
        if self.cluster.is_shared() {
            self.script(|_| PodState::Untouched);
            let cron_jobs = format!("/apis/batch/v1/namespaces/{}/cronjobs", self.namespace);
            let _ = block_on(
                self.client()
                    .delete(&cron_jobs, &json!({"propagationPolicy": "Background"})),
            );
        }
    }
}
