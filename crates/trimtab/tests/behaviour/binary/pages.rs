//! What the secure port tells of the manager: its flags, its status and its metrics.

use trimtab_testenv::Port;

use super::caller::Caller;
use super::*;

const OPEN: &str = "--authorization-always-allow-paths=/*";

#[test]
#[ignore = "long: starts a control plane"]
fn long_the_port_shows_flags_status_and_metrics_as_upstream_does() {
    let t = Test::own_cluster().version("1.34.3").start();
    let port = Port::reserve().unwrap();
    let manifest = t.plane().dir().join("labels.yaml");
    let labels = "# Jobs\r\n\"job_controller_jobs_finished_total,result\": succeeded,other\r\n";
    std::fs::write(&manifest, format!("\u{feff}{labels}")).unwrap();
    let manager = t.start_manager(&[
        &format!("--secure-port={port}"),
        OPEN,
        "--controllers=deployment,replicaset,job,endpointslice",
        "--feature-gates=ComponentFlagz=true,ComponentStatusz=true",
        "--max-endpoints-per-slice=2",
        "--disabled-metrics=job_controller_job_syncs_total",
        &flag("allow-metric-labels-manifest", &manifest),
    ]);
    let caller = Caller::anonymous(&port);

    the_pages_are_text(&port);
    health_checks_are_counted(&caller);
    the_program_describes_itself(&caller);
    endpoints_are_counted(&t, &caller);
    a_jobs_failures_are_counted_within_the_limits_of_the_flags(&t, &caller);

    if upstream_differs("1.34 cannot behave as a newer release, and shows --master in full") {
        return;
    }
    manager.stop();
    the_pages_follow_the_release(&t, &port);
}

/// Upstream takes one of several separators at random, so that nobody parses its pages.
fn words(page: &str) -> String {
    let words = page.split([':', '=', ' ']).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join(" ")
}

fn the_pages_are_text(port: &Port) {
    let caller = || Caller::anonymous(port).header("accept", "text/plain");
    let flags = words(&caller().wait("/flagz", 200, "\nkube-controller-manager flags\nWarning: "));
    for line in [
        "\ncontrollers [deployment,replicaset,job,endpointslice]\n",
        "\nmax-endpoints-per-slice 2\n",
        "\nnode-startup-grace-period 1m0s\n",
        "\nnode-eviction-rate 0.1\n",
    ] {
        assert!(flags.contains(line), "{line} in {flags}");
    }
    let status = words(&caller().wait("/statusz", 200, "\nkube-controller-manager statusz\n"));
    for line in ["\n\nStarted ", "\nUp 0 hr ", "\nEmulation version 1.34\n"] {
        assert!(status.contains(line), "{line} in {status}");
    }
    let json = Caller::anonymous(port).header("accept", "application/json");
    json.wait("/statusz", 406, "must be: text/plain");
}

/// Waits until the metrics have each sample, and gives them.
#[track_caller]
fn wait_samples(caller: &Caller, samples: &[&str]) -> String {
    let mut metrics = String::new();
    poll(&format!("/metrics has {samples:#?}"), PATIENCE, &mut || {
        metrics = caller.get("/metrics")?.1;
        let has = |sample: &str| {
            let mut values = metrics.lines().filter_map(|it| it.strip_prefix(sample));
            values.any(|rest| matches!(rest, "" | ".0"))
        };
        let Some(missing) = samples.iter().find(|sample| !has(sample)) else {
            return Ok(());
        };
        let name = missing.split(['{', ' ']).next().unwrap_or_default();
        let found: Vec<_> = metrics.lines().filter(|it| it.starts_with(name)).collect();
        Err(format!("not {missing}, but {found:#?}"))
    });
    metrics
}

