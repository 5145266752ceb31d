//! Faulty operators must be caught, and their mended forms must pass. Each keeps a Secret for every
//! ConfigMap named `app`.

use std::{
    collections::BTreeSet,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    time::Duration,
};

use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{ConfigMap, Secret},
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use trimtab_runtime::{
    Action, Client, Failure, Key, Manager, Request,
    election::Election,
    kind,
    manager::Options,
    owners,
    view::Ref,
    webhook::{Admission, Verdict, Webhooks},
};

use super::{Simulation, World, message_of};
use crate::{Patch, allow_failure, eventually};

const MAPS: &str = "/api/v1/namespaces/default/configmaps";
const APP: &str = "/api/v1/namespaces/default/configmaps/app";
const SECRETS: &str = "/api/v1/namespaces/default/secrets";
const FINALIZER: &str = "example.com/cleanup";

type Outcome = Result<Action, Failure>;

/// `start` gives the reconciler, with the memory that a crash loses.
fn operator<R, F>(start: impl Fn() -> R + 'static) -> Simulation
where
    R: Fn(Ref<ConfigMap>, Client) -> F + Clone + Send + Sync + 'static,
    F: Future<Output = Outcome> + Send,
{
    Simulation::new(move |manager: &mut Manager| {
        let handle = start();
        let reconcile = move |request: Request, client: Client| {
            let handle = handle.clone();
            async move {
                match client.get::<ConfigMap>(&request).await? {
                    Some(app) if request.name == "app" => handle(app, client).await,
                    _ => Ok(Action::Done),
                }
            }
        };
        let controller = manager.controller("app").for_(kind::<ConfigMap>());
        controller.owns(kind::<Secret>()).reconcile(reconcile);
        Ok(())
    })
    .seeds(4)
}

fn secret_of(app: &Ref<ConfigMap>, metadata: Value) -> Result<Secret, Failure> {
    let mut secret: Secret = serde_json::from_value(json!({"metadata": metadata}))?;
    secret.metadata.namespace = Some("default".into());
    owners::set_controller(&mut secret, app)?;
    Ok(secret)
}

async fn annotate(app: &Ref<ConfigMap>, client: &Client, value: String) -> Outcome {
    let note = |app: &mut ConfigMap| {
        app.metadata.annotations = Some([("note".into(), value)].into());
    };
    client.modify(app, note).await?;
    Ok(Action::Done)
}

async fn correct(app: Ref<ConfigMap>, client: Client) -> Outcome {
    if app.meta.is_deleting() {
        client.remove_finalizer(&app, FINALIZER).await?;
        return Ok(Action::Done);
    }
    let app = client.add_finalizer(&app, FINALIZER).await?;
    if client
        .get::<Secret>(&Key::new("default", "app"))
        .await?
        .is_none()
    {
        client
            .create(&secret_of(&app, json!({"name": "app"}))?)
            .await?;
    }
    annotate(&app, &client, "ready".into()).await?;
    Ok(Action::RequeueAfter(Duration::from_secs(120)))
}

async fn create(world: &World) -> Result<(), Failure> {
    let app = json!({"metadata": {"name": "app"}});
    world.client().create(MAPS, &app).await?;
    Ok(())
}

async fn create_and_delete(world: &World) -> Result<(), Failure> {
    create(world).await?;
    world.settle().await;
    world.client().delete(APP, &json!({})).await?;
    Ok(())
}

#[track_caller]
fn assert_fails(test: impl FnOnce(), parts: &[&str]) -> String {
    let panic = catch_unwind(AssertUnwindSafe(test)).expect_err("the test passed");
    let message = message_of(&*panic);
    for part in parts {
        assert!(message.contains(part), "{part:?} is not in: {message}");
    }
    message
}

#[test]
fn a_correct_operator_passes_under_faults_with_an_election_and_a_periodic_requeue() {
    let mut options = Options::default();
    options.election = Some(Election::new(Key::new("default", "app")));
    let simulation = operator(|| correct).options(options);
    simulation.run_under_faults(async |world| {
        create_and_delete(world).await?;
        eventually("the Secret is collected")
            .until(|| world.client().list(SECRETS), Vec::is_empty)
            .await;
        Ok(())
    });
}

#[test]
fn a_hot_loop_is_caught() {
    let count = async |app: Ref<ConfigMap>, client: Client| {
        let version = app.metadata.resource_version.clone();
        annotate(&app, &client, version.unwrap_or_default()).await
    };
    let parts = ["never falls silent", "configmaps default/app", "note="];
    assert_fails(|| operator(move || count).run(create), &parts);
}

#[test]
fn a_periodic_write_is_caught_unless_its_resource_is_ignored() {
    let stamp = async |app: Ref<ConfigMap>, client: Client| {
        let period = trimtab_api::Time::now().timestamp().as_second() / 300;
        annotate(&app, &client, period.to_string()).await?;
        Ok(Action::RequeueAfter(Duration::from_secs(300)))
    };
    assert_fails(
        || operator(move || stamp).run(create),
        &["never falls silent"],
    );
    operator(move || stamp).ignore("configmaps").run(create);
}

#[test]
fn a_generated_name_that_a_crash_doubles_is_caught_and_replays() {
    let generate = async |app: Ref<ConfigMap>, client: Client| {
        if app.metadata.annotations.is_some() {
            return Ok(Action::Done);
        }
        let secret = secret_of(&app, json!({"generateName": "app-"}))?;
        let secret = client.create(&secret).await?;
        annotate(&app, &client, secret.meta.name().to_string()).await
    };
    operator(move || generate).run(create_and_delete);
    let parts = [
        "Seed 1: the operator leaves 2 secrets",
        "crashes after create secrets",
        "operator: secrets default/app-",
        "TRIMTAB_TEST_SEEDS=1 cargo test",
    ];
    let test = || operator(move || generate).run_under_faults(create_and_delete);
    assert_eq!(assert_fails(test, &parts), assert_fails(test, &parts));
}

#[test]
fn a_password_that_is_kept_only_in_memory_is_caught() {
    let start = || {
        let password = fastrand::u64(..).to_string();
        move |app: Ref<ConfigMap>, client: Client| {
            let password = password.clone();
            async move { annotate(&app, &client, password).await }
        }
    };
    let parts = ["Without faults", "only in memory", "is restarted"];
    assert_fails(|| operator(start).run_under_faults(create), &parts);
}

#[test]
fn a_cleanup_that_is_remembered_only_in_memory_is_caught() {
    let start = || {
        let made = Arc::new(Mutex::new(BTreeSet::new()));
        move |app: Ref<ConfigMap>, client: Client| {
            let made = made.clone();
            async move {
                let key = Key::new("default", "app");
                let found = client.get::<Secret>(&key).await?;
                match (app.data.is_some(), found) {
                    (false, None) => {
                        client
                            .create(&secret_of(&app, json!({"name": "app"}))?)
                            .await?;
                        made.lock().insert("app");
                    }
                    (true, Some(secret)) if made.lock().contains("app") => {
                        let secrets = kube::Api::<Secret>::default_namespaced(client.kube());
                        secrets
                            .delete(secret.meta.name(), &Default::default())
                            .await?;
                    }
                    _ => {}
                }
                Ok(Action::Done)
            }
        }
    };
    let story = async |world: &World| {
        create(world).await?;
        world.settle().await;
        let off = json!({"data": {"secret": "off"}});
        world.client().patch(APP, Patch::Merge, &off).await?;
        Ok(())
    };
    let parts = ["Seed 1", "leaves 1 secrets", "without faults 0"];
    assert_fails(|| operator(start).run_under_faults(story), &parts);
}

#[test]
fn a_finalizer_that_is_never_removed_is_caught() {
    let forgetful = async |app: Ref<ConfigMap>, client: Client| {
        if !app.meta.is_deleting() {
            client.add_finalizer(&app, FINALIZER).await?;
        }
        Ok(Action::Done)
    };
    let parts = ["configmaps default/app is deleted", FINALIZER];
    assert_fails(
        || operator(move || forgetful).run(create_and_delete),
        &parts,
    );
}

#[test]
fn giving_up_on_an_error_that_would_pass_is_caught() {
    let hasty = async |app: Ref<ConfigMap>, client: Client| {
        let noted = annotate(&app, &client, "seen".into()).await;
        noted.map_err(|failure| Failure::terminal(failure.to_string()))
    };
    let test = || operator(move || hasty).seeds(20).run_under_faults(create);
    assert_fails(
        test,
        &["Seed ", "is still failing", "strikes patch configmaps/app"],
    );
}

#[test]
fn a_panic_or_a_lasting_error_fails_unless_it_is_allowed_and_a_passing_one_does_not() {
    let failing = |times: u32, panics: bool| {
        operator(move || {
            let calls = Arc::new(AtomicU32::new(0));
            move |_, _| {
                let fails = calls.fetch_add(1, Ordering::Relaxed) < times;
                async move {
                    match fails {
                        true if panics => panic!("out of cheese"),
                        true => Err("out of cheese".into()),
                        false => Ok(Action::Done),
                    }
                }
            }
        })
    };
    failing(14, false).run(create);
    let lasting = [
        "app for default/app is still failing: out of cheese",
        "allow_failure",
    ];
    assert_fails(|| failing(u32::MAX, false).run(create), &lasting);
    assert_fails(
        || failing(1, true).run(create),
        &["panicked: out of cheese"],
    );
    allow_failure("cheese");
    failing(1, true).run(create);
    failing(u32::MAX, false).run(create);
}

#[test]
fn a_story_in_which_no_fault_can_strike_is_refused() {
    let test = || operator(|| correct).run_under_faults(async |_| Ok(()));
    assert_fails(test, &["wrote nothing"]);
}

#[test]
fn a_kind_that_is_not_modelled_is_named() {
    use k8s_openapi::api::flowcontrol::v1::FlowSchema;
    let simulation = Simulation::new(|manager| {
        let controller = manager.controller("flows").for_(kind::<FlowSchema>());
        controller.reconcile(async |_, _| Ok(Action::Done));
        Ok(())
    });
    assert_fails(|| simulation.run(create), &["does not model flowschemas"]);
}

#[test]
fn webhooks_default_and_validate_and_a_deployment_gets_ready_pods() {
    let webhooks = Webhooks::new()
        .defaulting(async |admission: Admission<Deployment>| {
            let mut deployment = admission.object;
            deployment.spec.get_or_insert_default().min_ready_seconds = Some(30);
            Ok(deployment)
        })
        .validating(async |admission: Admission<Deployment>| {
            match admission.object.spec.and_then(|spec| spec.replicas) {
                Some(10..) => Verdict::deny("too many"),
                _ => Verdict::allow(),
            }
        })
        .validating_deletion(async |_: Admission<Deployment>| Verdict::deny("keep it"));
    operator(|| correct).webhooks(&webhooks).run(async |world| {
        let client = world.client();
        let labels = json!({"app": "web"});
        let pod = json!({"containers": [{"name": "web", "image": "web:1"}]});
        let template = json!({"metadata": {"labels": labels}, "spec": pod});
        let deployment = json!({
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": "web"},
            "spec": {"replicas": 2, "selector": {"matchLabels": labels}, "template": template},
        });
        let made = client.apply(&deployment).await?;
        assert_eq!(made["spec"]["minReadySeconds"], 30);
        let path = "/apis/apps/v1/namespaces/default/deployments/web";
        eventually("its pods are available")
            .until(
                || client.get(path),
                |it| it["status"]["availableReplicas"] == 2,
            )
            .await;

        let many = json!({"spec": {"replicas": 10}});
        let refusal = client.patch(path, Patch::Merge, &many).await.unwrap_err();
        assert!(
            refusal.to_string().contains("denied the request: too many"),
            "{refusal}"
        );
        let refusal = client.delete(path, &json!({})).await.unwrap_err();
        assert!(refusal.to_string().contains("keep it"), "{refusal}");
        Ok(())
    });
}
