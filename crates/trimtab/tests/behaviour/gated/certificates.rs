use std::{
    io::{Read, Write},
    net::TcpStream,
};

use base64::{Engine, prelude::BASE64_STANDARD};

use crate::support::*;

const SIGNER: &str = "kubernetes.io/kube-apiserver-serving";
const PREFIX: &str = "kubernetes.io:kube-apiserver-serving:";

pub fn the_root_ca_is_the_one_bundle_of_its_signer(t: &Test) {
    let read = |file| std::fs::read_to_string(t.plane().dir().join(file)).expect("the file exists");
    let spec = json!({"spec": {"signerName": SIGNER, "trustBundle": read("ca.crt")}});
    let published = t.wait_count("clustertrustbundles", 1).remove(0);
    published.assert_has(spec.clone());
    let sum = ring::digest::digest(&ring::digest::SHA256, read("ca.crt").as_bytes());
    let hash = sum.as_ref()[..12].iter().map(|byte| format!("{byte:02x}"));
    assert_eq!(
        published.name(),
        PREFIX.to_owned() + &String::from_iter(hash)
    );

    let target = format!("clustertrustbundles/{}", published.name());
    let other_ca = read("front-proxy-ca.crt");
    t.patch(&target, json!({"spec": {"trustBundle": other_ca}}));
    t.wait_for(&target, spec.clone());
    t.delete(&target);
    t.wait_for(&target, spec);

    let outdated = format!("{PREFIX}old");
    for (name, signer) in [("example.com:a:b", "example.com/a"), (&outdated, SIGNER)] {
        let bundle = object("certificates.k8s.io/v1beta1", "ClusterTrustBundle", name);
        t.create(bundle.with(json!({"spec": {"signerName": signer, "trustBundle": other_ca}})));
    }
    t.wait_gone(&format!("clustertrustbundles/{outdated}"));
    assert!(t.exists("clustertrustbundles/example.com:a:b"));
}

/// The API server would set the time of creation itself, so these go straight into etcd.
pub fn store_an_old_and_a_new_pod_request(t: &Test) {
    for (name, age) in [("old", 16 * 60), ("new", 0)] {
        let metadata = json!({
            "namespace": t.namespace,
            "uid": name,
            "creationTimestamp": ago(age).to_string(),
        });
        let request = object(
            "certificates.k8s.io/v1alpha1",
            "PodCertificateRequest",
            name,
        );
        let key = format!("/registry/podcertificaterequests/{}/{name}", t.namespace);
        put_in_etcd(t, &key, &request.with(json!({"metadata": metadata})));
    }
    t.wait_count("podcertificaterequests", 2);
}

fn put_in_etcd(t: &Test, key: &str, object: &Value) {
    let value = BASE64_STANDARD.encode(object.to_string());
    let body = json!({"key": BASE64_STANDARD.encode(key), "value": value}).to_string();
    let address = t.plane().etcd_url().trim_start_matches("http://");
    let mut etcd = TcpStream::connect(address).expect("etcd listens");
    let head = format!("POST /v3/kv/put HTTP/1.0\r\nContent-Length: {}", body.len());
    write!(etcd, "{head}\r\n\r\n{body}").expect("etcd takes the request");
    let mut reply = String::new();
    etcd.read_to_string(&mut reply).expect("etcd answers");
    assert!(reply.contains("200 OK"), "{reply}");
}

pub fn only_the_old_pod_request_is_deleted(t: &Test) {
    // Upstream looks every five minutes.
    let limit = PATIENCE + Duration::from_secs(300);
    poll(
        "the old request goes",
        limit,
        &mut || match names(&t.list("podcertificaterequests"))[..] {
            ["new"] => Ok(()),
            ref left => Err(format!("{left:?}")),
        },
    );
}
