use super::*;

#[test]
fn a_token_secret_is_filled_in_logs_in_and_is_mended() {
    let t = Test::new();
    let robot = t.create(account("robot", &[]));
    t.create(token_secret("key", "robot").with(json!({"data": {"own": encoded("stays")}})));

    let secret = wait_token(&t, "key");

    let root_ca = std::fs::read_to_string(t.plane().dir().join("ca.crt")).unwrap();
    let data = ["ca.crt", "namespace", "own"].map(|key| decoded(&secret, &format!("/data/{key}")));
    assert_eq!(data, [&root_ca, &t.namespace, "stays"]);
    assert_eq!(
        secret.annotation("kubernetes.io/service-account.uid"),
        robot.uid()
    );
    let token = decoded(&secret, "/data/token");
    let user = t.until("the token is accepted", || {
        log_in(&t, json!({"token": token}))
    });
    assert_eq!(
        user["username"],
        format!("system:serviceaccount:{}:robot", t.namespace)
    );

    t.patch(
        "secret/key",
        json!({"data": {"ca.crt": encoded("outdated")}}),
    );
    let mended = t.wait("secret/key", "the root CA", |secret| {
        decoded(secret, "/data/ca.crt") == root_ca
    });
    assert!(mended["data"] == secret["data"], "the token stays");
    assert!(!t.manager().log().contains(&token));
}

#[test]
fn a_token_secret_and_its_account_do_not_outlive_each_other() {
    let t = Test::new();
    t.create(account("robot", &["first", "plain", "future"]));
    t.create(token_secret("plain", "robot").with(json!({"type": "Opaque"})));
    for name in ["first", "second"] {
        t.create(token_secret(name, "robot"));
        wait_token(&t, name);
    }
    t.create(token_secret("stray", "nobody"));
    let earlier = json!({"metadata": {"annotations": {
        "kubernetes.io/service-account.uid": "an-earlier-one",
    }}});
    t.create(token_secret("outdated", "robot").with(earlier));
    t.wait_list("secrets", "only the account's own", |secrets| {
        names(secrets) == ["first", "plain", "second"]
    });

    t.delete("secret/first");
    t.wait("serviceaccount/robot", "one reference fewer", |it| {
        it["secrets"] == account("", &["plain", "future"])["secrets"]
    });

    t.delete("serviceaccount/robot");
    t.wait_list("secrets", "no token", |secrets| names(secrets) == ["plain"]);
}

#[test]
fn a_generated_token_that_goes_unused_is_marked_invalid_until_the_mark_is_removed() {
    if upstream_differs("it looks at its start, and then once a day") {
        return;
    }
    let t = Test::new();
    backdate_token_tracking(&t);

    t.create(account("robot", &["unused"]));
    t.create(token_secret("unused", "robot"));

    t.wait("secret/unused", "marked invalid", |secret| {
        !secret.label(INVALID_SINCE).is_empty()
    });

    t.barrier();
    let valid = json!({"metadata": {"labels": {INVALID_SINCE: null}}});
    t.patch("secret/unused", valid);
    t.barrier();
    assert_eq!(t.get("secret/unused").label(INVALID_SINCE), "");
}

#[test]
fn a_bootstrap_token_signs_the_cluster_info_and_an_expired_one_is_deleted() {
    let t = Test::new();
    let system = t.in_namespace("kube-system");
    let public = t.in_namespace("kube-public");
    let data = json!({"data": {"kubeconfig": "text"}});
    public.create(object("v1", "ConfigMap", "cluster-info").with(data));

    system.create(bootstrap_token("lasts0", json!({})));
    let expired = system.create(bootstrap_token("past00", json!({"expiration": LONG_AGO})));

    system.wait_gone(&expired.target());
    public.wait("configmap/cluster-info", "one signature", |info| {
        signers(info) == ["lasts0"]
    });
}
