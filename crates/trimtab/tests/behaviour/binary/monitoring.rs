//! The files in `deploy/` for Prometheus and Grafana, on a real Prometheus.

use std::path::PathBuf;

use trimtab_testenv::{Port, Process};

use super::*;

fn deployed(file: &str) -> PathBuf {
    workspace::workspace().join("deploy").join(file)
}

fn read(file: &str) -> String {
    std::fs::read_to_string(deployed(file)).expect("the file is in deploy/")
}

fn promtool(arguments: &[&str]) -> Ran {
    let is_installed = Command::new("promtool").arg("--version").output().is_ok();
    assert!(
        is_installed,
        "prometheus and promtool must be on PATH; .ci/run installs them"
    );
    run(Command::new("promtool")
        .args(arguments)
        .current_dir(deployed("")))
}

/// Starts Prometheus with the example's configuration, pointed at the manager's port.
fn start_prometheus(t: &Test, manager: &Port, own: &Port) -> Process {
    let folder = t.plane().dir();
    let token = t
        .in_namespace("kube-system")
        .kubectl("create token trimtab-scraper");
    std::fs::write(folder.join("token"), token).expect("the token is written");
    let config = read("prometheus.yaml")
        .replace("/var/run/secrets/kubernetes.io/serviceaccount/", "")
        .replace("10257", &manager.to_string())
        .replace("30s", "1s");
    std::fs::write(folder.join("prometheus.yaml"), config).expect("the file is written");
    std::fs::copy(deployed("alerts.yaml"), folder.join("alerts.yaml")).expect("it is copied");
    let mut command = Command::new("prometheus");
    command
        .arg(flag("config.file", folder.join("prometheus.yaml")))
        .arg(flag("storage.tsdb.path", folder.join("tsdb")))
        .arg(format!("--web.listen-address=127.0.0.1:{own}"));
    t.plane()
        .spawn("prometheus", &mut command)
        .expect("Prometheus starts")
}

/// The dashboard's queries, and the series that the alerts select.
fn queries() -> Vec<String> {
    let dashboard: Value = serde_json::from_str(&read("dashboard.json")).expect("it is JSON");
    let mut queries = Vec::new();
    for panel in dashboard["panels"].as_array().expect("it has panels") {
        let query = panel.text("/targets/0/expr").trim_end_matches(" > 0");
        let query = query.replace("$job", "kube-controller-manager");
        queries.push(query.replace("$__rate_interval", "1m"));
    }
    for before in read("alerts.yaml").rsplit("{job=").skip(1) {
        let name = before
            .rsplit(|c: char| !c.is_alphanumeric() && c != '_')
            .next();
        queries.extend(name.map(str::to_owned));
    }
    queries
}

#[test]
#[ignore = "slow: starts a control plane and Prometheus"]
fn slow_the_alerts_pass_their_tests_and_every_query_finds_data() {
    if upstream_differs("it lacks trimtab's own metrics") {
        return;
    }
    promtool(&["test", "rules", "alerts.test.yaml"]).assert(0, &["SUCCESS"]);

    let t = Test::own_cluster().nodes(1).start();
    let rbac = deployed("scrape-rbac.yaml");
    t.in_namespace("kube-system")
        .kubectl(&format!("apply -f {}", rbac.display()));
    let manager_port = Port::reserve().unwrap();
    let kubeconfig = t.plane().manager_kubeconfig();
    // The manager's own user may create no ReplicaSet.
    t.start_manager(&[
        &format!("--secure-port={manager_port}"),
        &flag("authentication-kubeconfig", kubeconfig),
        &flag("authorization-kubeconfig", kubeconfig),
        "--use-service-account-credentials=false",
        "--controllers=deployment",
        "--leader-elect=true",
    ]);
    t.create(deployment("web", 1));
    let port = Port::reserve().unwrap();
    let _prometheus = start_prometheus(&t, &manager_port, &port);

    let url = format!("http://127.0.0.1:{port}");
    for query in queries() {
        t.until(&query, || {
            let answer = promtool(&["query", "instant", &url, &query]);
            if answer.out.contains(" => ") {
                Ok(())
            } else {
                Err(answer.err)
            }
        });
    }
}
