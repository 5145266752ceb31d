//! With the keys that kubeadm writes and the controllers that it turns on.

use std::path::Path;

use tempfile::TempDir;
use trimtab_testenv::{Binaries, Program};

use super::*;

/// A folder with `ca.crt`, `ca.key`, `sa.key` and `sa.pub`.
fn keys(algorithm: &str) -> TempDir {
    let dir = tempfile::tempdir().expect("a folder");
    let api = "kubeadm.k8s.io/v1beta4";
    let config = dir.path().join("config");
    // With the version and the socket given, kubeadm looks for neither.
    let node = json!({"name": "a", "criSocket": format!("unix://{}/none", dir.path().display())});
    let init = json!({"apiVersion": api, "kind": "InitConfiguration", "nodeRegistration": node,
        "localAPIEndpoint": {"advertiseAddress": "192.0.2.1"}});
    let cluster = json!({
        "apiVersion": api,
        "kind": "ClusterConfiguration",
        "kubernetesVersion": "v1.34.3",
        "certificatesDir": dir.path(),
        "encryptionAlgorithm": algorithm,
    });
    std::fs::write(&config, format!("{init}\n---\n{cluster}\n")).expect("it is written");
    let kubeadm =
        block_on(Binaries::default().path(Program::Kubeadm)).expect("kubeadm is installed");
    let mut command = std::process::Command::new(kubeadm);
    let output = command
        .args(["init", "phase", "certs", "all", "--config"])
        .arg(config)
        .output()
        .expect("kubeadm runs");
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    dir
}

fn with_flags<T>(keys: &Path, run: impl FnOnce(&[&str]) -> T) -> T {
    let file = |flag, name| format!("--{flag}={}", keys.join(name).display());
    let flags = [
        &file("cluster-signing-cert-file", "ca.crt"),
        &file("cluster-signing-key-file", "ca.key"),
        &file("service-account-private-key-file", "sa.key"),
        "--controllers=csrapproving,csrsigning,csrcleaner,serviceaccount-token,\
         legacy-service-account-token-cleaner,bootstrapsigner,tokencleaner",
        "--legacy-service-account-token-clean-up-period=1s",
    ];
    run(&flags)
}

fn start(t: &Test, which: Which, keys: &Path) -> Manager {
    with_flags(keys, |flags| t.start(which, flags))
}

/// Upstream's token cleaner looks once at the start and then daily, so what it should find is made
/// first.
fn leave_old_things(t: &Test) {
    for (name, decision, at) in [
        ("old-denied", "Denied", Some(LONG_AGO)),
        ("old-issued", "Approved", Some(LONG_AGO)),
        ("unissued", "Approved", None),
        ("denied", "Denied", None),
    ] {
        decide(
            t,
            &t.create(request(name, "example.com/other", &subject("a", &[])).0),
            decision,
            at,
        );
    }
    let certificate =
        encoded(std::fs::read(t.plane().dir().join("ca.crt")).expect("the CA is readable"));
    t.patch(
        "csr/old-issued/status",
        json!({"status": {"certificate": certificate}}),
    );

    t.create(account("robot", &["unused", "invalid", "used", "mounted"]));
    let invalid = json!({INVALID_SINCE: "2020-01-01"});
    for (name, labels) in [
        ("unused", json!({})),
        ("invalid", invalid.clone()),
        (
            "used",
            json!({"kubernetes.io/legacy-token-last-used": "2999-01-01"}),
        ),
        ("mounted", invalid.clone()),
        ("by-hand", invalid),
    ] {
        t.create(token_secret(name, "robot").with(json!({"metadata": {"labels": labels}})));
    }
    t.create(
        pod("user", "user").with(
            json!({"spec": {"volumes": [{"name": "a", "secret": {"secretName": "mounted"}}]}}),
        ),
    );
    backdate_token_tracking(t);
    let aged = jiff::Timestamp::now() + Duration::from_secs(1);
    t.wait_until("the tokens are older than the period", || {
        jiff::Timestamp::now() > aged
    });
}

