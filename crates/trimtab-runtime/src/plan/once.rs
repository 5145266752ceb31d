//! Carries out a planning function by itself, outside any controller.

use futures::FutureExt;
use tokio_util::sync::CancellationToken;
use trimtab_api::collections::HashMap;

use super::{Answer, Outcome, Plan, Read, executor::settle_reads, send::Sender};
use crate::{Client, Error, Result, controller::Run};

const ATTEMPTS: usize = 5;

/// Plans, writes, and returns what the follow-up says. If a write finds that the live reads behind it are outdated,
/// it all begins again.
pub(crate) async fn carry_out<T: Send>(
    client: &Client,
    decide: impl Fn(&mut Plan) -> Result<T> + Sync,
) -> Result<T> {
    let run = Run {
        name: "history".into(),
        client: client.clone(),
        informers: Default::default(),
        stop: CancellationToken::new(),
    };
    for _ in 0..ATTEMPTS {
        let (plan, result) = planned(client, &decide, HashMap::default(), None).await?;
        if plan.steps.is_empty() {
            return Ok(result);
        }
        let sender = Sender::new(&run, &run.name);
        let all_done = sender.all(&plan.steps).await;
        let outcomes = sender.tally.into_inner().outcomes;
        for outcome in &outcomes {
            if !outcome.is_superseded() || matches!(outcome.result, Err(Error::NotLeader)) {
                outcome.result.clone()?;
            }
        }
        if all_done || plan.answers.is_empty() {
            return Ok(planned(client, &decide, plan.answers, Some(outcomes))
                .await?
                .1);
        }
    }
    Err(Error::Stale)
}

async fn planned<T: Send>(
    client: &Client,
    decide: &(impl Fn(&mut Plan) -> Result<T> + Sync),
    answers: HashMap<Read, Answer>,
    outcomes: Option<Vec<Outcome>>,
) -> Result<(Plan, T)> {
    let perform = |read: Read| {
        let client = client.clone();
        async move { read.perform(&client).await.into() }.boxed()
    };
    let mut result = Err(Error::Stale);
    let mut decide = |plan: &mut Plan| {
        result = decide(plan);
        true
    };
    let plan = settle_reads(&mut decide, answers, outcomes, &perform)
        .await?
        .unwrap_or_default();
    plan.answers
        .values()
        .try_for_each(|answer| answer.objects().map(drop).map_err(Error::clone))?;
    Ok((plan, result?))
}
