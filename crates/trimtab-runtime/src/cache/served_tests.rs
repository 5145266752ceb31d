//! An informer follows the version that is served, and a controller waits for one.

use serde_json::json;
use trimtab_api::{DecodeError, Key, Kind, Raw};
use trimtab_world::{Connection, Server, simulate};

use crate::{
    Config, Manager,
    cache::Informer,
    internal::{InformerExt, ManagerExt, Versions},
    manager::Options,
    plan::{Patch, Plan, Planner},
    test_cluster::{named, pass},
    view::{Format, Ref, Typed, View},
};

const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
const KINDS: &[Kind] = &[
    Kind::namespaced("example.com/v1", "Gadget", "gadgets"),
    Kind::namespaced("example.com/v1beta1", "Gadget", "gadgets"),
];

struct Gadget(&'static Kind);

impl View for Gadget {
    const FORMAT: Format = Format::Json;
    const VERSIONS: Option<Versions<Self>> = Some(Versions {
        kinds: KINDS,
        decode: |_, kind| Ok(Self(kind)),
        kind_of: |gadget| gadget.0,
    });

    fn decode(_: Raw<'_>) -> Result<Self, DecodeError> {
        Ok(Self(&KINDS[0]))
    }
}

impl Typed for Gadget {
    fn kind() -> Kind {
        KINDS[0].clone()
    }
}

/// Labels each gadget with the version that it was read in.
struct Labeller(Informer<Gadget>);

impl Planner for Labeller {
    type Key = Key;
    type Snapshot = Ref<Gadget>;
    type Memory = ();

    fn observe(&self, key: &Key) -> Option<Ref<Gadget>> {
        self.0.get(key)
    }

    fn plan(&self, gadget: &Ref<Gadget>, (): &mut (), plan: &mut Plan) {
        let version = gadget.0.version();
        if gadget
            .meta
            .labels()
            .get("seen")
            .is_none_or(|it| it != version)
        {
            let patch = json!({"metadata": {"labels": {"seen": version}}});
            plan.write(Patch::merge(gadget.0.clone(), &gadget.meta, patch).because("a test"));
        }
    }
}

fn manager(connection: &Connection) -> (Manager, Informer<Gadget>) {
    let config = Config::from_transport(connection.clone());
    let mut manager = Manager::new(config, Options::default()).unwrap();
    let gadgets = manager.cluster().cache().informer::<Gadget>();
    let labeller = Labeller(gadgets.clone());
    manager.controller("labeller").for_(&gadgets).plan(labeller);
    (manager, gadgets)
}

/// Serves gadgets in just this version, as after a restart of the server with other flags.
fn serve(connection: &Connection, server: &Server, version: &str) {
    let name = "gadgets.example.com";
    let definition = json!({"metadata": {"name": name}, "spec": {
        "group": "example.com",
        "scope": "Namespaced",
        "names": {"kind": "Gadget", "plural": "gadgets"},
        "versions": [{"name": version}],
    }});
    if server.create(DEFINITIONS, &definition).is_err() {
        let path = format!("{DEFINITIONS}/{name}");
        server.patch(&path, &definition).unwrap();
    }
    connection.cut_watches();
}

fn label(server: &Server) -> serde_json::Value {
    server.objects("gadgets.example.com")[0]["metadata"]["labels"]["seen"].clone()
}

#[test]
fn a_controller_waits_for_its_api_and_follows_it_from_version_to_version() {
    simulate(1, async {
        let server = Server::new();
        let connection = server.connect("manager");
        let (manager, gadgets) = manager(&connection);
        let monitor = manager.monitor();
        let is_well = || {
            let mut checks = monitor.readiness().into_iter().chain(monitor.health());
            checks.all(|check| check.failure.is_none()) && gadgets.error().is_none()
        };
        let story = async {
            // Longer than a cache may take to sync.
            pass(600).await;
            assert!(is_well());
            assert_eq!(gadgets.served_kind(), None);

            serve(&connection, &server, "v1beta1");
            let path = "/apis/example.com/v1beta1/namespaces/default/gadgets";
            server.create(path, &named("a")).unwrap();
            pass(3).await;
            assert_eq!(label(&server), "v1beta1");

            serve(&connection, &server, "v1");
            pass(3).await;
            assert_eq!(label(&server), "v1");

            serve(&connection, &server, "v2");
            pass(3).await;
            assert!(is_well() && gadgets.is_empty());
            let cache = monitor.cluster().cache();
            let unknown = Kind::namespaced("example.com/v2", "Gadget", "gadgets");
            assert_eq!(*cache.any_informer(&unknown).kind(), unknown);

            serve(&connection, &server, "v1beta1");
            pass(3).await;
            assert_eq!(label(&server), "v1beta1");
            assert_eq!(cache.any_informer(&KINDS[0]), *gadgets);
        };
        manager.run_until(story).await.unwrap();
    });
}

#[test]
fn a_kind_that_discovery_omits_is_kept_while_its_watch_works() {
    simulate(1, async {
        let server = Server::new();
        let connection = server.connect("manager");
        serve(&connection, &server, "v1beta1");
        let (manager, gadgets) = manager(&connection);
        let story = async {
            pass(3).await;
            let definition = format!("{DEFINITIONS}/gadgets.example.com");
            server.delete(&definition, &json!({})).unwrap();
            pass(3).await;
            assert_eq!(gadgets.served_kind().as_ref(), Some(&KINDS[1]));

            connection.cut_watches();
            pass(3).await;
            assert_eq!(gadgets.served_kind(), None);
        };
        manager.run_until(story).await.unwrap();
    });
}

#[test]
fn a_preview_says_which_api_a_controller_waits_for() {
    simulate(1, async {
        let (manager, _) = manager(&Server::new().connect("manager"));

        let findings = manager.preview().await.unwrap().plan().await;

        let reasons: Vec<_> = findings.into_iter().map(|it| it.plan.err()).collect();
        let expected = "it waits for the API server to serve gadgets.example.com in v1 or v1beta1";
        assert_eq!(reasons, [Some(expected.into())]);
    });
}
