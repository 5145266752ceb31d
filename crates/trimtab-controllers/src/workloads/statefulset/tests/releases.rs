//! `maxUnavailable`, and what else differs between releases.

use proptest::prelude::*;
use trimtab_api::IntOrString;

use super::*;
use crate::features::Features;

fn limited(
    management: Management,
    replicas: usize,
    limit: IntOrString,
    partition: i32,
) -> TestObject {
    set(|spec| {
        spec.replicas = replicas.try_into().ok();
        spec.management = management;
        spec.strategy.rolling = Some(Rolling {
            partition,
            max_unavailable: limit,
        });
    })
}

/// The ordinals whose pods are deleted, in order.
fn deleted(set: &TestObject, pods: &str, update_rules: UpdateRules) -> String {
    let plan = planned(&Snapshot {
        update_rules,
        ..snapshot(set, pods)
    });
    let writes = writes_of(&plan);
    let ordinals = writes
        .iter()
        .filter_map(|write| write.strip_prefix("delete db-"));
    ordinals.collect()
}

#[test]
fn the_rules_follow_the_gate_and_the_release() {
    for (minor, is_on, expected) in [
        (34, false, UpdateRules::OneAtATime),
        (34, true, UpdateRules::WithinBudget),
        (36, true, UpdateRules::WithinBudget),
        (37, true, UpdateRules::UnavailableFirst),
        (37, false, UpdateRules::OneAtATime),
    ] {
        let features = Features {
            stateful_set_max_unavailable: is_on,
            ..Features::of(minor)
        };
        assert_eq!(UpdateRules::of(&features), expected);
    }
}

#[test]
fn in_order_a_batch_goes_once_all_pods_are_available() {
    for (pods, partition, expected) in [
        ("old old old old", 0, ["3", "32", "32"]),
        ("old old old old", 3, ["3", "3", "3"]),
        ("old old new new", 0, ["1", "10", "10"]),
        ("old old new _", 0, ["", "", ""]),
        ("old old new new?", 0, ["", "", ""]),
        ("old? old old old", 0, ["", "", ""]),
    ] {
        let set = limited(Management::OrderedReady, 4, 2.into(), partition);
        assert_eq!(
            RULES.map(|rules| deleted(&set, pods, rules)),
            expected,
            "{pods}"
        );
    }
}

#[test]
fn in_parallel_every_unavailable_pod_uses_up_the_budget() {
    for (pods, partition, expected) in [
        ("old old old old", 0, ["3", "32", "32"]),
        ("old old new new?", 0, ["", "1", "1"]),
        ("old old old- new?", 0, ["", "", ""]),
        ("old? old old old", 1, ["3", "3", "3"]),
        ("old? old old old", 0, ["3", "3", "03"]),
        ("old old old old?", 0, ["3", "3", "32"]),
        ("old? old? old old", 0, ["3", "", "10"]),
        ("old? old? old? old?", 2, ["3", "", "32"]),
        ("old old bad? bad?", 0, ["3", "", "32"]),
        ("old _ old old?", 0, ["", "", ""]),
        ("old! old old old", 0, ["0", "0", "0"]),
        ("new new? new new", 0, ["", "", ""]),
    ] {
        let set = limited(Management::Parallel, 4, 2.into(), partition);
        assert_eq!(
            RULES.map(|rules| deleted(&set, pods, rules)),
            expected,
            "{pods}"
        );
    }
}

#[test]
fn a_percentage_rounds_down_to_no_less_than_one() {
    for (limit, expected) in [("74%", "32"), ("75%", "321"), ("1%", "3"), ("100%", "3210")] {
        let set = limited(Management::Parallel, 4, limit.into(), 0);
        assert_eq!(
            deleted(&set, "old old old old", UpdateRules::WithinBudget),
            expected
        );
    }
    assert_eq!(
        deleted(&set(|_| {}), "old old old", UpdateRules::WithinBudget),
        "2"
    );
}

#[test]
fn a_pod_that_would_come_back_on_its_old_revision_is_not_deleted_for_being_unavailable() {
    let without_partition = set(|spec| {
        spec.management = Management::Parallel;
        spec.strategy.rolling = None;
    });
    for (pods, expected) in [
        ("old? old old", ""),
        ("old? old? old", ""),
        ("bad? old old", "0"),
        ("old old? old?", "21"),
        ("old? old? old?", "210"),
        ("old? old bad?", "2"),
    ] {
        assert_eq!(
            deleted(&without_partition, pods, UpdateRules::UnavailableFirst),
            expected,
            "{pods}"
        );
    }
}

#[test]
fn an_unknown_strategy_leaves_the_pods_alone() {
    let kind = Path::<Str>::new("", &[2, 7, 1]);
    let recreate = set(|_| {}).with(kind, "Recreate".into());
    for pods in ["old old old", "old old _"] {
        let plan = planned(&snapshot(&recreate, pods));
        assert_eq!(
            (warnings(&plan), plan.writes().len()),
            (vec!["UnknownStrategy"], 0)
        );
    }
}

#[test]
fn from_1_37_surplus_pods_do_not_complete_an_update() {
    for (pods, completes_without_surplus, expected) in [
        ("old new new new", false, "new"),
        ("old new new new", true, "old"),
        ("new new new", true, "new"),
    ] {
        let plan = planned(&Snapshot {
            completes_without_surplus,
            ..snapshot(&set(|_| {}), pods)
        });
        let status = plan.statuses()[0].field(STATUS).unwrap();
        assert_eq!(status.current_revision, expected, "{pods}");
    }
}

proptest! {
    #[test]
    fn an_update_keeps_the_budget_and_the_partition(
        words in prop::collection::vec(
            prop::sample::select(vec!["old", "old", "new", "old?", "new?", "old-", "_"]),
            1..9,
        ),
        limit in 1..5_u8,
        partition in 0..3_u8,
        rules in prop::sample::select(&RULES[1..]),
        management in prop::sample::select(vec![Management::OrderedReady, Management::Parallel]),
    ) {
        let set = limited(management, words.len(), i32::from(limit).into(), partition.into());
        let mut lost = 0;
        for digit in deleted(&set, &words.join(" "), rules).bytes() {
            let ordinal = digit - b'0';
            let word = words[usize::from(ordinal)];
            prop_assert!(ordinal >= partition && matches!(word, "old" | "old?"));
            lost += usize::from(word == "old");
        }
        let down = words.iter().filter(|word| !matches!(**word, "old" | "new")).count();
        prop_assert!(lost == 0 || down + lost <= usize::from(limit));
    }
}

#[test]
fn in_parallel_no_pod_goes_while_a_pending_one_lacks_its_claim() {
    let with_claims = set(|spec| {
        spec.management = Management::Parallel;
        spec.claim_templates = vec![data_claim()];
    });
    assert_eq!(
        deleted(&with_claims, "old? old old", UpdateRules::UnavailableFirst),
        "0"
    );
    assert_eq!(
        deleted(&with_claims, "old? old old.", UpdateRules::UnavailableFirst),
        ""
    );
}
