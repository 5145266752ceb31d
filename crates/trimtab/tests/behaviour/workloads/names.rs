//! Generated pod names under a mutating webhook.

use k8s_openapi::api::core::v1::Pod;
use trimtab_runtime::manager::{Runnable, Stop};
use trimtab_runtime::serve::{Certificate, Server};
use trimtab_runtime::webhook::{Admission, Endpoint, Webhooks};
use trimtab_testenv::{Fault, FaultProxy};

use super::*;

/// Has a webhook put `prefix` before the `generateName` of the namespace's new pods, and label
/// them. The app `exempt` is not shown to it.
fn install_webhook(t: &Test, prefix: &'static str) {
    let webhooks = Webhooks::new().defaulting(move |request: Admission<Pod>| async move {
        let mut pod = request.object;
        pod.metadata.generate_name = pod
            .metadata
            .generate_name
            .map(|own| format!("{prefix}{own}"));
        pod.metadata
            .labels
            .get_or_insert_default()
            .insert("admitted".into(), "yes".into());
        Ok(pod)
    });
    let (chain, key) = t.plane().serving_certificate(&[]).expect("a certificate");
    let server = Server::bind("127.0.0.1:0")
        .and_then(|server| server.tls(Certificate::from_files(chain, key)?));
    let server = server.expect("the server listens").webhooks(&webhooks);
    let authority =
        std::fs::read(t.plane().dir().join("ca.crt")).expect("the control plane has a CA");
    let endpoint = Endpoint::url(&format!("https://{}", server.address())).ca_bundle(&authority);
    runtime().spawn(async move { server.run(Stop::default()).await.is_ok() });

    let mut configuration = webhooks
        .configurations(&t.unique("names"), &endpoint)
        .remove(0);
    let webhook = &mut configuration["webhooks"][0];
    webhook["namespaceSelector"] =
        json!({"matchLabels": {"kubernetes.io/metadata.name": t.namespace}});
    webhook["objectSelector"] =
        json!({"matchExpressions": [{"key": "app", "operator": "NotIn", "values": ["exempt"]}]});
    webhook["rules"][0]["operations"] = json!(["CREATE"]);
    t.create(configuration);
    t.until("the webhook is called", || {
        let trial = block_on(
            t.client()
                .create(&t.collection("pods?dryRun=All"), &pod("trial", "trial")),
        );
        let trial = trial.map_err(|error| error.to_string())?;
        if trial.label("admitted") == "yes" {
            Ok(())
        } else {
            Err(String::new())
        }
    });
}

#[test]
fn a_webhooks_change_of_generate_name_shows_in_every_pods_name() {
    let t = Test::new();
    install_webhook(&t, "eu-");
    t.create(replica_set("rs", 2));
    t.create(daemon_set("ds"));
    t.create(
        job("job").with(
            json!({"spec": {"completionMode": "Indexed", "parallelism": 2, "completions": 2}}),
        ),
    );

    let pods = t.wait_ready_pods(7);
    let prefixes: Vec<_> = pods
        .iter()
        .map(|pod| &pod.name()[..pod.name().len() - 5])
        .collect();
    assert_eq!(
        prefixes,
        [
            "eu-ds-",
            "eu-ds-",
            "eu-ds-",
            "eu-job-0-",
            "eu-job-1-",
            "eu-rs-",
            "eu-rs-"
        ]
    );
    assert!(
        pods.iter()
            .map(|pod| pod.text("/metadata/generateName"))
            .eq(prefixes)
    );
}

#[test]
fn a_webhook_that_leaves_names_alone_costs_at_most_one_request_for_an_owner() {
    let t = Test::new();
    let neighbour = t.another_namespace();
    install_webhook(&t, "");
    for (t, app, most) in [(&t, "web", 7), (&t, "exempt", 6), (&neighbour, "web", 6)] {
        let before = pod_creates(t);
        let set = t.create(replica_set(app, 3)).target();
        t.wait_status(&set, json!({"readyReplicas": 3}));
        t.scale(&set, 6);
        t.wait_status(&set, json!({"readyReplicas": 6}));
        let requests = pod_creates(t) - before;
        assert!(requests <= most, "{requests} requests for 6 pods of {app}");
    }
}

#[test]
#[ignore = "long: starts a control plane"]
fn long_a_renamed_pod_whose_create_lands_late_is_not_made_twice() {
    if upstream_differs("it makes another pod, and deletes the surplus later") {
        return;
    }
    let t = Test::own_cluster().start();
    install_webhook(&t, "eu-");
    let proxy = block_on(FaultProxy::start(t.plane())).unwrap();
    let kubeconfig = proxy.kubeconfig(t.plane().manager_kubeconfig()).unwrap();
    t.start_manager(&[
        &format!("--kubeconfig={}", kubeconfig.display()),
        "--controllers=replicaset",
    ]);
    let pods = t.record("pods");
    // The first request is the dry run. The second reaches the server only after the manager has
    // given up on it.
    let mut creates = 0;
    proxy.script(move |request| {
        let is_create = request.verb == "create" && request.resource == "pods";
        creates += usize::from(is_create);
        (is_create && creates == 2).then_some(Fault::LandLate(Duration::from_secs(1)))
    });

    t.create(replica_set("web", 2));
    t.wait_status("rs/web", json!({"replicas": 2, "readyReplicas": 2}));
    t.until("the late create has ended", || {
        t.writes()
            .into_iter()
            .find(|write| write.resource == "pods" && write.code == 409)
            .ok_or_else(String::new)
    });
    let made = pods.created();
    assert!(
        made.len() == 2 && made.iter().all(|pod| pod.name().starts_with("eu-web-")),
        "{:?}",
        names(&made)
    );
}
