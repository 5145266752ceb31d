//! The gates, and the claims of PodGroups, which no server that the tests can install serves.

use trimtab_api::{
    Blob, Key, Map, Raw, Str,
    meta::{ANNOTATIONS, FINALIZERS},
    wire::Path,
};
use trimtab_runtime::{
    Error,
    internal::ReadExt,
    plan::{Live, Plan, Read},
    view::Ref,
};

use super::{generate::Needs, group, pod, release, rules::Rules};
use crate::{
    features::Features,
    testing::{NOW, TestObject, UID, warnings, writes_of},
    views::{
        pod::Pod,
        pod_group::PodGroup,
        resource_claim::{
            ALLOCATION, Consumer, POD_CLAIM_NAME, RESERVED_FOR, ResourceClaim,
            ResourceClaimTemplate,
        },
    },
};

fn with_text(object: TestObject, numbers: &'static [u32], text: &str) -> TestObject {
    object.with(Path::<Str>::new("", numbers), text.into())
}

/// A pod on a node, whose entry `gpu` names the template `gpus`.
fn plain_pod() -> TestObject {
    let pod = with_text(TestObject::new("web"), &[2, 10], "node");
    let pod = with_text(pod, &[2, 39, 1], "gpu");
    with_text(pod, &[2, 39, 4], "gpus")
}

fn member() -> TestObject {
    with_text(plain_pod(), &[2, 43, 1], "team")
}

/// A PodGroup whose entry `gpu` names this template.
fn team(template: &str) -> TestObject {
    let group = with_text(TestObject::new("team"), &[2, 5, 1], "gpu");
    with_text(group, &[2, 5, 3], template)
}

fn claim_of_team() -> TestObject {
    TestObject::new("made")
        .owned_by(&PodGroup::KIND, &team("gpus").meta())
        .with(ANNOTATIONS, Map::from_iter([(POD_CLAIM_NAME, "gpu")]))
        .with(FINALIZERS, vec![release::FINALIZER.into()].into())
        .with(ALLOCATION, Some(Blob::new(&[])))
}

fn team_as_consumer() -> Vec<Consumer> {
    vec![Consumer::new(&PodGroup::KIND, &team("gpus").meta())]
}

fn with_groups(workload_resource_claims: bool) -> Features {
    Features {
        pod_groups: true,
        workload_resource_claims,
        ..Features::of(37)
    }
}

fn needs<V>(features: Features, owner: Ref<V>, claims: &[&TestObject]) -> Needs<V> {
    Needs {
        owner,
        claims: claims.iter().map(|claim| claim.view()).collect(),
        templates: vec![TestObject::new("gpus").view()],
        claim_kind: ResourceClaim::KIND,
        rules: Rules::new(features),
    }
}

fn for_pod(needs: Needs<Pod>, group: Option<&TestObject>) -> Plan {
    let group = group.map(TestObject::view);
    let mut plan = Plan::at(NOW);
    pod::decide(&pod::Snapshot { needs, group }, &mut plan);
    plan
}

fn recorded(plan: &Plan) -> serde_json::Value {
    let patch = plan.statuses()[0].json().unwrap();
    patch["status"]["resourceClaimStatuses"][0]["resourceClaimName"].clone()
}

#[test]
fn a_template_that_needs_a_gate_which_is_off_gives_a_warning_and_no_claim() {
    let admin = TestObject::new("gpus").with(Path::new("", &[2, 2, 1, 1, 2, 5]), true);
    let alternatives = with_text(TestObject::new("gpus"), &[2, 2, 1, 1, 3, 2], "gpu");
    for template in [admin, alternatives] {
        for (release, writes, warned) in [(34, 1, 0), (33, 0, 1)] {
            let mut needs = needs(Features::of(release), plain_pod().view(), &[]);
            needs.templates = vec![template.view()];
            let plan = for_pod(needs, None);
            assert_eq!(
                (plan.writes().len(), warnings(&plan).len()),
                (writes, warned)
            );
        }
    }
}

#[test]
fn a_claim_is_made_in_its_templates_version_and_blocks_its_pod_only_before_1_35() {
    for kind in ResourceClaimTemplate::KINDS {
        for (release, blocks) in [(34, Some(true)), (35, None)] {
            let mut needs = needs(Features::of(release), plain_pod().view(), &[]);
            needs.templates = vec![TestObject::new("gpus").view_as(kind)];
            let plan = for_pod(needs, None);
            let create = plan.writes()[0];
            assert_eq!(create.kind().api_version(), kind.api_version());
            let owner = &create.new_meta().unwrap().owner_references[0];
            assert_eq!(
                (owner.controller, owner.block_owner_deletion),
                (Some(true), blocks)
            );
        }
    }
}

