//! The control plane on which the two managers run, one at a time.

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use indicatif::ProgressBar;
use serde_json::{Value, json};
use trimtab_testenv::{
    AuditEntry, AuditLog, Binaries, Change, Client, ControlPlane, Nodes, Program,
};

use crate::copies::Etcd;
use crate::manager::Contender;
use crate::shape::{self, Layout, PROBE, PROBE_SETS, Shape};
use crate::{
    step,
    usage::{self, Usage},
};

pub struct Cluster {
    pub nodes: Nodes,
    pub plane: ControlPlane,
}

impl Cluster {
    pub async fn start(nodes: usize, data: Option<PathBuf>) -> Result<Self> {
        let _step = step(
            format_args!("Starting a control plane with {nodes} nodes"),
            0,
        );
        let mut builder = ControlPlane::builder().audit();
        if let Some(data) = data {
            std::fs::create_dir_all(&data)
                .with_context(|| format!("cannot create {}", data.display()))?;
            builder = builder.data_dir(data);
        }
        let plane = builder.start().await?;
        let cluster = Self {
            nodes: Nodes::builder().count(nodes).start(plane.client()).await?,
            plane,
        };
        cluster.ensure_namespace(PROBE).await?;
        Ok(cluster)
    }

    pub fn client(&self) -> &Client {
        self.plane.client()
    }

    /// A kept cluster has the object already.
    async fn ensure(&self, collection: &str, object: Value) -> Result<()> {
        match self.client().create(collection, &object).await {
            Err(error) if error.code() != Some(409) => Err(error).context(collection.to_owned()),
            _ => Ok(()),
        }
    }

    pub async fn ensure_gone(&self, path: &str) -> Result<()> {
        match self.client().delete(path, &json!({})).await {
            Err(error) if error.code() != Some(404) => Err(error).context(path.to_owned()),
            _ => Ok(()),
        }
    }

    /// What the API server has used so far.
    pub fn server_usage(&self) -> Result<Usage> {
        usage::of(
            self.plane
                .api_server_id()
                .context("the API server is not running")?,
        )
    }

    /// The body of the answer to a GET.
    pub async fn get_bytes(&self, path: &str, accept: &str) -> Result<Vec<u8>> {
        let request = http::Request::get(path).header("accept", accept);
        let request = request.body(Vec::new().into())?;
        let response = self.client().kube().send(request).await?;
        let code = response.status();
        ensure!(code.is_success(), "{path}: {code}");
        Ok(response.into_body().collect_bytes().await?.into())
    }

    /// The audit log, without what it holds already.
    pub fn audit_from_now(&self) -> Result<AuditLog> {
        let mut audit = self.plane.audit_log()?;
        audit.skip()?;
        Ok(audit)
    }

    /// Waits until the latest write is [`QUIET`] old, which it may be already. Gives the audit log
    /// from then on.
    pub async fn wait_quiet(&self) -> Result<AuditLog> {
        let mut audit = self.plane.audit_log()?;
        while let Some(latest) = audit.read()?.into_iter().rfind(is_work) {
            let age = latest.time.elapsed().unwrap_or_default();
            tokio::time::sleep(QUIET.saturating_sub(age)).await;
        }
        Ok(audit)
    }

    /// With its account, so that pods are admitted whichever controllers run.
    async fn ensure_namespace(&self, name: &str) -> Result<()> {
        self.ensure("/api/v1/namespaces", json!({"metadata": {"name": name}}))
            .await?;
        self.ensure(
            &format!("/api/v1/namespaces/{name}/serviceaccounts"),
            json!({"metadata": {"name": "default"}}),
        )
        .await
    }

    /// Creates what is missing of the Services, and of the Deployments that the others are copied
    /// from.
    pub async fn create_originals(&self, shape: &Shape) -> Result<()> {
        let bar = step(
            "Creating Services and the first Deployments",
            shape.deployments,
        );
        for namespace in shape.namespaces() {
            self.ensure_namespace(&namespace).await?;
        }
        let create = async |index| {
            let namespace = shape.namespace(index);
            let apps = format!("/apis/apps/v1/namespaces/{namespace}");
            self.ensure(
                &format!("/api/v1/namespaces/{namespace}/services"),
                shape::service(index),
            )
            .await?;
            if index < shape::ORIGINALS {
                self.ensure(&shape.deployments_path(index), shape::deployment(index))
                    .await?;
            }
            if index < shape::ORIGINALS && shape.layout == Layout::History {
                let deployment = self.client().get(&shape.deployment_path(index)).await?;
                for set in shape::old_sets(&deployment) {
                    self.ensure(&format!("{apps}/replicasets"), set).await?;
                }
            }
            bar.inc(1);
            anyhow::Ok(())
        };
        stream::iter(0..shape.deployments)
            .map(&create)
            .buffer_unordered(8)
            .try_collect()
            .await
    }

