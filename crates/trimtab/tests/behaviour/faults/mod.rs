//! The manager behind a proxy that fails. docs/reliability.md gives upstream's results for the same
//! tests.

mod broken_watches;
mod bugs;
mod cold_start;
mod crashes;
mod late_writes;
mod proxy;
mod refusals;
mod replies;
mod restore;
mod upgrade;
mod watches;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use trimtab_testenv::{Fault, FaultProxy, RequestInfo};

use crate::support::*;

const WORKLOADS: &str =
    "--controllers=deployment,replicaset,replicationcontroller,statefulset,daemonset,job";

fn proxy(t: &Test) -> FaultProxy {
    block_on(FaultProxy::start(t.plane())).expect("the proxy starts")
}

fn start_behind(t: &Test, proxy: &FaultProxy, flags: &[&str]) -> Manager {
    let kubeconfig = proxy
        .kubeconfig(t.plane().manager_kubeconfig())
        .expect("a kubeconfig is written");
    let kubeconfig = format!("--kubeconfig={}", kubeconfig.display());
    let chooses_controllers = flags.iter().any(|flag| flag.starts_with("--controllers="));
    let controllers = if chooses_controllers {
        [].as_slice()
    } else {
        &[WORKLOADS]
    };
    t.start_manager(&[&[kubeconfig.as_str()], controllers, flags].concat())
}

/// Counts the requests that a script has failed. A test in which there are none proves nothing.
struct InjectedFaults(Arc<AtomicUsize>);

impl InjectedFaults {
    fn by(
        proxy: &FaultProxy,
        mut script: impl FnMut(&RequestInfo) -> Option<Fault> + Send + 'static,
    ) -> Self {
        let count = Arc::new(AtomicUsize::new(0));
        let seen = count.clone();
        proxy.script(move |request| {
            // trimtab also watches the pods of other managers, which no controller reads.
            if request.resource == "pods" && request.namespace == "kube-system" {
                return None;
            }
            let fault = script(request)?;
            count.fetch_add(1, Ordering::Relaxed);
            Some(fault)
        });
        Self(seen)
    }

    fn count(&self) -> usize {
        self.0.load(Ordering::Relaxed)
    }

    #[track_caller]
    fn wait(&self, t: &Test, least: usize) {
        t.until("faults are injected", || {
            if self.count() >= least {
                Ok(())
            } else {
                Err(self.count().to_string())
            }
        });
    }
}

/// Ends every open watch, and answers the next one of each resource with a 410.
fn compact(proxy: &FaultProxy) -> InjectedFaults {
    let mut expired = std::collections::HashSet::new();
    let faults = InjectedFaults::by(proxy, move |request| {
        (request.verb == "watch" && expired.insert(request.resource.clone()))
            .then_some(Fault::Refuse(410))
    });
    proxy.cut_watches();
    faults
}

/// A Deployment of four that may have five pods, and must have three ready.
fn bounded_deployment() -> Value {
    let strategy = json!({"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 1}});
    deployment("web", 4).with(json!({"spec": {"strategy": strategy}}))
}

#[track_caller]
fn assert_within_bounds(history: &Recorder) {
    let web = |pods: &[Value], holds: fn(&Value) -> bool| {
        count(pods, |pod| pod.label("app") == "web" && holds(pod))
    };
    let most = history.peak(|pods| web(pods, Value::is_active));
    let fewest = 4 - history
        .peak(|pods| 4_usize.saturating_sub(web(pods, |pod| pod.is_active() && pod.is_ready())));
    assert!(
        most <= 5 && fewest >= 3,
        "up to {most} pods where 5 may be, and down to {fewest} ready where 3 must be"
    );
}

fn has_rolled_out(t: &Test, image: &str) -> Result<(), String> {
    let pods = t.list("pods?labelSelector=app=web");
    let done = pods.len() == 4
        && pods
            .iter()
            .all(|pod| pod.image() == image && pod.is_ready() && pod.is_active());
    if done {
        Ok(())
    } else {
        Err(format!(
            "{:?}",
            pods.iter().map(Value::image).collect::<Vec<_>>()
        ))
    }
}

/// One owner of each kind that generates its pods' names, each of which wants three.
fn owners_of_three() -> [Value; 4] {
    let controller = object("v1", "ReplicationController", "rc").with(
        json!({"spec": {"replicas": 3, "selector": {"app": "rc"}, "template": template("rc")}}),
    );
    let job = job("job").with(json!({"spec": {"parallelism": 3, "completions": 3}}));
    [replica_set("rs", 3), controller, daemon_set("ds"), job]
}

/// How many pods each of [`owners_of_three`] has had.
fn pods_made(history: &Recorder) -> [usize; 4] {
    let created = history.created();
    ["rs", "rc", "ds", "job"].map(|app| count(&created, |pod| pod.label("app") == app))
}
