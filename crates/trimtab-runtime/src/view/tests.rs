//! What the check says of a type, and views on the in-memory server and in a fake.

#![allow(
    dead_code,
    reason = "most of these types are only checked, and never read"
)]

use std::{collections::BTreeMap, net::IpAddr, time::Duration};

use k8s_openapi::api::{
    apps::v1::StatefulSet,
    core::v1::{ConfigMap, Container, Node, Pod, Secret, Service},
};
use kube::api::Patch;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use trimtab_api::{
    Blob, Encoding, IntOrString, Kind, List, Map, Selector, Shared, Str, Time, quantity::Quantity,
};
use trimtab_world::{Server, simulate};

use super::{
    Typed,
    declaration::{Declaration, Verdict, ViewOptions},
};
use crate::{
    Action, Client, Config, Error, Manager, Request,
    client::Query,
    impl_view, kind,
    test_cluster::{Log, MAPS, TestCluster, config_map, key, named, pass},
    testing::Fake,
};

/// Declares structs whose fields are spelled as in JSON.
macro_rules! structs {
    ($($name:ident { $($field:ident: $type:ty),* })*) => {$(
        #[derive(Deserialize)]
        #[allow(non_snake_case)]
        struct $name { $($field: $type),* }
    )*};
}

#[derive(Deserialize)]
struct InSpec<T> {
    spec: T,
}

#[derive(Deserialize)]
struct InStatus<T> {
    status: T,
}

#[derive(Deserialize)]
enum Phase {
    Running,
}

fn verdict<V: DeserializeOwned>(kind: Kind, crd: Option<Value>, options: ViewOptions) -> String {
    match Declaration::new::<V>(kind.clone(), crd, options).verdict_for(&kind) {
        Verdict::Fits(Encoding::Protobuf) => "protobuf".into(),
        Verdict::Fits(Encoding::Json) => "JSON".into(),
        Verdict::Wrong(mistake) => format!("wrong: {mistake}"),
        Verdict::NeedsNewerServer(mistake) => format!("newer: {mistake}"),
        Verdict::Unknown => "unknown".into(),
    }
}

fn of<V: DeserializeOwned, K: Typed>() -> String {
    verdict::<V>(K::kind(), None, ViewOptions::DEFAULT)
}

/// Each verdict must begin with the first text, and contain the second.
fn assert_verdicts(cases: &[(String, &str, &str)]) {
    let is_off = |(verdict, start, part): &&(String, &str, &str)| {
        !(verdict.starts_with(start) && verdict.contains(part))
    };
    let off: Vec<_> = cases
        .iter()
        .enumerate()
        .filter(|it| is_off(&it.1))
        .collect();
    assert!(off.is_empty(), "{off:#?}");
}

#[test]
fn a_view_gets_protobuf_unless_it_could_miss_a_field_by_that() {
    structs! {
        Spec { nodeName: Str, containers: List<Part>, volumes: Vec<Volume>, overhead: Cpu }
        Volume { name: String, secret: Option<Empty> }
        Empty {}
        Cpu { cpu: Option<Quantity> }
        Status { phase: Option<Phase>, podIP: Option<IpAddr>, startTime: Option<Time> }
        Data { data: Shared<BTreeMap<Str, Blob>> }
        Affinity { affinity: Value }
        Later { ofALaterRelease: bool }
        Selects { selector: Selector }
    }
    #[derive(Deserialize, PartialEq, Eq, Hash)]
    struct Part {
        image: Str,
    }
    let may_lack = ViewOptions::DEFAULT.may_lack(&["spec.ofALaterRelease"]);
    let later = verdict::<InSpec<Later>>(Pod::kind(), None, may_lack);
    assert_verdicts(&[
        (of::<InSpec<Spec>, Pod>(), "protobuf", ""),
        (of::<InStatus<Status>, Pod>(), "protobuf", ""),
        (of::<Data, Secret>(), "protobuf", ""),
        (of::<InSpec<Selects>, StatefulSet>(), "protobuf", ""),
        // These have every name that `k8s-openapi` has for them.
        (of::<Node, Node>(), "protobuf", ""),
        (of::<StatefulSet, StatefulSet>(), "protobuf", ""),
        (of::<InSpec<Affinity>, Pod>(), "JSON", ""),
        (of::<InSpec<BTreeMap<Str, Value>>, Pod>(), "JSON", ""),
        (later, "JSON", ""),
        (of::<InSpec<Later>, Pod>(), "newer", "spec.ofALaterRelease"),
    ]);
}

