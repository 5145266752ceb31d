//! Makes every situation on one cluster, with the real scheduler, and checks each verdict and root.

use std::process::Command;

use trimtab_testenv::{Binaries, Process, Program};

use super::{
    explain, explain_as, explains, fine, parts,
    situations::{Outcome, Situation, make, misses, survey},
    slow, stuck_objects, stuck_workloads,
};
use crate::support::*;

/// The situations use its API for devices.
const RELEASE: &str = "1.34.3";

fn start_scheduler(t: &Test) -> Process {
    let program = block_on(Binaries::version(RELEASE).path(Program::Scheduler));
    let kubeconfig = t.plane().kubeconfig_for("system:kube-scheduler", &[]);
    let mut command = Command::new(program.expect("the scheduler is installed"));
    command
        .arg("--kubeconfig")
        .arg(kubeconfig.expect("a kubeconfig"));
    command.arg("--secure-port=0").args(PATIENT_LEADER);
    t.plane()
        .spawn("kube-scheduler", &mut command)
        .expect("the scheduler starts")
}

#[test]
#[ignore = "slow: starts a control plane"]
fn slow_each_situation_gets_its_verdict_and_its_root_cause() {
    let t = Test::own_cluster()
        .version(RELEASE)
        .without_binding()
        .start();
    let flags = [
        "--horizontal-pod-autoscaler-sync-period=3s",
        "--node-monitor-grace-period=15s",
        "--node-monitor-period=1s",
        "--pvclaimbinder-sync-period=3s",
    ];
    let manager = t.start_manager(&[&flags[..], &PATIENT_LEADER[..]].concat());
    let scheduler = start_scheduler(&t);
    t.nodes().script("", parts::by_image);
    t.create(widget_definition("example.com"));
    t.kubectl("create clusterrolebinding viewer --clusterrole=view --user=viewer");

    let fine = Vec::from_iter(fine::SITUATIONS);
    let slow = Vec::from_iter(slow::SITUATIONS);
    let stuck = [stuck_workloads::SITUATIONS, stuck_objects::SITUATIONS];
    let stuck: Vec<_> = stuck.into_iter().flatten().collect();
    assert!(fine.len() >= 40 && stuck.len() >= 40);

    a_healthy_cluster_gets_one_line(&t, &fine);
    what_is_slow_is_no_alarm_until_its_time_is_up(&t, &slow);
    what_is_stuck_gets_its_root_cause(&t, &stuck, &fine);
    a_named_object_gets_no_false_all_clear(&t);
    the_view_role_gets_as_far_as_it_can(&t, &stuck, &fine);
    manager.kill();
    scheduler.signal(Signal::Kill);
    a_dead_control_plane_is_a_root_cause(&t);
}

fn a_healthy_cluster_gets_one_line(t: &Test, fine: &[&Situation]) {
    make(t, fine);
    t.create(parts::widget(json!(null)));
    survey(t, t.plane().kubeconfig(), "", |report| {
        let mut misses = misses(fine, report, "fine");
        if report["verdict"] != "fine" {
            misses += &format!("\ncauses: {}", report["causes"]);
        }
        misses
    });
    let ran = explain(t, "-A");
    ran.assert(0, &["Nothing is stuck", "Not judged", "1 Widget"]);
    assert_eq!(ran.out.lines().count(), 1, "{ran:?}");
    explain(t, "widget web").assert(5, &["could not be judged", "[no-evidence, "]);
}

