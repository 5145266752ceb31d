//! A new schedule starts no run of the past. The time of the change is kept in an annotation, so
//! that this still holds after a later edit or a restart.

use trimtab_api::{Map, Str, Time, meta::ANNOTATIONS};
use trimtab_runtime::view::{Object, View};

use crate::views::cronjob::{CronJob, RESCHEDULED};

#[derive(Debug, Default, PartialEq)]
pub struct Rescheduling {
    /// The schedule and its time zone, as they were last seen.
    schedule: Option<(Str, Option<Str>)>,
    /// The annotation, as it was last seen.
    annotation: Option<Time>,
    /// When the schedule last changed, if that is known.
    changed: Option<Time>,
    /// Whether `changed` is newer than the annotation.
    unwritten: bool,
}

fn annotated(cron_job: &Object<CronJob>) -> Option<Time> {
    let text = cron_job.meta.annotations().get(RESCHEDULED)?;
    text.parse::<jiff::Timestamp>().ok().map(Time::from)
}

impl Rescheduling {
    pub fn observe(&mut self, cron_job: &Object<CronJob>, now: Time) {
        let schedule = (
            cron_job.spec.schedule.clone(),
            cron_job.spec.time_zone.clone(),
        );
        let annotation = annotated(cron_job);
        let was_written = self.annotation != annotation;
        let was_edited = self.schedule.as_ref().is_some_and(|old| *old != schedule);
        self.annotation = annotation;
        self.schedule = Some(schedule);
        if was_edited {
            self.changed = Some(now.truncated());
            self.unwritten = true;
        } else if was_written {
            // Any new value counts as written, since somebody may have edited ours before we saw
            // it.
            self.unwritten = false;
        }
        if !self.unwritten {
            // `kubectl replace` drops the annotation, which is then written again.
            self.changed = annotation.or(self.changed);
        }
    }

    pub fn changed(&self) -> Option<Time> {
        self.changed
    }

    /// All of the CronJob's annotations, if they have to change.
    pub fn annotations(&self, cron_job: &Object<CronJob>) -> Option<Map> {
        let changed = self
            .changed
            .filter(|changed| Some(*changed) != annotated(cron_job))?;
        let stored = ANNOTATIONS.get(&cron_job.stored()?.to_vec().ok()?).ok()?;
        Some(stored.with(RESCHEDULED, changed.to_string()))
    }
}