#[test]
fn a_mistake_is_named_with_its_path() {
    structs! {
        Snake { node_name: Str }
        Containers { containers: Vec<Image> }
        Image { imge: Str }
        Number { nodeName: i32 }
        NoTime { nodeName: Option<Time> }
        NoList { containers: Container }
        NoStruct { affinity: Container }
        NoMap { nodeSelector: BTreeMap<u8, Str> }
        Amounts { overhead: BTreeMap<Str, i64> }
        Amount { overhead: Quantity }
        Ports { ports: Vec<Port> }
        Port { targetPort: i32 }
        Selects { selector: Selector }
        Started { startTime: Time }
        Phased { phase: Phase }
        Kinded { kind: Str }
    }
    #[derive(Deserialize)]
    struct Flat {
        #[serde(flatten)]
        inner: Snake,
    }
    let names = r#"spec.node_name does not exist (rename it to "nodeName"): spec has activeDead"#;
    let image = "spec.containers.imge does not exist: spec.containers has args, command,";
    let target = "spec.ports.targetPort is an integer or a string";
    assert_verdicts(&[
        (of::<InSpec<Snake>, Pod>(), "newer", names),
        (of::<InSpec<Containers>, Pod>(), "newer", image),
        (
            of::<InSpec<NoStruct>, Pod>(),
            "newer",
            "affinity.image does",
        ),
        (of::<InSpec<Number>, Pod>(), "wrong", "nodeName is a string"),
        (of::<InSpec<NoTime>, Pod>(), "wrong", "nodeName is a string"),
        (of::<InSpec<NoList>, Pod>(), "wrong", "containers is a list"),
        (
            of::<InSpec<NoMap>, Pod>(),
            "wrong",
            "has strings as its keys",
        ),
        (
            of::<InSpec<Amounts>, Pod>(),
            "wrong",
            "overhead.* is a quant",
        ),
        (of::<InSpec<Amount>, Pod>(), "wrong", "overhead is a map"),
        (
            of::<InSpec<Flat>, Pod>(),
            "wrong",
            "spec uses #[serde(flatten)]",
        ),
        (of::<InSpec<Ports>, Service>(), "wrong", target),
        (
            of::<InSpec<Selects>, Service>(),
            "wrong",
            "matchLabels is a str",
        ),
        (
            of::<InStatus<Started>, Pod>(),
            "wrong",
            "startTime may be absent",
        ),
        (
            of::<InStatus<Phased>, Pod>(),
            "wrong",
            "phase may be absent",
        ),
        (of::<Kinded, Pod>(), "wrong", "kind is not sent"),
    ]);
}

const WIDGET: Kind = Kind::namespaced("example.com/v1", "Widget", "widgets");

fn widget_definition() -> Value {
    let text = json!({"type": "string"});
    let spec = json!({
        "type": "object",
        "required": ["mode"],
        "properties": {
            "mode": text,
            "defaulted": {"type": "string", "default": "Running"},
            "ratio": {"type": "number"},
            "port": {"x-kubernetes-int-or-string": true},
            "container": {"type": "object", "properties": {"image": text}},
            "source": {
                "type": "object",
                "properties": {"git": {"type": "object", "properties": {"url": text}}},
            },
            "values": {
                "type": "object",
                "x-kubernetes-preserve-unknown-fields": true,
                "properties": {"known": text},
            },
        },
    });
    let schema = json!({"type": "object", "properties": {"spec": spec}, "required": ["spec"]});
    let schema = json!({"openAPIV3Schema": schema});
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": schema});
    json!({
        "metadata": {"name": "widgets.example.com"},
        "spec": {
            "group": "example.com",
            "scope": "Namespaced",
            "names": {"kind": "Widget", "plural": "widgets"},
            "versions": [version],
        },
    })
}

