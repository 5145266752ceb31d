use proptest::prelude::*;
use trimtab_api::{
    Key, Owner, Time,
    meta::{FINALIZERS, OWNERS},
    status::Status,
    wire::Path,
};
use trimtab_runtime::{
    Error,
    client::Verb,
    internal::ReadExt,
    plan::{Live, Plan, Read},
};

use super::{
    collect::{self, Dependent, ObservedOwner},
    finalize,
    orphan::{self, SearchScope},
    *,
};
use crate::testing::{NOW, TestObject, UID};

const KIND: Kind = Kind::namespaced("v1", "ConfigMap", "configmaps");

fn deleting(draft: TestObject, finalizer: &str) -> Meta {
    let deleted = Path::<Option<Time>>::new("", &[1, 9]);
    draft
        .with(deleted, Some(NOW))
        .with(FINALIZERS, vec![finalizer.into()].into())
        .meta()
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum OwnerCase {
    Cached,
    Uncached,
    DeletingInForeground,
    Absent,
    Replaced,
    UnknownKind,
    Unreadable,
    NoRoute,
}

fn plan_for(cases: &[OwnerCase]) -> Plan {
    let mut plan = Plan::at(NOW);
    let mut owners = Vec::new();
    for (index, case) in cases.iter().enumerate() {
        let draft = TestObject::new(&index.to_string());
        let owner = Owner::new(&KIND, &draft.meta());
        let answer = match case {
            OwnerCase::Uncached => Ok(vec![Live::from(draft.meta())]),
            OwnerCase::DeletingInForeground => Ok(vec![deleting(draft, FOREGROUND).into()]),
            OwnerCase::Replaced => Ok(vec![draft.with(UID, "other".into()).meta().into()]),
            OwnerCase::Unreadable => Err(Error::NoAnswer("timed out".into())),
            OwnerCase::NoRoute => Err(Status::new(404, "NotFound", "no such resource").into()),
            OwnerCase::Absent | OwnerCase::Cached | OwnerCase::UnknownKind => Ok(Vec::new()),
        };
        plan = plan.answering(
            Read::get(KIND, Key::new("test", &owner.name)),
            answer.into(),
        );
        let kind = (*case != OwnerCase::UnknownKind).then_some(KIND);
        let alive_in_cache = *case == OwnerCase::Cached;
        owners.push(ObservedOwner {
            owner,
            kind,
            alive_in_cache,
            seen_deleted: false,
            in_other_namespace: false,
        });
    }
    let meta = TestObject::new("child")
        .with(
            OWNERS,
            owners
                .iter()
                .map(|observed| observed.owner.clone())
                .collect(),
        )
        .meta();
    let dependent = Dependent {
        object: CachedObject {
            kind: KIND.into(),
            meta,
        },
        owners,
        has_dependents: false,
    };
    collect::decide(&dependent, &mut plan);
    plan
}

proptest! {
    #[test]
    fn an_object_is_deleted_exactly_when_a_live_read_rules_out_every_owner(
        cases in prop::collection::vec(prop::sample::select(&[
            OwnerCase::Cached, OwnerCase::Uncached, OwnerCase::DeletingInForeground,
            OwnerCase::Absent, OwnerCase::Replaced, OwnerCase::UnknownKind, OwnerCase::Unreadable,
            OwnerCase::NoRoute,
        ][..]), 1..4),
    ) {
        let is_lost = |case: &OwnerCase| {
            use OwnerCase::{Absent, DeletingInForeground, Replaced};
            matches!(case, DeletingInForeground | Absent | Replaced)
        };
        let plan = plan_for(&cases);
        let is_deleted = plan.writes().iter().any(|write| write.verb() == Verb::Delete);
        prop_assert_eq!(is_deleted, cases.iter().all(is_lost));
        for patch in plan.writes().iter().filter_map(|write| write.json()) {
            let kept = patch["metadata"]["ownerReferences"].as_array().map(Vec::len);
            prop_assert_eq!(kept, Some(cases.iter().filter(|case| !is_lost(case)).count()));
        }
    }
}

#[test]
fn a_deletion_says_what_it_waits_for() {
    let waits = |finalizer, unlisted: Option<&str>| {
        let meta = deleting(TestObject::new("owner"), finalizer);
        let dependents = vec![CachedObject {
            kind: KIND.into(),
            meta: TestObject::new("child").owned_by(&KIND, &meta).meta(),
        }];
        let mut plan = Plan::at(NOW);
        let unlisted = unlisted.map(String::from);
        finalize::decide(
            &Deleting {
                kind: KIND,
                meta,
                dependents,
                waiting_owners: HashSet::default(),
                unlisted,
            },
            &mut plan,
        );
        assert!(plan.writes().is_empty());
        plan.waits()[0].reason.clone()
    };
    assert_eq!(
        waits(FOREGROUND, None),
        "its dependent ConfigMap child to be deleted first"
    );
    assert_eq!(
        waits(FOREGROUND, Some("pods")),
        "pods to be listed, since some may be its dependents"
    );
    assert_eq!(
        waits("example.com/hold", None),
        "the finalizer example.com/hold to be removed from ConfigMap owner"
    );
}

#[test]
fn an_orphaning_owner_goes_only_once_every_kind_has_been_read_live() {
    const WIDGETS: Kind = Kind::namespaced("example.com/v1", "Widget", "widgets");
    let meta = deleting(TestObject::new("owner"), ORPHAN);
    let read = |kind| Read::catch_up_all(kind, meta.namespace());
    let owner = Deleting {
        kind: KIND,
        meta: meta.clone(),
        dependents: vec![],
        waiting_owners: HashSet::default(),
        unlisted: None,
    };
    let mut scope = SearchScope {
        kinds: vec![KIND, WIDGETS],
        ..SearchScope::default()
    };
    let mut unreadable = None;
    let mut planned = |scope: &SearchScope, answers: &[(Kind, bool)]| {
        let mut plan = Plan::at(NOW).answering(Read::discovery(), Ok(Vec::new()).into());
        for (kind, listed) in answers {
            let answer = if *listed {
                Ok(Vec::new())
            } else {
                Err(Error::NoAnswer("timed out".into()))
            };
            plan = plan.answering(read(kind.clone()), answer.into());
        }
        orphan::decide(&owner, scope, &mut unreadable, &mut plan);
        plan
    };
    assert_eq!(
        planned(&scope, &[]).pending_reads(),
        [read(KIND), read(WIDGETS)]
    );

    let blocked = planned(&scope, &[(KIND, true), (WIDGETS, false)]);
    assert!(
        blocked.writes().is_empty() && blocked.notices()[0].message.contains("widgets.example.com")
    );
    assert_eq!(
        planned(&scope, &[]).pending_reads(),
        [read(WIDGETS)],
        "the kind that failed is tried alone"
    );
    assert_eq!(
        planned(&scope, &[(WIDGETS, true)]).pending_reads(),
        [read(KIND)]
    );
    assert_eq!(
        planned(&scope, &[(KIND, true), (WIDGETS, true)])
            .writes()
            .len(),
        1
    );

    scope.unknown_groups.push("down.example.com/v1".into());
    let blocked = planned(&scope, &[(KIND, true), (WIDGETS, true)]);
    assert!(
        blocked.writes().is_empty() && blocked.notices()[0].message.contains("down.example.com/v1")
    );
}
