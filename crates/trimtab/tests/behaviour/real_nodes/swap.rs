//! One manager in place of the other, while pods run.

use super::apps::*;
use super::cluster::Kubeadm;
use crate::support::*;

const WORKLOADS: [&str; 3] = ["deployment/web", "statefulset/db", "daemonset/agent"];

/// A Deployment and a StatefulSet of two pods each, and a DaemonSet.
pub fn create_workloads(t: &Test) {
    let parallel = json!({"spec": {"podManagementPolicy": "Parallel"}});
    let set = stateful_set("db", 2).with(parallel);
    for workload in [deployment("web", 2), set, daemon_set("agent")] {
        t.create(workload.with(serving(1, OPEN)));
    }
}

/// Begins a rollout of each workload, makes `swap` happen while each waits for its first new pod,
/// and lets them finish.
fn in_mid_rollout(cluster: &Kubeadm, t: &Test, release: u8, swap: impl FnOnce()) {
    let pods = t.list("pods").len();
    let gate = format!("release-{release}");
    let history = t.record("pods");
    for workload in WORKLOADS {
        t.patch(workload, serving(release, &gate));
    }
    history.wait_created(WORKLOADS.len());

    swap();

    assert_eq!(history.created().len(), WORKLOADS.len());
    cluster.open_gate(&gate);
    wait_release(t, release, pods);
    assert_eq!(history.created().len(), pods, "each pod is replaced once");
    for (app, least) in [("web", 2), ("db", 1)] {
        history.always(&format!("{least} of {app} serve"), |pods| {
            count(pods, |it| it.label("app") == app && is_serving(it)) >= least
        });
    }
}

/// The containers of every namespace but `moving` and the manager's own.
fn settled_containers(moving: &Test) -> Vec<String> {
    let namespace = &moving.namespace;
    let others = format!("metadata.namespace!=kube-system,metadata.namespace!={namespace}");
    let path = format!("/api/v1/pods?fieldSelector={others}");
    let pods = block_on(moving.client().list(&path)).expect("the pods are listed");
    assert_eq!(count(&pods, Value::is_terminating), 0);
    container_ids(&pods)
}

/// The workloads of the earlier stories are still there. Upstream adds its own.
pub fn a_swap_in_mid_rollout_restarts_no_settled_container(cluster: &Kubeadm, t: &Test) {
    let earlier = settled_containers(t);
    if Which::under_test() == Which::Trimtab {
        cluster.swap_to(Which::Upstream);
    }
    let settled = t.another_namespace();
    create_workloads(&settled);
    create_workloads(t);
    let mut expected = container_ids(&wait_release(&settled, 1, 6));
    expected.extend(earlier);
    expected.sort();
    wait_release(t, 1, 6);

    for (release, manager) in [(2, Which::Trimtab), (3, Which::Upstream)] {
        in_mid_rollout(cluster, t, release, || cluster.swap_to(manager));

        assert_eq!(settled_containers(t), expected, "under {manager:?}");
    }
}
