//! What depends on the release and its gates.

use trimtab_api::{Blob, Map, meta::ANNOTATIONS, wire::Message};
use trimtab_runtime::view::Format;

use super::*;
use crate::{
    testing::CREATED,
    views::{
        pod_resources::Resources,
        pod_spec::Container,
        resource_claim::{Exact, FOR_EXTENDED_RESOURCES, Request, ResourceClaim},
        resource_quota::ScopeTerm,
        volume_claim::{self, VolumeClaim},
    },
};

const GPU: &str = "example.com/gpu";
const EXPLICIT: &str = "requests.example.com/gpu";
const IMPLICIT: &str = "requests.deviceclass.resource.kubernetes.io/gpu";

fn requests(resource: &str, amount: &str) -> Blob {
    let resources = Resources {
        requests: amounts(&[(resource, amount)]),
        ..Resources::default()
    };
    Blob::new(&resources.encode())
}

/// Its containers are named after their positions.
pub(super) fn pod_asking(resource: &str, each: &[&str]) -> TestObject {
    let containers = each.iter().enumerate().map(|(at, amount)| Container {
        name: at.to_string().into(),
        resources: requests(resource, amount),
        ..Container::default()
    });
    TestObject::new("web").with(Path::new("", &[2, 2]), Vec::from_iter(containers))
}

fn claim_for_gpus(name: &str, count: i64) -> TestObject {
    let request = Request {
        exactly: Some(Exact {
            class: "gpu".into(),
            allocation_mode: "ExactCount".into(),
            count,
            ..Exact::default()
        }),
        ..Request::default()
    };
    TestObject::new(name).with(Path::new("", &[2, 1, 1]), vec![request])
}

/// As the scheduler makes it.
fn claim_of(pod: &TestObject, name: &str, count: i64) -> TestObject {
    claim_for_gpus(name, count)
        .owned_by(&Pod::KIND, &pod.meta())
        .with(
            ANNOTATIONS,
            Map::from_iter([(FOR_EXTENDED_RESOURCES, "true")]),
        )
}

/// A quota that says that it uses 99 of each limit.
fn counting(features: Features, limits: &[&str], pods: &[&TestObject]) -> Snapshot {
    let used: Vec<_> = limits.iter().map(|limit| (*limit, "99")).collect();
    Snapshot {
        rules: Rules::new(features),
        ..snapshot(&used, pods.iter().map(|pod| pod.view()).collect())
    }
}

fn used(snapshot: &Snapshot, mut plan: Plan, limit: &str) -> String {
    decide(snapshot, &mut plan);
    let written = plan.statuses().first().and_then(|it| it.field(STATUS));
    let status = written.unwrap_or_else(|| snapshot.quota.status.clone());
    status.used[limit].to_string()
}

#[test]
fn a_resize_counts_as_the_release_does() {
    let granted = |at: usize, amount: &str| {
        let status = TestObject(Vec::new())
            .with(Path::<Str>::new("", &[1]), at.to_string().into())
            .with(Path::new("", &[11]), requests("cpu", amount));
        Blob::new(&status.0)
    };
    // Two CPUs move from the second container to the first, and one is given up.
    let statuses = vec![granted(0, "1"), granted(1, "4")];
    let pod = pod_asking("cpu", &["3", "1"]).with(Path::new("", &[3, 8]), statuses);
    let off = Features {
        in_place_resize: false,
        ..Features::of(34)
    };
    for (features, expected) in [(off, "4"), (Features::of(34), "7"), (Features::of(37), "5")] {
        let snapshot = counting(features, &["cpu"], &[&pod]);
        assert_eq!(used(&snapshot, Plan::at(NOW), "cpu"), expected);
    }
}

#[test]
fn a_pods_own_requests_count_only_with_their_gate() {
    let pod = pod_asking("cpu", &["1"]).with(Path::new("", &[2, 40]), requests("cpu", "2"));
    for (release, expected) in [(33, "1"), (34, "2")] {
        let snapshot = counting(Features::of(release), &["cpu"], &[&pod]);
        assert_eq!(used(&snapshot, Plan::at(NOW), "cpu"), expected);
    }
}

