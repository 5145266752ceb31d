use serde_json::{Value, json};
use trimtab_api::{Key, Meta, Raw, Selector, Time, wire::Path};

use super::*;
use crate::{
    client::Verb,
    plan::{Live, Plan},
    view::{MetadataOf, Object},
};

fn meta(name: &str) -> Meta {
    let object = json!({"metadata": {"name": name, "namespace": "ns", "uid": name}});
    Meta::decode(Raw::Json(object.to_string().as_bytes()), |_| true).expect("metadata")
}

fn draft(parent: &str, data: Value) -> Draft {
    Draft::new(
        &Object::new(meta(parent), MetadataOf::<Summary>::default()),
        &Selector::default(),
        &data,
    )
}

fn stored(draft: &Draft, number: i64) -> Vec<u8> {
    draft
        .create(number, None)
        .ok()
        .and_then(|write| write.protobuf())
        .expect("a create")
}

/// Runs `record` against these stored revisions.
fn recorded(draft: &Draft, revisions: &[Vec<u8>]) -> (Option<Current>, Plan) {
    let live = revisions
        .iter()
        .map(|bytes| Live::new(Raw::Protobuf(bytes)).expect("a revision"));
    let mut plan = Plan::at(Time::default());
    plan = plan.answering(
        planned::read_all(&draft.parent, &draft.selector),
        Ok(live.clone().collect()).into(),
    );
    for name in [None, Some(1)].map(|count| draft.name(count)) {
        let found = live
            .clone()
            .filter(|live| *live.meta.name() == name)
            .collect();
        plan = plan.answering(planned::read_one(Key::new("ns", name)), Ok(found).into());
    }
    (record(&mut plan, draft, None).expect("a plan"), plan)
}

#[test]
fn a_state_is_created_kept_or_renumbered() {
    let a = draft("p", json!({"v": "a"}));
    let b = draft("p", json!({"v": "b"}));
    for (revisions, expected) in [
        (vec![], Some((Verb::Create, 1))),
        (vec![stored(&b, 4)], Some((Verb::Create, 5))),
        (
            vec![stored(&draft("other", json!({})), 9)],
            Some((Verb::Create, 1)),
        ),
        (vec![stored(&a, 7), stored(&b, 4)], None),
        (vec![stored(&a, 1), stored(&b, 4)], Some((Verb::Update, 5))),
    ] {
        let (current, plan) = recorded(&a, &revisions);
        let written = plan
            .writes()
            .first()
            .map(|write| (write.verb(), write.field(NUMBER).unwrap()));
        assert_eq!((written, current.is_some()), (expected, expected.is_none()));
        assert!(
            plan.writes()
                .iter()
                .all(|write| write.field(DATA).unwrap() == r#"{"v":"a"}"#)
        );
    }
}

#[test]
fn a_name_that_holds_other_data_is_passed_over() {
    let ours = draft("p", json!({"v": 1}));
    let squatter = Path::new("name", &[1, 1])
        .set(&stored(&draft("q", json!({})), 1), &ours.name(None))
        .unwrap();
    assert_eq!(
        recorded(&ours, &[squatter]).1.writes()[0].key().name,
        ours.name(Some(1))
    );
}

#[test]
fn of_two_revisions_of_one_meaning_the_later_is_current() {
    let old = draft("p", json!({"v": 1, "x": null}));
    let new = draft("p", json!({"v": 1}));
    let by_meaning = new.clone().compare_with(trimtab_api::gojson::same_meaning);
    let current = recorded(&by_meaning, &[stored(&old, 1), stored(&new, 2)])
        .0
        .unwrap();
    assert_eq!(
        (current.name, current.equivalents),
        (new.name(None), vec![old.hash(None).into()])
    );
}

#[test]
fn a_long_name_is_cut_and_stays_valid() {
    for (parent, prefix) in [
        ("a".repeat(253), 223),
        (format!("{}.b", "a".repeat(222)), 222),
    ] {
        let draft = draft(&parent, json!({}));
        assert_eq!(
            draft.name(None),
            &*format!("{}-{}", "a".repeat(prefix), draft.hash(None))
        );
    }
}

#[test]
fn truncating_deletes_the_lowest_numbers() {
    let metas = ["a", "b", "c"].map(meta);
    let mut plan = Plan::default();
    truncate(&mut plan, metas.iter().zip([5, 9, 2]), 1);
    assert!(
        plan.writes()
            .iter()
            .map(|write| &*write.key().name)
            .eq(["c", "a"])
    );
}

#[tokio::test]
async fn a_reconciler_that_keeps_history_can_be_tested_on_a_fake() {
    let fake = crate::testing::Fake::new();
    let selector = Selector::default();
    let client = fake.client();
    let parent = Object::new(meta("p"), MetadataOf::<Summary>::default());
    let history = History::new(&client, &parent, &selector);
    for state in ["a", "b", "c", "a"] {
        history
            .record(&history.draft(&json!(state)), None)
            .await
            .unwrap();
    }
    history.truncate(1, |_| false).await.unwrap();
    let left: Vec<_> = history
        .list()
        .await
        .unwrap()
        .iter()
        .map(|it| (it.number, it.parse().unwrap()))
        .collect();
    assert_eq!(left, [(3, json!("c")), (4, json!("a"))]);

    fake.fail_next_write(409, "Conflict", "changed meanwhile");
    history
        .renumber(&history.list().await.unwrap()[0], 9)
        .await
        .unwrap();
    assert_eq!(history.list().await.unwrap()[1].number, 9);
    fake.fail_next_write(403, "Forbidden", "no right to create");
    let refused = history
        .record(&history.draft(&json!("d")), None)
        .await
        .unwrap_err();
    assert!(
        refused.to_string().contains("no right to create"),
        "{refused}"
    );
}

#[test]
fn data_is_stored_with_sorted_keys_escapes_and_exact_integers() {
    let stored = stored(
        &draft("p", json!({"z": 9_007_199_254_740_993_i64, "a": "<"})),
        1,
    );
    assert_eq!(
        DATA.get(&stored).unwrap(),
        r#"{"a":"\u003c","z":9007199254740993}"#
    );
}
