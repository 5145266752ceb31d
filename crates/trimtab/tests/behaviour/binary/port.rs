//! The secure port.

use std::{path::Path, sync::Arc};

use rustls::pki_types::{CertificateDer, pem::PemObject};
use trimtab_testenv::Port;

use super::caller::Caller;
use super::*;

fn start(t: &Test, port: &Port, more: &[&str]) -> Manager {
    let delegated = ["authentication", "authorization"]
        .map(|it| flag(&format!("{it}-kubeconfig"), t.plane().manager_kubeconfig()));
    let port = format!("--secure-port={port}");
    t.start_manager(
        &[
            &[
                &*port,
                &delegated[0],
                &delegated[1],
                "--controllers=deployment,replicaset",
            ],
            more,
        ]
        .concat(),
    )
}

/// Gives the tokens of an account that may read everything on the port, and of one that may not.
fn accounts(t: &Test) -> [String; 2] {
    let rbac = |kind| object("rbac.authorization.k8s.io/v1", kind, "scraper");
    t.create(
        rbac("ClusterRole").with(json!({"rules": [{"nonResourceURLs": ["*"], "verbs": ["get"]}]})),
    );
    let account = json!({"kind": "ServiceAccount", "namespace": t.namespace, "name": "scraper"});
    let role =
        json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "scraper"});
    t.create(rbac("ClusterRoleBinding").with(
        json!({"roleRef": role, "subjects": [account, {"kind": "Group", "name": "scrapers"}]}),
    ));
    t.create(object("v1", "ServiceAccount", "scraper"));
    ["scraper", "default"].map(|name| t.kubectl(&format!("create token {name}")).trim().into())
}

