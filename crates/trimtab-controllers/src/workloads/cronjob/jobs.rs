//! The Job of a run: its name and content, and the writes that create and delete it.

use std::sync::LazyLock;

use jiff::{
    Timestamp,
    tz::{TimeZone, TimeZoneDatabase},
};
use trimtab_api::{NewMeta, Owner, Str, Time, wire};
use trimtab_runtime::{
    metrics::Histograms,
    plan::{Create, Delete, Propagation, Write},
    record::Notice,
    view::Object,
};

use crate::views::{
    cronjob::CronJob,
    job::{Job, SCHEDULED_TIME},
};

pub(super) const FAILED_CREATE: &str = "FailedCreate";

static SKEW: LazyLock<Histograms<0>> = LazyLock::new(|| {
    let buckets: Vec<_> = (0..10).map(|power| f64::from(1 << power)).collect();
    let help = "The time from a CronJob's scheduled run to the creation of its Job";
    Histograms::new(
        "cronjob_controller_job_creation_skew_duration_seconds",
        help,
        [],
        &buckets,
    )
});

pub(super) fn job_name(cron_job: &Object<CronJob>, run: Time) -> Str {
    format!("{}-{}", cron_job.meta.name(), run.unix() / 60).into()
}

/// The run that a Job was made for, unless somebody made it by hand.
pub(super) fn run_of(cron_job: &Object<CronJob>, job: &Object<Job>) -> Option<Time> {
    let scheduled = job.meta.annotations().get(SCHEDULED_TIME)?;
    let run = Time::from(scheduled.parse::<Timestamp>().ok()?);
    (job_name(cron_job, run) == *job.meta.name()).then_some(run)
}

pub(super) fn job_for(cron_job: &Object<CronJob>, run: Time) -> Create {
    let template = &cron_job.spec.template;
    let zone = cron_job
        .spec
        .time_zone
        .as_ref()
        .and_then(|name| TimeZoneDatabase::bundled().get(name).ok());
    let offset = zone.unwrap_or(TimeZone::UTC).to_offset(run.timestamp());
    let stamp = if offset.is_zero() {
        run.to_string()
    } else {
        run.timestamp().display_with_offset(offset).to_string()
    };
    let meta = NewMeta {
        name: job_name(cron_job, run),
        namespace: cron_job.meta.namespace().clone(),
        labels: template.meta.labels.clone(),
        annotations: template.meta.annotations.with(SCHEDULED_TIME, stamp),
        owner_references: vec![Owner::controlling(&CronJob::KIND, &cron_job.meta)],
        ..NewMeta::default()
    };
    let mut fields = Vec::new();
    wire::put_bytes(2, &template.spec, &mut fields);
    Create::protobuf(Job::KIND, meta, fields)
}

pub(super) fn create(cron_job: &Object<CronJob>, job: Create, run: Time) -> Write {
    let message = format!("Created job {}", job_name(cron_job, run));
    let success = Notice::normal(cron_job, "SuccessfulCreate", message);
    let failure = Notice::warning(cron_job, FAILED_CREATE, "Error creating job: ");
    job.because(format!("the run of {run} is due"))
        .on_success(success)
        .on_failure(failure)
        .report(move |outcome| {
            if outcome.result.is_ok() {
                SKEW.observe([], Time::now().since(run).as_secs_f64());
            }
            None
        })
}

pub(super) fn delete(cron_job: &Object<CronJob>, job: &Object<Job>, reason: &str) -> Write {
    let mut delete = Delete::of(Job::KIND, &job.meta).propagation(Propagation::Background);
    if job.end().is_some() {
        // After a restore of etcd, a Job that the cache has as finished may be running.
        delete = delete.if_unchanged();
    }
    let message = format!("Deleted job {}", job.meta.name());
    delete
        .because(reason)
        .on_success(Notice::normal(cron_job, "SuccessfulDelete", message))
        .on_failure(Notice::warning(cron_job, "FailedDelete", "Deleted job: "))
}
