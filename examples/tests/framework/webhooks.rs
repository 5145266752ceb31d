//! The webhook server, asked directly.

use std::path::Path;

use trimtab_runtime::{
    serve::{Certificate, MAX_BODY, Server},
    webhook::{Admission, Verdict, Webhooks},
};

use crate::support::*;

async fn serve(t: &Test, chain: &Path, key: &Path) -> (Running, String) {
    let webhooks = Webhooks::new().validating(async |admission: Admission<ConfigMap>| {
        assert!(admission.object.data.is_some(), "on purpose");
        Verdict::allow()
    });
    let server = Server::bind("127.0.0.1:0")
        .unwrap()
        .tls(Certificate::from_files(chain, key).unwrap())
        .unwrap();
    let url = format!("https://{}", server.address());
    let mut manager = t.manager().await;
    manager.add("webhooks", server.webhooks(&webhooks));
    (Running::manager(manager), url)
}

/// The status and the body, on a new connection that trusts the cluster's authority.
async fn post(t: &Test, url: &str, body: Vec<u8>) -> Result<(u16, String), kube::Error> {
    let mut config = kube::Config::new(url.parse().unwrap());
    config.root_cert = Some(t.plane.config().await.unwrap().root_certificates().into());
    let request =
        http::Request::post("/validate--v1-configmap").header("content-type", "application/json");
    let response = kube::Client::try_from(config)?
        .send(request.body(body.into()).unwrap())
        .await?;
    Ok((
        response.status().as_u16(),
        String::from_utf8_lossy(&response.into_body().collect_bytes().await?).into(),
    ))
}

fn review(object: Value) -> Vec<u8> {
    let request = json!({"uid": "1", "operation": "CREATE", "object": object});
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
        .to_string()
        .into()
}

#[test]
fn a_bad_review_gets_a_clear_refusal_and_the_server_goes_on() {
    test(async |t| {
        let (chain, key) = t.plane.serving_certificate(&[]).unwrap();
        let (_server, url) = serve(&t, &chain, &key).await;
        for (body, code, text) in [
            (b"{\"request\":".to_vec(), 400, "malformed AdmissionReview"),
            (b"{}".to_vec(), 400, "malformed AdmissionReview"),
            (vec![b' '; MAX_BODY + 1], 413, "exceeds the limit of 16 MiB"),
            (
                review(json!({"data": 7})),
                200,
                "the object cannot be read: data",
            ),
            (review(json!({})), 500, "panicked"),
            (review(json!({"data": {}})), 200, "\"allowed\":true"),
        ] {
            let answer = post(&t, &url, body).await.unwrap();
            assert!(
                answer.0 == code && answer.1.contains(text),
                "{answer:?} is not {code} {text}"
            );
        }
    });
}

#[test]
fn a_new_certificate_is_served_without_a_restart() {
    test(async |t| {
        let files = ["reloaded.crt", "reloaded.key"].map(|name| t.plane.dir().join(name));
        let (chain, key) = Certificate::generate(&["127.0.0.1"]).unwrap();
        for (file, pem) in files.iter().zip([chain, key]) {
            std::fs::write(file, pem).unwrap();
        }
        let (_server, url) = serve(&t, &files[0], &files[1]).await;
        assert!(
            post(&t, &url, Vec::new()).await.is_err(),
            "a self-signed certificate is not trusted"
        );

        let (chain, key) = t.plane.serving_certificate(&[]).unwrap();
        for (file, new) in files.iter().zip([chain, key]) {
            std::fs::rename(new, file).unwrap();
        }
        eventually("the new certificate is served")
            .until(|| post(&t, &url, Vec::new()), |_| true)
            .await;
    });
}
