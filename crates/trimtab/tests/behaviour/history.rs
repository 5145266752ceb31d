//! `trimtab_runtime::history`, as the reconciler of a custom resource uses it.

use trimtab_runtime::{
    Cluster, Config, Kind,
    api::{DecodeError, Map, Raw, Selector},
    history::{History, Revision},
    view::{self, Format, Typed, View},
};

use crate::support::*;

struct Widget;

impl View for Widget {
    const FORMAT: Format = Format::Json;

    fn decode(_: Raw<'_>) -> Result<Self, DecodeError> {
        Ok(Self)
    }
}

impl Typed for Widget {
    fn kind() -> Kind {
        Kind::namespaced("history.example.com/v1", "Widget", "widgets")
    }
}

#[test]
fn a_custom_resource_records_renumbers_adopts_and_truncates_its_revisions() {
    let t = Test::new();
    t.create(widget_definition("history.example.com"));
    let widget = object("history.example.com/v1", "Widget", "best")
        .with(json!({"metadata": {"annotations": {"a": "b"}}}));
    let widget = t.until("widgets are served", || {
        t.try_create(widget.clone())
            .map_err(|error| error.to_string())
    });
    let parent = view::Object::<Widget>::decode(Raw::Json(widget.to_string().as_bytes())).unwrap();
    let cluster = block_on(async {
        Cluster::new(
            Config::from_kubeconfig(t.plane().kubeconfig()).await?,
            Default::default(),
        )
    });
    let client = block_on(async { cluster.unwrap().client("widgets").without_leadership() });
    let selector = Selector::from(Map::from_iter([("widget", "best")]));
    let history = History::new(&client, &parent, &selector);
    let draft = |state: &str| history.draft(&json!({"state": state}));
    let record = |state: &str| block_on(history.record(&draft(state), None)).unwrap();
    let list = || block_on(history.list()).unwrap();
    let states = || {
        let entry = |revision: &view::Ref<Revision>| {
            format!(
                "{}{}",
                revision.number,
                revision.parse::<Value>().unwrap().text("/state")
            )
        };
        list().iter().map(entry).collect::<Vec<_>>().join(" ")
    };

    let first = record("a");
    t.get(&format!("controllerrevision/best-{}", first.hash))
        .assert_has(json!(
            {
                "data": {"state": "a"},
                "metadata": {
                    "labels": {"widget": "best"},
                    "annotations": {"a": "b"},
                    "ownerReferences": [widget.owner_reference()],
                },
            }
        ));
    assert_eq!((record("a"), states()), (first.clone(), "1a".into()));
    let squatter = object("apps/v1", "ControllerRevision", &draft("b").name(None));
    t.create(squatter.with(json!({"revision": 1, "data": {"state": "other"}})));
    assert_eq!(record("b").collision_count, Some(1));
    record("c");
    let again = record("a");
    assert_eq!(
        (again.name, again.number, states()),
        (first.name, 4, "2b 3c 4a".into())
    );

    let oldest = list().remove(0);
    block_on(history.release(&oldest)).unwrap();
    assert_eq!(states(), "3c 4a");
    block_on(history.adopt_orphans()).unwrap();
    // The copy at hand is two versions old by now.
    block_on(history.renumber(&oldest, 1)).unwrap();
    assert_eq!(states(), "1b 3c 4a");

    block_on(history.truncate(0, |revision| revision.number == 1)).unwrap();
    assert_eq!(states(), "1b 4a");
    for _ in 0..2 {
        block_on(history.delete(&oldest)).unwrap();
    }
    assert_eq!(states(), "4a");
}
