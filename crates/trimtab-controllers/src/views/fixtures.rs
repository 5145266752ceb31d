//! Kubernetes' own serialization fixtures: each kind with every field set, as protobuf and as JSON.

use serde_json::Value;
use trimtab_api::{Encoding, Meta, Raw};
use trimtab_runtime::view::{Object, Ref, View};

/// The protobuf object and the JSON of a fixture such as `apps.v1.Deployment`.
pub fn load(name: &str) -> (Vec<u8>, Value) {
    let folder =
        std::env::var("TRIMTAB_SHARED").expect("TRIMTAB_SHARED names the folder with api-testdata");
    let read = |ending| {
        std::fs::read(format!("{folder}/api-testdata/{name}.{ending}")).expect("the fixture exists")
    };
    let object = Encoding::Protobuf
        .open(&read("pb"))
        .and_then(Raw::protobuf)
        .expect("an envelope")
        .to_vec();
    (
        object,
        serde_json::from_slice(&read("json")).expect("valid JSON"),
    )
}

/// A fixture in the view `V`, and its JSON to compare with. The metadata and the stored bytes are checked here.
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
#[ignore = "needs TRIMTAB_SHARED"]
fn shared_metadata_of_every_kind_reads_alike_from_protobuf_and_json() {
    let folder = std::env::var("TRIMTAB_SHARED").unwrap();
    let files = std::fs::read_dir(format!("{folder}/api-testdata"))
        .unwrap()
        .map(|file| file.unwrap().file_name());
    let names: Vec<_> = files
        .filter_map(|file| Some(file.to_str()?.strip_suffix(".pb")?.to_owned()))
        .collect();
    let mut checked = 0;
    for (bytes, json) in names
        .iter()
        .map(|name| load(name))
        .filter(|(_, json)| json["metadata"]["uid"].is_string())
    {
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
