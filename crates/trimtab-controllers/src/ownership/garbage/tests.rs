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
    plan::{Live, Plan, Read},
};

use super::{
    collect::{self, Claim, Dependent},
    finalize,
    orphan::{self, Whereabouts},
    *,
};
use crate::testing::{Draft, NOW, UID};

const KIND: Kind = Kind::namespaced("v1", "ConfigMap", "configmaps");

fn deleting(draft: Draft, finalizer: &str) -> Meta {
    let deleted = Path::<Option<Time>>::new("", &[1, 9]);
    draft
        .with(deleted, Some(NOW))
        .with(FINALIZERS, vec![finalizer.into()].into())
        .meta()
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Fate {
    Cached,
    Uncached,
    Leaving,
    Absent,
    Replaced,
    UnknownKind,
    Unreadable,
    NoRoute,
}

fn plan_for(fates: &[Fate]) -> Plan {
    let mut plan = Plan::at(NOW);
    let mut owners = Vec::new();
    for (index, fate) in fates.iter().enumerate() {
        let draft = Draft::new(&index.to_string());
        let owner = Owner::new(&KIND, &draft.meta());
        let answer = match fate {
            Fate::Uncached => Ok(vec![Live::from(draft.meta())]),
            Fate::Leaving => Ok(vec![deleting(draft, FOREGROUND).into()]),
            Fate::Replaced => Ok(vec![draft.with(UID, "other".into()).meta().into()]),
            Fate::Unreadable => Err(Error::NoAnswer("timed out".into())),
            Fate::NoRoute => Err(Status::new(404, "NotFound", "no such resource").into()),
            Fate::Absent | Fate::Cached | Fate::UnknownKind => Ok(Vec::new()),
        };
        plan = plan.answering(
            Read::get(KIND, Key::new("test", &owner.name)),
            answer.into(),
        );
        let kind = (*fate != Fate::UnknownKind).then_some(KIND);
        let vouched_for = *fate == Fate::Cached;
        owners.push(Claim {
            owner,
            kind,
            vouched_for,
            seen_deleted: false,
            misplaced: false,
        });
    }
    let meta = Draft::new("child")
        .with(
            OWNERS,
            owners.iter().map(|claim| claim.owner.clone()).collect(),
        )
        .meta();
    let member = Member {
        kind: KIND.into(),
        meta,
    };
    collect::decide(
        &Dependent {
            member,
            owners,
            has_dependents: false,
        },
        &mut plan,
    );
    plan
}

proptest! {
    #[test]
    fn an_object_is_deleted_exactly_when_a_live_read_rules_out_every_owner(
        fates in prop::collection::vec(prop::sample::select(&[
            Fate::Cached, Fate::Uncached, Fate::Leaving, Fate::Absent, Fate::Replaced, Fate::UnknownKind,
            Fate::Unreadable, Fate::NoRoute,
        ][..]), 1..4),
    ) {
        let is_lost = |fate: &Fate| matches!(fate, Fate::Leaving | Fate::Absent | Fate::Replaced);
        let plan = plan_for(&fates);
        prop_assert_eq!(plan.writes().iter().any(|write| write.verb() == Verb::Delete), fates.iter().all(is_lost));
        for patch in plan.writes().iter().filter_map(|write| write.json()) {
            let kept = patch["metadata"]["ownerReferences"].as_array().map(Vec::len);
            prop_assert_eq!(kept, Some(fates.iter().filter(|fate| !is_lost(fate)).count()));
        }
    }
}

#[test]
fn a_deletion_says_what_it_waits_for() {
    let waits = |finalizer, unlisted: Option<&str>| {
        let meta = deleting(Draft::new("owner"), finalizer);
        let dependents = vec![Member {
            kind: KIND.into(),
            meta: Draft::new("child").owned_by(&KIND, &meta).meta(),
        }];
        let mut plan = Plan::at(NOW);
        let unlisted = unlisted.map(String::from);
        finalize::decide(
            &Deleting {
                kind: KIND,
                meta,
                dependents,
                waiting: HashSet::default(),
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
    let meta = deleting(Draft::new("owner"), ORPHAN);
    let read = |kind| Read::catch_up_all(kind, meta.namespace());
    let owner = Deleting {
        kind: KIND,
        meta: meta.clone(),
        dependents: vec![],
        waiting: HashSet::default(),
        unlisted: None,
    };
    let mut whereabouts = Whereabouts {
        kinds: vec![KIND, WIDGETS],
        ..Whereabouts::default()
    };
    let mut unreadable = None;
    let mut planned = |whereabouts: &Whereabouts, answers: &[(Kind, bool)]| {
        let mut plan = Plan::at(NOW).answering(Read::discovery(), Ok(Vec::new()).into());
        for (kind, listed) in answers {
            let answer = if *listed {
                Ok(Vec::new())
            } else {
                Err(Error::NoAnswer("timed out".into()))
            };
            plan = plan.answering(read(kind.clone()), answer.into());
        }
        orphan::decide(&owner, whereabouts, &mut unreadable, &mut plan);
        plan
    };
    assert_eq!(
        planned(&whereabouts, &[]).pending_reads(),
        [read(KIND), read(WIDGETS)]
    );

    let blocked = planned(&whereabouts, &[(KIND, true), (WIDGETS, false)]);
    assert!(
        blocked.writes().is_empty() && blocked.notices()[0].message.contains("widgets.example.com")
    );
    assert_eq!(
        planned(&whereabouts, &[]).pending_reads(),
        [read(WIDGETS)],
        "the kind that failed is tried alone"
    );
    assert_eq!(
        planned(&whereabouts, &[(WIDGETS, true)]).pending_reads(),
        [read(KIND)]
    );
    assert_eq!(
        planned(&whereabouts, &[(KIND, true), (WIDGETS, true)])
            .writes()
            .len(),
        1
    );

    whereabouts
        .unknown_groups
        .push("down.example.com/v1".into());
    let blocked = planned(&whereabouts, &[(KIND, true), (WIDGETS, true)]);
    assert!(
        blocked.writes().is_empty() && blocked.notices()[0].message.contains("down.example.com/v1")
    );
}
