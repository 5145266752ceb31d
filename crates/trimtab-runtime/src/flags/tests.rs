//! What a command line comes to.

use clap::{CommandFactory, Parser};
use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret};
use tracing::Level;

use super::*;
use crate::{cache::Selection, client::RateLimit, view::Typed};

fn parse(line: &str) -> Result<Flags, String> {
    let arguments = std::iter::once("operator").chain(line.split_whitespace());
    Flags::try_parse_from(arguments).map_err(|error| error.to_string())
}

fn flags(line: &str) -> Flags {
    parse(line).unwrap()
}

#[test]
fn the_defaults_are_kubebuilders() {
    Flags::command().debug_assert();
    let flags = flags("");
    assert_eq!(flags.probe_address.as_deref(), Some(":8081"));
    assert_eq!(flags.metrics_address, None);
    let options = flags.apply(Options::default(), "home").unwrap();
    assert!(options.election.is_none());
    assert_eq!(options.cluster.rate_limit, RateLimit::None);
}

#[test]
fn a_bad_value_is_refused_with_its_flag_and_the_cause() {
    for (line, cause) in [
        ("--namespaces=", "a namespace's name"),
        ("--namespaces=a,,b", "a namespace's name"),
        ("--namespaces=a/b", "a namespace's name"),
        ("--leader-elect=maybe", "boolean"),
        ("--leader-election-id=My_Lease", "a Lease's name"),
        ("--metrics-bind-address=8080", "HOST:PORT"),
        ("--health-probe-bind-address=:99999", "HOST:PORT"),
        ("--log-format=xml", "text or json"),
        ("--log-level=inof", "none of"),
        ("--log-level=", "none of"),
        ("--log-level=info,hyper=loud", "none of"),
    ] {
        let error = parse(line).unwrap_err();
        let flag = line.split('=').next().unwrap();
        assert!(error.contains(cause) && error.contains(flag), "{error}");
    }
}

#[test]
fn the_election_is_the_programs_but_for_what_the_flags_say() {
    let preset = || Some(Election::new(Key::new("preset", "lease")));
    for (line, preset, lease) in [
        ("", preset(), Some("preset/lease")),
        ("--leader-elect", preset(), Some("preset/lease")),
        ("--leader-election-id=a", preset(), Some("preset/a")),
        ("--leader-elect --leader-elect=false", preset(), None),
        ("--leader-elect=false --leader-election-id=a", None, None),
        (
            "--leader-elect --leader-election-id=a",
            None,
            Some("home/a"),
        ),
        (
            "--leader-elect=true --leader-election-id a --leader-election-namespace b",
            None,
            Some("b/a"),
        ),
    ] {
        let election = flags(line).election(preset, "home").unwrap();
        let found = election.map(|it| it.lease.to_string());
        assert_eq!(found.as_deref(), lease, "{line}");
    }
    let unused = flags("--leader-election-id=a").election(None, "home");
    assert!(unused.unwrap_err().to_string().contains("--leader-elect"));
    assert!(values::lease_name(&default_lease_name()).is_ok());
}

#[test]
fn namespaces_limit_every_kind_that_names_none_of_its_own() {
    let mut options = Options::default();
    let labelled = Selection::all().labels("a=b".parse().unwrap());
    let cache = options.cluster.cache.select(Pod::kind(), labelled);
    options.cluster.cache = cache.select(Secret::kind(), Selection::all().namespaces(["vault"]));
    let flags = flags("--namespaces=a,b --namespace c");
    let manager = flags.offline(options, "home").unwrap();
    let cache = manager.cluster().cache();
    cache.informer::<ConfigMap>();
    cache.informer::<Pod>();
    cache.informer::<Secret>();

    let permissions = manager.permissions().unwrap();
    let watched = |resource: &str| {
        let watches = permissions.iter().filter(|it| it.verb == "watch");
        let watches = watches.filter(|it| it.resource == resource);
        Vec::from_iter(watches.map(|it| it.namespace.as_deref().unwrap_or("all"))).join(",")
    };
    assert_eq!(
        ["configmaps", "pods", "secrets"].map(watched),
        ["a,b,c", "a,b,c", "vault"]
    );
}

#[test]
fn a_log_level_is_a_name_a_list_or_zaps_number() {
    for (line, module, most) in [
        ("--log-level=WARN", "a", Level::WARN),
        ("--log-level=warn,a=debug", "a::b", Level::DEBUG),
        ("--log-level=a=debug", "b", Level::INFO),
        ("--zap-log-level=1", "a", Level::DEBUG),
        ("--zap-log-level=5", "a", Level::TRACE),
    ] {
        let filter = flags(line).log_level.unwrap();
        let levels = [Level::TRACE, Level::DEBUG, Level::INFO, Level::WARN];
        let found = levels.iter().find(|it| filter.would_enable(module, it));
        assert_eq!(found, Some(&most), "{line}");
    }
}

#[cfg(feature = "webhooks")]
#[test]
fn only_a_certificate_of_its_own_needs_rights() {
    use crate::webhook::{CertificateRotator, Endpoint, Webhooks};

    for (line, needs_rights) in [
        ("", true),
        ("--webhook-bind-address=0 --webhook-port=9000", true),
        ("--webhook-port=9000 --webhook-bind-address=0", false),
        ("--webhook-cert-path=/missing", false),
    ] {
        let flags = flags(line);
        let mut manager = flags.offline(Options::default(), "home").unwrap();
        let endpoint = Endpoint::service("home", "hello", 443);
        let rotator = CertificateRotator::new(Key::new("home", "a"), "hello", &endpoint);
        let served = flags.serve_webhooks(&mut manager, &Webhooks::new(), rotator);
        served.unwrap();
        let permissions = manager.permissions().unwrap();
        assert_eq!(!permissions.is_empty(), needs_rights, "{line}");
    }
    let error = parse("--webhook-cert-name=a.crt").unwrap_err();
    assert!(error.contains("--webhook-cert-path"), "{error}");
}
