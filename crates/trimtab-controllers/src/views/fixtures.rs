//! Objects with every field set, as protobuf and as JSON, against which the views' field numbers
//! are checked. They are generated from the protobuf schema inside the installed kube-apiserver.

mod by_name;
mod generate;
mod schema;

use serde_json::Value;
use trimtab_api::{Encoding, Meta, Raw};
use trimtab_runtime::view::{Object, Ref, View};

/// The protobuf object and the JSON of a kind such as `apps.v1.Deployment`.
pub fn load(name: &str) -> (Vec<u8>, Value) {
    let (rest, kind) = name.rsplit_once('.').expect("a kind");
    let (group, version) = rest.rsplit_once('.').expect("a version");
    let package = group.split('.').next().unwrap_or(group);
    let (bytes, mut json) = generate::message(&format!(".k8s.io.api.{package}.{version}.{kind}"));
    json["kind"] = kind.into();
    json["apiVersion"] = match group {
        "core" => version.into(),
        _ => format!("{group}/{version}").into(),
    };
    (bytes, json)
}

/// A fixture in the view `V`, and its JSON to compare with. The metadata and the stored bytes are
/// checked here.
pub fn view<V: View>(name: &str) -> (Ref<V>, Value) {
    let (bytes, json) = load(name);
    let object = Object::<V>::decode(Raw::Protobuf(&bytes)).expect("the view decodes");
    assert_eq!(
        Ok(&object.meta),
        Meta::decode(Raw::Json(json.to_string().as_bytes()), V::keeps_annotation).as_ref()
    );
    if let Some(stored) = object.stored() {
        let managed_fields = trimtab_api::wire::Path::<Vec<bytes::Bytes>>::new("", &[1, 17]);
        assert_eq!(
            stored.to_vec(),
            managed_fields.set(&bytes, &Vec::new()),
            "only managed fields are lost"
        );
    }
    (object, json)
}

#[test]
fn metadata_of_every_kind_reads_alike_from_protobuf_and_json() {
    let mut checked = 0;
    for name in schema::stable_kinds() {
        let (bytes, json) = generate::message(name);
        let meta = Meta::decode(Raw::Protobuf(&bytes), |_| true).unwrap();
        assert_eq!(
            Ok(&meta),
            Meta::decode(Raw::Json(json.to_string().as_bytes()), |_| true).as_ref()
        );
        assert_eq!(
            serde_json::json!(meta.owners()),
            json["metadata"]["ownerReferences"]
        );
        assert_eq!(
            serde_json::json!(meta.deleted()),
            json["metadata"]["deletionTimestamp"]
        );
        checked += 1;
    }
    assert!(checked > 35, "{checked}");
}

#[test]
#[ignore = "shared: reads Kubernetes' own fixtures from the folder in TRIMTAB_SHARED"]
fn shared_the_generated_fixtures_equal_those_of_kubernetes() {
    let shared = std::env::var("TRIMTAB_SHARED").expect("TRIMTAB_SHARED names the shared folder");
    let mut checked = 0;
    for file in std::fs::read_dir(format!("{shared}/api-testdata")).unwrap() {
        let file = file.unwrap().path();
        if file.extension().is_none_or(|ending| ending != "json") {
            continue;
        }
        let json: Value = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
        if !json["metadata"]["uid"].is_string() {
            continue;
        }
        let envelope = std::fs::read(file.with_extension("pb")).unwrap();
        let bytes = Encoding::Protobuf.open(&envelope).and_then(Raw::protobuf);

        let name = file.file_stem().unwrap().to_str().unwrap();
        let generated = load(name);
        assert_eq!(generated.1, json, "{name}");
        assert!(generated.0 == bytes.unwrap(), "the bytes of {name} differ");
        checked += 1;
    }
    assert!(checked > 35, "{checked}");
}
