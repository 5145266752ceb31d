//! The proxy itself.

use trimtab_testenv::{Change, Client};

use super::*;

fn client_through(proxy: &FaultProxy, kubeconfig: &std::path::Path) -> Client {
    block_on(Client::from_kubeconfig(
        &proxy.kubeconfig(kubeconfig).expect("a kubeconfig"),
    ))
    .expect("a client")
}

#[test]
fn certificates_and_tokens_keep_their_identity_and_their_rights() {
    let t = Test::new();
    let proxy = proxy(&t);
    let by_certificate = t.plane().kubeconfig_for("jo", &["testers"]).unwrap();
    let mut config: Value =
        serde_json::from_slice(&std::fs::read(&by_certificate).unwrap()).unwrap();
    let token = t
        .try_post("serviceaccount/default/token", json!({}))
        .unwrap();
    config["users"][0]["user"] = json!({"token": token["status"]["token"]});
    let by_token = by_certificate.with_extension("token");
    std::fs::write(&by_token, config.to_string()).unwrap();

    let account = format!("system:serviceaccount:{}:default", t.namespace);
    for (kubeconfig, user, group) in [
        (by_certificate, "jo", "testers"),
        (by_token, &account, "system:serviceaccounts"),
    ] {
        let client = client_through(&proxy, &kubeconfig);
        let review = block_on(client.create(
            "/apis/authentication.k8s.io/v1/selfsubjectreviews",
            &json!({}),
        ))
        .unwrap();
        review["status"]["userInfo"].assert_has(json!({"username": user, "groups": [group]}));
        assert_eq!(
            block_on(client.list(&t.collection("pods")))
                .unwrap_err()
                .code(),
            Some(403)
        );
    }
}

#[test]
fn each_fault_does_what_it_says() {
    let t = Test::new();
    let proxy = proxy(&t);
    let client = client_through(&proxy, t.plane().kubeconfig());
    let maps = t.collection("configmaps?labelSelector=ours");
    let map = |name| {
        object("v1", "ConfigMap", name).with(json!({"metadata": {"labels": {"ours": "yes"}}}))
    };
    for (name, fault, code, made) in [
        ("refused", Fault::Refuse(500), Some(500), false),
        ("lost", Fault::LoseReply, None, true),
        ("replaced", Fault::ReplaceReply(504), Some(504), true),
    ] {
        proxy.script(move |_| Some(fault.clone()));
        assert_eq!(
            block_on(client.create(&t.collection("configmaps"), &map(name)))
                .unwrap_err()
                .code(),
            code
        );
        assert_eq!(t.exists(&format!("configmap/{name}")), made, "{name}");
    }

    let version = t
        .get("configmap/lost")
        .text("/metadata/resourceVersion")
        .parse()
        .unwrap();
    proxy.script(move |_| Some(Fault::OlderView(version)));
    let list = |asked: &str| block_on(client.list(&format!("{maps}&resourceVersion={asked}")));
    assert_eq!(names(&list("0").unwrap()), ["lost"]);
    assert_eq!(names(&list("").unwrap()), ["lost", "replaced"]);
    assert_eq!(
        list(&(version + 1).to_string()).unwrap_err().code(),
        Some(504)
    );

    proxy.heal();
    proxy.lag_watches("configmaps", Duration::MAX);
    let mut watch = client.watch::<Value>(&maps);
    while block_on(watch.next()) != Change::Listed {}
    t.create(map("late"));
    assert!(
        block_on(async { tokio::time::timeout(Duration::from_millis(500), watch.next()).await })
            .is_err()
    );
    proxy.heal();
    assert!(matches!(block_on(watch.next()), Change::Put(map) if map.name() == "late"));
    compact(&proxy);
    assert_eq!(block_on(watch.next()), Change::Listing);
}