#[test]
#[ignore = "slow: starts a control plane"]
fn slow_health_is_open_and_the_rest_needs_a_known_and_permitted_caller() {
    let t = Test::own_cluster().start();
    let port = Port::reserve().unwrap();
    let [scraper, stranger] = accounts(&t);
    let manager = start(&t, &port, &["--leader-elect=true", "-v=6"]);
    let caller = || Caller::anonymous(&port);
    let proxy = || {
        caller()
            .certificate(&t.plane().dir().join("front-proxy-client"))
            .header("x-remote-user", "ann")
    };
    let (chain, key) = trimtab_runtime::serve::Certificate::generate(&["forged"]).unwrap();
    let forged = t.plane().dir().join("forged");
    for (it, pem) in [("crt", chain), ("key", key)] {
        std::fs::write(forged.with_extension(it), pem).unwrap();
    }

    caller().wait("/healthz", 200, "ok");
    caller().wait(
        "/metrics",
        403,
        r#"forbidden: User \"system:anonymous\" cannot get path \"/metrics\""#,
    );
    caller().wait("/configz", 403, "Forbidden");
    caller().wait("/debug/journal", 403, "Forbidden");
    caller()
        .token("not-a-token")
        .wait("/metrics", 401, "Unauthorized");
    caller()
        .token(&stranger)
        .wait("/metrics", 403, "system:serviceaccount:");
    caller().token(&scraper).wait("/configz", 200, "{");
    caller()
        .user(&t, "bob", &[])
        .wait("/metrics", 403, r#"User \"bob\""#);
    caller()
        .user(&t, "bob", &["scrapers"])
        .wait("/metrics", 200, "");
    caller()
        .certificate(&forged)
        .wait("/metrics", 401, "Unauthorized");
    proxy().wait("/metrics", 403, r#"User \"ann\""#);
    proxy()
        .header("x-remote-group", "scrapers")
        .wait("/metrics", 200, "");
    let posing = caller()
        .user(&t, "bob", &[])
        .header("x-remote-user", "ann")
        .header("x-remote-group", "scrapers");
    posing.wait("/metrics", 403, r#"User \"bob\""#);

    t.create(deployment("web", 1));
    t.wait_ready_pods(1);
    for metric in [
        "leader_election_master_status{name=\"kube-controller-manager\"} 1",
        "workqueue_depth{name=\"deployment\"}",
        "workqueue_adds_total{name=\"replicaset\"}",
        "workqueue_work_duration_seconds_bucket{",
        "rest_client_requests_total{code=\"201\"",
        "rest_client_request_duration_seconds_sum{",
        "process_resident_memory_bytes ",
        "process_cpu_seconds_total ",
    ] {
        caller().token(&scraper).wait("/metrics", 200, metric);
    }
    assert!(!manager.log().contains(&scraper));
    if upstream_differs(
        "it has no /livez, /readyz or journal, and exits while the API server is away",
    ) {
        return;
    }

    for path in ["/livez", "/readyz"] {
        caller().wait(path, 200, "ok");
    }
    t.wait_status("deployment/web", json!({"availableReplicas": 1}));
    let explain = |more: &[&str]| {
        let from = format!("--from=https://127.0.0.1:{port}");
        run(program()
            .args(["explain", "deploy/web", "-n", &t.namespace, &from])
            .args(more)
            .env("KUBECONFIG", t.plane().kubeconfig()))
    };
    explain(&[]).assert(1, &["its certificate is not trusted"]);
    explain(&["--from-insecure"]).assert(
        0,
        &[
            "deployment, after Deployment",
            "created",
            "create replicasets.apps",
            "-> ok",
        ],
    );

    t.plane().stop_api_server();
    manager.wait_log("Standing by");
    caller().wait("/healthz", 200, "ok");
    assert_eq!(caller().token("unseen").get("/metrics").unwrap().0, 401);
    assert_eq!(
        caller()
            .user(&t, "eve", &["scrapers"])
            .get("/metrics")
            .unwrap()
            .0,
        500
    );
}

#[test]
#[ignore = "slow: starts a control plane"]
fn slow_certificates_follow_their_files_and_the_tls_flags_hold() {
    let t = Test::own_cluster().nodes(0).start();
    let port = Port::reserve().unwrap();
    let authority = t.plane().dir().join("ca.crt");
    let [own, named, next] = ["first.test", "*.named.test", "next.test"]
        .map(|it| t.plane().serving_certificate(&[it]).unwrap());
    let sni = format!(
        "--tls-sni-cert-key={},{}",
        named.0.display(),
        named.1.display()
    );
    let files = [
        flag("tls-cert-file", &own.0),
        flag("tls-private-key-file", &own.1),
    ];
    let suite = "--tls-cipher-suites=TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256";
    let manager = start(&t, &port, &[&files[0], &files[1], &sni, suite]);
    let caller = |name| Caller::anonymous(&port).trusting(&authority, name);

    caller("first.test").wait("/healthz", 200, "ok");
    caller("a.named.test").wait("/healthz", 200, "ok");
    assert!(caller("next.test").get("/healthz").is_err());
    for (new, old) in [(&next.0, &own.0), (&next.1, &own.1)] {
        std::fs::rename(new, old).unwrap();
    }
    caller("next.test").wait("/healthz", 200, "ok");
    assert_eq!(
        shake_hands_in_tls12(&port, &authority),
        Some("TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256, h2".into())
    );

    manager.stop();
    let kept = t.plane().dir().join("kept");
    start(
        &t,
        &port,
        &[&flag("cert-dir", &kept), "--tls-min-version=VersionTLS13"],
    );
    Caller::anonymous(&port).wait("/healthz", 200, "ok");
    let made = kept.join("kube-controller-manager.crt");
    Caller::anonymous(&port)
        .trusting(&made, "localhost")
        .wait("/healthz", 200, "ok");
    assert_eq!(shake_hands_in_tls12(&port, &made), None);
}

/// What was agreed on.
#[allow(deprecated, reason = "ring is the provider at hand")]
fn shake_hands_in_tls12(port: &Port, authority: &Path) -> Option<String> {
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_file_iter(authority).ok()?.flatten());
    let config = rustls::ClientConfig::builder_with_provider(
        rustls::crypto::ring::default_provider().into(),
    );
    let config = config
        .with_protocol_versions(&[&rustls::version::TLS12])
        .ok()?;
    let mut config = config.with_root_certificates(roots).with_no_client_auth();
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    let mut tls =
        rustls::ClientConnection::new(Arc::new(config), "localhost".try_into().ok()?).ok()?;
    tls.complete_io(&mut std::net::TcpStream::connect(("127.0.0.1", port.number())).ok()?)
        .ok()?;
    let suite = tls.negotiated_cipher_suite()?.suite().as_str()?;
    Some(format!(
        "{suite}, {}",
        String::from_utf8_lossy(tls.alpn_protocol()?)
    ))
}