#[test]
fn a_group_gets_one_claim_from_its_template_in_every_version() {
    let old = with_text(TestObject::new("team"), &[2, 4, 1], "gpu");
    let old = with_text(old, &[2, 4, 3], "gpus");
    // Here the number of the newer versions is that of `disruptionMode`.
    let old = with_text(old, &[2, 5], "Pod");
    for (kind, group) in PodGroup::KINDS
        .iter()
        .zip([team("gpus"), team("gpus"), old])
    {
        let planned = |claims: &[&TestObject]| {
            let mut plan = Plan::at(NOW);
            group::decide(
                &needs(with_groups(true), group.view_as(kind), claims),
                &mut plan,
            );
            plan
        };

        let plan = planned(&[]);
        let meta = plan.writes()[0].new_meta().unwrap();
        assert_eq!(meta.generate_name, "team-gpu-");
        assert_eq!(meta.owner_references[0].api_version, kind.api_version());

        let plan = planned(&[&claim_of_team()]);
        assert!(plan.writes().is_empty());
        assert_eq!(recorded(&plan), "made");
        assert_eq!(plan.statuses()[0].kind(), kind);
    }
}

#[test]
fn a_member_makes_a_claim_only_for_an_entry_that_its_group_lacks() {
    for (case, features, group, writes, warned) in [
        ("shared", with_groups(true), Some(team("gpus")), 0, 0),
        ("its own", with_groups(true), Some(team("others")), 1, 0),
        ("no group yet", with_groups(true), None, 0, 0),
        (
            "shared, gate off",
            with_groups(false),
            Some(team("gpus")),
            0,
            1,
        ),
        (
            "its own, gate off",
            with_groups(false),
            Some(team("others")),
            1,
            0,
        ),
    ] {
        let plan = for_pod(needs(features, member().view(), &[]), group.as_ref());
        assert_eq!(
            (plan.writes().len(), warnings(&plan).len()),
            (writes, warned),
            "{case}"
        );
        assert_eq!(plan.waits().len(), 1 - writes, "{case}");
    }
}

#[test]
fn a_member_names_its_groups_claim_and_reserves_it_for_the_group() {
    let planned = |pod: &TestObject, claim: &TestObject| {
        let needs = needs(with_groups(true), pod.view(), &[claim]);
        for_pod(needs, Some(&team("gpus")))
    };
    let claim = claim_of_team();
    assert_eq!(recorded(&planned(&member(), &claim)), "made");

    let pod = with_text(member(), &[3, 15, 1], "gpu");
    let pod = with_text(pod, &[3, 15, 2], "made");
    let plan = planned(&pod, &claim);
    assert_eq!(
        plan.writes()[0].field(RESERVED_FOR),
        Some(team_as_consumer())
    );

    let plan = planned(&pod, &claim.with(RESERVED_FOR, team_as_consumer()));
    assert!(plan.writes().is_empty() && plan.statuses().is_empty());
}

#[test]
fn a_groups_claim_is_freed_only_once_the_server_confirms_that_the_group_has_gone() {
    let live = |group: TestObject| Ok(vec![Live::new(Raw::Protobuf(&group.0)).unwrap()]);
    let successor = team("gpus").with(UID, "successor".into());
    let served = Some(PodGroup::KIND);
    for (case, group_kind, cached, found, is_freed) in [
        (
            "cached",
            served.clone(),
            Some(team("gpus")),
            Ok(Vec::new()),
            false,
        ),
        ("too new", served.clone(), None, live(team("gpus")), false),
        ("unknown", served.clone(), None, Err(Error::Stale), false),
        ("gate off", None, None, Ok(Vec::new()), false),
        ("gone", served.clone(), None, Ok(Vec::new()), true),
        (
            "replaced",
            served,
            Some(successor.clone()),
            live(successor),
            true,
        ),
    ] {
        let snapshot = release::Snapshot {
            claim: claim_of_team()
                .with(RESERVED_FOR, team_as_consumer())
                .view(),
            pods: Vec::new(),
            groups: cached.iter().map(TestObject::view).collect(),
            group_kind,
        };
        let find = Read::find(PodGroup::KIND, &Key::new("test", "team")).as_cache();
        let mut plan = Plan::at(NOW).answering(find, found.into());

        release::decide(&snapshot, &mut plan);

        let expected = if is_freed {
            "update made, update made"
        } else {
            ""
        };
        assert_eq!(writes_of(&plan).join(", "), expected, "{case}");
    }
}
