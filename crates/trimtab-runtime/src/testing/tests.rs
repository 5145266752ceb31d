//! What the documentation of a fake promises.

use k8s_openapi::api::apps::v1::Deployment;
use serde_json::json;
use trimtab_api::Key;

use super::Fake;
use crate::client::{Query, Verb};

/// No real server would take it: it has no selector, and its namespace does not exist.
fn bare_deployment(metadata: serde_json::Value) -> Deployment {
    let object = json!({"metadata": metadata, "status": {"replicas": 2}});
    serde_json::from_value(object).unwrap()
}

#[tokio::test]
async fn nothing_is_validated_or_defaulted_and_a_status_is_a_field_like_any_other() {
    let fake = Fake::new();
    let client = fake.client();
    let seeded = fake.seed(&bare_deployment(
        json!({"namespace": "shop", "name": "Web", "uid": "mine"}),
    ));
    assert_eq!(seeded.metadata.uid.as_deref(), Some("mine"));
    assert_eq!((seeded.metadata.generation, &seeded.spec), (Some(1), &None));

    let unnamed = bare_deployment(json!({"namespace": "shop", "generateName": "job-"}));
    let made = client.create(&unnamed).await.unwrap();
    assert_eq!(made.status, seeded.status);
    let applied =
        bare_deployment(json!({"namespace": "shop", "name": "Web", "labels": {"a": "b"}}));
    client.apply(&applied).await.unwrap();

    let all = client
        .list::<Deployment>(&Query::namespace("shop"))
        .await
        .unwrap();
    assert_eq!(all.len(), 2);
    assert_eq!(all[0].metadata.labels, applied.metadata.labels);
    let writes: Vec<_> = fake
        .take_writes()
        .into_iter()
        .map(|it| (it.verb, it.key))
        .collect();
    assert_eq!(
        writes,
        [
            (Verb::Create, made.meta.key()),
            (Verb::Patch, seeded.meta.key())
        ]
    );
}

#[tokio::test]
async fn a_finalizer_holds_up_a_delete_and_a_failed_write_is_recorded() {
    let fake = Fake::new();
    let client = fake.client();
    let informer = fake.informer::<Deployment>();
    let key = Key::new("shop", "web");
    let metadata = json!({"namespace": "shop", "name": "web", "finalizers": ["example.com/a"]});
    let seeded = fake.seed(&bare_deployment(metadata));

    fake.fail_next_write(403, "Forbidden", "not today");
    assert_eq!(client.delete(&seeded).await.unwrap_err().code(), Some(403));
    client.delete(&seeded).await.unwrap();
    let deleting = informer.get(&key).unwrap();
    assert!(deleting.meta.is_deleting());
    client
        .remove_finalizer(&deleting, "example.com/a")
        .await
        .unwrap();

    assert!(informer.get(&key).is_none());
    assert_eq!(fake.take_writes().len(), 3);
}

#[tokio::test]
async fn an_object_that_is_seeded_as_being_deleted_goes_with_its_last_finalizer() {
    let fake = Fake::new();
    let informer = fake.informer::<Deployment>();
    let seeded = fake.seed(&bare_deployment(json!({
        "namespace": "shop",
        "name": "web",
        "finalizers": ["example.com/a"],
        "deletionTimestamp": "2030-01-01T00:00:00Z",
    })));

    fake.client()
        .remove_finalizer(&seeded, "example.com/a")
        .await
        .unwrap();

    assert!(informer.get(&seeded.meta.key()).is_none());
}
