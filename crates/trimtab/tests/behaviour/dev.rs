//! `trimtab dev`, as a user runs it.

use std::path::Path;
use std::process::Command;

use trimtab_testenv::{Client, Patch, Port, Process};

use crate::support::*;

struct Dev {
    process: Process,
    _dir: tempfile::TempDir,
}

impl Dev {
    /// `manifest` is offered as the file app.yaml.
    fn start(arguments: &[&str], manifest: &str) -> Self {
        let dir = tempfile::tempdir().expect("a folder is made");
        std::fs::write(dir.path().join("app.yaml"), manifest).expect("the manifest is written");
        let manager = if Which::under_test() == Which::Upstream {
            "--manager=go"
        } else {
            "--manager=trimtab"
        };
        let mut command = Command::new(env!("CARGO_BIN_EXE_trimtab"));
        command
            .current_dir(dir.path())
            .args(["dev", manager])
            .args(arguments);
        Self {
            process: Process::spawn(&mut command, dir.path().join("dev.log"))
                .expect("trimtab starts"),
            _dir: dir,
        }
    }

    fn output(&self) -> String {
        self.process.log_tail(1000)
    }

    #[track_caller]
    fn assert_exit(&self, code: i32, texts: &[&str]) {
        let status = block_on(self.process.wait(PATIENCE * 3)).expect("trimtab dev exits");
        let output = self.output();
        assert!(
            status.code() == Some(code) && texts.iter().all(|text| output.contains(text)),
            "{status}\n{output}"
        );
    }

    #[track_caller]
    fn wait_output(&self, text: &str) {
        poll(text, PATIENCE * 2, &mut || {
            if self.output().contains(text) {
                Ok(())
            } else {
                Err(self.output())
            }
        });
    }
}

#[test]
#[ignore = "long: starts a control plane"]
fn long_without_a_file_it_shows_a_rolling_update_and_ctrl_c_leaves_nothing_behind() {
    Test::with_room_for_a_cluster(|| {
        let dev = Dev::start(&["--nodes", "2"], "");
        dev.wait_output("deployment/web  4/4 available  nginx:1.28");
        dev.wait_output("deployment/web  4/4 available  nginx:1.29");

        let output = dev.output();
        let kubeconfig = output
            .lines()
            .find_map(|line| line.trim().strip_prefix("export KUBECONFIG="))
            .unwrap();
        let client = block_on(Client::from_kubeconfig(Path::new(kubeconfig))).unwrap();
        assert_eq!(block_on(client.list("/api/v1/nodes")).unwrap().len(), 2);
        assert!(!output.contains('\x1b'), "{output}");
        // The node's address is one that the guard refuses, and that without it would lead to a port
        // of our own.
        let port = Port::reserve().unwrap();
        let status = json!({"status": {
            "addresses": [{"type": "InternalIP", "address": "0.0.0.0"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": port.number()}},
        }});
        block_on(client.patch("/api/v1/nodes/node-0/status", Patch::Merge, &status)).unwrap();
        let pods = "/api/v1/namespaces/default/pods";
        let logged = pod("logged", "other").with(json!({"spec": {"nodeName": "node-0"}}));
        block_on(client.create(pods, &logged)).unwrap();
        let logs = format!("{pods}/logged/log");
        let refusal = block_on(client.get(&logs)).unwrap_err().to_string();
        assert!(refusal.contains("This cluster is simulated"), "{refusal}");

        dev.process.signal(Signal::Interrupt);
        dev.assert_exit(0, &[]);
        assert!(!Path::new(kubeconfig).exists());
        assert_eq!(
            block_on(client.list("/api/v1/nodes")).unwrap_err().code(),
            None
        );
    });
}

#[test]
#[ignore = "long: starts a control plane"]
fn long_once_succeeds_when_everything_in_the_files_is_ready() {
    let shop = json!({"metadata": {"namespace": "shop"}});
    let claim = json!({"metadata": {"name": "data"}, "spec": {
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "1Gi"}},
    }});
    let one_in_each_zone = json!({"podAntiAffinity": {
        "requiredDuringSchedulingIgnoredDuringExecution": [{
            "topologyKey": "topology.kubernetes.io/zone",
            "labelSelector": {"matchLabels": {"app": "db"}},
        }],
    }});
    let zone = json!({"topology.kubernetes.io/region": "dev"});
    let items = [
        stateful_set("db", 3).with(json!({"spec": {
            "volumeClaimTemplates": [claim],
            "template": {"spec": {"affinity": one_in_each_zone, "nodeSelector": zone}},
        }})),
        object("v1", "Namespace", "shop"),
        pod("bare", "bare").with(shop.clone()),
        deployment("web", 2).with(shop),
    ];
    let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
    let manifest = format!(
        "\u{feff}# a shop\r\n{list}\r\n---\r\n{}\r\n",
        replica_set("cache", 1)
    );
    Test::with_room_for_a_cluster(|| {
        let lines = [
            "pod/bare -n shop  Ready",
            "deployment/web -n shop  2/2 available",
            "All 4 workload(s) are ready",
        ];
        Dev::start(&["--once", "-f", "app.yaml"], &manifest).assert_exit(0, &lines);
    });
}

#[test]
#[ignore = "slow: starts a control plane"]
fn slow_once_fails_and_says_what_is_stuck() {
    let picky = pod("picky", "web").with(json!({"spec": {"nodeSelector": {"disk": "ssd"}}}));
    // The bare pod comes first: it is admitted only once the manager works, however slow the
    // machine is.
    let refused = deployment("web", 1)
        .with(json!({"spec": {"template": {"spec": {"serviceAccountName": "missing"}}}}));
    Test::with_room_for_a_cluster(|| {
        let causes = [
            "Not ready after 25s",
            "pod/picky  Pending",
            "node affinity/selector",
            r#""missing" not found"#,
        ];
        Dev::start(
            &["--once", "--timeout=25s", "-f", "app.yaml"],
            &format!("{picky}{refused}"),
        )
        .assert_exit(1, &causes);
    });
}

#[test]
#[ignore = "slow: starts a control plane"]
fn slow_a_bad_manifest_is_named_with_its_field() {
    Dev::start(&["-f", "absent.yaml"], "").assert_exit(1, &["cannot read absent.yaml"]);
    Dev::start(&["-f", "app.yaml"], "# nothing").assert_exit(1, &["app.yaml holds no objects"]);
    Dev::start(&["-f", "app.yaml"], "kind: Pod\napiVersion: v1")
        .assert_exit(1, &["app.yaml: metadata.name is missing"]);

    let misspelt = deployment("web", 1)
        .with(json!({"spec": {"replica": 2}}))
        .to_string();
    Test::with_room_for_a_cluster(|| {
        Dev::start(&["-f", "app.yaml"], &misspelt)
            .assert_exit(1, &["app.yaml: Deployment web", "spec.replica"]);
    });
}

#[test]
#[ignore = "shared: reads Kubernetes' own manifests from the folder in TRIMTAB_SHARED"]
fn shared_guestbook_becomes_ready() {
    let guestbook = shared_file("manifests/guestbook-all-in-one.yaml")
        .canonicalize()
        .unwrap();
    Test::with_room_for_a_cluster(|| {
        let dev = Dev::start(&["--once", "-f", guestbook.to_str().unwrap()], "");
        dev.assert_exit(
            0,
            &[
                "deployment/frontend  3/3 available",
                "All 3 workload(s) are ready",
            ],
        );
    });
}
