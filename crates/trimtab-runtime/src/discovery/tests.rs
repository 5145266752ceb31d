use serde_json::json;

use super::Catalog;

fn catalog() -> Catalog {
    let entry = |plural: &str, kind: &str, short: &str| {
        json!({"resource": plural, "responseKind": {"kind": kind}, "scope": "Namespaced", "shortNames": [short],
               "singularResource": kind.to_lowercase(), "verbs": ["get", "list"],
               "subresources": [{"subresource": "scale", "verbs": ["get"]}]})
    };
    let document = json!({"kind": "APIGroupDiscoveryList", "items": [
        {"metadata": {}, "versions": [{"version": "v1", "resources": [entry("pods", "Pod", "po")]}]},
        {"metadata": {"name": "example.com"}, "versions": [
            {"version": "v2", "resources": [entry("pods", "Pod", "gadget"), {"resource": "bare", "verbs": null}]},
            {"version": "v1", "resources": [entry("pods", "Pod", "p"), entry("gadgets", "Gadget", "g")]},
        ]},
        {"metadata": {"name": "down.example.com"}, "versions": [
            {"version": "v1", "freshness": "Stale", "resources": [entry("ghosts", "Ghost", "gh")]},
        ]},
    ]});
    Catalog::from_documents([document.to_string().as_bytes()]).expect("the document is valid")
}

#[test]
fn names_resolve_as_in_kubectl() {
    let catalog = catalog();
    for (name, expected) in [
        ("pods", "v1 pods"),
        ("PO", "v1 pods"),
        ("pod.example.com", "example.com/v2 pods"),
        ("Pod.v1.example.com", "example.com/v1 pods"),
        ("gadget", "example.com/v1 gadgets"),
        ("gadgets.other.com", ""),
        ("ghosts", ""),
        ("bare", ""),
        ("", ""),
    ] {
        let found = catalog
            .find(name)
            .map(|found| format!("{} {}", found.kind.api_version(), found.kind.plural()));
        assert_eq!(found.unwrap_or_default(), expected, "{name}");
    }
}

#[test]
fn each_kind_is_preferred_in_the_first_version_that_has_it() {
    let catalog = catalog();
    let preferred: Vec<_> = catalog
        .preferred()
        .map(|it| (it.kind.api_version(), it.kind.name()))
        .collect();
    assert_eq!(
        preferred,
        [
            ("v1", "Pod"),
            ("example.com/v2", "Pod"),
            ("example.com/v1", "Gadget")
        ]
    );
    let pods = catalog.by_kind("example.com", "Pod").unwrap();
    assert!(pods.preferred && pods.supports(&["list"]) && !pods.supports(&["list", "watch"]));
    assert!(pods.subresource("scale").is_some());
    assert!(catalog.by_reference("example.com/v1", "gadget").is_some());
    assert!(catalog.by_reference("example.com/v2", "Gadget").is_none());
    assert!(catalog.has_failed("down.example.com") && !catalog.has_failed("example.com"));
}

#[test]
fn an_unchanged_document_is_carried_over_whole() {
    let earlier = catalog();
    let mut later = Catalog::default();
    later.carry_over(&earlier, true);
    later.carry_over(&earlier, false);
    assert_eq!(later, earlier);
}

#[test]
fn a_server_without_aggregated_discovery_is_not_taken_for_an_empty_one() {
    assert!(
        Catalog::from_documents([br#"{"kind": "APIGroupList", "groups": []}"#.as_slice()]).is_err()
    );
}
