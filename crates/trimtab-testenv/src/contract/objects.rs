//! Stories about kinds: their defaults, their encodings and their discovery.

use bytes::Bytes;
use http::Method;
use serde_json::{Value, json};
use trimtab_api::{
    Encoding, Raw,
    wire::{self, Fields},
};
use trimtab_world::Server;

use super::{
    samples,
    side::{JSON, MERGE, PROTOBUF, STRATEGIC, Side, named, with},
};

pub async fn every_kind(side: &mut Side) {
    for (collection, sample) in samples::every_kind() {
        let sample = sample.to_string().replace("NS", &side.namespace);
        let path = format!("{collection}/sample");
        let made = side
            .send(Method::POST, &collection, JSON, sample.into())
            .await;

        let (_, encoded) = side
            .exchange(Method::GET, &path, PROTOBUF, Bytes::new())
            .await;
        side.record(
            format!("protobuf of {path}"),
            differently_encoded(&made, &encoded).into(),
        );
        // Decoding must lose nothing. The version may move, for the sake of a real server's
        // managedFields.
        let (_, answer) = side.exchange(Method::PUT, &path, PROTOBUF, encoded).await;
        let mut answer: Value = serde_json::from_slice(&answer).expect("the answer is JSON");
        answer["metadata"]["resourceVersion"].take();
        side.record(format!("protobuf into {path}"), answer);

        let unconditional = json!({"metadata": {"resourceVersion": null, "labels": {"a": "b"}}});
        side.put(&path, &with(made, unconditional)).await;
        side.patch(
            &path,
            MERGE,
            &json!({"metadata": {"annotations": {"c": "d"}}}),
        )
        .await;
        side.delete(&path, &json!({})).await;
        side.get(&path).await;
    }
}

/// The numbers of the fields whose bytes are not those that the in-memory server makes of `object`.
/// The metadata is left out, since it has a version of that server's.
fn differently_encoded(object: &Value, encoded: &[u8]) -> Vec<u32> {
    let text = |key: &str| object[key].as_str().unwrap_or_default().to_owned();
    let api_version = text("apiVersion");
    let (collection, _) = samples::every_kind()
        .into_iter()
        .find(|(path, _)| is_collection_of(path, &text("kind")))
        .expect("the kind has a sample");
    let plural = collection.rsplit('/').next().unwrap_or_default().to_owned();
    let server = Server::new();
    let kind = trimtab_api::Kind::new(api_version, text("kind"), plural, true);
    let loaded = server
        .load(&kind, object.clone())
        .expect("the object loads");
    let request = http::Request::get(format!(
        "{}/sample",
        collection.replace("NS", loaded.namespace())
    ));
    let request = request
        .header(http::header::ACCEPT, PROTOBUF)
        .body(Bytes::new());
    let ours = server
        .handle(&request.expect("the path is valid"))
        .into_body();

    let field = |body: &[u8], number| {
        let object = Encoding::Protobuf
            .open(body)
            .and_then(Raw::protobuf)
            .expect("it is protobuf");
        let fields = Fields::new(object)
            .flatten()
            .filter(|field| field.number() == number);
        fields
            .flat_map(|field: wire::Field<'_>| field.encoded().to_vec())
            .collect::<Vec<_>>()
    };
    (2..20)
        .filter(|number| field(encoded, *number) != field(&ours, *number))
        .collect()
}

fn is_collection_of(path: &str, kind: &str) -> bool {
    let plural = path.rsplit('/').next().unwrap_or_default();
    plural
        .strip_prefix(kind.to_lowercase().trim_end_matches('y'))
        .is_some_and(|rest| ["", "s", "es", "ies"].contains(&rest))
}

/// Each resource and subresource that the in-memory server lists is listed alike by a real one.
pub async fn discovery(side: &mut Side) {
    const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
    for path in ["/api", "/apis"] {
        let request = http::Request::get(path).header(http::header::ACCEPT, AGGREGATED);
        let modelled =
            Server::new().handle(&request.body(Bytes::new()).expect("the path is valid"));
        let (_, listed) = side
            .exchange(Method::GET, path, AGGREGATED, Bytes::new())
            .await;
        let listed = resources(&listed);
        for (name, _) in resources(modelled.body()) {
            let entry = listed.iter().find(|(known, _)| *known == name);
            side.record(name, entry.map(|(_, entry)| entry.clone()).into());
        }
    }
}

fn resources(document: &[u8]) -> Vec<(String, Value)> {
    fn all<'a>(list: &'a Value, key: &str) -> &'a [Value] {
        list[key].as_array().map_or(&[], Vec::as_slice)
    }
    let document: Value = serde_json::from_slice(document).expect("discovery is JSON");
    let mut found = Vec::new();
    for group in all(&document, "items") {
        for version in all(group, "versions") {
            for resource in all(version, "resources") {
                let group = group["metadata"]["name"].as_str().unwrap_or_default();
                let name = format!("{group} {} {}", version["version"], resource["resource"]);
                for subresource in all(resource, "subresources") {
                    found.push((
                        format!("{name} {}", subresource["subresource"]),
                        subresource["verbs"].clone(),
                    ));
                }
                let facts = ["scope", "singularResource", "verbs"].map(|key| &resource[key]);
                found.push((name, json!([facts, resource["responseKind"]["kind"]])));
            }
        }
    }
    found
}

pub async fn custom_resources(side: &mut Side) {
    for (plural, kind, subresources) in [
        ("widgets", "Widget", json!({"status": {}})),
        ("gadgets", "Gadget", json!({})),
    ] {
        let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let definition = samples::definition(kind, schema, subresources);
        let collection = format!("/apis/example.com/v1/namespaces/NS/{plural}");
        let path = format!("{collection}/a");
        let content = json!({
            "apiVersion": "example.com/v1",
            "kind": kind,
            "spec": {"size": 1},
            "status": {"size": 0},
        });
        let object = with(named("a"), content);
        side.define(&definition, &collection, &object).await;
        side.post(&collection, &object).await;
        side.put(&path, &object).await;
        let everything = |size| {
            json!({
                "metadata": {"labels": {"size": format!("{size}")}},
                "spec": {"size": size},
                "status": {"size": size},
            })
        };
        side.patch(&path, MERGE, &everything(2)).await;
        side.patch(&format!("{path}/status"), MERGE, &everything(3))
            .await;
        side.patch(&path, MERGE, &json!({"status": {"size": 4}}))
            .await;
        side.patch(&path, STRATEGIC, &everything(4)).await;
        side.get(&format!("{path}/scale")).await;
        let listed = side
            .exchange(Method::GET, &collection, JSON, Bytes::new())
            .await
            .1;
        side.record(
            "items",
            serde_json::from_slice::<Value>(&listed).expect("it is JSON")["items"].take(),
        );
        side.delete(&path, &json!({})).await;
    }
}
