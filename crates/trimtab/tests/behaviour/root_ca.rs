use crate::support::*;

#[test]
fn every_namespace_keeps_the_clusters_ca() {
    let t = Test::new();
    let target = "configmap/kube-root-ca.crt";
    let flags = t.plane().manager_flags();
    let file = flags
        .iter()
        .find_map(|flag| flag.strip_prefix("--root-ca-file="))
        .unwrap();
    let data = json!({"ca.crt": std::fs::read_to_string(file).unwrap()});
    let published = t.wait_for(target, json!({"data": data}));
    let description = published.annotation("kubernetes.io/description");
    assert!(
        description
            .starts_with("Contains a CA bundle that can be used to verify the kube-apiserver")
    );
    assert_eq!(description.len(), 229);

    t.patch(
        target,
        json!({
            "metadata": {"labels": {"own": "label"}, "annotations": null},
            "data": {"extra": "x"},
        }),
    );
    let repaired = t.wait(target, "repaired", |it| it["data"] == data);
    assert_eq!(
        (
            repaired.label("own"),
            repaired.annotation("kubernetes.io/description")
        ),
        ("label", description)
    );

    t.delete(target);
    t.wait_for(target, json!({"data": data}));
}
