use rcgen::{BasicConstraints, IsCa, SanType};
use x509_parser::{pem::Pem, prelude::X509Certificate};

use super::*;

fn inspect<T>(issued: &Value, look: impl FnOnce(X509Certificate<'_>) -> T) -> T {
    let text = decoded(issued, "/status/certificate");
    let pem = Pem::iter_from_buffer(text.as_bytes())
        .next()
        .expect("a block")
        .expect("PEM");
    look(pem.parse_x509().expect("a certificate"))
}

fn lifetime(certificate: &X509Certificate<'_>) -> i64 {
    certificate.validity().not_after.timestamp() - certificate.validity().not_before.timestamp()
}

#[test]
fn an_issued_certificate_logs_in_as_its_subject_and_no_more() {
    let t = Test::new();
    let mut asked = subject("zoë", &["pilots", "crew"]);
    asked.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    asked.distinguished_name.push(
        DnType::CustomDnType(vec![1, 3, 6, 1, 4, 1, 57683, 2]),
        "a-claimed-uid",
    );
    let (request, key) = request(&t.unique("zoe"), CLIENT_SIGNER, &asked);

    let issued = approve(
        &t,
        request.with(json!({"spec": {"expirationSeconds": 900}})),
    );

    let user = log_in_with(&t, &issued, &key).expect("the certificate is accepted");
    assert_eq!((user.text("/username"), user.text("/uid")), ("zoë", ""));
    assert_eq!(
        user["groups"],
        json!(["crew", "pilots", "system:authenticated"])
    );
    inspect(&issued, |certificate| {
        assert_eq!(
            (certificate.is_ca(), lifetime(&certificate)),
            (false, 900 + 300)
        );
        let extensions = certificate
            .extensions()
            .iter()
            .map(|it| (it.oid.to_string(), it.critical));
        let expected = [
            ("2.5.29.15", true),
            ("2.5.29.37", false),
            ("2.5.29.19", true),
            ("2.5.29.35", false),
        ];
        assert_eq!(
            Vec::from_iter(extensions),
            expected.map(|(oid, critical)| (oid.to_owned(), critical))
        );
    });
}

#[test]
fn a_kubelets_serving_certificate_has_its_names_for_a_year() {
    let t = Test::new();
    let mut asked = subject("system:node:a", &["system:nodes"]);
    asked.subject_alt_names = vec![
        SanType::IpAddress([192, 0, 2, 7].into()),
        SanType::DnsName("a".try_into().unwrap()),
    ];
    let (request, _) = request(
        &t.unique("serving"),
        "kubernetes.io/kubelet-serving",
        &asked,
    );

    let issued = approve(
        &t,
        request.with(json!({"spec": {"usages": ["digital signature", "server auth"]}})),
    );

    inspect(&issued, |certificate| {
        let names = &certificate
            .subject_alternative_name()
            .unwrap()
            .unwrap()
            .value
            .general_names;
        assert_eq!(
            format!("{names:?}"),
            r#"[DNSName("a"), IPAddress([192, 0, 2, 7])]"#
        );
        let purposes = certificate.extended_key_usage().unwrap().unwrap().value;
        assert_eq!(
            (
                purposes.server_auth,
                purposes.client_auth,
                lifetime(&certificate)
            ),
            (true, false, 365 * 86400)
        );
    });
}

#[test]
fn a_request_that_breaks_its_signers_rules_or_lacks_approval_is_never_signed() {
    let t = Test::new();
    let node = subject("system:node:a", &["system:nodes"]);
    let ask =
        |name, signer, subject: &CertificateParams| request(&t.unique(name), signer, subject).0;
    let unsigned = [
        ("pending", CLIENT_SIGNER),
        ("denied", CLIENT_SIGNER),
        ("foreign", "example.com/other"),
    ];
    let unsigned = unsigned.map(|(name, signer)| t.create(ask(name, signer, &node)));
    decide(&t, &unsigned[1], "Denied", None);
    decide(&t, &unsigned[2], "Approved", None);

    let usages = json!({"spec": {"usages": ["client auth", "cert sign"]}});
    for (request, refusal) in [
        (
            ask(
                "group",
                KUBELET_SIGNER,
                &subject("system:node:a", &["system:nodes", "b"]),
            ),
            "subject organization is not system:nodes",
        ),
        (
            ask("name", KUBELET_SIGNER, &subject("a", &["system:nodes"])),
            "subject common name does not begin with system:node:",
        ),
        (
            ask("host", "kubernetes.io/kubelet-serving", &node),
            "DNS or IP subjectAltName is required",
        ),
        (
            ask("usage", CLIENT_SIGNER, &node).with(usages),
            "invalid usage for client certificate: cert sign",
        ),
    ] {
        decide(&t, &t.create(request.clone()), "Approved", None);
        assert_eq!(
            t.wait_condition(
                &request.target(),
                "Failed",
                "True",
                "SignerValidationFailure"
            )["message"],
            refusal
        );
        assert_eq!(
            t.get(&request.target())["status"]["certificate"],
            Value::Null
        );
    }
    for request in unsigned.map(|request| t.get(&request.target())) {
        assert_eq!(
            (
                &request["status"]["certificate"],
                request.condition("Failed")
            ),
            (&Value::Null, &Value::Null)
        );
    }
}

/// The signer relies on this.
#[test]
fn the_api_server_stores_no_request_with_a_bad_signature() {
    let t = Test::new();
    let mut der = subject("a", &[])
        .serialize_request(&KeyPair::generate().unwrap())
        .unwrap()
        .der()
        .to_vec();
    *der.last_mut().unwrap() ^= 1;
    let pem = format!(
        "-----BEGIN CERTIFICATE REQUEST-----\n{}\n-----END CERTIFICATE REQUEST-----\n",
        encoded(der)
    );
    let (request, _) = request(&t.unique("damaged"), CLIENT_SIGNER, &subject("a", &[]));

    let refusal = t
        .try_create(request.with(json!({"spec": {"request": encoded(pem)}})))
        .unwrap_err();

    assert!(
        refusal.to_string().contains("verification failure"),
        "{refusal}"
    );
}

#[test]
fn a_kubelet_is_approved_only_as_far_as_its_rights_go() {
    let t = Test::new();
    let group = t.unique("joiners");
    let node = t.unique("system:node:a");
    let grant = |role: &str| {
        t.create(
            object(
                "rbac.authorization.k8s.io/v1",
                "ClusterRoleBinding",
                &t.unique(role),
            )
            .with(json!({
                "roleRef": {"kind": "ClusterRole", "name": role},
                "subjects": [{"kind": "Group", "name": group}],
            })),
        );
    };
    let ask_as = |user: &str, name: &str, groups: &[&str]| {
        let (request, key) = request(&t.unique(name), KUBELET_SIGNER, &subject(&node, groups));
        let client = block_on(Client::from_kubeconfig(
            &t.plane().kubeconfig_for(user, &[&group]).unwrap(),
        ))
        .unwrap();
        (
            t.until("the user may ask", || {
                block_on(client.create(REQUESTS, &request)).map_err(|it| it.to_string())
            }),
            key,
        )
    };
    let message = |issued: &Value| issued.condition("Approved").text("/message").to_owned();
    grant("system:certificates.k8s.io:certificatesigningrequests:selfnodeclient");
    grant("system:node-bootstrapper");

    let (greedy, _) = ask_as(&node, "greedy", &["system:nodes", "more"]);
    let (joining, _) = ask_as("joiner", "joining", &["system:nodes"]);
    let (renewal, key) = ask_as(&node, "renewal", &["system:nodes"]);
    let renewal = wait_issued(&t, &renewal);
    assert_eq!(
        message(&renewal),
        "Auto approving self kubelet client certificate after SubjectAccessReview."
    );
    assert_eq!(log_in_with(&t, &renewal, &key).unwrap()["username"], node);
    assert_eq!(t.get(&joining.target())["status"], json!({}));

    grant("system:certificates.k8s.io:certificatesigningrequests:nodeclient");
    let joined = wait_issued(&t, &joining);
    assert_eq!(
        message(&joined),
        "Auto approving kubelet client certificate after SubjectAccessReview."
    );
    assert_eq!(t.get(&greedy.target())["status"], json!({}));
}

#[test]
fn a_request_that_was_approved_a_day_ago_and_never_issued_is_deleted() {
    if upstream_differs("it keeps such a request for ever") {
        return;
    }
    let t = Test::new();
    let [recent, old] = [("recent", 23), ("old", 25)].map(|(name, hours)| {
        let request = t.create(request(&t.unique(name), "example.com/other", &subject("a", &[])).0);
        decide(
            &t,
            &request,
            "Approved",
            Some(&ago(hours * 3600).to_string()),
        );
        request.target()
    });
    t.wait_gone(&old);
    assert!(t.exists(&recent));
}
