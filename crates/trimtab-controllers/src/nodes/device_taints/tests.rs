use serde_json::{Value, json};
use trimtab_api::{Key, Raw};
use trimtab_runtime::{
    Error,
    internal::ReadExt,
    plan::{Plan, Read},
    view::{Object, Ref},
};

use super::{
    eviction,
    rule_status::{Counts, report},
    tally::Tally,
    threat::{Threat, due},
};
use crate::{
    testing::{NOW, TestObject, writes_of},
    views::{
        devices::{AllocatedDevice, DeviceTaintRule, ResourceSlice},
        node::{NO_EXECUTE, Taint, Toleration},
        resource_claim::ResourceClaim,
    },
};

fn rule(spec: Value, conditions: Value) -> Ref<DeviceTaintRule> {
    let metadata = json!({"name": "repair", "generation": 1});
    let rule = json!({"metadata": metadata, "spec": spec, "status": {"conditions": conditions}});
    Object::decode(Raw::Json(rule.to_string().as_bytes())).unwrap()
}

#[test]
fn the_shortest_toleration_counts_unless_one_has_no_limit() {
    let taint = Taint {
        key: "hot".into(),
        effect: NO_EXECUTE.into(),
        time_added: Some(NOW),
        ..Taint::default()
    };
    let toleration = |(key, effect, seconds): (&str, &str, Option<i64>)| Toleration {
        key: key.into(),
        operator: "Exists".into(),
        effect: effect.into(),
        seconds,
        ..Toleration::default()
    };
    for (tolerations, expected) in [
        (vec![], Some(0)),
        (vec![("cold", NO_EXECUTE, None)], Some(0)),
        (vec![("hot", "NoSchedule", None)], Some(0)),
        (vec![("hot", "", None)], None),
        (
            vec![("", "", Some(30)), ("hot", NO_EXECUTE, Some(60))],
            Some(60),
        ),
        (vec![("hot", NO_EXECUTE, Some(-5))], Some(0)),
        (
            vec![("", NO_EXECUTE, Some(60)), ("hot", NO_EXECUTE, Some(30))],
            Some(30),
        ),
        (
            vec![("hot", NO_EXECUTE, Some(30)), ("", NO_EXECUTE, None)],
            None,
        ),
    ] {
        let device = AllocatedDevice {
            tolerations: tolerations.iter().copied().map(toleration).collect(),
            ..AllocatedDevice::default()
        };
        let expected = expected.map(|seconds| NOW.plus_seconds(seconds));
        assert_eq!(due(&device, &taint), expected, "{tolerations:?}");
    }
    let patient = AllocatedDevice {
        tolerations: vec![toleration(("hot", NO_EXECUTE, Some(i64::MAX)))],
        ..AllocatedDevice::default()
    };
    assert!(due(&patient, &taint) > Some(NOW.plus_seconds(1 << 32)));
}

#[test]
fn a_rule_selects_by_each_field_that_it_sets() {
    for (selector, expected) in [
        (Value::Null, false),
        (json!({}), true),
        (json!({"driver": "gpu", "pool": "a", "device": "0"}), true),
        (json!({"driver": "nic"}), false),
        (json!({"driver": "gpu", "pool": "b"}), false),
        (json!({"device": "1"}), false),
        (json!({"deviceClassName": "large"}), false),
        (
            json!({"selectors": [{"cel": {"expression": "false"}}]}),
            false,
        ),
    ] {
        let rule = rule(json!({"deviceSelector": selector}), Value::Null);
        let selects = rule.selects(&"gpu".into(), &"a".into(), &"0".into());
        assert_eq!(selects, expected, "{selector}");
    }
}

#[test]
fn a_pod_is_deleted_only_after_its_taint_and_its_claim_are_read_live() {
    let pod = TestObject::new("web").pod(|_| {});
    let threats = [Threat {
        due: NOW,
        taint: "hot".into(),
        device: "0".into(),
        source: (ResourceSlice::KIND, Key::cluster("a")),
        claim: (ResourceClaim::KIND, Key::new("test", "gpu")),
    }];
    let writes_if = |slice: Result<Vec<_>, Error>, claim: Result<Vec<_>, Error>| {
        let read = |(kind, key)| Read::catch_up(kind, key);
        let mut plan = Plan::at(NOW)
            .answering(read(threats[0].source.clone()), slice.into())
            .answering(read(threats[0].claim.clone()), claim.into());
        eviction::decide(&pod, &threats, &mut None, &Tally::default(), &mut plan);
        writes_of(&plan)
    };
    assert_eq!(
        writes_if(Ok(vec![]), Ok(vec![])),
        ["patch web", "delete web"]
    );
    assert!(writes_if(Err(Error::Stale), Ok(vec![])).is_empty());
    assert!(writes_if(Ok(vec![]), Err(Error::Stale)).is_empty());
}

/// The status, reason and message that are written, if any.
fn reported(effect: &str, known: Value, counts: Counts) -> Option<String> {
    let mut plan = Plan::at(NOW);
    report(
        &rule(json!({"taint": {"effect": effect}}), known),
        &counts,
        &mut plan,
    );
    let body = plan.statuses().first()?.json()?;
    let text = |field| body["status"]["conditions"][0][field].as_str();
    Some(format!(
        "{} {} {}",
        text("status")?,
        text("reason")?,
        text("message")?
    ))
}

fn counts(pods: usize, namespaces: usize, evicted: usize) -> Counts {
    Counts {
        pods,
        namespaces,
        evicted,
        published: 8,
        allocated: 1,
    }
}

#[test]
fn a_rules_condition_counts_its_pods() {
    for (effect, counts, expected) in [
        (NO_EXECUTE, counts(0, 0, 0), "False NotStarted "),
        (
            NO_EXECUTE,
            counts(1, 1, 0),
            "True PodsPendingEviction 1 pod needs to be evicted in 1 namespace.",
        ),
        (
            NO_EXECUTE,
            counts(3, 2, 1),
            "True PodsPendingEviction 3 pods need to be evicted in 2 different namespaces. 1 pod \
             evicted since starting the controller.",
        ),
        (
            NO_EXECUTE,
            counts(0, 0, 4),
            "False Completed 4 pods evicted since starting the controller.",
        ),
        (
            "NoSchedule",
            counts(1, 1, 0),
            "False OtherEffect Eviction only happens for the NoExecute effect.",
        ),
        (
            "None",
            counts(2, 1, 0),
            "False NoEffect 8 published devices selected. 1 allocated device selected. 2 pods \
             would be evicted in 1 namespace if the effect was NoExecute. This information will \
             not be updated again. Recreate the DeviceTaintRule to trigger an update.",
        ),
    ] {
        assert_eq!(reported(effect, Value::Null, counts).unwrap(), expected);
    }
}

#[test]
fn a_restart_rewrites_no_condition_but_an_edit_does() {
    for (effect, reason) in [(NO_EXECUTE, "Completed"), ("None", "NoEffect")] {
        let known = |generation: i64| {
            json!([{
                "type": "EvictionInProgress",
                "reason": reason,
                "observedGeneration": generation,
            }])
        };
        assert_eq!(reported(effect, known(1), counts(0, 0, 0)), None);
        assert!(reported(effect, known(0), counts(0, 0, 0)).is_some());
    }
}
