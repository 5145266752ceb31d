//! What is cached, and what happens when it cannot be.

use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use kube::CustomResourceExt;
use trimtab_runtime::{
    Config,
    api::{Map, Selector},
    cache::Selection,
    source::Event,
    view::{Dynamic, Object},
};

use crate::support::*;

macro_rules! resource {
    ($spec:ident, $kind:literal) => {
        #[derive(
            kube::CustomResource,
            Clone,
            Debug,
            serde::Deserialize,
            serde::Serialize,
            schemars::JsonSchema,
        )]
        #[kube(group = "cache.example.com", version = "v1", kind = $kind, namespaced)]
        struct $spec {
            size: u8,
        }
    };
}

resource!(BoltSpec, "Bolt");
resource!(NutSpec, "Nut");
resource!(WasherSpec, "Washer");
resource!(GhostSpec, "Ghost");

#[test]
fn selections_transforms_and_indexes_shape_one_shared_cache() {
    test(async |t| {
        let labelled = Selector::from([("keep", "yes")].into_iter().collect::<Map>());
        let mut options = Options::default();
        options.cluster.cache = options
            .cluster
            .cache
            .select(
                ConfigMap::kind(),
                Selection::all()
                    .namespaces([&*t.namespace])
                    .labels(labelled),
            )
            .transform(|map: &mut ConfigMap| map.binary_data = None);
        let mut manager = t.manager_with(options).await;
        let log = Log::default();
        for name in ["one", "two"] {
            manager
                .controller(name)
                .for_(kind::<ConfigMap>())
                .reconcile(log.reconciler());
        }
        let cache = manager.cluster().cache().clone();
        let client = manager.cluster().client("tester");
        let maps = cache.peek::<ConfigMap>().unwrap();
        let by_value = maps
            .index(|map: &Object<ConfigMap>| map.data.as_ref().map(|data| data["value"].clone()));
        let _manager = Running::manager(manager);

        t.apply(t.map("hidden", "x")).await;
        t.apply(t.map("kept", "x")).await;
        t.patch(
            "cm/kept",
            json!({"metadata": {"labels": {"keep": "yes"}}, "binaryData": {"big": "AAAA"}}),
        )
        .await;
        log.wait("kept", 2).await;
        let found = by_value.get(&"x".to_owned());
        assert_eq!(
            (cache.informers().len(), maps.len(), found.len()),
            (1, 1, 1)
        );
        assert_eq!(found[0].binary_data, None);
        assert!(
            client
                .update(found[0].view())
                .await
                .unwrap_err()
                .to_string()
                .contains("would erase fields")
        );

        t.patch("cm/kept", json!({"metadata": {"labels": null}}))
            .await;
        log.wait("kept", 4).await;
        assert!(by_value.get(&"x".to_owned()).is_empty());
    });
}

#[test]
fn a_resync_hands_objects_over_again() {
    test(async |t| {
        let mut options = Options::default();
        let selection = Selection::all()
            .namespaces([&*t.namespace])
            .resync(Duration::from_millis(100));
        options.cluster.cache = options.cluster.cache.select_by_default(selection);
        let mut manager = t.manager_with(options).await;
        let log = Log::default();
        manager
            .controller("again")
            .for_(kind::<ConfigMap>())
            .reconcile(log.reconciler());
        let _manager = Running::manager(manager);
        t.apply(t.map("still", "")).await;
        log.wait("still", 3).await;
    });
}

#[test]
fn a_kind_that_appears_at_run_time_can_be_watched_and_dropped() {
    test(async |t| {
        let manager = t.manager().await;
        let cluster = manager.cluster().clone();
        let _manager = Running::manager(manager);
        assert!(cluster.discovery().resolve("nuts").await.is_err());
        t.plane.install_crd(&Nut::crd()).await.unwrap();
        t.apply(Nut::new("m6", NutSpec { size: 6 })).await;

        let resolve = || async {
            cluster
                .discovery()
                .resolve("nuts")
                .await
                .map(|it| it.kind.to_string())
        };
        eventually("discovery notices")
            .until(resolve, |_| true)
            .await;
        let nuts = cluster
            .cache()
            .informer_of::<Dynamic>(&cluster.discovery().resolve("nuts").await.unwrap().kind);
        nuts.synced().await;
        assert_eq!(nuts.get(&t.key("m6")).unwrap().0["spec"]["size"], 6);
        cluster.cache().remove(&nuts);
        assert!(cluster.cache().informers().is_empty());
    });
}

