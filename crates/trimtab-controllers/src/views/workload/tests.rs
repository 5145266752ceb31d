//! In the fixtures each number, and each time's year past 2000, is its field's number.

use serde_json::json;
use trimtab_api::wire;

use crate::views::{
    affinity::{Operator, REQUIRED_NODES},
    cronjob::{Concurrency, CronJob},
    daemonset::DaemonSet,
    fixtures,
    job::{Action, CodeOperator, Job, Mode, Replacement},
    pod::Pod,
    statefulset::{Management, RetentionPolicy, StatefulSet, UpdateKind},
    termination::Termination,
};

/// Asserts that each field equals the JSON at its pointer.
macro_rules! same {
    ($json:expr, $($field:expr => $pointer:literal),* $(,)?) => {
        $(assert_eq!(Some(&json!($field)), $json.pointer($pointer), "{}", $pointer);)*
    };
}

#[test]
fn stateful_set_fields_have_their_numbers() {
    let (set, json) = fixtures::view::<StatefulSet>("apps.v1.StatefulSet");
    let spec = &set.spec;
    let status = &set.status;
    same!(json["spec"],
        spec.replicas => "/replicas",
        spec.selector.match_labels => "/selector/matchLabels",
        spec.template.labels => "/template/metadata/labels",
        spec.claim_templates[0].meta.name => "/volumeClaimTemplates/0/metadata/name",
        wire::Path::<String>::new("", &[3]).get(&spec.claim_templates[0].spec).unwrap()
            => "/volumeClaimTemplates/0/spec/volumeName",
        spec.service_name => "/serviceName",
        spec.strategy.rolling.as_ref().unwrap().partition
            => "/updateStrategy/rollingUpdate/partition",
        spec.strategy.rolling.as_ref().unwrap().max_unavailable.as_text()
            => "/updateStrategy/rollingUpdate/maxUnavailable",
        spec.history_limit => "/revisionHistoryLimit",
        spec.min_ready_seconds => "/minReadySeconds",
        spec.ordinals.start => "/ordinals/start",
    );
    assert_eq!(
        (spec.management, spec.strategy.kind),
        (Management::Other, UpdateKind::Other)
    );
    assert_eq!(
        [spec.retention.when_deleted, spec.retention.when_scaled],
        [RetentionPolicy::Other; 2]
    );
    same!(json["status"],
        status.observed_generation => "/observedGeneration",
        status.replicas => "/replicas",
        status.ready_replicas => "/readyReplicas",
        status.current_replicas => "/currentReplicas",
        status.updated_replicas => "/updatedReplicas",
        status.current_revision => "/currentRevision",
        status.update_revision => "/updateRevision",
        status.collision_count => "/collisionCount",
        status.available_replicas => "/availableReplicas",
    );
    assert_eq!(set.unknown_field, None);
}

#[test]
fn daemon_set_fields_have_their_numbers() {
    let (set, json) = fixtures::view::<DaemonSet>("apps.v1.DaemonSet");
    let spec = &set.spec;
    let status = &set.status;
    same!(json["spec"],
        spec.selector.match_labels => "/selector/matchLabels",
        spec.template.labels => "/template/metadata/labels",
        spec.strategy.rolling.max_unavailable.as_text()
            => "/updateStrategy/rollingUpdate/maxUnavailable",
        spec.strategy.rolling.max_surge.as_text() => "/updateStrategy/rollingUpdate/maxSurge",
        spec.min_ready_seconds => "/minReadySeconds",
        spec.history_limit => "/revisionHistoryLimit",
    );
    same!(json["status"],
        status.scheduled => "/currentNumberScheduled",
        status.misscheduled => "/numberMisscheduled",
        status.desired => "/desiredNumberScheduled",
        status.ready => "/numberReady",
        status.observed_generation => "/observedGeneration",
        status.updated => "/updatedNumberScheduled",
        status.available => "/numberAvailable",
        status.unavailable => "/numberUnavailable",
        status.collision_count => "/collisionCount",
    );
    assert_eq!(
        (spec.strategy.kind, set.unknown_field),
        (UpdateKind::Other, None)
    );
    let term = &REQUIRED_NODES
        .get(&spec.template.spec)
        .unwrap()
        .unwrap()
        .terms[0];
    let affinity = &json["spec"]["template"]["spec"]["affinity"]["nodeAffinity"];
    same!(affinity["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"][0],
        term.labels[0].key => "/matchExpressions/0/key",
        term.fields[0].values => "/matchFields/0/values",
    );
    assert_eq!(term.labels[0].operator, Operator::Other);
}

