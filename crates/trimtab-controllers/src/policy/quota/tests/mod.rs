use trimtab_api::{Kind, Time, wire::Path};
use trimtab_runtime::{Error, plan::Read, view::Ref};

use super::{
    caches::{NamespaceObjects, Pods},
    rules::Rules,
    *,
};

mod large_namespaces;
mod releases;
use crate::{
    features::Features,
    testing::{NOW, TestObject},
    views::{
        pod::{Phase, Pod},
        pod_resources::Amounts,
        resource_quota::SPEC,
        resource_quota::Spec,
    },
};

const WIDGETS: Kind = Kind::namespaced("example.com/v1", "Widget", "widgets");

fn amounts(amounts: &[(&str, &str)]) -> Amounts {
    amounts
        .iter()
        .map(|(name, amount)| (Str::new(name), amount.parse().unwrap()))
        .collect()
}

/// A quota that says that it uses these amounts, in a namespace with these pods.
fn snapshot(used: &[(&str, &str)], pods: Vec<Ref<Pod>>) -> Snapshot {
    let hard = amounts(used);
    let used = amounts(used);
    let quota = TestObject::new("quota").with(
        SPEC,
        Spec {
            hard: hard.clone(),
            ..Spec::default()
        },
    );
    Snapshot {
        quota: quota.with(STATUS, Status { hard, used }).view(),
        count: Count::default(),
        pods: Pods::Each(NamespaceObjects::Cached(pods)),
        services: NamespaceObjects::NotCounted,
        volume_claims: NamespaceObjects::NotCounted,
        device_claims: NamespaceObjects::NotCounted,
        extended_resources: None,
        rules: Rules::new(Features::default()),
        counts: [("count/widgets.example.com".into(), (WIDGETS, None))].into(),
    }
}

#[test]
fn a_pod_that_has_ended_or_outstayed_its_deletion_is_only_an_object() {
    let deleted = |seconds_ago: i64| {
        let draft = TestObject::new("pod").with(
            Path::<Option<Time>>::new("", &[1, 9]),
            Some(NOW.plus_seconds(-seconds_ago)),
        );
        draft.with(Path::new("", &[1, 10]), 30_i64).pod(|_| {})
    };
    let pods = vec![
        deleted(10),
        deleted(31),
        TestObject::new("done").pod(|pod| pod.phase = Phase::Succeeded),
    ];
    let mut plan = Plan::at(NOW);

    decide(
        &snapshot(&[("pods", "0"), ("count/pods", "0")], pods),
        &mut plan,
    );

    assert_eq!(
        plan.statuses()[0].field(STATUS).unwrap().used,
        amounts(&[("pods", "1"), ("count/pods", "3")])
    );
    assert_eq!(plan.wake(), Some(NOW.plus_seconds(20)));
}

#[test]
fn what_cannot_be_counted_stays_and_what_is_given_back_is_counted_again() {
    let used = [
        ("pods", "1"),
        ("count/widgets.example.com", "4"),
        ("count/unknown.example.com", "5"),
    ];
    let lost = Err(Error::NoAnswer("lost".into())).into();
    let mut plan = Plan::at(NOW).answering(Read::list(WIDGETS, &"test".into()), lost);

    decide(&snapshot(&used, Vec::new()), &mut plan);

    assert_eq!(
        plan.statuses()[0].field(STATUS).unwrap().used,
        amounts(&[("pods", "0"), used[1], used[2]])
    );
    assert_eq!(
        (plan.wake(), plan.waits().len()),
        (Some(NOW + CREATE_TIME), 2)
    );
}

#[test]
fn a_new_quota_is_counted_again_in_case_a_cache_was_behind() {
    let mut snapshot = snapshot(&[("pods", "5")], Vec::new());
    let spec = Spec {
        hard: snapshot.quota.spec.hard.clone(),
        ..Spec::default()
    };
    snapshot.quota = TestObject::new("quota").with(SPEC, spec).view();
    let mut plan = Plan::at(NOW);

    decide(&snapshot, &mut plan);

    assert_eq!(plan.wake(), Some(NOW + CREATE_TIME));
}

#[test]
fn each_limit_belongs_to_one_kind() {
    for (name, kind) in [
        ("limits.ephemeral-storage", "pod"),
        ("hugepages-2Mi", "pod"),
        ("requests.example.com/gpu", "pod"),
        ("limits.example.com/gpu", ""),
        ("requests.kubernetes.io/thing", ""),
        ("requests.storage", "volume"),
        (
            "fast.storageclass.storage.k8s.io/requests.storage",
            "volume",
        ),
        ("services.nodeports", "service"),
        ("gpu.deviceclass.resource.k8s.io/devices", "device"),
        ("count/deployments.apps", ""),
    ] {
        let kinds = [
            pods::is_of_pods,
            usage::is_of_volume_claims,
            usage::is_of_services,
            devices::is_of_device_claims,
        ];
        let found = kinds
            .iter()
            .zip(["pod", "volume", "service", "device"])
            .filter(|(covers, _)| covers(name));
        assert_eq!(
            found.map(|(_, kind)| kind).collect::<String>(),
            kind,
            "{name}"
        );
    }
}