#[test]
fn a_volume_claims_allocation_and_class_count_only_with_their_gates() {
    let storage = |size: &str| volume_claim::Amounts::from_iter(amounts(&[("storage", size)]));
    let claim: Ref<VolumeClaim> = TestObject::new("data")
        .with(Path::new("", &[2, 2, 2]), storage("1Gi"))
        .with(Path::<Str>::new("", &[2, 9]), "fast".into())
        .with(Path::new("", &[3, 5]), storage("5Gi"))
        .view();
    let any_class = ScopeTerm {
        scope: crate::views::resource_quota::Scope::VolumeAttributesClass,
        operator: trimtab_api::selector::Operator::Exists,
        ..ScopeTerm::default()
    };
    for (is_on, size) in [(true, "5Gi"), (false, "1Gi")] {
        let rules = Rules::new(Features {
            volume_expansion_recovery: is_on,
            volume_attributes_classes: is_on,
            ..Features::of(33)
        });
        let used = usage::of_volume_claim(&claim, rules);
        assert_eq!(used["requests.storage"].to_string(), size);
        let terms = std::slice::from_ref(&any_class);
        assert_eq!(usage::claim_meets(&claim, terms, rules), is_on);
        assert!(usage::claim_meets(&claim, &[], rules));
    }
}

fn with_devices(pods: &[&TestObject], claims: NamespaceObjects<ResourceClaim>) -> Snapshot {
    Snapshot {
        device_claims: claims,
        extended_resources: Some([("gpu".into(), GPU.into())].into()),
        ..counting(Features::of(36), &[EXPLICIT, IMPLICIT], pods)
    }
}

#[test]
fn a_device_counts_once_toward_each_extended_resource_of_its_class() {
    let pod = pod_asking(GPU, &["2"]);
    let by_class = pod_asking("deviceclass.resource.kubernetes.io/gpu", &["2"]);
    let ended = pod.clone().with(Path::new("", &[3, 1]), Phase::Succeeded);
    let naming = pod
        .clone()
        .with(Path::<Str>::new("", &[3, 18, 2]), "late".into());
    let plain = claim_for_gpus("plain", 3);
    let unmarked = plain.clone().owned_by(&Pod::KIND, &pod.meta());
    let first = claim_of(&pod, "made", 1);
    let made = claim_of(&pod, "made", 2);
    let late = claim_of(&pod, "late", 2).with(CREATED, Some(NOW));
    for (case, pods, claims, expected) in [
        ("a claim alone", &[][..], &[&plain][..], ["3", "3"]),
        ("a pod alone", &[&pod], &[], ["2", "0"]),
        ("a pod and its claim", &[&pod], &[&made], ["2", "2"]),
        ("by the class's name", &[&by_class], &[&made], ["2", "2"]),
        ("a claim of another sort", &[&pod], &[&unmarked], ["5", "3"]),
        ("the pod has ended", &[&ended], &[&made], ["2", "2"]),
        ("the pod has gone", &[], &[&made], ["2", "2"]),
        (
            "only its first claim",
            &[&pod],
            &[&late, &first],
            ["4", "3"],
        ),
        (
            "the claim it names",
            &[&naming],
            &[&late, &first],
            ["3", "3"],
        ),
    ] {
        let claims = claims.iter().map(|claim| claim.view()).collect();
        let snapshot = with_devices(pods, NamespaceObjects::Cached(claims));
        let seen = [EXPLICIT, IMPLICIT].map(|limit| used(&snapshot, Plan::at(NOW), limit));
        assert_eq!(seen, expected, "{case}");
    }
}

#[test]
fn an_extended_resource_is_not_lowered_while_the_claims_cannot_be_listed() {
    let snapshot = with_devices(&[], NamespaceObjects::NotCached(ResourceClaim::KIND));
    let list = Read::list(ResourceClaim::KIND, &"test".into()).format(Format::Protobuf);
    let plan = Plan::at(NOW).answering(list, Err(Error::NoAnswer("lost".into())).into());
    assert_eq!(used(&snapshot, plan, EXPLICIT), "99");
}

#[test]
fn claims_are_counted_for_the_limits_that_admission_charges_them_to() {
    let extended = [("gpu".into(), GPU.into())].into();
    for (limit, with_gate, without) in [
        ("gpu.deviceclass.resource.k8s.io/devices", true, true),
        (EXPLICIT, true, false),
        (IMPLICIT, true, false),
        ("requests.example.com/other", false, false),
        (
            "requests.deviceclass.resource.kubernetes.io/other",
            false,
            false,
        ),
    ] {
        let limits = amounts(&[(limit, "1")]);
        let seen = [Some(&extended), None].map(|it| devices::are_counted(&limits, it));
        assert_eq!(seen, [with_gate, without], "{limit}");
    }
}