#[test]
fn a_custom_resource_is_checked_against_its_definition() {
    fn of<V: DeserializeOwned>() -> String {
        verdict::<V>(WIDGET, Some(widget_definition()), ViewOptions::DEFAULT)
    }
    structs! {
        Fine { mode: Phase, defaulted: Phase, ratio: f64, port: IntOrString, container: Container }
        Rounded { ratio: i64 }
        Free { values: Unlisted }
        Unlisted { whatever: Vec<i32> }
        Listed { values: Known }
        Known { known: bool }
        Sourced { source: Option<Source> }
        Named { metadata: Prefix }
        Prefix { generateName: Str }
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    enum Source {
        Git { uri: Str },
    }
    assert_verdicts(&[
        (of::<InSpec<Fine>>(), "JSON", ""),
        (of::<InSpec<Free>>(), "JSON", ""),
        (of::<Named>(), "JSON", ""),
        (
            of::<InSpec<Listed>>(),
            "wrong",
            "spec.values.known is a string",
        ),
        (of::<InSpec<Rounded>>(), "wrong", "spec.ratio is a number"),
        (of::<InSpec<Sourced>>(), "wrong", "spec.source.git has url"),
        (
            of::<InStatus<Str>>(),
            "wrong",
            "the object has metadata, spec",
        ),
    ]);
}

structs! {
    Settings { data: Map, immutable: bool }
    Misspelled { date: Map }
    Mistyped { data: bool }
    WidgetSpec { mode: Str }
    WrongWidget { specs: Value }
}
impl_view!(Settings, of = ConfigMap, annotations = ["kept"]);
impl_view!(Misspelled, of = ConfigMap);
impl_view!(Mistyped, of = ConfigMap);
impl_view!(InSpec<WidgetSpec>, kind = WIDGET);
impl_view!(WrongWidget, kind = WIDGET);

#[test]
fn a_view_sees_a_write_of_the_whole_object_without_another_request() {
    simulate(1, async {
        let t = TestCluster::start(&[]).await;
        let settings = t.cluster.cache().informer::<Settings>();
        pass(2).await;
        let reads = t.intercept(|request| request.verb != "create", []);

        let mut map = config_map("a");
        map.data = Some([("size".into(), "9".into())].into());
        let annotations = [("kept".into(), "1".into()), ("other".into(), "2".into())];
        map.metadata.annotations = Some(annotations.into());
        t.client.create(&map).await.unwrap();

        let cached = settings.get(&key("a")).unwrap();
        assert_eq!(cached.data, Map::from_iter([("size", "9")]));
        assert_eq!(*cached.meta.annotations(), Map::from_iter([("kept", "1")]));
        assert_eq!(reads.take().len(), 0);
    });
}

#[test]
fn a_mistake_stops_the_manager_before_any_reconcile() {
    async fn failure<V: Typed>(server: &Server) -> String {
        let config = Config::from_transport(server.connect("operator"));
        let mut manager = Manager::new(config, Default::default()).expect("it has a transport");
        let controller = manager.controller("reader").for_(kind::<V>());
        let reconciled = Log::default();
        let log = reconciled.clone();
        controller.reconcile(move |request: Request, _: Client| {
            log.push(request);
            std::future::ready(Ok(Action::Done))
        });
        let shutdown = tokio::time::sleep(Duration::from_secs(5));
        let result = manager.run_until(shutdown).await;
        assert!(reconciled.take().is_empty());
        result.expect_err("it stops by itself").to_string()
    }
    simulate(1, async {
        let server = Server::new();
        let definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
        server.create(definitions, &widget_definition()).unwrap();
        server.create(MAPS, &named("a")).unwrap();
        assert_verdicts(&[
            (
                failure::<Mistyped>(&server).await,
                "the view",
                "data is a map",
            ),
            (
                failure::<Misspelled>(&server).await,
                "the view",
                "date does not",
            ),
            (
                failure::<WrongWidget>(&server).await,
                "the view",
                "specs does not",
            ),
        ]);
    });
}

#[tokio::test]
async fn a_fake_serves_views() {
    let fake = Fake::new();
    let client = fake.client();
    let informer = fake.informer::<Settings>();
    let mut map = config_map("a");
    map.data = Some([("size".into(), "9".into())].into());
    fake.seed(&map);
    assert_eq!(
        informer.get(&key("a")).unwrap().data.get("size").unwrap(),
        "9"
    );

    let patch = Patch::Merge(json!({"immutable": true}));
    let patched = client.patch::<Settings>(&key("a"), &patch).await.unwrap();
    assert!(patched.immutable && informer.get(&key("a")).unwrap().immutable);
    let widgets = client.list::<InSpec<WidgetSpec>>(&Query::all()).await;
    assert_eq!(widgets.unwrap().len(), 0);

    fake.take_writes();
    let refused = client.patch::<Misspelled>(&key("a"), &patch).await;
    assert!(matches!(refused, Err(Error::Invalid(_))));
    assert_eq!(fake.take_writes(), []);
    let refused = client.get::<Mistyped>(&key("a")).await;
    assert!(matches!(refused, Err(Error::Invalid(_))));

    client.delete(&patched).await.unwrap();
    assert!(informer.is_empty());
}

#[test]
#[should_panic(expected = "date does not exist")]
fn a_fake_refuses_an_informer_of_a_wrong_view() {
    Fake::new().informer::<Misspelled>();
}
