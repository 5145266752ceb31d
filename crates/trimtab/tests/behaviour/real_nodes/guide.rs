//! docs/migration.md, word for word: each of its shell blocks runs on the node, in order.

use std::collections::VecDeque;
use std::process::Command;

use super::apps::*;
use super::cluster::{Kubeadm, must};
use super::swap::create_workloads;
use crate::support::workspace::workspace;
use crate::support::*;

/// Somebody who follows the page.
struct Reader<'a> {
    cluster: &'a Kubeadm,
    /// The shell blocks that are still to come.
    blocks: VecDeque<String>,
}

impl<'a> Reader<'a> {
    fn new(cluster: &'a Kubeadm) -> Self {
        let page = std::fs::read_to_string(workspace().join("docs/migration.md"))
            .expect("the page is there");
        let fenced = page.split("```").skip(1).step_by(2);
        let blocks = fenced.filter_map(|block| block.strip_prefix("sh\n"));
        Self {
            cluster,
            blocks: blocks.map(String::from).collect(),
        }
    }

    /// The next block, which must hold this text.
    #[track_caller]
    fn next(&mut self, text: &str) -> String {
        let block = self.blocks.pop_front().unwrap_or_default();
        assert!(block.contains(text), "expected {text:?} in:\n{block}");
        block
    }

    /// Runs the next block, which must hold `text`, and checks that it prints `expected`.
    #[track_caller]
    fn run(&mut self, text: &str, expected: &str) {
        let block = self.next(text);
        let output = self.cluster.run(&block);
        assert!(output.contains(expected), "{block}printed:\n{output}");
    }

    /// As `run`, for a block that only reads, and is right once the cluster has settled.
    #[track_caller]
    fn look(&mut self, text: &str, expected: &str) {
        let block = self.next(text);
        self.cluster
            .system
            .until(&block, || match self.cluster.control_plane.run(&block) {
                Ok(output) if output.contains(expected) => Ok(()),
                Ok(output) => Err(output),
                Err(error) => Err(error.to_string()),
            });
    }

    /// As `run`, for a block that restarts the static pod as this manager.
    #[track_caller]
    fn restart_as(&mut self, manager: Which, text: &str) {
        let former = self.cluster.leader();
        self.run(text, "");
        self.cluster.wait_leader(manager, &former);
    }
}

#[test]
#[ignore = "long: waits for the Lease three times on a real node"]
fn long_the_migration_guide_works_word_for_word() {
    let cluster = Kubeadm::start(Which::Upstream, 0);
    let settled = cluster.system.another_namespace();
    create_workloads(&settled);
    let containers = container_ids(&wait_release(&settled, 1, 5));
    let mut reader = Reader::new(&cluster);
    let assert_all_is_well = || {
        let t = settled.another_namespace();
        t.create(deployment("new", 1).with(serving(1, OPEN)));
        t.wait_status("deployment/new", json!({"availableReplicas": 1}));
        assert_eq!(container_ids(&settled.list("pods")), containers);
    };

    bring_the_files(&mut reader);
    reader.run("trimtab check", "\nGo.");
    reader.look("trimtab plan", "Nothing to do");

    reader.restart_as(Which::Upstream, "-deployment,-replicaset");
    reader.run("beside-upstream.yaml", "\nGo.");
    reader.look("get lease trimtab", "deployment");
    assert_all_is_well();
    reader.restart_as(Which::Upstream, "rm ");
    cluster.system.wait_gone("pod/trimtab-cp");

    reader.restart_as(Which::Trimtab, "kubectl patch");
    reader.look("logs", "Became the leader");
    assert_all_is_well();

    let patched = static_pod(&cluster);
    reader.run("kubeadm init phase", "Applied patch");
    assert_eq!(static_pod(&cluster), patched);

    reader.restart_as(Which::Upstream, "cp upstream.yaml");
    assert_all_is_well();
    assert!(reader.blocks.is_empty(), "not run: {:?}", reader.blocks);
}

/// The first block is for the machine that has the checkout. Here the binary is built already, and
/// the node has no SSH server.
fn bring_the_files(reader: &mut Reader) {
    reader.next("tools/dist.sh\nscp -r dist root@NODE:\n");
    let folder = tempfile::tempdir().expect("a folder is made");
    let script = r#""$0"/tools/dist.sh --binary "$1" --output dist && tar -cf dist.tar dist"#;
    let made = Command::new("sh")
        .args(["-c", script])
        .args([workspace(), trimtab_binary()])
        .current_dir(&folder)
        .output()
        .expect("sh runs");
    assert!(made.status.success(), "{made:?}");
    let archive = folder.path().join("dist.tar");
    must(
        reader
            .cluster
            .machines
            .copy_in(&archive, "/usr/local/dist.tar"),
    );
    reader
        .cluster
        .run("tar -xf /usr/local/dist.tar --no-same-owner; rm /usr/local/bin/trimtab");

    reader.run("images import", "trimtab-image.tar: OK");
}

/// The spec in the manifest, however that is laid out.
fn static_pod(cluster: &Kubeadm) -> Value {
    let json = cluster.run(
        "kubectl create --dry-run=client --output=json \
         --filename=/etc/kubernetes/manifests/kube-controller-manager.yaml",
    );
    let pod: Value = serde_json::from_str(&json).expect("kubectl prints JSON");
    pod["spec"].clone()
}