#[test]
#[ignore = "slow: starts a control plane"]
fn slow_with_kubeadms_keys_credentials_are_issued_retired_and_handed_over() {
    let rsa = keys("RSA-2048");
    let ecdsa = keys("ECDSA-P256");
    let trusted = format!(
        "--service-account-key-file={}",
        rsa.path().join("sa.pub").display()
    );
    let t = Test::own_cluster()
        .nodes(1)
        .api_server_flag(&trusted)
        .start();
    let system = t.in_namespace("kube-system");
    let public = t.in_namespace("kube-public");
    refuses_unusable_files(&t);
    publishes_a_root_ca_that_clients_can_read(&t);
    leave_old_things(&t);
    // The API server reloads its client CAs.
    let client_cas = [t.plane().dir(), rsa.path(), ecdsa.path()]
        .map(|dir| std::fs::read(dir.join("ca.crt")).unwrap());
    std::fs::write(t.plane().dir().join("ca.crt"), client_cas.concat()).unwrap();
    let data = json!({"kubeconfig": "text", "jws-kubeconfig-gone00": "old"});
    public.create(object("v1", "ConfigMap", "cluster-info").with(json!({"data": data})));
    system.create(bootstrap_token(
        "lasts0",
        json!({"expiration": "2999-01-01T00:00:00Z"}),
    ));
    system.create(bootstrap_token(
        "nosign",
        json!({"usage-bootstrap-signing": "false"}),
    ));
    system.create(bootstrap_token("past00", json!({"expiration": LONG_AGO})));
    system.create(bootstrap_token("broken", json!({"expiration": "soon"})));
    let manager = start(&t, Which::under_test(), rsa.path());

    if upstream_differs("it first deletes old requests an hour after its start") {
        for request in ["csr/old-denied", "csr/old-issued"] {
            t.delete(request);
        }
    }
    t.wait_list("csr", "the old are gone", |requests| {
        names(requests) == ["denied", "unissued"]
    });
    // Upstream's cleaner may lose a race with its own token controller, and then waits a day.
    if Which::under_test() == Which::Upstream {
        wait_token(&t, "by-hand");
        t.wait_quiet();
        manager.stop();
        start(&t, Which::Upstream, rsa.path());
    }
    t.wait("secret/unused", "marked invalid", |secret| {
        !secret.label(INVALID_SINCE).is_empty()
    });
    t.wait_list("secrets", "one is retired", |secrets| {
        names(secrets) == ["by-hand", "mounted", "unused", "used"]
    });
    let token = decoded(&wait_token(&t, "used"), "/data/token");
    t.until("the RSA token is accepted", || {
        log_in(&t, json!({"token": token}))
    });

    system.create(bootstrap_token("brief0", json!({})));
    public.wait("configmap/cluster-info", "two signatures", |info| {
        signers(info) == ["brief0", "lasts0"]
    });
    let soon = format!("{:.0}", jiff::Timestamp::now() + Duration::from_secs(3));
    let expiring = json!({"stringData": {"expiration": soon}});
    system.patch("secret/bootstrap-token-brief0", expiring);
    let kept = ["bootstrap-token-lasts0", "bootstrap-token-nosign"];
    system.wait_list("secrets", "the expired are gone", |secrets| {
        names(secrets) == kept
    });
    public.wait("configmap/cluster-info", "one signature", |info| {
        signers(info) == ["lasts0"]
    });

    let serial = std::cell::Cell::new(0);
    let issuer_is = |algorithm: &str| {
        let (request, key) = request(
            &format!("jo-{}", serial.replace(serial.get() + 1)),
            CLIENT_SIGNER,
            &subject("jo", &[]),
        );
        let issued = approve(&t, request);
        t.until("the certificate is accepted", || {
            log_in_with(&t, &issued, &key)
        });
        let pem =
            x509_parser::pem::parse_x509_pem(decoded(&issued, "/status/certificate").as_bytes())
                .unwrap()
                .1;
        let found = pem
            .parse_x509()
            .unwrap()
            .signature_algorithm
            .algorithm
            .to_string();
        if found == algorithm {
            Ok(())
        } else {
            Err(found)
        }
    };
    issuer_is("1.2.840.113549.1.1.11").expect("RSA signs");
    for file in ["ca.crt", "ca.key"] {
        std::fs::copy(ecdsa.path().join(file), rsa.path().join(file)).unwrap();
    }
    t.until("the new CA signs", || issuer_is("1.2.840.10045.4.3.2"));

    t.manager().stop();
    hand_over(&t, rsa.path());
}

