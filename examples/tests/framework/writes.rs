//! Statuses, validation, finalizers, events, warnings and errors.

use std::{error::Error as _, io, time::Duration};

use k8s_openapi::api::core::v1::{Secret, Service};
use kube::{CustomResource, CustomResourceExt, api::Patch};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tracing::{Dispatch, subscriber::NoSubscriber};
use trimtab_runtime::{
    Cluster, Config,
    client::Whole,
    finalizer::{Event, finalizer},
    record::Notice,
    testing::Fake,
    view::Object,
};

use crate::support::*;

#[derive(CustomResource, Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "writes.example.com",
    version = "v1",
    kind = "Gauge",
    namespaced
)]
#[kube(status = "Reading")]
struct GaugeSpec {
    size: u8,
}

#[derive(CustomResource, Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "writes.example.com",
    version = "v1",
    kind = "Dial",
    namespaced
)]
#[kube(status = "Reading")]
struct DialSpec {}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
struct Reading {
    #[serde(skip_serializing_if = "Option::is_none")]
    low: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    high: Option<u8>,
}

fn reading(low: Option<u8>, high: Option<u8>) -> Option<Reading> {
    Some(Reading { low, high })
}

impl io::Write for Log {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.add(String::from_utf8_lossy(line));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn a_status_is_applied_field_by_field_and_not_through_the_object() {
    test(async |t| {
        t.plane.install_crd(&Gauge::crd()).await.unwrap();
        let manager = t.manager().await;
        let cluster = manager.cluster().clone();
        cluster.cache().informer::<Gauge>();
        let _manager = Running::manager(manager);
        let client = cluster.client("lows");
        let key = t.key("a");
        t.apply(Gauge::new("a", GaugeSpec { size: 1 })).await;
        let waiting = client.wait_until::<Gauge>(&key, Duration::from_secs(60), |_| true);
        let stored = waiting.await.unwrap();

        let edit = |gauge: &mut Gauge| gauge.status = reading(Some(1), None);
        let error = client.modify(&stored, edit).await.unwrap_err();
        assert!(error.to_string().contains("`modify_status`"), "{error}");

        let apply = async |client: &Client, status| {
            let mut gauge = Gauge::new("a", GaugeSpec::default());
            gauge.metadata.namespace = Some(t.namespace.clone());
            gauge.status = status;
            let applied = client.apply_status(&gauge).await.unwrap();
            assert_eq!(applied.spec.size, 1);
            let writes = cluster.journal().entries_about(&key).len();
            (applied.status.clone(), writes)
        };
        let low = reading(Some(1), None);
        let high = reading(None, Some(9));
        assert_eq!(apply(&client, low.clone()).await, (low.clone(), 1));
        assert_eq!(apply(&client, low.clone()).await, (low, 1));
        let highs = client.with_field_manager("highs");
        let both = reading(Some(1), Some(9));
        assert_eq!(apply(&highs, high.clone()).await, (both, 2));
        assert_eq!(apply(&client, None).await, (high, 3));
    });
}

#[test]
fn children_of_any_kind_are_made_and_a_dry_run_is_not_taken_for_done() {
    async fn make<K: Whole>(t: &Test, fields: Value) {
        let mut child = fields;
        child["metadata"] = json!({"name": "child"});
        let child: K = serde_json::from_value(child).unwrap();
        let client = t.manager().await.cluster().client("tester");
        let owner = client.apply(&t.map("owner", "")).await.unwrap();
        let mut options = t.options();
        options.cluster.dry_run = true;
        let manager = t.manager_with(options).await;
        let dry = manager.cluster().clone();
        dry.cache().informer::<K>();
        let _manager = Running::manager(manager);

        dry.client("tester")
            .apply_child(&owner, &child)
            .await
            .unwrap();
        assert!(
            client
                .direct()
                .get::<K>(&t.key("child"))
                .await
                .unwrap()
                .is_none()
        );
        let made = client.apply_child(&owner, &child).await.unwrap();
        assert!(made.meta.is_controlled_by(&owner.meta));
        for _ in 0..2 {
            dry.client("tester")
                .apply_child(&owner, &child)
                .await
                .unwrap();
        }
        let entries = dry.journal().entries();
        assert_eq!(
            entries.iter().filter(|it| it.outcome == "dry run").count(),
            3
        );
    }
    test(async |t| {
        t.plane.install_crd(&Gauge::crd()).await.unwrap();
        let gauge = Gauge::new("", GaugeSpec { size: 1 });
        make::<Gauge>(&t, json!(gauge)).await;
        make::<Secret>(&t, json!({"stringData": {"a": "b"}})).await;
        make::<Service>(&t, json!({"spec": {"ports": [{"port": 80}]}})).await;
    });
}

#[test]
fn modify_edits_the_status_of_a_kind_without_that_subresource() {
    test(async |t| {
        let mut crd = Dial::crd();
        crd.spec.versions[0].subresources = None;
        t.plane.install_crd(&crd).await.unwrap();
        let real = t.manager().await.cluster().client("tester");
        let is_listed = || async { real.discovery().resolve("dials").await.map(|_| true) };
        eventually("it is listed").until(is_listed, |it| *it).await;
        let fake = Fake::new();
        fake.seed(&crd);

        for client in [real.clone(), fake.client()] {
            let mut dial = Dial::new("a", DialSpec {});
            dial.metadata.namespace = Some(t.namespace.clone());
            let dial = client.create(&dial).await.unwrap();
            let edit = |dial: &mut Dial| dial.status = reading(Some(1), None);
            let edited = client.modify(&dial, edit).await.unwrap();
            assert_eq!(edited.status, reading(Some(1), None));
        }
    });
}

#[test]
fn an_unknown_field_is_logged_once_or_refused_by_a_strict_client() {
    test(async |t| {
        // With only one subscriber, tracing lets another test's thread switch our lines off.
        let _second = Dispatch::new(NoSubscriber::new());
        let log = Log::default();
        let writer = log.clone();
        let subscriber = tracing_subscriber::fmt().with_writer(move || writer.clone());
        let _logging = tracing::subscriber::set_default(subscriber.finish());
        let mut options = t.options();
        options.cluster.suppress_warnings = true;
        let quiet = t.manager_with(options).await.cluster().client("quiet");
        let client = t.manager().await.cluster().client("tester");
        let key = t.key("a");
        t.apply(t.map("a", "")).await;

        let typo = Patch::Merge(json!({"dtaa": {"a": "b"}}));
        for client in [&quiet, &client, &client] {
            client.patch::<ConfigMap>(&key, &typo).await.unwrap();
        }
        let lines = log.lines();
        assert_eq!(lines.len(), 1, "{lines:?}");
        assert!(lines[0].contains(r#"unknown field \"dtaa\""#), "{lines:?}");

        let strict = client.with_strict_validation();
        let error = strict.patch::<ConfigMap>(&key, &typo).await.unwrap_err();
        assert!(error.to_string().contains("unknown field"), "{error}");
        strict.create(&t.map("b", "")).await.unwrap();
    });
}

#[test]
fn a_refused_patch_of_a_secret_says_why_and_quotes_no_data() {
    const STORED: &str = "c3RvcmVk";
    const SENT: &str = "c2VudC4u";
    test(async |t| {
        let client = t.manager().await.cluster().client("tester");
        let client = client.with_strict_validation();
        let metadata = json!({"namespace": t.namespace, "name": "a"});
        let secret = json!({"metadata": metadata, "data": {"a": STORED}});
        let secret: Secret = serde_json::from_value(secret).unwrap();
        client.create(&secret).await.unwrap();

        let typo = json!({"dtaa": {"b": SENT}});
        let not_encoded = json!({"data": {"b": format!("{SENT}!")}});
        for (body, why) in [(typo, "unknown field"), (not_encoded, "base64")] {
            for patch in [Patch::Merge(&body), Patch::Strategic(&body)] {
                let refused = client.patch::<Secret>(&t.key("a"), &patch).await;
                let error = refused.unwrap_err();
                assert!(error.to_string().contains(why), "{error}");
                let all = format!("{error:?}");
                assert!(!all.contains(STORED) && !all.contains(SENT), "{all}");
            }
        }
    });
}

#[test]
fn a_finalizer_holds_an_object_until_its_clean_up_succeeds() {
    const OURS: &str = "example.com/ours";
    test(async |t| {
        let mut manager = t.manager().await;
        let client = manager.cluster().client("tester");
        let log = Log::default();
        let seen = log.clone();
        let reconcile = move |request: Request, client: Client| {
            let seen = seen.clone();
            async move {
                let Some(map) = client.get::<ConfigMap>(&request).await? else {
                    return Ok(Action::Done);
                };
                finalizer(&client, OURS, map, async |event| {
                    if let Event::Cleanup(map) = event {
                        let attempt = seen.add("clean-up");
                        let data = [("attempt".into(), attempt.to_string())].into();
                        client.modify(&map, |map| map.data = Some(data)).await?;
                        if attempt < 3 {
                            return Err("not yet".into());
                        }
                    }
                    Ok(Action::Done)
                })
                .await
            }
        };
        manager
            .controller("finalizing")
            .for_(kind::<ConfigMap>())
            .reconcile(reconcile);
        let _manager = Running::manager(manager);
        let limit = Duration::from_secs(60);

        t.apply(t.map("a", "")).await;
        let is_held = |map: &Object<ConfigMap>| map.meta.has_finalizer(OURS);
        let map = client
            .wait_until(&t.key("a"), limit, is_held)
            .await
            .unwrap();
        client.delete(&map).await.unwrap();
        client.wait_until_deleted(&map, limit).await.unwrap();

        assert_eq!(log.count("clean-up"), 3);
        assert_eq!(t.get("cm/a").await.unwrap_err().code(), Some(404));
    });
}

#[test]
fn an_event_with_an_action_has_a_related_object_and_forms_a_series() {
    test(async |t| {
        let client = t.manager().await.cluster().client("My Operator");
        let map = client.create(&t.map("a", "")).await.unwrap();
        let other = client.create(&t.map("b", "")).await.unwrap();
        let notice = Notice::normal(&map, "Copied", "é".repeat(1000));
        let notice = notice.action("Copy").related(&other);
        let path = format!(
            "/apis/events.k8s.io/v1/namespaces/{}/events?fieldSelector=reason=Copied",
            t.namespace
        );

        for count in [Value::Null, 2.into(), 3.into()] {
            client.record(notice.clone());
            let is_counted =
                |events: &Vec<Value>| events.len() == 1 && events[0]["series"]["count"] == count;
            let events = eventually("the event is counted")
                .until(|| t.plane.client().list(&path), is_counted)
                .await;
            let event = &events[0];
            assert_eq!(event["action"], "Copy");
            assert_eq!(event["regarding"]["uid"], map.meta.uid().to_string());
            assert_eq!(event["related"]["name"], "b");
            assert_eq!(event["reportingController"], "My-Operator");
            assert_eq!(event["note"], "é".repeat(512));
        }
    });
}

#[tokio::test]
async fn a_refused_connection_is_the_source_of_its_error() {
    let port = trimtab_testenv::Port::reserve().unwrap();
    let url = format!("http://127.0.0.1:{}", port.number());
    let config = Config::from_server(&url).unwrap();
    let cluster = Cluster::new(config, Default::default()).unwrap();

    let error = cluster.server_version().await.unwrap_err();

    let mut chain = std::iter::successors(error.source(), |&error| error.source());
    let cause = chain.find_map(|error| error.downcast_ref::<io::Error>());
    let kind = cause.map(io::Error::kind);
    assert_eq!(kind, Some(io::ErrorKind::ConnectionRefused), "{error:?}");
}
