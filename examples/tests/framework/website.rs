//! The Website operator, with its webhooks.

use trimtab_examples::website::{api, controller, webhooks};
use trimtab_runtime::webhook::Admission;

use crate::support::*;

async fn install(t: &Test) {
    static WEBHOOKS: tokio::sync::OnceCell<Running> = tokio::sync::OnceCell::const_new();
    WEBHOOKS
        .get_or_init(|| async {
            t.plane
                .install([api::crd()], &webhooks::all())
                .await
                .unwrap()
        })
        .await;
}

pub async fn operator(t: &Test) -> Running {
    install(t).await;
    let mut manager = t.manager().await;
    controller::add_to(&mut manager);
    Running::manager(manager)
}

fn website(version: &str, spec: Value) -> Value {
    json!({
        "apiVersion": format!("example.com/{version}"),
        "kind": "Website",
        "metadata": {"name": "shop"},
        "spec": spec,
    })
}

async fn wait_ready(t: &Test, revision: i64) -> Value {
    t.wait("website/shop", |site| {
        let ready = &site["status"]["conditions"][0];
        let is_current = ready["observedGeneration"] == site["metadata"]["generation"];
        is_current && ready["status"] == "True" && site["status"]["revision"] == revision
    })
    .await
}

#[test]
fn a_website_becomes_ready_is_repaired_and_leaves_nothing_behind() {
    test(async |t| {
        let _operator = operator(&t).await;
        t.apply(website("v1", json!({"image": "web:1", "replicas": 2})))
            .await;
        assert_eq!(
            wait_ready(&t, 1).await["metadata"]["finalizers"],
            json!(["example.com/directory"])
        );
        assert_eq!(
            t.get("deploy/shop").await.unwrap()["status"]["readyReplicas"],
            2
        );
        let line = async || {
            let directory = t
                .plane
                .client()
                .get("/api/v1/namespaces/default/configmaps/websites")
                .await
                .unwrap();
            directory["data"][format!("{}.shop", t.namespace)].clone()
        };
        assert!(line().await.is_string());

        let service = t.get("svc/shop").await.unwrap();
        t.delete("svc/shop").await;
        t.wait("svc/shop", |new| {
            new["metadata"]["uid"] != service["metadata"]["uid"]
        })
        .await;

        t.delete("website/shop").await;
        for target in ["website/shop", "deploy/shop", "svc/shop"] {
            t.wait_gone(target).await;
        }
        assert!(line().await.is_null());
    });
}

#[test]
fn under_its_role_a_rollback_restores_an_earlier_image_under_a_new_number() {
    test(async |t| {
        install(&t).await;
        let set_up = |manager: &mut Manager| {
            controller::add_to(manager);
            Ok(())
        };
        let run = t.plane.run_under_role(t.options(), set_up, roll_back(&t));
        let mut unused = run.await.unwrap();
        // Whether the directory is created or patched depends on the other tests.
        unused.retain(|rule| !rule.contains("configmaps"));
        assert_eq!(unused, [""; 0]);
    });
}

async fn roll_back(t: &Test) -> Result<(), Failure> {
    t.apply(website("v1", json!({"image": "web:1"}))).await;
    wait_ready(t, 1).await;
    t.patch("website/shop", json!({"spec": {"image": "web:2"}}))
        .await;
    wait_ready(t, 2).await;

    t.patch("website/shop", json!({"spec": {"rollbackTo": 9}}))
        .await;
    t.wait_event("NoSuchRevision").await;
    t.patch("website/shop", json!({"spec": {"rollbackTo": 1}}))
        .await;
    assert_eq!(
        wait_ready(t, 3).await["spec"],
        json!({"image": "web:1", "replicas": 1})
    );
    let deployment = t.get("deploy/shop").await.unwrap();
    assert_eq!(
        deployment["spec"]["template"]["spec"]["containers"][0]["image"],
        "web:1"
    );
    Ok(())
}

#[tokio::test]
async fn a_website_from_before_a_rule_can_be_updated_but_gets_no_new_mistake() {
    let with = |replicas: i32| -> api::Website {
        let spec = json!({"image": "web:1", "replicas": replicas});
        serde_json::from_value(website("v1", spec)).unwrap()
    };
    for (old, new, is_allowed) in [
        (Some(500), 500, true),
        (Some(500), 100, true),
        (Some(500), 501, false),
        (Some(1), 500, false),
        (None, 500, false),
    ] {
        let verdict = webhooks::validate(Admission::new(with(new), old.map(with))).await;
        assert_eq!(verdict.denial().is_none(), is_allowed, "{old:?} to {new}");
    }
}

#[test]
fn the_old_version_is_converted_defaulted_and_validated() {
    test(async |t| {
        let _operator = operator(&t).await;
        let path = format!(
            "/apis/example.com/v1alpha1/namespaces/{}/websites",
            t.namespace
        );
        let too_many = website("v1alpha1", json!({"container": "web:1", "size": 101}));
        let refusal = t.plane.client().create(&path, &too_many).await.unwrap_err();
        assert!(
            refusal
                .to_string()
                .contains("spec.replicas: Invalid value: 101: must be from 0 to 100"),
            "{refusal}"
        );

        let file = t.plane.dir().join("old-website.json");
        std::fs::write(
            &file,
            website("v1alpha1", json!({"container": "web:latest"})).to_string(),
        )
        .unwrap();
        let mut kubectl = t.plane.kubectl().await.unwrap();
        kubectl
            .args(["create", "-n", &t.namespace, "-f"])
            .arg(&file);
        let output = tokio::task::spawn_blocking(move || kubectl.output())
            .await
            .unwrap()
            .unwrap();
        assert!(
            String::from_utf8_lossy(&output.stderr).contains("Warning: a rollback cannot undo"),
            "{output:?}"
        );

        assert_eq!(
            wait_ready(&t, 1).await["spec"],
            json!({"image": "web:latest", "replicas": 1})
        );
        let old = t.plane.client().get(&format!("{path}/shop")).await.unwrap();
        assert_eq!(
            (&old["spec"], &old["status"]["revision"]),
            (&json!({"container": "web:latest", "size": 1}), &json!(1))
        );
    });
}
