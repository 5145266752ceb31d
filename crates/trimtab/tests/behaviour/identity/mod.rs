//! Certificates and tokens. Each credential is proven by logging in with it.

mod certificates;
mod kubeadm;
mod tokens;

use base64::{Engine, prelude::BASE64_STANDARD};
use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair};
use trimtab_testenv::Client;

use crate::support::*;

const CLIENT_SIGNER: &str = "kubernetes.io/kube-apiserver-client";
const KUBELET_SIGNER: &str = "kubernetes.io/kube-apiserver-client-kubelet";
const LONG_AGO: &str = "2020-01-01T00:00:00Z";
const INVALID_SINCE: &str = "kubernetes.io/legacy-token-invalid-since";
const REQUESTS: &str = "/apis/certificates.k8s.io/v1/certificatesigningrequests";

fn encoded(text: impl AsRef<[u8]>) -> String {
    BASE64_STANDARD.encode(text)
}

fn decoded(object: &Value, pointer: &str) -> String {
    String::from_utf8(
        BASE64_STANDARD
            .decode(object.text(pointer))
            .expect("base64"),
    )
    .expect("text")
}

/// Who a certificate is for: a user in up to two groups.
fn subject(user: &str, groups: &[&str]) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, user);
    for (attribute, group) in [
        DnType::OrganizationName,
        DnType::CustomDnType(vec![2, 5, 4, 10]),
    ]
    .into_iter()
    .zip(groups)
    {
        params.distinguished_name.push(attribute, *group);
    }
    params
}

/// A request for a client certificate, and its key.
fn request(name: &str, signer: &str, subject: &CertificateParams) -> (Value, KeyPair) {
    let key = KeyPair::generate().expect("a key");
    let pem = subject
        .serialize_request(&key)
        .and_then(|request| request.pem())
        .expect("a request");
    let spec = json!({
        "request": encoded(pem),
        "signerName": signer,
        "usages": ["digital signature", "client auth"],
    });
    (
        object("certificates.k8s.io/v1", "CertificateSigningRequest", name)
            .with(json!({"spec": spec})),
        key,
    )
}

fn decide(t: &Test, request: &Value, decision: &str, at: Option<&str>) {
    let conditions = json!([{"type": decision, "status": "True", "lastUpdateTime": at}]);
    t.patch(
        &format!("{}/approval", request.target()),
        json!({"status": {"conditions": conditions}}),
    );
}

fn wait_issued(t: &Test, request: &Value) -> Value {
    t.wait(&request.target(), "a certificate", |request| {
        request["status"]["certificate"].is_string()
    })
}

fn approve(t: &Test, request: Value) -> Value {
    decide(t, &t.create(request.clone()), "Approved", None);
    wait_issued(t, &request)
}

/// The user that the API server takes these credentials of a kubeconfig for.
fn log_in(t: &Test, credentials: Value) -> Result<Value, String> {
    let admin = std::fs::read(t.plane().kubeconfig()).expect("the kubeconfig");
    let mut config: Value = serde_json::from_slice(&admin).expect("JSON");
    config["users"][0]["user"] = credentials;
    let file = tempfile::NamedTempFile::new().expect("a file");
    std::fs::write(&file, config.to_string()).expect("it is written");
    let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"});
    let answer = block_on(async {
        let client = Client::from_kubeconfig(file.path()).await?;
        client
            .create("/apis/authentication.k8s.io/v1/selfsubjectreviews", &review)
            .await
    });
    answer
        .map(|review| review["status"]["userInfo"].clone())
        .map_err(|error| error.to_string())
}

fn log_in_with(t: &Test, issued: &Value, key: &KeyPair) -> Result<Value, String> {
    let certificate = &issued["status"]["certificate"];
    log_in(
        t,
        json!({
            "client-certificate-data": certificate,
            "client-key-data": encoded(key.serialize_pem()),
        }),
    )
}

fn token_secret(name: &str, account: &str) -> Value {
    object("v1", "Secret", name).with(json!({
        "type": "kubernetes.io/service-account-token",
        "metadata": {"annotations": {"kubernetes.io/service-account.name": account}},
    }))
}

fn account(name: &str, secrets: &[&str]) -> Value {
    let secrets: Vec<_> = secrets.iter().map(|name| json!({"name": name})).collect();
    object("v1", "ServiceAccount", name).with(json!({"secrets": secrets}))
}

fn wait_token(t: &Test, name: &str) -> Value {
    t.wait(&format!("secret/{name}"), "a token", |secret| {
        secret["data"]["token"].is_string()
    })
}

fn bootstrap_token(id: &str, data: Value) -> Value {
    let usual = json!({
        "token-id": id,
        "token-secret": "0123456789abcdef",
        "usage-bootstrap-signing": "true",
    });
    let secret = json!({"type": "bootstrap.kubernetes.io/token", "stringData": usual.with(data)});
    object("v1", "Secret", &format!("bootstrap-token-{id}")).with(secret)
}

fn signers(info: &Value) -> Vec<&str> {
    info["data"]
        .as_object()
        .into_iter()
        .flatten()
        .filter_map(|(key, _)| key.strip_prefix("jws-kubeconfig-"))
        .collect()
}

/// No token counts as unused until the API server has recorded their use for a whole period.
fn backdate_token_tracking(t: &Test) {
    let tracking = "configmap/kube-apiserver-legacy-service-account-token-tracking";
    let system = t.in_namespace("kube-system");
    system.wait_for(tracking, json!({}));
    system.patch(tracking, json!({"data": {"since": "2020-01-01"}}));
}
