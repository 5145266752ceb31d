use std::time::Duration;

use serde_json::json;
use tokio::time::timeout;
use trimtab_runtime::{Cluster, Config};
use trimtab_world::{Server, simulate};

use super::*;

fn release(text: &str) -> Release {
    text.parse().unwrap()
}

fn wanted(emulated: Option<&str>, gates: &[(&str, bool)]) -> Wanted {
    Wanted {
        emulated: emulated.map(release),
        switches: gates.iter().copied().collect(),
    }
}

#[test]
fn a_gate_follows_its_default_in_each_release() {
    for (version, is_on) in [
        ("1.33.4", false),
        ("1.34.3", false),
        ("1.35.0", true),
        ("1.35.3", true),
        ("1.35.4", false),
        ("1.35", false),
        ("1.36.1", false),
        ("1.37.0", true),
        ("1.40.0", true),
    ] {
        let features = Wanted::default().features_on(release(version));
        assert_eq!(features.stateful_set_max_unavailable, is_on, "{version}");
    }
}

#[test]
fn a_name_outranks_its_stage_and_a_lock_outranks_both() {
    const GATE: &str = "HPAConfigurableTolerance";
    for (version, gates, is_on) in [
        ("1.34", &[("AllAlpha", true)][..], true),
        ("1.34", &[("AllBeta", true)], false),
        ("1.34", &[("AllAlpha", true), (GATE, false)], false),
        ("1.35", &[("AllBeta", false)], false),
        ("1.35", &[("AllBeta", false), (GATE, true)], true),
        ("1.37", &[("AllBeta", false), (GATE, false)], true),
    ] {
        let features = wanted(None, gates).features_on(release(version));
        assert_eq!(features.autoscaler_tolerance, is_on, "{version} {gates:?}");
    }
}

#[test]
fn each_gate_is_listed_once_with_its_periods_in_order() {
    let gates = || GATES.iter().chain(LACKING_GATES.iter().map(|(it, _)| it));
    for gate in gates() {
        assert_eq!(gates().filter(|it| it.name == gate.name).count(), 1);
        assert!(gate.periods.is_sorted_by(|a, b| a.since < b.since));
    }
    for (gate, _) in LACKING_GATES {
        assert!(gate.periods.iter().all(|it| it.stage == Stage::Alpha));
    }
}

#[test]
fn a_mismatch_with_the_server_is_a_warning() {
    let off = [("JobManagedBy", false)];
    for (wanted, server, behaves_as, warning) in [
        (wanted(None, &off), "1.34.3", "1.34", None),
        (wanted(None, &off), "1.35.0", "1.35", Some("locked to true")),
        (wanted(Some("1.33"), &[]), "1.36.0", "1.33", None),
        (wanted(Some("1.37"), &[]), "1.34.3", "1.37", Some("newer")),
        (wanted(None, &[]), "1.38.0", "1.37", Some("behaves as 1.37")),
        (wanted(None, &[]), "1.31.9", "1.33", Some("behaves as 1.33")),
    ] {
        let server = release(server);
        assert_eq!(wanted.release_on(server).to_string(), behaves_as);
        let warnings = wanted.warnings_on(server);
        assert_eq!(warnings.len(), warning.iter().count(), "{warnings:?}");
        assert!(warnings.concat().contains(warning.unwrap_or_default()));
    }
}

#[test]
fn a_servers_release_is_the_one_that_it_emulates() {
    for (info, expected) in [
        (json!({"gitVersion": "v1.35.2"}), Some("1.35.2")),
        (json!({"gitVersion": "v1.35.2-eks-1"}), Some("1.35.2")),
        (json!({"gitVersion": "v1.36.1+k3s1"}), Some("1.36.1")),
        (
            json!({"gitVersion": "v0.0.0", "minor": "36+"}),
            Some("1.36"),
        ),
        (
            json!({"gitVersion": "v1.35.2", "emulationMinor": "35"}),
            Some("1.35.2"),
        ),
        (
            json!({"gitVersion": "v1.37.1", "emulationMinor": "35"}),
            Some("1.35"),
        ),
        (json!({"gitVersion": "v2.0.0"}), None),
    ] {
        let version = ServerVersion::from_info(&info).ok();
        assert_eq!(
            version.map(|it| it.release),
            expected.map(release),
            "{info}"
        );
    }
}

#[test]
fn an_upgrade_counts_once_no_old_server_answers_and_a_downgrade_at_once() {
    simulate(1, async {
        let server = Server::new();
        let config = Config::from_transport(server.connect("manager"));
        let cluster = Cluster::new(config, Default::default()).unwrap();
        let wanted = Wanted::default();
        let next = async |current: &ServerVersion, minutes: u64| {
            let patience = Duration::from_secs(60 * minutes);
            timeout(patience, current.next(&cluster, &wanted))
                .await
                .ok()
        };

        server.set_versions(&["v1.36.0", "v1.36.0", "v1.35.5"]);
        let old = ServerVersion::oldest_of(&cluster).await.unwrap();
        assert_eq!(old.git_version, "v1.35.5");
        assert_eq!(next(&old, 60).await, None);

        server.set_versions(&["v1.35.6"]);
        assert_eq!(next(&old, 5).await, None, "a patch changes nothing");

        server.set_versions(&["v1.36.0"]);
        let new = next(&old, 1).await.unwrap();
        assert_eq!(new.git_version, "v1.36.0");

        server.set_versions(&["v1.36.0", "v1.35.5"]);
        assert_eq!(next(&new, 5).await, Some(old));
    });
}

#[test]
fn all_alpha_asks_for_too_much_only_from_the_release_that_has_such_a_gate() {
    let all_alpha = wanted(None, &[("AllAlpha", true)]);
    assert_eq!(all_alpha.lacking_gates_on(release("1.34")), None);
    let reason = all_alpha.lacking_gates_on(release("1.35")).unwrap();
    assert!(
        reason.contains("TaintTolerationComparisonOperators"),
        "{reason}"
    );
}
