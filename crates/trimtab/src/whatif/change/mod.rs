//! Turns the command line into steps, and has the server check those by dry runs.

mod apply;
mod delete;
mod drain;
mod manifests;
mod scale;
mod targets;
mod three_way;

use anyhow::Result;
use serde_json::Value;

use super::{args::Verb, forecast::Forecast, kinds, objects::Item, remote::Remote};

/// The simulation would reach its limit on writes with so many new pods, but only after minutes.
const MOST_ADDED_REPLICAS: u64 = 10_000;

/// One part of a change. A write that the server refuses is none.
#[derive(Debug)]
pub enum Step {
    /// Makes or edits an object.
    Put {
        old: Option<Item>,
        new: Item,
        /// Whether the server has accepted it.
        is_checked: bool,
    },
    Delete {
        target: Item,
        /// `DeleteOptions`.
        options: Value,
        why: String,
    },
    Drain {
        node: Item,
        /// The pods that kubectl evicts, or would if it did not refuse.
        pods: Vec<Item>,
        /// Whether another pod makes kubectl evict none.
        is_refused: bool,
        /// Whether budgets have a say.
        uses_eviction: bool,
    },
    Lose(Item),
}

impl Step {
    /// The object that the command names.
    pub fn subject(&self) -> &Item {
        match self {
            Self::Put { new, .. } => new,
            Self::Delete { target, .. } => target,
            Self::Drain { node, .. } | Self::Lose(node) => node,
        }
    }

    /// How many replicas it adds to a workload.
    fn added_replicas(&self) -> u64 {
        let replicas = |workload: &Item| workload.json["spec"]["replicas"].as_u64().unwrap_or(0);
        match self {
            Self::Put { old, new, .. } if kinds::is_workload(&new.json) => {
                replicas(new).saturating_sub(old.as_ref().map_or(0, replicas))
            }
            _ => 0,
        }
    }
}

/// The cluster, and the namespace for objects that name none.
pub struct Context<'a> {
    pub remote: &'a Remote,
    pub namespace: &'a str,
    /// Whether the command line names it, and not the kubeconfig.
    pub is_namespace_given: bool,
}

/// What is refused or cannot be checked goes into `forecast`.
pub async fn steps(
    verb: &Verb,
    context: &Context<'_>,
    forecast: &mut Forecast,
) -> Result<Vec<Step>> {
    let mut steps = match verb {
        Verb::Apply(args) => apply::steps(args, context, forecast).await,
        Verb::Delete(args) => delete::steps(args, context, forecast).await,
        Verb::Scale(args) => scale::steps(args, context, forecast).await,
        Verb::Drain(args) => drain::steps(args, context.remote, forecast).await,
        Verb::Lose(args) => {
            let nodes = targets::nodes(args, context.remote).await?;
            Ok(nodes.into_iter().map(Step::Lose).collect())
        }
    }?;
    for step in steps.extract_if(.., |step| step.added_replicas() > MOST_ADDED_REPLICAS) {
        let why =
            format!("it gains more than {MOST_ADDED_REPLICAS} replicas, too many to simulate");
        forecast.not_evaluated.add(step.subject().id(), why);
    }
    Ok(steps)
}
