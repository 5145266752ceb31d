use k8s_openapi::api::{
    apps::v1::{Deployment, StatefulSet},
    core::v1::{ConfigMap, Node, Secret, Service},
};
use trimtab_api::Key;

use super::{Manager, Options, Runnable, Stop};
use crate::{
    Action, Client, Config, Failure, Request,
    cache::Selection,
    election::Election,
    handler, kind,
    rbac::{self, Rule, Verb},
    view::{MetadataOf, Typed},
};

async fn idle(_: Request, _: Client) -> Result<Action, Failure> {
    Ok(Action::Done)
}

fn limited_to(namespaces: &[&str]) -> Options {
    let mut options = Options::default();
    let selection = Selection::all().namespaces(namespaces.iter().copied());
    options.cluster.cache = options.cluster.cache.select_by_default(selection);
    options
}

/// A line for each rule of the generated roles: `namespace resource.group/name: verbs`.
fn rules(options: Options, set_up: impl FnOnce(&mut Manager)) -> Vec<String> {
    let mut manager = Manager::new(Config::offline(), options).unwrap();
    set_up(&mut manager);
    let words = |list: &serde_json::Value, prefix: &str| -> String {
        let words = list.as_array().into_iter().flatten();
        let words = words.filter_map(|it| it.as_str().filter(|word| !word.is_empty()));
        words.map(|word| [prefix, word].concat()).collect()
    };
    let mut lines = Vec::new();
    for role in rbac::roles(&manager.permissions().unwrap(), &Key::new("home", "op")) {
        let namespace = role["metadata"]["namespace"].as_str().unwrap_or("*");
        for rule in role["rules"].as_array().into_iter().flatten() {
            lines.push(format!(
                "{namespace}{}{}{}:{}",
                words(&rule["resources"], " "),
                words(&rule["apiGroups"], "."),
                words(&rule["resourceNames"], "/"),
                words(&rule["verbs"], " "),
            ));
        }
    }
    lines
}

fn about(resource: &str, mut rules: Vec<String>) -> Vec<String> {
    rules.retain(|rule| rule.contains(resource));
    rules
}

fn expose(manager: &mut Manager) {
    manager
        .controller("expose")
        .for_(kind::<Deployment>())
        .owns(kind::<Service>())
        .watches(kind::<MetadataOf<Node>>(), handler::object())
        .rbac(Rule::on::<Service>([Verb::Create, Verb::Patch]))
        .rbac(Rule::on::<Deployment>([Verb::Patch]).subresource("status"))
        .rbac(Rule::on::<Secret>([Verb::Get]).named("licence"))
        .reconcile(idle);
}

#[test]
fn a_manager_that_is_limited_to_a_namespace_gets_a_role_there() {
    let expected = [
        "* nodes: get list watch",
        "shop events: create patch",
        "shop secrets/licence: get",
        "shop services: create get list patch watch",
        "shop deployments.apps: get list watch",
        "shop deployments/finalizers.apps: update",
        "shop deployments/status.apps: patch",
        "shop events.events.k8s.io: create patch",
    ];
    assert_eq!(rules(limited_to(&["shop"]), expose), expected);

    let everywhere = expected.map(|rule| rule.replace("shop", "*"));
    let mut unlimited = rules(Options::default(), expose);
    unlimited.sort_by_key(|rule| !rule.contains("nodes"));
    assert_eq!(unlimited, everywhere);
}

#[test]
fn an_election_may_touch_only_its_own_lease() {
    let options = Options {
        election: Some(Election::new(Key::new("home", "lock"))),
        ..Options::default()
    };
    assert_eq!(
        rules(options, |_| {}),
        [
            "home events: create patch",
            "home leases.coordination.k8s.io: create",
            "home leases.coordination.k8s.io/lock: get list update watch",
            "home events.events.k8s.io: create patch",
        ]
    );
}

#[test]
fn a_rule_follows_the_watch_of_its_kind_or_else_the_primary() {
    let mut options = Options::default();
    let one_map = Selection::all()
        .namespaces(["home"])
        .field("metadata.name", "settings");
    options.cluster.cache = options
        .cluster
        .cache
        .select(Deployment::kind(), Selection::all().namespaces(["a", "b"]))
        .select(ConfigMap::kind(), one_map)
        .read_directly(Secret::kind());
    let rules = rules(options, |manager| {
        manager
            .controller("scoped")
            .for_(kind::<Deployment>())
            .watches(kind::<ConfigMap>(), handler::object())
            .rbac(Rule::on::<ConfigMap>([Verb::Update]))
            .rbac(Rule::on::<Service>([Verb::Delete]))
            .rbac(Rule::on::<Service>([Verb::Get]).in_namespace("c"))
            .rbac(Rule::on::<StatefulSet>([Verb::List]).in_all_namespaces())
            .rbac(Rule::on::<StatefulSet>([Verb::List]))
            .reconcile(idle);
    });
    for (resource, expected) in [
        (
            "configmaps",
            "home configmaps: update, home configmaps/settings: get list watch",
        ),
        (
            "services",
            "a services: delete, b services: delete, c services: get",
        ),
        ("statefulsets", "* statefulsets.apps: list"),
        ("secrets", "* secrets: get list"),
        ("finalizers", ""),
    ] {
        assert_eq!(about(resource, rules.clone()).join(", "), expected);
    }
}

#[test]
fn the_events_of_a_cluster_scoped_kind_go_to_the_default_namespace() {
    let rules = rules(Options::default(), |manager| {
        let nodes = manager.controller("nodes");
        nodes.for_(kind::<Node>()).reconcile(idle);
    });
    assert_eq!(about(" events:", rules), ["default events: create patch"]);
}

#[test]
fn a_runnable_declares_its_own_rules() {
    struct Janitor;
    impl Runnable for Janitor {
        async fn run(&self, _: Stop) -> Result<(), Failure> {
            Ok(())
        }

        fn rbac(&self) -> Vec<Rule> {
            vec![Rule::on::<Secret>([Verb::Create, Verb::Delete]).named("old")]
        }
    }
    let rules = rules(limited_to(&["shop"]), |manager| {
        manager.add("janitor", Janitor);
    });
    assert_eq!(rules, ["shop secrets: create", "shop secrets/old: delete"]);
}

#[test]
fn an_empty_namespace_is_refused_and_not_taken_for_all() {
    let mut manager = Manager::new(Config::offline(), Options::default()).unwrap();
    manager.add_rbac(Rule::on::<Secret>([Verb::Get]).in_namespace(""));
    let error = manager.permissions().unwrap_err().to_string();
    assert_eq!(error, "a rule on secrets has an empty name or namespace");
}
