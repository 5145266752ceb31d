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

use super::{args::Verb, forecast::Forecast, objects::Item, remote::Remote};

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
    match verb {
        Verb::Apply(args) => apply::steps(args, context, forecast).await,
        Verb::Delete(args) => delete::steps(args, context, forecast).await,
        Verb::Scale(args) => scale::steps(args, context, forecast).await,
        Verb::Drain(args) => drain::steps(args, context.remote, forecast).await,
        Verb::Lose(args) => {
            let nodes = targets::nodes(args, context.remote).await?;
            Ok(nodes.into_iter().map(Step::Lose).collect())
        }
    }
}
