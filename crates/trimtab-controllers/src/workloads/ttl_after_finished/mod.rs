//! Deletes a finished Job once its `ttlSecondsAfterFinished` is over.

use trimtab_api::Key;
use trimtab_runtime::{
    Result,
    cache::Informer,
    plan::{Delete, Plan, Planner, Propagation},
    predicate,
    view::{Object, Ref},
};

use crate::{
    setup::{Names, Setup},
    views::job::Job,
};

const NAMES: Names = Names {
    queue: "ttl_jobs_to_delete",
    account: "ttl-after-finished-controller",
    component: "ttl-after-finished-controller",
};

pub(crate) fn start(setup: &mut Setup<'_>) -> Result<()> {
    let jobs = setup.informer::<Job>();
    let workers = setup.options.ttl_after_finished.workers;
    let will_expire = predicate::on_object(|job: &Object<Job>| {
        job.spec.ttl_seconds.is_some() && job.end().is_some()
    });
    setup
        .controller(NAMES)?
        .workers(workers)
        .rate_limiter(super::retries::backoff())
        .for_(jobs.when(will_expire))
        .plan(Expiry(jobs));
    Ok(())
}

struct Expiry(Informer<Job>);

impl Planner for Expiry {
    type Key = Key;
    type Snapshot = Ref<Job>;
    type Memory = ();

    fn observe(&self, key: &Key) -> Option<Ref<Job>> {
        self.0.get(key).filter(|job| !job.meta.is_deleting())
    }

    fn plan(&self, job: &Ref<Job>, (): &mut (), plan: &mut Plan) {
        decide(job, plan);
    }
}

pub fn decide(job: &Object<Job>, plan: &mut Plan) {
    let Some(ttl) = job.spec.ttl_seconds else {
        return;
    };
    let Some(finished) = job.end().and_then(|end| end.last_transition) else {
        return;
    };
    let expiry = finished.plus_seconds(ttl.into());
    if expiry > plan.now() {
        return plan.wake_at(expiry);
    }
    // Its time to live may have been raised since the cache saw it.
    let delete = Delete::of(Job::KIND, &job.meta)
        .if_unchanged()
        .propagation(Propagation::Foreground);
    plan.write(delete.because(format!("it finished at {finished}, with {ttl} s to live")));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        testing::{NOW, TestObject},
        views::job::{Condition, SPEC, STATUS, Spec, Status},
    };

    #[test]
    fn only_a_final_condition_starts_the_clock() {
        for (kind, ttl, deletes, wake) in [
            ("Complete", Some(60), 1, None),
            ("Failed", Some(61), 0, Some(NOW.plus_seconds(1))),
            ("FailureTarget", Some(0), 0, None),
            ("Complete", None, 0, None),
        ] {
            let last_transition = Some(NOW.plus_seconds(-60));
            let end = Condition {
                kind: kind.into(),
                status: "True".into(),
                last_transition,
                ..Condition::default()
            };
            let spec = Spec {
                ttl_seconds: ttl,
                ..Spec::default()
            };
            let status = Status {
                conditions: vec![end],
                ..Status::default()
            };
            let job = TestObject::new("work")
                .with(SPEC, spec)
                .with(STATUS, status);
            let mut plan = Plan::at(NOW);
            decide(&job.view(), &mut plan);
            assert_eq!(
                (plan.writes().len(), plan.wake()),
                (deletes, wake),
                "{kind} {ttl:?}"
            );
        }
    }
}
