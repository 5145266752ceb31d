//! Under `Replace` the running Jobs are deleted before the next is created, so that two never
//! overlap. A dry run shows first that the next can be created at all.

use trimtab_api::quantity::Quantity;
use trimtab_runtime::{
    Error,
    plan::{Create, Plan, Read},
};

/// What the server will say to the new Job.
pub enum Admission {
    Expected,
    NameTaken,
    Refused(Error),
}

/// What will become of `create` once `replaced` Jobs are gone. `None` until the server has
/// answered.
pub fn admission(create: &Create, replaced: usize, plan: &mut Plan) -> Option<Admission> {
    if replaced == 0 {
        return Some(Admission::Expected);
    }
    let answer = plan.read(Read::dry_run(create.clone()))?;
    Some(match answer.objects() {
        Ok(_) => Admission::Expected,
        Err(error) if error.is_already_exists() => Admission::NameTaken,
        Err(error) if jobs_too_many(error).is_some_and(|excess| excess <= replaced) => {
            Admission::Expected
        }
        Err(error) => Admission::Refused(error.clone()),
    })
}

/// If a quota is the cause: how many Jobs have to go before it admits one more. Only the message
/// tells, as in `exceeded quota: q, requested: count/jobs.batch=1, used: count/jobs.batch=3,
/// limited: count/jobs.batch=3`.
fn jobs_too_many(error: &Error) -> Option<usize> {
    let (_, figures) = error.status()?.message.split_once("exceeded quota: ")?;
    let figure = |label: &str| {
        let amount = figures.split(", ").find_map(|part| {
            part.strip_prefix(label)?
                .strip_prefix(": count/jobs.batch=")
        })?;
        usize::try_from(amount.parse::<Quantity>().ok()?.milli_value() / 1000).ok()
    };
    Some((figure("used")? + 1).saturating_sub(figure("limited")?))
}