fn what_is_slow_is_no_alarm_until_its_time_is_up(t: &Test, slow: &[&Situation]) {
    make(t, slow);
    let admin = t.plane().kubeconfig();
    survey(t, admin, "--stuck-after=1h", |it| {
        misses(slow, it, "moving")
    });
    // On a busy machine the shortest of the default limits, 30 s, may have passed by now.
    survey(t, admin, "", |report| {
        let is_early = |cause: &&Value| {
            let since = cause.text("/since").parse::<jiff::Timestamp>();
            cause["verdict"] == "stuck" && !since.is_ok_and(|since| since <= ago(30))
        };
        let early = report.items("/causes").iter().filter(is_early);
        early.map(|cause| format!("\n{cause}")).collect()
    });
    let (timed, slow): (Vec<&Situation>, Vec<&Situation>) =
        slow.iter().partition(|it| it.outcome == Outcome::Timed);
    survey(t, admin, "--stuck-after=0s", |report| {
        misses(&timed, report, "stuck") + &misses(&slow, report, "moving")
    });
}

fn what_is_stuck_gets_its_root_cause(t: &Test, stuck: &[&Situation], fine: &[&Situation]) {
    make(t, stuck);
    let report = survey(t, t.plane().kubeconfig(), "", |report| {
        misses(stuck, report, "stuck") + &misses(fine, report, "fine")
    });
    let causes = report.items("/causes").iter();
    let causes = causes.filter(|cause| cause["verdict"] == "stuck");
    assert!(
        causes
            .rev()
            .is_sorted_by_key(|cause| cause.items("/affects").len())
    );
    explain(t, "-A").assert(3, &["root causes", "Holds up: Deployment dead/web, 2 Pods"]);
}

fn a_named_object_gets_no_false_all_clear(t: &Test) {
    for (namespace, line, code, text) in [
        ("dead", "node dead", 3, "Its pods will be evicted in"),
        ("job-failed", "job once", 3, "ended with exit code 7"),
        ("job-running", "job once", 4, "[job-running"),
        ("budget-without-drain", "pdb web", 3, "[budget-allows-none"),
        ("denied", "csr denied", 3, "[request-denied"),
        (
            "no-class",
            "sts db",
            3,
            "By way of Pod db-0, PersistentVolumeClaim",
        ),
    ] {
        explains(&t.in_namespace(namespace), line, code, &[text]);
    }
}

fn the_view_role_gets_as_far_as_it_can(t: &Test, stuck: &[&Situation], fine: &[&Situation]) {
    let viewer = t
        .plane()
        .kubeconfig_for("viewer", &[])
        .expect("a kubeconfig");
    let report = survey(t, &viewer, "", |report| {
        let has = |it: &Situation, verdict| {
            it.finding(report)
                .is_some_and(|it| it["verdict"] == verdict)
        };
        let is_seen = |it: &&Situation| it.outcome == Outcome::Stuck || has(it, "fine");
        let seen: Vec<_> = stuck.iter().copied().filter(is_seen).collect();
        let alarms: Vec<_> = fine.iter().copied().filter(|it| has(it, "stuck")).collect();
        misses(&seen, report, "stuck") + &misses(&alarms, report, "fine")
    });
    report.assert_has(json!({"unlisted": [{"resource": "nodes", "why": "forbidden"}]}));
    explain_as(&viewer, "deploy web -n ready").assert(0, &["is fine"]);
    let texts = ["Could not list", "widgets.example.com: forbidden"];
    explain_as(&viewer, "-n widget-failed").assert(5, &texts);
}

fn a_dead_control_plane_is_a_root_cause(t: &Test) {
    let system = t.in_namespace("kube-system");
    for lease in ["lease/kube-controller-manager", "lease/kube-scheduler"] {
        // This spares the test the two minutes that the Leases would last.
        system.patch(lease, json!({"spec": {"leaseDurationSeconds": 1}}));
    }
    t.create(parts::web());
    t.create(pod("web", "web"));
    let texts = ["[manager-down", "[scheduler-down"];
    explains(t, "deploy/web pod/web", 3, &texts);
    let down = texts.map(|text| json!({"code": text[1..]}));
    survey(t, t.plane().kubeconfig(), "", |report| {
        let is_right = report.has(&json!({"causes": down}));
        if is_right { "" } else { "no outage" }.to_owned()
    });
}
