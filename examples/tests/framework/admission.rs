//! Webhooks as the API server calls them: settings, certificates, and objects that fit no type.

use std::time::Duration;

use kube::{CustomResource, CustomResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trimtab_runtime::{
    serve::Server,
    webhook::{
        Admission, CertificateRotator, Conversion, Endpoint, FailurePolicy, FieldError,
        MatchPolicy, Operation, ReinvocationPolicy, Settings, SideEffects, Verdict, Webhooks,
    },
};

use crate::support::*;

/// A kind in a group of its own, whose spec has one field of this type.
macro_rules! gizmo {
    ($module:ident, $group:literal, $version:literal, $size:ty) => {
        mod $module {
            use super::*;

            #[derive(CustomResource, Clone, Debug, Deserialize, Serialize, JsonSchema)]
            #[kube(group = $group, version = $version, kind = "Gizmo", plural = "gizmos", namespaced)]
            pub struct Spec {
                pub size: $size,
            }
        }
    };
}

gizmo!(before, "changed.example.com", "v1", String);
gizmo!(after, "changed.example.com", "v1", i32);
gizmo!(v1, "converted.example.com", "v1", i32);
gizmo!(v2, "converted.example.com", "v2", i32);

#[test]
fn an_object_that_no_longer_fits_its_type_can_lose_its_finalizer_and_nothing_else() {
    test(async |t| {
        t.plane.install_crd(&before::Gizmo::crd()).await.unwrap();
        let spec = before::Spec { size: "big".into() };
        let mut old = before::Gizmo::new("old", spec);
        old.metadata.finalizers = Some(vec!["example.com/a".into(), "example.com/b".into()]);
        t.apply(old).await;

        let own_namespace = format!("kubernetes.io/metadata.name={}", t.namespace);
        let settings = Settings::new()
            .operations([Operation::Create, Operation::Update])
            .timeout(Duration::from_secs(30))
            .namespace_selector(own_namespace.parse().unwrap())
            .object_selector("!exempt".parse().unwrap())
            .match_condition("named", "request.name != 'exempt'")
            .match_policy(MatchPolicy::Exact)
            .side_effects(SideEffects::None);
        let lenient = Settings::new()
            .failure_policy(FailurePolicy::Ignore)
            .reinvocation_policy(ReinvocationPolicy::IfNeeded);
        let webhooks = Webhooks::new()
            .defaulting(async |it: Admission<after::Gizmo>| Ok(it.object))
            .with(lenient)
            .validating(async |_: Admission<after::Gizmo>| Verdict::allow())
            .with(settings);
        let _webhooks = t.plane.install([], &webhooks).await.unwrap();

        let target = "gizmos.changed.example.com/old";
        t.delete(target).await;
        let smuggled = json!({"metadata": {"finalizers": null}, "spec": {"size": "bigger"}});
        let path = t.path(target).await;
        let refused = t.plane.client().patch(&path, Patch::Merge, &smuggled).await;
        assert!(refused.unwrap_err().to_string().contains("cannot be read"));
        for finalizers in [json!(["example.com/b"]), Value::Null] {
            let patch = json!({"metadata": {"finalizers": finalizers}});
            t.patch(target, patch).await;
        }
        t.wait_gone(target).await;
    });
}

/// Serves `webhooks` with a certificate of their own, and installs their configurations.
async fn serve(t: &Test, webhooks: &Webhooks, validity: Duration) -> (Running, Endpoint) {
    let server = Server::bind("127.0.0.1:0").unwrap();
    let endpoint = Endpoint::url(&format!("https://{}", server.address()));
    let rotator = CertificateRotator::new(t.key("certificate"), &t.namespace, &endpoint);
    let mut manager = t.manager().await;
    let certificate = rotator.validity(validity).add_to(&mut manager, webhooks);
    let server = server.tls(certificate.unwrap()).unwrap();
    manager.add("webhooks", server.webhooks(webhooks));
    for configuration in webhooks.configurations(&t.namespace, &endpoint) {
        t.plane.client().apply(&configuration).await.unwrap();
    }
    (Running::manager(manager), endpoint)
}

#[test]
fn a_crd_that_comes_later_gets_the_ca_and_field_errors_arrive_as_causes() {
    test(async |t| {
        let conversion = Conversion::new().version(
            |old: v2::Gizmo| {
                Ok(v1::Gizmo::new(
                    "",
                    v1::Spec {
                        size: -old.spec.size,
                    },
                ))
            },
            |hub: v1::Gizmo| {
                Ok(v2::Gizmo::new(
                    "",
                    v2::Spec {
                        size: -hub.spec.size,
                    },
                ))
            },
        );
        let validate = async |it: Admission<v1::Gizmo>| {
            let size = it.object.spec.size;
            Verdict::from_errors([FieldError::invalid("spec.size", size, "must be 0")])
        };
        let webhooks = Webhooks::new().converting(conversion).validating(validate);
        let (_operator, endpoint) = serve(&t, &webhooks, Duration::from_secs(3600)).await;
        t.wait("secret/certificate", |_| true).await;
        let crds = vec![v1::Gizmo::crd(), v2::Gizmo::crd()];
        let crd = kube::core::crd::merge_crds(crds, "v1").unwrap();
        let crd = webhooks.with_conversion(crd, &endpoint);
        t.plane.install_crd(&crd).await.unwrap();

        let api = kube::Api::<v2::Gizmo>::namespaced(t.plane.client().kube(), &t.namespace);
        let gizmo = v2::Gizmo::new("a", v2::Spec { size: 7 });
        let dry_run = kube::api::PostParams {
            dry_run: true,
            ..Default::default()
        };
        let create = || async {
            match api.create(&dry_run, &gizmo).await {
                Err(kube::Error::Api(status)) if status.code == 422 => Ok(json!(status)),
                other => Err(format!("{other:?}")),
            }
        };
        let status = eventually("it is invalid").until(create, |_| true).await;
        assert_eq!(status["reason"], "Invalid");
        let message = "Invalid value: -7: must be 0";
        let cause =
            json!({"field": "spec.size", "reason": "FieldValueInvalid", "message": message});
        assert_eq!(status["details"]["causes"], json!([cause]));
    });
}

#[test]
#[ignore = "it waits out a change of certificates"]
fn slow_no_request_fails_while_the_certificate_changes() {
    test(async |t| {
        let own_namespace = format!("kubernetes.io/metadata.name={}", t.namespace);
        let webhooks = Webhooks::new()
            .validating(async |_: Admission<ConfigMap>| Verdict::deny("it was asked"))
            .with(Settings::new().namespace_selector(own_namespace.parse().unwrap()));
        let _operator = serve(&t, &webhooks, Duration::from_secs(36)).await;
        let maps = format!("/api/v1/namespaces/{}/configmaps?dryRun=All", t.namespace);
        let answer = || async {
            let created = t.plane.client().create(&maps, &json!(t.map("a", ""))).await;
            Ok::<_, String>(format!("{created:?}"))
        };
        let was_asked = |answer: &String| answer.contains("it was asked");
        eventually("it is asked").until(answer, was_asked).await;

        let bundle = || async {
            let secret = t.get("secret/certificate").await.unwrap_or_default();
            secret["data"]["ca.crt"]
                .as_str()
                .unwrap_or_default()
                .to_owned()
        };
        let old = bundle().await;
        t.delete("secret/certificate").await;
        let configuration = format!(
            "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/{}",
            t.namespace
        );
        // Each new bundle has the API server make a new connection, and so check the certificate.
        let is_over = || async {
            let injected = t.plane.client().get(&configuration).await.unwrap();
            let injected = &injected["webhooks"][0]["clientConfig"]["caBundle"];
            let answer = answer().await?;
            assert!(was_asked(&answer), "{answer}");
            let new = bundle().await;
            Ok::<_, String>(*injected == new && new != old && new.len() < old.len() * 3 / 2)
        };
        let only_the_new_ca = eventually("only the new CA is trusted");
        only_the_new_ca.until(is_over, |it| *it).await;
        assert_eq!(is_over().await, Ok(true));
    });
}