#[test]
fn a_sync_time_out_names_the_kind_and_the_cause() {
    test(async |t| {
        let mut options = t.options();
        options.sync_timeout = Some(Duration::from_secs(10));
        let mut ghosts = t.manager_with(options.clone()).await;
        ghosts
            .controller("ghosts")
            .for_(kind::<Ghost>())
            .reconcile(Log::default().reconciler());
        let nobody = Config::from_kubeconfig(t.plane.kubeconfig_for("nobody", &[]).unwrap())
            .await
            .unwrap();
        let mut secrets = Manager::new(nobody, options).unwrap();
        secrets
            .controller("secrets")
            .for_(kind::<Secret>())
            .reconcile(Log::default().reconciler());

        let failure = async |manager: Manager| {
            manager
                .run_until(std::future::pending())
                .await
                .unwrap_err()
                .to_string()
        };
        let (ghosts, secrets) = tokio::join!(failure(ghosts), failure(secrets));
        assert!(
            ghosts.contains("ghosts.cache.example.com did not sync") && ghosts.contains("CRD"),
            "{ghosts}"
        );
        assert!(
            secrets.contains("secrets did not sync") && secrets.contains("forbidden"),
            "{secrets}"
        );
    });
}

#[test]
fn an_object_that_does_not_deserialize_is_set_aside_and_the_others_go_on() {
    test(async |t| {
        let mut crd = json!(Bolt::crd());
        crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"] =
            json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        t.plane
            .install_crd(&serde_json::from_value(crd).unwrap())
            .await
            .unwrap();
        for name in ["bad", "good"] {
            t.apply(Bolt::new(name, BoltSpec { size: 1 })).await;
        }
        t.patch("bolt/bad", json!({"spec": {"size": "huge"}})).await;

        let mut manager = t.manager().await;
        let log = Log::default();
        manager
            .controller("bolts")
            .for_(kind::<Bolt>())
            .reconcile(log.reconciler());
        let monitor = manager.monitor();
        let _manager = Running::manager(manager);
        log.wait("good", 1).await;
        let event = t.wait_event("Undecodable").await;
        assert_eq!(
            (&event["type"], &event["involvedObject"]["name"]),
            (&json!("Warning"), &json!("bad"))
        );
        assert!(
            event["message"].as_str().unwrap().contains("spec.size"),
            "{event}"
        );
        let metric = "trimtab_cache_set_aside_objects{resource=\"bolts.cache.example.com\"} 1";
        until(
            "the metric shows it",
            || monitor.metrics(),
            |metrics| metrics.contains(metric),
        )
        .await;
        assert_eq!(log.count("bad"), 0);

        t.patch("bolt/bad", json!({"spec": {"size": 2}})).await;
        log.wait("bad", 1).await;
    });
}

#[test]
fn a_subresource_that_the_crd_lacks_is_named_and_the_object_stays() {
    test(async |t| {
        t.plane.install_crd(&Washer::crd()).await.unwrap();
        t.apply(Washer::new("m6", WasherSpec { size: 6 })).await;
        let manager = t.manager().await;
        let deleted = Log::default();
        let washers = manager.cluster().cache().informer::<Washer>();
        let log = deleted.clone();
        let _subscription = washers.subscribe(move |event| {
            if let Event::Delete(washer) = event {
                log.add(washer.meta.name());
            }
        });
        let client = manager.cluster().client("tester");
        let _manager = Running::manager(manager);
        washers.synced().await;
        let key = t.key("m6");
        let status = kube::api::Patch::Merge(json!({"status": {"ready": true}}));

        let errors = [
            (
                "status",
                client
                    .patch_status::<Washer>(&key, &status)
                    .await
                    .unwrap_err(),
            ),
            ("scale", client.scale::<Washer>(&key, 2).await.unwrap_err()),
            (
                "scale",
                client
                    .subresource::<Washer>(&key, "scale")
                    .get()
                    .await
                    .unwrap_err(),
            ),
        ];
        for (name, error) in errors {
            let says_why = error.to_string().contains(&format!(
                "CustomResourceDefinition lacks `subresources.{name}`"
            ));
            assert!(says_why && !error.is_absence_of(&key), "{error}");
        }
        assert!(washers.get(&key).is_some() && deleted.lines().is_empty());

        t.delete("washer/m6").await;
        assert!(
            client
                .patch_status::<Washer>(&key, &status)
                .await
                .unwrap_err()
                .is_absence_of(&key)
        );
        assert_eq!(deleted.lines(), ["m6"]);
    });
}
