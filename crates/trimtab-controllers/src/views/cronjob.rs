//! A CronJob. The spec of its Jobs is carried as the bytes that the server sent.

use trimtab_api::{Blob, NewMeta, Str, Time, Uid, message, string_enum};

use super::{kind, workload::workload};

/// When the schedule or its time zone was last seen to change. No run up to that time starts.
pub const RESCHEDULED: &str = "trimtab.dev/rescheduled";

workload!(CronJob, last_field: 8, shared: &[2, 5, 2], annotations: &[RESCHEDULED]);
kind!(CronJob, namespaced, "batch/v1", "CronJob", "cronjobs");

string_enum! {
    pub enum Concurrency { Allow, Forbid, Replace }
}

message! {
    pub struct Spec {
        1 => pub schedule: Str,
        2 => pub starting_deadline_seconds: Option<i64>,
        3 => pub concurrency: Concurrency,
        4 => pub suspend: bool,
        5 => pub template: JobTemplate,
        6 => pub successes_kept: Option<i32>,
        7 => pub failures_kept: Option<i32>,
        8 => pub time_zone: Option<Str>,
    }

    pub struct JobTemplate {
        1 => pub meta: NewMeta,
        2 => pub spec: Blob,
    }

    pub struct Status {
        1 => pub active: Vec<Reference>,
        4 => pub last_schedule: Option<Time>,
        5 => pub last_success: Option<Time>,
    }

    pub struct Reference {
        1 => pub kind: Str,
        2 => pub namespace: Str,
        3 => pub name: Str,
        4 => pub uid: Uid,
        5 => pub api_version: Str,
        6 => pub resource_version: trimtab_api::ResourceVersion,
    }
}

impl Status {
    pub fn is_active(&self, job: &Uid) -> bool {
        self.active.iter().any(|reference| reference.uid == *job)
    }
}
