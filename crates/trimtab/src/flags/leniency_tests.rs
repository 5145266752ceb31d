//! What upstream starts with, trimtab starts with.

use std::time::Duration;

use trimtab_controllers::options::Options;

use super::{TlsVersion, settings_of as settings};

const RANGES: &str = "--allocate-node-cidrs --cluster-cidr=10.0.0.0/16";

#[test]
fn the_command_line_of_each_distribution_is_taken() {
    let sections: Vec<_> = include_str!("distributions.txt").split("\n[").collect();
    assert_eq!(sections.len(), 11);
    for section in &sections[1..] {
        let (name, line) = section.split_once(']').unwrap();
        let settings = settings(line);
        let enabled = &settings.selection.enabled;
        assert!(enabled.contains(&"deployment-controller"), "{name}");
        assert!(settings.use_service_account_credentials, "{name}");
        assert_eq!(
            settings.options.node_ipam.allocate_node_cidrs,
            line.contains("--allocate-node-cidrs"),
            "{name}"
        );
    }
}

/// kube-controller-manager 1.34.3 runs with each of these.
#[test]
fn an_odd_value_that_upstream_takes_gives_one_note() {
    let bad_services = format!("{RANGES} --service-cluster-ip-range=bad");
    for (line, note) in [
        ("--controllers=job,route", "node-route-controller has no"),
        (
            "--concurrent-gc-syncs=0",
            "garbage-collector-controller is off",
        ),
        ("--concurrent-rc-syncs=-1", "leaves no worker"),
        ("--node-monitor-period=-5s", "is taken as 0s"),
        ("--authentication-token-webhook-cache-ttl=-1s", "as 0s"),
        ("--kube-api-qps=NaN", "is taken as 20"),
        ("--cluster-signing-cert-file=a", "no signer runs"),
        ("--cluster-signing-key-file=a", "no signer runs"),
        (&bad_services, "\"bad\" is not a range"),
        ("--controllers=job --allocate-node-cidrs", "is off"),
        ("--enable-leader-migration", "only cloud controllers"),
        ("--leader-migration-config=/none", "without --enable-leader"),
        ("--leader-elect=false --enable-leader-migration", "is off"),
        (
            "--secure-port=0 --tls-cert-file=a",
            "the secure port is off",
        ),
        ("--log-text-split-stream", "stderr"),
        ("--log-json-split-stream", "stderr"),
        (
            "--disable-http2-serving --tls-cipher-suites=TLS_AES_128_GCM_SHA256",
            "only TLS 1.3",
        ),
    ] {
        let notes = settings(line).notes;
        assert!(
            matches!(&notes[..], [only] if only.contains(note)),
            "{line}: {notes:?}"
        );
    }
}

#[test]
fn an_odd_value_means_what_it_does_upstream() {
    let enabled = settings("--concurrent-namespace-syncs=0").selection.enabled;
    assert!(!enabled.contains(&"namespace-controller"));
    let options = settings("--endpoint-updates-batch-period=-1s").options;
    assert_eq!(options.endpoints.batch_period, Duration::ZERO);
    assert_eq!(
        settings("--cidr-allocator-type=").options,
        Options::default()
    );
    assert_eq!(
        settings("--allocate-node-cidrs --cluster-cidr=010.0.0.0/16").options,
        settings(RANGES).options
    );
    let qps = |line| settings(line).connection.qps;
    assert_eq!(qps("--kube-api-qps=0x1.8p4"), Some(24.0));
    assert_eq!(qps("--kube-api-qps=Inf"), None);
    assert_eq!(qps("--kube-api-qps=-1 --kube-api-burst=-1"), None);
    let serving = |line| settings(line).serving.unwrap();
    let streams = serving("--http2-max-streams-per-connection=-1").http2_max_streams;
    assert_eq!(streams, None);
    let old_suite = serving("--tls-cipher-suites=TLS_RSA_WITH_AES_128_GCM_SHA256");
    assert_eq!(old_suite.min_tls_version, TlsVersion::Tls13);
}
