//! When the finalizer comes and goes.

use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;

use crate::{
    Action, Failure,
    finalizer::{Event, finalizer},
    test_cluster::{config_map, key},
    testing::Fake,
    view::Ref,
};

const OURS: &str = "example.com/ours";
const THEIRS: &str = "example.com/theirs";

fn seed(fake: &Fake, finalizers: &[&str]) -> Ref<ConfigMap> {
    let mut map = config_map("a");
    map.metadata.finalizers = Some(finalizers.iter().map(|&name| name.into()).collect());
    fake.seed(&map)
}

async fn stored(fake: &Fake) -> Ref<ConfigMap> {
    fake.client().get(&key("a")).await.unwrap().unwrap()
}

async fn not_called(event: Event<ConfigMap>) -> Result<Action, Failure> {
    panic!("called with {event:?}")
}

#[tokio::test]
async fn no_work_is_done_before_the_finalizer_is_stored() {
    let fake = Fake::new();
    let client = fake.client();
    let map = seed(&fake, &[THEIRS]);

    fake.fail_next_write(500, "InternalError", "not now");
    let refused = finalizer(&client, OURS, map.clone(), not_called).await;
    assert_eq!(refused.unwrap_err().to_string(), "not now");

    let work = async |event| {
        assert!(matches!(event, Event::Apply(_)));
        assert_eq!(stored(&fake).await.meta.finalizers(), [THEIRS, OURS]);
        Ok(Action::Requeue)
    };
    let action = finalizer(&client, OURS, map, work).await;
    assert_eq!(action.unwrap(), Action::Requeue);
}

#[tokio::test]
async fn the_finalizer_goes_only_once_the_clean_up_is_done() {
    let fake = Fake::new();
    let client = fake.client();
    client.delete(&seed(&fake, &[OURS, THEIRS])).await.unwrap();

    for (ending, expected) in [
        (Err("not now".into()), &[OURS, THEIRS][..]),
        (Err(Failure::terminal("never")), &[OURS, THEIRS]),
        (Ok(Action::Requeue), &[OURS, THEIRS]),
        (Ok(Action::RequeueAfter(Duration::ZERO)), &[OURS, THEIRS]),
        (Ok(Action::Done), &[THEIRS]),
    ] {
        let clean_up = async |event| {
            assert!(matches!(event, Event::Cleanup(_)));
            ending
        };
        let _ = finalizer(&client, OURS, stored(&fake).await, clean_up).await;
        assert_eq!(stored(&fake).await.meta.finalizers(), expected);
    }
    let action = finalizer(&client, OURS, stored(&fake).await, not_called).await;
    assert_eq!(action.unwrap(), Action::Done);
}

#[tokio::test]
async fn a_change_during_the_clean_up_neither_repeats_it_nor_is_undone() {
    let fake = Fake::new();
    let client = fake.client();
    let map = seed(&fake, &[THEIRS, OURS, "example.com/third"]);
    client.delete(&map).await.unwrap();

    let clean_up = async |_| {
        client
            .remove_finalizer(&stored(&fake).await, THEIRS)
            .await?;
        Ok(Action::Done)
    };
    let action = finalizer(&client, OURS, stored(&fake).await, clean_up).await;

    assert_eq!(action.unwrap(), Action::Done);
    assert_eq!(stored(&fake).await.meta.finalizers(), ["example.com/third"]);
}