    /// Creates what is missing, and lets `filler` settle it.
    pub async fn fill(&self, shape: &Shape, filler: &Contender) -> Result<()> {
        let etcd = Etcd::of(&self.plane)?;
        if !etcd.has_all(shape).await? {
            self.create_originals(shape).await?;
            self.settle(shape.originals().len(), filler).await?;
            etcd.multiply(shape).await?;
        }
        let services = format!("/api/v1/namespaces/{}/services", shape.namespace(0));
        match shape.layout {
            Layout::BigService => self.ensure(&services, shape::big_service()).await?,
            _ => self.ensure_gone(&format!("{services}/big")).await?,
        }
        self.settle(shape.deployments, filler).await?;
        self.forget_history(shape).await
    }

    async fn settle(&self, deployments: usize, filler: &Contender) -> Result<()> {
        let bar = step(
            format_args!("{} settles the cluster", filler.which),
            deployments * shape::REPLICAS,
        );
        let mut audit = self.audit_from_now()?;
        let manager = filler
            .start(
                &self.plane,
                &["--kube-api-qps=5000", "--kube-api-burst=5000"],
            )
            .await?;
        let settled = async {
            self.rolled_out(shape::ROLLED, &bar).await;
            // In a kept cluster nothing above had to wait for the manager.
            self.ask_for_pod().await?.created().await?;
            until_pods_are_listed(&mut audit).await?;
            writes_until_quiet(&mut audit).await.map(drop)
        };
        manager.achieve(settled).await
    }

    pub async fn add_payloads(&self, bar: &ProgressBar) -> Result<()> {
        let create = async |index| {
            let (resource, object) = shape::payload(index);
            self.ensure(&format!("/api/v1/namespaces/probe/{resource}"), object)
                .await?;
            bar.inc(1);
            anyhow::Ok(())
        };
        stream::iter(0..shape::PAYLOADS)
            .map(&create)
            .buffer_unordered(8)
            .try_collect()
            .await
    }

    /// Waits until every Deployment that the label selector picks has only current, available pods.
    pub async fn rolled_out(&self, selector: &str, bar: &ProgressBar) {
        let mut watch = self.client().watch::<Value>(&format!(
            "/apis/apps/v1/deployments?labelSelector={selector}"
        ));
        let mut progress = HashMap::new();
        let mut listed = false;
        loop {
            match watch.next().await {
                Change::Listing => listed = false,
                Change::Listed => listed = true,
                Change::Put(deployment) => {
                    let metadata = &deployment["metadata"];
                    let status = &deployment["status"];
                    let [updated, available] = ["updatedReplicas", "availableReplicas"]
                        .map(|field| status[field].as_u64().unwrap_or_default());
                    let observed = status["observedGeneration"] == metadata["generation"];
                    let done = shape::is_rolled_out(&deployment);
                    let pods = if observed { updated.min(available) } else { 0 };
                    progress.insert(metadata["uid"].to_string(), (done, pods));
                }
                _ => {}
            }
            bar.set_position(progress.values().map(|(_, pods)| pods).sum());
            if listed && progress.values().all(|(done, _)| *done) {
                return;
            }
        }
    }

