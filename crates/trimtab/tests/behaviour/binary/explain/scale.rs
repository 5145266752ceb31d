//! Times a survey of a large cluster. docs/explain.md has the command.

use std::{process::Command, time::Instant};

use super::{super::run, parts};
use crate::support::*;

const REPLICAS: i64 = 20;

#[test]
#[ignore = "long: makes 10,000 pods"]
fn long_a_large_cluster_is_surveyed() {
    let pods = std::env::var("TRIMTAB_TEST_PODS").map_or(10_000, |it| it.parse().unwrap());
    let cluster = Test::own_cluster().nodes(100);
    let t = cluster.heartbeat(Duration::from_secs(10)).start();
    t.start_manager(&["--controllers=*,-nodelifecycle"]);
    t.nodes().script("", parts::by_image);
    // Every tenth Deployment crashes.
    let names = (0..pods / REPLICAS).map(|index| (format!("web-{index}"), index % 10 == 0));
    let names: Vec<_> = names.collect();
    for batch in names.chunks(10) {
        for (name, crashes) in batch {
            let image = if *crashes { "crash" } else { "app:1" };
            t.create(parts::running(deployment(name, REPLICAS), image));
            t.create(service(name));
        }
        for (name, crashes) in batch {
            let ready = if *crashes { 0 } else { REPLICAS };
            let status = json!({"replicas": REPLICAS, "availableReplicas": ready});
            t.wait_status(&format!("deployment/{name}"), status);
        }
    }
    t.wait_quiet();

    let causes = format!("for {} root cause", names.len().div_ceil(10));
    for (words, text) in [
        (["-A", "-otext"], &*causes),
        (["deploy", "web-0"], "(and 19 more)"),
    ] {
        let mut command = Command::new(trimtab_binary());
        command.args(["explain", "-n", &t.namespace]).args(words);
        let start = Instant::now();
        let ran = run(command.env("KUBECONFIG", t.plane().kubeconfig()));
        println!(
            "{pods} pods, {words:?}: {:.1?} {}",
            start.elapsed(),
            ran.err
        );
        ran.assert(3, &[text]);
    }
}
