//! Plans again and again, until the plan has an answer to every read that it asks for.

use futures::{FutureExt, StreamExt, future::BoxFuture};
use trimtab_api::{Time, collections::HashMap};

use super::{Answer, Outcome, Plan, Read};
use crate::{Client, Error, Result};

/// A planner that asks for new reads this many times in a row is going in circles.
const MAX_ROUNDS: usize = 16;
const READS_AT_ONCE: usize = 16;

/// Observes and plans. It says whether there was anything to observe.
pub(super) type Decide<'a> = &'a mut (dyn FnMut(&mut Plan) -> bool + Send);

/// Who makes a plan's reads.
#[derive(Clone, Copy)]
pub(super) enum Reader<'a> {
    Controller(&'a Client),
    Preview(&'a Client),
}

impl Reader<'_> {
    /// The first plan of a reconcile. `None` means that the key has nothing to observe.
    pub async fn first_plan(self, decide: Decide<'_>) -> Result<Option<Plan>> {
        self.plan(decide, HashMap::default(), None).await
    }

    /// The plan that follows writes with these outcomes. It keeps the answers of the plan before
    /// it.
    pub async fn follow_up(
        self,
        decide: Decide<'_>,
        answers: HashMap<Read, Answer>,
        outcomes: Vec<Outcome>,
    ) -> Result<Option<Plan>> {
        self.plan(decide, answers, Some(outcomes)).await
    }

    async fn plan(
        self,
        decide: Decide<'_>,
        mut answers: HashMap<Read, Answer>,
        mut outcomes: Option<Vec<Outcome>>,
    ) -> Result<Option<Plan>> {
        for _ in 0..MAX_ROUNDS {
            let mut plan = Plan {
                answers,
                outcomes,
                ..Plan::at(Time::now())
            };
            if !decide(&mut plan) {
                return Ok(None);
            }
            if plan.reads.is_empty() {
                return Ok(Some(plan));
            }
            answers = plan.answers;
            outcomes = plan.outcomes;
            let reads: Vec<_> = plan
                .reads
                .into_iter()
                .map(|read| self.answer(read))
                .collect();
            let mut reads = futures::stream::iter(reads).buffer_unordered(READS_AT_ONCE);
            while let Some((read, answer)) = reads.next().await {
                answers.insert(read, answer);
            }
        }
        Err(Error::invalid(format!(
            "the planner still asks for new reads after {MAX_ROUNDS} rounds"
        )))
    }

    fn answer(self, read: Read) -> BoxFuture<'static, (Read, Answer)> {
        let (Self::Controller(client) | Self::Preview(client)) = self;
        let client = client.clone();
        let is_preview = matches!(self, Self::Preview(_));
        async move {
            let found = if is_preview {
                read.perform_for_preview(&client).await
            } else {
                read.perform(&client).await
            };
            (read, found.into())
        }
        .boxed()
    }
}
