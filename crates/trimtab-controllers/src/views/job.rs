//! A Job.

use trimtab_api::{Blob, Selector, Shared, Str, Time, Uid, message, string_enum};

use super::{kind, template::Template, termination::ConditionPattern, workload::workload};
use crate::conditions::{self, TRUE};

/// The run of its CronJob that a Job was made for.
pub const SCHEDULED_TIME: &str = "batch.kubernetes.io/cronjob-scheduled-timestamp";
pub const COMPLETE: &str = "Complete";
pub const FAILED: &str = "Failed";
/// The number of the spec's field `scheduling`.
pub const SCHEDULING_FIELD: u32 = 17;

workload!(Job, last_field: 17, shared: &[2, 6, 2], annotations: &[SCHEDULED_TIME]);
kind!(Job, namespaced, "batch/v1", "Job", "jobs");

string_enum! {
    pub enum Mode { NonIndexed, Indexed }

    pub enum Replacement { TerminatingOrFailed, Failed }

    pub enum Action { FailJob, FailIndex, Ignore, Count }

    pub enum CodeOperator { In, NotIn }
}

message! {
    pub struct Spec {
        1 => pub parallelism: Option<i32>,
        2 => pub completions: Option<i32>,
        3 => pub active_deadline_seconds: Option<i64>,
        4 => pub selector: Selector,
        6 => pub template: Template,
        7 => pub backoff_limit: Option<i32>,
        8 => pub ttl_seconds: Option<i32>,
        9 => pub mode: Mode,
        10 => pub suspend: bool,
        11 => pub failure_policy: Option<Shared<FailurePolicy>>,
        12 => pub backoff_limit_per_index: Option<i32>,
        13 => pub max_failed_indexes: Option<i32>,
        14 => pub replacement: Replacement,
        15 => pub managed_by: Str,
        16 => pub success_policy: SuccessPolicy,
        17 => pub scheduling: Blob,
    }

    #[derive(Eq, Hash)]
    pub struct FailurePolicy {
        1 => pub rules: Vec<FailureRule>,
    }

    #[derive(Eq, Hash)]
    pub struct FailureRule {
        1 => pub action: Action,
        2 => pub on_exit_codes: Option<OnExitCodes>,
        3 => pub on_conditions: Vec<ConditionPattern>,
    }

    #[derive(Eq, Hash)]
    pub struct OnExitCodes {
        1 => pub container: Option<Str>,
        2 => pub operator: CodeOperator,
        3 => pub values: Vec<i32>,
    }

    pub struct SuccessPolicy {
        1 => pub rules: Vec<SuccessRule>,
    }

    pub struct SuccessRule {
        1 => pub indexes: Option<Str>,
        2 => pub count: Option<i32>,
    }

    pub struct Status {
        1 => pub conditions: Vec<Condition>,
        2 => pub start_time: Option<Time>,
        3 => pub completion_time: Option<Time>,
        4 => pub active: i32,
        5 => pub succeeded: i32,
        6 => pub failed: i32,
        7 => pub completed_indexes: Str,
        8 => pub uncounted: Option<Uncounted>,
        9 => pub ready: Option<i32>,
        10 => pub failed_indexes: Option<Str>,
        11 => pub terminating: Option<i32>,
    }

    /// Pods that have ended, and still have the tracking finalizer.
    pub struct Uncounted {
        1 => pub succeeded: Vec<Uid>,
        2 => pub failed: Vec<Uid>,
    }
}

pub type Condition = conditions::Probed;

impl Job {
    /// The `Complete` or `Failed` condition of a Job that has finished.
    pub fn end(&self) -> Option<&Condition> {
        self.status
            .conditions
            .iter()
            .find(|it| it.status == TRUE && (it.kind == COMPLETE || it.kind == FAILED))
    }

    /// Whether `managedBy` names another controller.
    pub fn names_another_manager(&self) -> bool {
        !self.spec.managed_by.is_empty() && self.spec.managed_by != "kubernetes.io/job-controller"
    }

    pub fn is_indexed(&self) -> bool {
        self.spec.mode == Mode::Indexed
    }
}
