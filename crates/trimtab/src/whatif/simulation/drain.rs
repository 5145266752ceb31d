//! Evicts a node's pods as kubectl does: all at once, and again for as long as a budget refuses.

use anyhow::Result;
use serde_json::json;
use trimtab_world::Error;

use super::{loading::path_of, records::Findings, world::World};
use crate::{
    json::{items, text},
    text::{counted, excerpt},
    whatif::{
        kinds::{BUDGET, POD},
        objects::{self, Item},
    },
};

/// The ticks between two tries.
const RETRY_PERIOD: usize = 5;

pub struct Drain<'a> {
    pub node: &'a Item,
    pub uses_eviction: bool,
    /// kubectl will evict nothing. It is still worth knowing what a budget would refuse at once.
    pub is_dry_run: bool,
}

impl Drain<'_> {
    /// Ends when the pods are gone, or when nothing moves any more.
    pub async fn run(
        &self,
        world: &mut World,
        pods: &[Item],
        findings: &mut Findings,
    ) -> Result<()> {
        let exists = |world: &World, pod: &Item| world.records.lock().history.exists(pod.uid());
        let mut refused: Vec<_> = pods.iter().map(|pod| (pod, None)).collect();
        for tick in 0.. {
            if tick % RETRY_PERIOD == 0 {
                refused.retain_mut(|(pod, refusal)| {
                    *refusal = exists(world, pod)
                        .then(|| self.evict(world, pod, findings).err())
                        .flatten();
                    refusal.is_some()
                });
            }
            let is_empty = !pods.iter().any(|pod| exists(world, pod));
            if self.is_dry_run || is_empty || !world.tick().await? {
                break;
            }
        }
        if world.limit_reached().is_some() {
            return Ok(());
        }
        for (pod, refusal) in refused {
            if let Some(refusal) = refusal {
                findings.stuck.add(pod.id(), explain(world, pod, refusal));
            }
        }
        let left = pods.iter().filter(|pod| exists(world, pod)).count();
        if left > 0 && !self.is_dry_run {
            let why = format!("its drain never ends, and leaves {}", counted(left, "pod"));
            findings.stuck.add(self.node.id(), why);
        }
        Ok(())
    }

    fn evict(&self, world: &World, pod: &Item, findings: &mut Findings) -> Result<(), Error> {
        let path = path_of(&POD, &pod.json);
        let options = json!({"dryRun": self.is_dry_run.then_some(["All"])});
        if self.uses_eviction {
            world.server.create(
                &format!("{path}/eviction"),
                &json!({"deleteOptions": options}),
            )?;
        } else {
            world.server.delete(&path, &options)?;
        }
        if !self.is_dry_run {
            let has_scratch = items(&pod.json, "/spec/volumes")
                .iter()
                .any(|it| it["emptyDir"].is_object());
            let loss = if has_scratch {
                ", with the loss of an emptyDir"
            } else {
                ""
            };
            let is_final =
                objects::controller(&pod.json).is_none() && !objects::has_ended(&pod.json);
            let end = if is_final {
                ", and it has no owner to replace it"
            } else {
                ""
            };
            let why = format!("node {} is drained{loss}{end}", self.node.name());
            findings.commanded.insert(pod.uid().into(), why);
        }
        Ok(())
    }
}

fn explain(world: &World, pod: &Item, refusal: Error) -> String {
    let labels = objects::labels(&pod.json);
    let budgets = world.server.objects(&BUDGET.to_string());
    let mut covering = budgets.iter().filter(|budget| {
        let selects = objects::selector(budget).is_some_and(|it| it.matches(&labels));
        budget.namespace() == pod.namespace() && selects
    });
    match covering.next().filter(|_| refusal.code() == 429) {
        Some(budget) => format!(
            "PodDisruptionBudget {} allows no eviction: it wants {} healthy, and has {}",
            budget.name(),
            budget["status"]["desiredHealthy"],
            budget["status"]["currentHealthy"]
        ),
        None => format!(
            "its eviction is refused: {}",
            excerpt(text(&refusal.into_status(), "/message"))
        ),
    }
}
