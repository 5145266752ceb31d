use serde_json::json;
use trimtab_api::{Raw, Str, status::Status};
use trimtab_runtime::plan::{Answer, Live, Outcome};

use super::*;
use crate::testing::{DELETED, NOW, TestObject, UID, writes_of};

const WIDGET: Kind = Kind::namespaced("example.com/v1", "Widget", "widgets");

fn terminating() -> TestObject {
    TestObject::new("test")
        .with(DELETED, Some(NOW.plus_seconds(-60)))
        .with(FINALIZERS, vec![FINALIZER.into()].into())
}

fn answer(draft: &TestObject) -> Answer {
    Ok(vec![Live::new(Raw::Protobuf(&draft.0)).unwrap()]).into()
}

/// The plan for a namespace that the cache has as being deleted, and that holds one Widget.
fn planned(
    live: &TestObject,
    verbs: &[&str],
    outcome: Option<Outcome>,
    memory: &mut Memory,
) -> Plan {
    let widgets = json!({
        "resource": "widgets",
        "responseKind": {"kind": "Widget"},
        "scope": "Namespaced",
        "verbs": verbs,
    });
    let group = json!({
        "metadata": {"name": "example.com"},
        "versions": [{"version": "v1", "resources": [widgets]}],
    });
    let document = json!({"kind": "APIGroupDiscoveryList", "items": [group]}).to_string();
    let catalog = Catalog::from_documents([document.as_bytes()]).unwrap();
    let mut plan = Plan::at(NOW)
        .answering(
            Read::get(Namespace::KIND, terminating().meta().key()).format(Format::Protobuf),
            answer(live),
        )
        .answering(Read::discovery(), Ok(Vec::new()).into())
        .answering(
            Read::list(WIDGET, &Str::new("test")),
            answer(&TestObject::new("one")),
        );
    if let Some(outcome) = outcome {
        plan = plan.following(vec![outcome]);
    }
    let snapshot = Snapshot {
        namespace: terminating().view(),
        catalog: Some(Arc::new(catalog)),
        pods_go_first: true,
    };
    decide(&snapshot, Duration::ZERO, memory, &mut plan);
    plan
}

#[test]
fn content_goes_only_if_the_server_confirms_that_this_namespace_is_being_deleted() {
    for (live, expected) in [
        (terminating(), "delete one"),
        (terminating().with(UID, "successor".into()), ""),
        (terminating().with(DELETED, None), ""),
    ] {
        let plan = planned(&live, &["list", "delete"], None, &mut Memory::default());
        assert_eq!(writes_of(&plan).join(", "), expected);
        assert!(plan.wake().is_some());
    }
}

#[test]
fn a_kind_whose_server_lacks_deletecollection_is_deleted_one_by_one() {
    let listable = &["list", "delete", "deletecollection"][..];
    for (verbs, code, expected) in [
        (listable, 405, "delete one"),
        (listable, 404, "delete one"),
        (listable, 500, "deletecollection"),
        (&listable[1..], 405, "update test, update test"),
    ] {
        let mut memory = Memory::default();
        let refusal = Err(Status::new(code, "", "no").into());
        let outcome =
            planned(&terminating(), verbs, None, &mut memory).writes()[0].outcome(refusal);
        planned(&terminating(), verbs, Some(outcome), &mut memory);
        assert_eq!(
            writes_of(&planned(&terminating(), verbs, None, &mut memory)).join(", "),
            expected,
            "{code}"
        );
    }
}
