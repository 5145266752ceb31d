//! kubeadm clusters with real kubelets and containers, whose manager is a static pod. They need
//! root and `tools/install-node-programs.sh`.

mod apps;
mod cluster;
mod disruption;
mod guide;
mod jobs;
mod joining;
mod rollouts;
mod swap;

use self::cluster::Kubeadm;
use crate::support::*;

/// All in one test, since the cluster costs much more than any of its stories.
#[test]
#[ignore = "slow: starts three real nodes"]
fn slow_the_static_pod_runs_a_cluster_of_real_nodes() {
    let cluster = Kubeadm::start(Which::under_test(), 2);

    cluster.tell(&[joining::a_token_leads_to_certificates_and_a_pod_range]);
    cluster.tell(&[
        joining::a_kubelet_rotates_its_certificate,
        disruption::a_drain_keeps_to_the_budget,
    ]);
    cluster.tell(&[disruption::a_dead_kubelets_pods_move_or_wait_as_they_tolerate]);
    cluster.tell(&[
        rollouts::a_deployment_stays_available_and_stops_at_a_crash_loop,
        rollouts::recreate_waits_for_slow_termination,
        rollouts::a_stateful_set_rolls_from_the_top_and_stops_at_a_crash_loop,
        rollouts::a_daemon_set_rolls_node_by_node_and_stops_at_a_crash_loop,
        jobs::failure_policies_read_real_exit_codes,
    ]);
    cluster.tell(&[swap::a_swap_in_mid_rollout_restarts_no_settled_container]);
}
