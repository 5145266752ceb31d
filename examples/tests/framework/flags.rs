//! The standard flags, on the `policy` example as a process.

use std::{process::Command, time::Duration};

use trimtab_testenv::{Port, Process};

use crate::support::*;

const PROGRAM: &str = env!("CARGO_BIN_EXE_policy");

fn policy() -> Command {
    let mut command = Command::new(PROGRAM);
    command.env_remove("RUST_LOG");
    command
}

async fn get(port: &Port, path: &str) -> Result<String, kube::Error> {
    let config = kube::Config::new(format!("http://127.0.0.1:{port}").parse().unwrap());
    let request = http::Request::get(path).body(Vec::new()).unwrap();
    kube::Client::try_from(config)?.request_text(request).await
}

fn json_lines(process: &Process) -> Vec<Value> {
    let log = std::fs::read_to_string(process.log_path()).unwrap();
    assert!(!log.contains("PRIVATE KEY") && !log.contains("LS0tLS1CRUdJTi"));
    let whole = log.split_inclusive('\n').filter(|it| it.ends_with('\n'));
    whole
        .map(|it| serde_json::from_str(it).expect(it))
        .collect()
}

#[test]
fn a_standby_serves_the_webhook_under_the_role_that_the_program_prints() {
    test(async |t| {
        let home = &t.namespace;
        let [leader_probes, standby_probes, metrics, webhook] =
            [(); 4].map(|()| Port::reserve().unwrap());
        let common = [
            format!("--home={home}"),
            format!("--namespaces={home}"),
            format!("--url=https://127.0.0.1:{webhook}"),
            format!("--leader-election-namespace={home}"),
            "--leader-elect".into(),
            "--zap-encoder=json".into(),
            "--log-level=trace".into(),
        ];
        let printed = policy().args(&common).arg("--print-manifests").output();
        let manifests: Value = serde_json::from_slice(&printed.unwrap().stdout).unwrap();
        let manifests = manifests["items"].as_array().unwrap();
        for manifest in manifests {
            t.plane.client().apply(manifest).await.unwrap();
        }

        let account = format!("system:serviceaccount:{home}:policy");
        let kubeconfig = t.plane.kubeconfig_for(&account, &[]).unwrap();
        let start = |flags: &[String]| {
            let mut command = policy();
            command.args(&common).args(flags);
            command.arg("--kubeconfig").arg(&kubeconfig);
            t.plane.spawn("policy", &mut command).unwrap()
        };
        let leader = start(&[
            format!("--health-probe-bind-address=127.0.0.1:{leader_probes}"),
            "--webhook-bind-address=127.0.0.1:0".into(),
        ]);
        t.wait("lease/policy", |_| true).await;
        let standby = start(&[
            format!("--health-probe-bind-address=127.0.0.1:{standby_probes}"),
            format!("--metrics-bind-address=127.0.0.1:{metrics}"),
            format!("--webhook-bind-address=127.0.0.1:{webhook}"),
        ]);
        for (port, path) in [
            (&leader_probes, "/readyz"),
            (&standby_probes, "/readyz"),
            (&metrics, "/metrics"),
        ] {
            eventually(path).until(|| get(port, path), |_| true).await;
        }

        let create = || async {
            let mut kubectl = t.plane.kubectl().await?;
            kubectl.args(["create", "cm", "a", "-n", home, "--dry-run=server"]);
            let output = kubectl.arg("--from-literal=password=1").output().unwrap();
            let said = String::from_utf8_lossy(&output.stderr).into_owned();
            Ok::<_, trimtab_testenv::Error>(said)
        };
        let refusal = r#"ConfigMap "a" is invalid: data[password]: Forbidden: it belongs in"#;
        let is_refused = |said: &String| said.contains(refusal);
        eventually(refusal).until(create, is_refused).await;
        t.apply(t.map("allowed", "1")).await;

        // As `kubectl replace` does, this wipes the caBundle.
        let path = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/policy";
        let wipe = json!({"webhooks": manifests.last().unwrap()["webhooks"]});
        let client = t.plane.client();
        client.patch(path, Patch::Merge, &wipe).await.unwrap();
        let has_bundle = |it: &Value| it["webhooks"][0]["clientConfig"]["caBundle"].is_string();
        let injected = eventually("the CA is injected again");
        injected.until(|| client.get(path), has_bundle).await;
        eventually(refusal).until(create, is_refused).await;

        client.delete(path, &json!({})).await.unwrap();
        for process in [leader, standby] {
            let lines = json_lines(&process);
            let first = lines.iter().find(|it| it["message"] == "Starting").unwrap();
            assert_eq!(first["server"], t.plane.url());
        }
    });
}

#[test]
fn a_start_names_its_cluster_and_no_credential_and_a_failure_names_its_cause() {
    test(async |t| {
        let server = t.plane.url().replace("//", "//admin:url-secret@");
        let kubeconfig = json!({
            "current-context": "missing",
            "contexts": [{"name": "staging", "context": {"cluster": "c", "user": "ann"}}],
            "clusters": [{"name": "c", "cluster": {"server": server}}],
            "users": [{"name": "ann", "user": {"token": "token-secret"}}],
        });
        let file = t.plane.dir().join("flags.kubeconfig");
        std::fs::write(&file, kubeconfig.to_string()).unwrap();
        let mut command = policy();
        command.arg("--kubeconfig").arg(&file).args([
            "--context=staging",
            "--log-format=json",
            "--health-probe-bind-address=0",
            "--webhook-bind-address=127.0.0.1:0",
            "--webhook-cert-path=/missing",
        ]);
        let process = t.plane.spawn("policy", &mut command).unwrap();
        let status = process.wait(Duration::from_secs(60)).await.unwrap();

        assert_eq!(status.code(), Some(1));
        let lines = json_lines(&process);
        let first = lines.iter().find(|it| it["message"] == "Starting").unwrap();
        let named = ["server", "context", "user"].map(|field| first[field].as_str().unwrap());
        assert_eq!(named, [t.plane.url(), "staging", "ann"]);
        let failure = lines.last().unwrap()["err"].as_str().unwrap();
        assert!(
            failure.contains("cannot read /missing/tls.crt"),
            "{failure}"
        );
        assert!(!json!(lines).to_string().contains("-secret"));
    });
}

#[test]
fn help_lists_the_programs_own_flags_and_the_standard_ones() {
    let help = policy().arg("--help").output().unwrap().stdout;
    let help = String::from_utf8(help).unwrap();
    for flag in ["--forbidden-key", "--leader-elect", "--webhook-cert-path"] {
        assert!(help.contains(flag), "{help}");
    }
}