#[test]
fn job_fields_have_their_numbers() {
    let (job, json) = fixtures::view::<Job>("batch.v1.Job");
    let spec = &job.spec;
    let status = &job.status;
    let rule = &spec.failure_policy.as_ref().unwrap().rules[0];
    let codes = rule.on_exit_codes.as_ref().unwrap();
    let uncounted = status.uncounted.as_ref().unwrap();
    same!(json["spec"],
        spec.parallelism => "/parallelism",
        spec.completions => "/completions",
        spec.active_deadline_seconds => "/activeDeadlineSeconds",
        spec.selector.match_labels => "/selector/matchLabels",
        spec.template.labels => "/template/metadata/labels",
        spec.backoff_limit => "/backoffLimit",
        spec.ttl_seconds => "/ttlSecondsAfterFinished",
        spec.suspend => "/suspend",
        spec.backoff_limit_per_index => "/backoffLimitPerIndex",
        spec.max_failed_indexes => "/maxFailedIndexes",
        spec.managed_by => "/managedBy",
        spec.success_policy.rules[0].indexes => "/successPolicy/rules/0/succeededIndexes",
        spec.success_policy.rules[0].count => "/successPolicy/rules/0/succeededCount",
        codes.container => "/podFailurePolicy/rules/0/onExitCodes/containerName",
        codes.values => "/podFailurePolicy/rules/0/onExitCodes/values",
        rule.on_conditions[0].kind => "/podFailurePolicy/rules/0/onPodConditions/0/type",
        rule.on_conditions[0].status => "/podFailurePolicy/rules/0/onPodConditions/0/status",
    );
    assert_eq!(
        (spec.mode, spec.replacement, job.unknown_field),
        (Mode::Other, Replacement::Other, None)
    );
    assert_eq!(
        (rule.action, codes.operator),
        (Action::Other, CodeOperator::Other)
    );
    same!(json["status"],
        status.conditions[0].kind => "/conditions/0/type",
        status.conditions[0].status => "/conditions/0/status",
        status.conditions[0].last_probe => "/conditions/0/lastProbeTime",
        status.conditions[0].last_transition => "/conditions/0/lastTransitionTime",
        status.conditions[0].reason => "/conditions/0/reason",
        status.conditions[0].message => "/conditions/0/message",
        status.start_time => "/startTime",
        status.completion_time => "/completionTime",
        status.active => "/active",
        status.succeeded => "/succeeded",
        status.failed => "/failed",
        status.completed_indexes => "/completedIndexes",
        status.failed_indexes => "/failedIndexes",
        status.ready => "/ready",
        status.terminating => "/terminating",
        uncounted.succeeded => "/uncountedTerminatedPods/succeeded",
        uncounted.failed => "/uncountedTerminatedPods/failed",
    );
}

#[test]
fn cron_job_fields_have_their_numbers() {
    let (cron_job, json) = fixtures::view::<CronJob>("batch.v1.CronJob");
    let spec = &cron_job.spec;
    let status = &cron_job.status;
    same!(json["spec"],
        spec.schedule => "/schedule",
        spec.starting_deadline_seconds => "/startingDeadlineSeconds",
        spec.suspend => "/suspend",
        spec.template.meta.labels => "/jobTemplate/metadata/labels",
        wire::Path::<i32>::new("", &[7]).get(&spec.template.spec).unwrap()
            => "/jobTemplate/spec/backoffLimit",
        spec.successes_kept => "/successfulJobsHistoryLimit",
        spec.failures_kept => "/failedJobsHistoryLimit",
        spec.time_zone => "/timeZone",
    );
    assert_eq!(
        (spec.concurrency, cron_job.unknown_field),
        (Concurrency::Other, None)
    );
    same!(json["status"],
        status.active[0].kind => "/active/0/kind",
        status.active[0].namespace => "/active/0/namespace",
        status.active[0].name => "/active/0/name",
        status.active[0].uid => "/active/0/uid",
        status.active[0].api_version => "/active/0/apiVersion",
        status.active[0].resource_version => "/active/0/resourceVersion",
        status.last_schedule => "/lastScheduleTime",
        status.last_success => "/lastSuccessfulTime",
    );
}

#[test]
fn the_fields_of_an_ending_and_a_revision_have_their_numbers() {
    let (pod, json) = fixtures::load("core.v1.Pod");
    let termination = Termination::decode(wire::find(&pod, &[3]).unwrap()).unwrap();
    same!(json["status"],
        termination.finished => "/containerStatuses/0/state/terminated/finishedAt",
        termination.errors[0].0 => "/containerStatuses/0/name",
        termination.errors[1].1 => "/initContainerStatuses/0/state/terminated/exitCode",
        termination.conditions[0].kind => "/conditions/0/type",
    );
    assert_eq!(fixtures::view::<Pod>("core.v1.Pod").0.all_restarts, 10);

    let (revision, json) =
        fixtures::view::<trimtab_runtime::history::Revision>("apps.v1.ControllerRevision");
    same!(json,
        revision.number => "/revision",
        revision.parse::<serde_json::Value>().unwrap() => "/data",
    );
}