fn refuses_unusable_files(t: &Test) {
    for (flag, file) in [
        ("cluster-signing-cert-file", "sa.pub"),
        ("cluster-signing-key-file", "absent.key"),
        ("service-account-private-key-file", "sa.pub"),
        ("root-ca-file", "sa.pub"),
    ] {
        let flag = format!("--{flag}={}", t.plane().dir().join(file).display());
        let manager = t.start_manager(&[&flag, "--controllers=csrsigning,serviceaccount-token"]);
        assert!(
            !manager.wait_exit().success() && manager.log().contains(file),
            "{flag}: {}",
            manager.log()
        );
    }
}

fn publishes_a_root_ca_that_clients_can_read(t: &Test) {
    let plain =
        std::fs::read_to_string(t.plane().dir().join("ca.crt")).expect("the CA is readable");
    let plain = plain.replace('\r', "");
    let commented = format!("# The cluster's CA\n{plain}").replace('\n', "\r\n");
    let mut cases = vec![(commented.clone(), commented)];
    if !upstream_differs("it refuses a root CA file with a byte order mark or indentation") {
        cases.push((format!("\u{feff}{plain}"), plain.clone()));
        cases.push((
            plain.lines().map(|line| format!("    {line}\n")).collect(),
            plain,
        ));
    }
    let file = t.plane().dir().join("saved.crt");
    for (saved, published) in cases {
        std::fs::write(&file, saved).expect("it is written");
        let t = t.another_namespace();
        t.create(token_secret("key", "default"));
        let flag = format!("--root-ca-file={}", file.display());
        let manager = t.start_manager(&[
            &flag,
            "--controllers=root-ca-cert-publisher,serviceaccount-token",
        ]);
        assert_eq!(
            t.wait_for("configmap/kube-root-ca.crt", json!({}))["data"]["ca.crt"],
            published
        );
        assert_eq!(decoded(&wait_token(&t, "key"), "/data/ca.crt"), published);
        manager.kill();
        t.delete("secret/key");
    }
}

/// Upstream signs afresh. trimtab then changes nothing, and what it signs again comes out the same.
fn hand_over(t: &Test, keys: &Path) {
    let public = t.in_namespace("kube-public");
    let erase_and_wait = || {
        t.patch("secret/used", json!({"data": {"token": null}}));
        public.patch(
            "configmap/cluster-info",
            json!({"data": {"jws-kubeconfig-lasts0": null}}),
        );
        let info = public.wait("configmap/cluster-info", "a signature", |info| {
            signers(info) == ["lasts0"]
        });
        (wait_token(t, "used")["data"].clone(), info["data"].clone())
    };
    let upstream = start(t, Which::Upstream, keys);
    let by_upstream = erase_and_wait();
    approve(
        t,
        request("by-upstream", CLIENT_SIGNER, &subject("jo", &[])).0,
    );
    with_flags(keys, |flags| t.wait_no_write_is_planned(flags));
    t.wait_quiet();
    upstream.stop();
    with_flags(keys, |flags| t.assert_no_write_is_planned(flags));

    let writes =
        || t.writes_where(&|write| write.subresource != "token" && write.resource != "leases");
    let before = writes().len();
    start(t, Which::Trimtab, keys);
    assert!(
        erase_and_wait() == by_upstream,
        "the token or the signature differs from upstream's"
    );
    t.wait_quiet();
    let mut written: Vec<_> = writes()
        .split_off(before)
        .into_iter()
        .map(|write| write.name)
        .collect();
    written.sort();
    assert_eq!(written, ["cluster-info", "used"]);
}
