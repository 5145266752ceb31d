//! Whose Warnings count against an object.

use super::*;
use crate::diagnosis::Verdict;

const BREACH: &str = "policy require-labels/team fail: validation error: the label is required";

/// A Warning that has come for ten minutes, and last this many seconds ago.
fn sent(kind: &str, sender: &str, reason: &str, message: &str, last: i64) -> Arc<Object> {
    let fields = json!({
        "involvedObject": {"kind": kinds::split(kind).0, "namespace": "shop", "name": "a"},
        "source": {"component": sender}, "reason": reason, "message": message,
        "count": 9, "firstTimestamp": ago(600), "lastTimestamp": ago(last),
    });
    object(kinds::EVENT, reason, fields)
}

/// An object that `acme-operator` found ready long ago.
fn ready(kind: &str) -> Arc<Object> {
    let fields = json!({
        "metadata": {"managedFields": [{"manager": "acme-operator", "subresource": "status"}]},
        "status": {"conditions": [condition("Ready", "True", "", 9000)]},
    });
    object(kind, "a", fields)
}

#[test]
fn an_audit_raises_no_alarm_on_a_healthy_object() {
    for (kind, sender, reason) in [
        (WIDGET, "kyverno-scan", "PolicyViolation"),
        (WIDGET, "kyverno-admission", "PolicyError"),
        (WIDGET, "gatekeeper-audit", "AuditViolation"),
        (WIDGET, "gatekeeper-webhook", "WarningAdmission"),
        (WIDGET, "another-engine", "PolicyViolation"),
        (WIDGET, "", "PolicyViolation"),
        ("Policy.kyverno.io", "kyverno-scan", "PolicyViolation"),
    ] {
        let objects = [ready(kind), sent(kind, sender, reason, BREACH, 5)];
        assert_eq!(judged(&objects), "Fine", "{sender} {reason}");
    }
}

#[test]
fn an_audit_is_no_evidence_on_an_object_without_a_status() {
    let audit = sent(WIDGET, "kyverno-scan", "PolicyViolation", BREACH, 5);
    let objects = [object(WIDGET, "a", json!({})), audit];
    assert_eq!(judged(&objects), "Unknown no-evidence");
}

#[test]
fn beside_a_good_status_only_a_warning_of_a_failure_means_stuck() {
    for (sender, reason, message, expected) in [
        ("widget-controller", "DeprecatedField", "use size", "Fine"),
        (
            "widget-controller",
            "OneReplica",
            "add one",
            "Unknown warnings",
        ),
        ("scanner", "Finding", "check 7 failed", "Unknown warnings"),
        (
            "acme-operator",
            "PolicyViolation",
            "too big",
            "Unknown warnings",
        ),
        ("acme-operator", "PolicyViolation", BREACH, "Stuck warnings"),
        (
            "widget-controller",
            "Sync",
            "cannot connect",
            "Stuck warnings",
        ),
        ("any-name", "ReconcileError", "", "Stuck warnings"),
        ("any-name", "SecretNotFound", "", "Stuck warnings"),
    ] {
        let objects = [ready(WIDGET), sent(WIDGET, sender, reason, message, 5)];
        assert_eq!(judged(&objects), expected, "{sender} {reason}");
    }
}

#[test]
fn a_policy_engines_failure_counts_against_its_own_kinds() {
    let kind = "Policy.kyverno.io";
    let failure = sent(kind, "kyverno-generate", "PolicyError", "", 5);
    assert_eq!(judged(&[ready(kind), failure]), "Stuck warnings");
}

#[test]
fn a_later_harmless_warning_hides_no_failing_reconcile() {
    for (sender, reason) in [
        ("kyverno-scan", "PolicyViolation"),
        ("widget-controller", "DeprecatedField"),
        ("widget-controller", "OneReplica"),
    ] {
        let failure = sent(WIDGET, "widget-controller", "ReconcileFailed", "", 60);
        let objects = [ready(WIDGET), failure, sent(WIDGET, sender, reason, "", 5)];
        let cause = finding(&objects, true).causes.remove(0);
        assert_eq!(cause.verdict, Verdict::Stuck);
        assert!(cause.what.contains("ReconcileFailed"), "{reason}");
    }
}