fn health_checks_are_counted(caller: &Caller) {
    caller.wait("/healthz", 200, "ok");
    let slis = caller.wait("/metrics/slis", 200, "\nprocess_start_time_seconds ");
    for series in [
        "\nkubernetes_healthcheck{",
        "\nkubernetes_healthchecks_total{",
    ] {
        assert!(slis.contains(&format!("{series}name=\"")), "{slis}");
    }
    assert!(
        slis.contains(r#"",status="success",type="healthz"} "#),
        "{slis}"
    );
    assert!(!slis.contains("workqueue"), "{slis}");
}

fn the_program_describes_itself(caller: &Caller) {
    let metrics = wait_samples(
        caller,
        &[
            r#"kubernetes_feature_enabled{name="ComponentFlagz",stage="ALPHA"} 1"#,
            r#"kubernetes_feature_enabled{name="CoordinatedLeaderElection",stage="BETA"} 0"#,
            r#"kubernetes_feature_enabled{name="JobPodReplacementPolicy",stage=""} 1"#,
            "disabled_metrics_total 1",
        ],
    );
    for part in [
        "\nkubernetes_build_info{build_date=",
        r#"major="1",minor="34",platform=""#,
        r#"registered_metrics_total{deprecated_version="",stability_level="BETA"} "#,
        "\nhidden_metrics_total ",
    ] {
        assert!(metrics.contains(part), "{part}");
    }
}

fn endpoints_are_counted(t: &Test, caller: &Caller) {
    let samples = |all: &[&str]| {
        let named = |it| format!("endpoint_slice_controller_{it}");
        let all: Vec<_> = all.iter().map(named).collect();
        wait_samples(caller, &all.iter().map(String::as_str).collect::<Vec<_>>());
    };
    t.create(deployment("web", 3));
    t.wait_ready_pods(3);
    t.create(service("web").with(json!({"spec": {"trafficDistribution": "PreferClose"}})));
    samples(&[
        "endpoints_desired 3",
        "num_endpoint_slices 2",
        "desired_endpoint_slices 2",
        "endpoints_added_per_sync_sum 3",
        r#"services_count_by_traffic_distribution{traffic_distribution="PreferClose"} 1"#,
    ]);

    t.scale("deployment/web", 2);
    samples(&["endpoints_desired 2", "desired_endpoint_slices 1"]);
    samples(&["endpoints_removed_per_sync_sum 1"]);

    t.delete("service/web");
    samples(&["endpoints_desired 0", "num_endpoint_slices 0"]);
}

fn a_jobs_failures_are_counted_within_the_limits_of_the_flags(t: &Test, caller: &Caller) {
    let t = t.another_namespace();
    t.script(|_| PodState::Exited(3));
    let rule = json!({"action": "FailJob", "onExitCodes": {"operator": "In", "values": [3]}});
    t.create(job("work").with(json!({"spec": {"podFailurePolicy": {"rules": [rule]}}})));
    t.wait_condition("job/work", "Failed", "True", "PodFailurePolicy");

    let metrics = wait_samples(
        caller,
        &[
            r#"job_controller_pod_failures_handled_by_failure_policy_total{action="FailJob"} 1"#,
            r#"job_controller_terminated_pods_tracking_finalizer_total{event="add"} 1"#,
            r#"job_controller_terminated_pods_tracking_finalizer_total{event="delete"} 1"#,
        ],
    );
    assert!(!metrics.contains("job_controller_job_syncs_total"));
    caller.wait("/metrics", 200, r#"result="unexpected""#);
}

fn the_pages_follow_the_release(t: &Test, port: &Port) {
    let caller = Caller::anonymous(port);
    let port_flag = format!("--secure-port={port}");
    let usual = [port_flag.as_str(), OPEN, "--controllers=job"];
    let manager = t.start_manager(&usual);
    let running = r#"{manager="kube-controller-manager",name="job-controller"} 1"#;
    wait_samples(&caller, &[&format!("running_managed_controllers{running}")]);
    for page in ["/flagz", "/statusz"] {
        caller.wait(page, 404, "");
    }
    manager.stop();

    let config = block_on(trimtab_runtime::Config::from_kubeconfig(
        t.plane().kubeconfig(),
    ));
    let server = config.expect("it is readable").server();
    let master = format!("--master={}", server.replace("//", "//ann:secret@"));
    t.start_manager(&[&usual[..], &["--emulated-version=1.37", &master]].concat());
    let accepted = "application/json;g=config.k8s.io;v=v1beta1;as=Flagz";
    let json = Caller::anonymous(port).header("accept", accepted);
    let flags: Value = serde_json::from_str(&json.wait("/flagz", 200, "{")).expect("it is JSON");
    assert_eq!(flags["kind"], "Flagz");
    assert_eq!(flags["flags"]["controllers"], "[job]");
    assert!(flags.text("/flags/master").starts_with("[redacted]@"));
    caller.wait("/statusz", 200, "\nEmulation version: 1.37\n");
}
