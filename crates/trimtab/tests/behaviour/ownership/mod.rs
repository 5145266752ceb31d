mod garbage;
mod namespace;
mod outages;

use crate::support::*;

const HOLD: &str = "test.trimtab.dev/hold";

/// A ConfigMap that each of `owners` owns, and whose foreground deletion it blocks.
fn owned(name: &str, owners: &[&Value]) -> Value {
    let references: Vec<_> = owners
        .iter()
        .map(|it| it.owner_reference().with(json!({"controller": null})))
        .collect();
    object("v1", "ConfigMap", name).with(json!({"metadata": {"ownerReferences": references}}))
}

fn held(object: Value) -> Value {
    object.with(json!({"metadata": {"finalizers": [HOLD]}}))
}

fn release(t: &Test, target: &str) {
    t.patch(target, json!({"metadata": {"finalizers": null}}));
}

/// Shows that the collector has seen every ConfigMap so far, and has acted on them.
fn collector_has_run(t: &Test) {
    let gone = object("v1", "ConfigMap", "gone").with(json!({"metadata": {"uid": "gone"}}));
    t.create(owned("marker", &[&gone]));
    t.wait_gone("configmap/marker");
    t.wait_quiet();
}
