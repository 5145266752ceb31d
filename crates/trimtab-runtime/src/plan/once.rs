//! Carries out a planning function by itself, outside any controller.

use tokio_util::sync::CancellationToken;

use super::{Outcome, Plan, rounds::Reader, send::Sender};
use crate::{Client, Error, Result, reconcile::ReconcileContext};

const ATTEMPTS: usize = 5;

/// Plans, writes, and returns what the follow-up says. If a write finds that the live reads behind
/// it are outdated, it all begins again.
pub(crate) async fn carry_out<T: Send>(
    client: &Client,
    decide: impl Fn(&mut Plan) -> Result<T> + Sync,
) -> Result<T> {
    let context = ReconcileContext {
        name: "history".into(),
        client: client.clone(),
        informers: Default::default(),
        stop: CancellationToken::new(),
    };
    for _ in 0..ATTEMPTS {
        let (plan, value) = planned(client, &decide, None).await?;
        if plan.steps.is_empty() {
            return Ok(value);
        }
        let holder = || context.name.clone();
        let sender = Sender::new(&context, &holder);
        let all_done = sender.all(&plan.steps).await;
        let outcomes = sender.progress.into_inner().outcomes;
        for outcome in &outcomes {
            if !outcome.is_superseded() || matches!(outcome.result, Err(Error::NotLeader)) {
                outcome.result.clone()?;
            }
        }
        if all_done || plan.answers.is_empty() {
            let (_, value) = planned(client, &decide, Some((plan, outcomes))).await?;
            return Ok(value);
        }
    }
    Err(Error::Stale)
}

/// A first plan, or the follow-up of an `earlier` one, with what `decide` returned for it.
async fn planned<T: Send>(
    client: &Client,
    decide: &(impl Fn(&mut Plan) -> Result<T> + Sync),
    earlier: Option<(Plan, Vec<Outcome>)>,
) -> Result<(Plan, T)> {
    // The first call of `decide` replaces this.
    let mut result = Err(Error::Stale);
    let mut decide = |plan: &mut Plan| {
        result = decide(plan);
        true
    };
    let reader = Reader::Controller(client);
    let plan = match earlier {
        Some((plan, outcomes)) => {
            reader
                .follow_up(&mut decide, plan.answers, outcomes)
                .await?
        }
        None => reader.first_plan(&mut decide).await?,
    };
    let plan = plan.unwrap_or_default();
    if let Some(error) = plan.failed_read() {
        return Err(error.clone());
    }
    Ok((plan, result?))
}
