//! Stories about lists and watches.

use bytes::Bytes;
use http::Method;
use serde_json::json;

use super::{
    samples::{MAPS, PODS, pod},
    side::{MERGE, Side, named, version_of, with},
};

pub async fn pages(side: &mut Side) {
    for name in ["c", "a", "e", "b"] {
        side.post(MAPS, &named(name)).await;
    }
    let first = side.get(&format!("{MAPS}?limit=2")).await;

    // The later pages show none of this.
    side.post(MAPS, &named("d")).await;
    side.delete(&format!("{MAPS}/c"), &json!({})).await;
    side.patch(&format!("{MAPS}/e"), MERGE, &json!({"data": {"a": "b"}}))
        .await;

    let token = first["metadata"]["continue"].as_str().unwrap_or_default();
    side.get(&format!("{MAPS}?limit=2&continue={token}")).await;
    side.get(&format!(
        "{MAPS}?resourceVersion={}&resourceVersionMatch=Exact",
        version_of(&first)
    ))
    .await;
    side.get(&format!("{MAPS}?continue=nonsense")).await;
    side.get(MAPS).await;
    let metadata = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
    side.send(Method::GET, MAPS, metadata, Bytes::new()).await;

    let future = format!("{MAPS}?resourceVersion=999999999");
    let (code, answer) = side
        .exchange(Method::GET, &future, "*/*", Bytes::new())
        .await;
    let is_too_large = String::from_utf8_lossy(&answer).contains("ResourceVersionTooLarge");
    side.record(
        "a list from the future",
        json!([code.as_u16(), is_too_large]),
    );

    // A real server has waited for the future, so by now its cache is current.
    side.get(&format!("{MAPS}?limit=1&resourceVersion=0")).await;
}

pub async fn selectors(side: &mut Side) {
    side.post(PODS, &with(pod("a"), json!({"spec": {"nodeName": "n"}})))
        .await;
    side.post(
        PODS,
        &with(pod("b"), json!({"metadata": {"labels": {"tier": "db"}}})),
    )
    .await;
    for query in [
        "labelSelector=tier%3Ddb",
        "labelSelector=!tier,app+in+(web,shop)",
        "labelSelector=a+b",
        "fieldSelector=spec.nodeName%3Dn",
        "fieldSelector=spec.nodeName%3D,status.phase!%3DFailed",
        "fieldSelector=metadata.name%3D%3Dnone",
    ] {
        side.get(&format!("{PODS}?{query}")).await;
    }
    side.delete(&format!("{PODS}?labelSelector=tier"), &json!({}))
        .await;
    side.get(PODS).await;
}

pub async fn watches(side: &mut Side) {
    let start = side.post(MAPS, &named("start")).await;
    let path = format!("{MAPS}/a");
    side.post(MAPS, &named("a")).await;
    for label in [json!("in"), json!("in"), json!("also-in"), json!(null)] {
        side.patch(
            &path,
            MERGE,
            &json!({"metadata": {"labels": {"watched": label}}}),
        )
        .await;
    }
    side.delete(&path, &json!({})).await;
    side.watch_since(&format!("{MAPS}?"), &start).await;
    side.watch_since(&format!("{MAPS}?labelSelector=watched&"), &start)
        .await;
    let future = json!({"metadata": {"resourceVersion": "999999999"}});
    side.watch_for(2, &format!("{MAPS}?"), &future).await;
}