    /// Makes a ReplicaSet of one.
    pub async fn ask_for_pod(&self) -> Result<Probe<'_>> {
        let id = unique();
        let mut pods = self
            .client()
            .watch(&format!("{PROBE_PODS}?labelSelector=probe={id}"));
        while pods.next().await != Change::Listed {}
        let set = shape::probe_set(&id);
        self.client().create(PROBE_SETS, &set).await?;
        Ok(Probe {
            client: self.client(),
            pods,
        })
    }

    /// Deletes the ReplicaSets that rollouts left, so that each manager finds the same cluster.
    /// With a history, each rollout drops the oldest by itself.
    pub async fn forget_history(&self, shape: &Shape) -> Result<()> {
        if shape.layout == Layout::History {
            return Ok(());
        }
        for namespace in shape.namespaces() {
            let sets = format!("/apis/apps/v1/namespaces/{namespace}/replicasets");
            let all = self.client().list(&sets).await?;
            for set in all.iter().filter(|set| set["spec"]["replicas"] == 0) {
                self.ensure_gone(&format!(
                    "{sets}/{}",
                    set["metadata"]["name"].as_str().unwrap_or_default()
                ))
                .await?;
            }
        }
        Ok(())
    }

    /// The server's version and the size of a pod on the wire.
    pub async fn describe(&self, shape: &Shape) -> Result<String> {
        let pods = format!("/api/v1/namespaces/{}/pods", shape.namespace(0));
        let page = self.client().get(&format!("{pods}?limit=1")).await?;
        let name = page["items"][0]["metadata"]["name"]
            .as_str()
            .context("the cluster has no pod")?;
        let protobuf = "application/vnd.kubernetes.protobuf";
        let pod = self.get_bytes(&format!("{pods}/{name}"), protobuf).await?;
        let version = self.client().get("/version").await?;
        let etcd = Command::new(Binaries::default().path(Program::Etcd).await?)
            .arg("--version")
            .output()?
            .stdout;
        let etcd = String::from_utf8_lossy(&etcd)
            .split_whitespace()
            .nth(2)
            .unwrap_or_default()
            .to_owned();
        let server = version["gitVersion"].as_str().unwrap_or_default();
        Ok(format!(
            "{} bytes a pod; kube-apiserver {server}, etcd {etcd}",
            pod.len()
        ))
    }
}

const PROBE_PODS: &str = "/api/v1/namespaces/probe/pods";

/// A request for one pod, which shows when a manager is at work.
pub struct Probe<'a> {
    client: &'a Client,
    pods: trimtab_testenv::Watch<Value>,
}

impl Probe<'_> {
    /// Waits for the pod, removes all traces, and returns the moment at which it appeared.
    pub async fn created(mut self) -> Result<Instant> {
        while !matches!(self.pods.next().await, Change::Put(_)) {}
        let moment = Instant::now();
        self.client
            .delete(PROBE_SETS, &json!({"propagationPolicy": "Background"}))
            .await?;
        self.client
            .delete(PROBE_PODS, &json!({"gracePeriodSeconds": 0}))
            .await?;
        Ok(moment)
    }
}

/// A word that no earlier run has used.
pub fn unique() -> String {
    std::time::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_micros()
        .to_string()
}

/// Longer than trimtab holds back a write once a rollout is over. Reports of progress may wait
/// longer, but the last status, which replaces them, goes at once.
pub const QUIET: Duration = Duration::from_secs(6);

/// Whether this request follows the end of a manager's longest list.
pub fn watches_pods(entry: &AuditEntry) -> bool {
    entry.verb == "watch" && entry.resource == "pods"
}

/// The requests since the log was last read, once a watch of pods has opened. A manager's first
/// pod may come before that.
pub async fn until_pods_are_listed(audit: &mut AuditLog) -> Result<Vec<AuditEntry>> {
    let mut requests = audit.read_with_open_watches()?;
    while !requests.iter().any(watches_pods) {
        tokio::time::sleep(Duration::from_millis(100)).await;
        requests.extend(audit.read_with_open_watches()?);
    }
    Ok(requests)
}

fn is_work(entry: &AuditEntry) -> bool {
    entry.is_write() && entry.resource != "leases"
}

/// The writes since the log was last read, up to the first pause of [`QUIET`].
pub async fn writes_until_quiet(audit: &mut AuditLog) -> Result<Vec<AuditEntry>> {
    let mut writes = Vec::new();
    let mut last = Instant::now();
    while last.elapsed() < QUIET {
        let before = writes.len();
        tokio::time::sleep(Duration::from_millis(500)).await;
        writes.extend(audit.read()?.into_iter().filter(is_work));
        if writes.len() > before {
            last = Instant::now();
        }
    }
    Ok(writes)
}
