//! The small examples, as processes.

use std::{process::Command, time::Duration};

use trimtab_testenv::{Port, Process, Signal};

use crate::support::*;

fn start(t: &Test, program: &str, args: &[&str]) -> Process {
    t.plane
        .spawn(
            "example",
            Command::new(program)
                .args(args)
                .env("KUBECONFIG", t.plane.kubeconfig()),
        )
        .unwrap()
}

#[test]
fn the_minimal_controller_reconciles_and_stops_on_sigterm() {
    test(async |t| {
        let process = start(&t, env!("CARGO_BIN_EXE_minimal"), &[]);
        t.apply(t.map("prices", "1")).await;
        t.patch(
            "cm/prices",
            json!({"metadata": {"labels": {"example.com/count": "true"}}, "data": {"b": "2"}}),
        )
        .await;
        t.wait("cm/prices", |map| {
            map["metadata"]["annotations"]["example.com/keys"] == "2"
        })
        .await;

        process.signal(Signal::Terminate);
        assert!(
            process
                .wait(Duration::from_secs(60))
                .await
                .unwrap()
                .success()
        );
        assert!(include_str!("../../src/bin/minimal.rs").lines().count() < 40);
    });
}

#[test]
fn an_outside_event_brings_a_reconcile() {
    test(async |t| {
        let t = Test {
            namespace: "default".into(),
            ..t
        };
        let port = Port::reserve().unwrap();
        let address = format!("127.0.0.1:{port}");
        let file = t.plane.dir().join("motd.txt");
        std::fs::write(&file, "old").unwrap();
        let _process = start(
            &t,
            env!("CARGO_BIN_EXE_channel"),
            &[&address, file.to_str().unwrap()],
        );
        t.apply(t.map("motd", "")).await;
        t.wait("cm/motd", |map| map["data"]["content"] == "old")
            .await;

        let bell = kube::Client::try_from(kube::Config::new(
            format!("http://{address}").parse().unwrap(),
        ))
        .unwrap();
        // The first change might be picked up by the reconcile that follows the example's own
        // write.
        for content in ["new", "newer", "newest"] {
            std::fs::write(&file, content).unwrap();
            bell.request_text(http::Request::post("/ring").body(Vec::new()).unwrap())
                .await
                .unwrap();
            t.wait("cm/motd", |map| map["data"]["content"] == content)
                .await;
        }
    });
}

#[test]
fn the_website_program_prints_its_crd_and_webhooks() {
    let program = Command::new(env!("CARGO_BIN_EXE_website"))
        .args(["manifests", "https://127.0.0.1:1", "/dev/null"])
        .output();
    let yaml = String::from_utf8(program.unwrap().stdout).unwrap();
    let documents: Vec<_> = yaml.split("---\n").collect();
    assert!(documents[0].contains("strategy: Webhook\n"), "{yaml}");
    assert!(documents[2].contains("kind: ValidatingWebhookConfiguration\n"));
}
