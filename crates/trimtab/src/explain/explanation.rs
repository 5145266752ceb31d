//! Follows what an object waits for, from one object to the next, and writes it down as a tree.

use std::collections::HashSet;

use anyhow::Result;
use trimtab_runtime::{
    Client, Key, Kind,
    api::Meta,
    internal::{Finding, PlanExt},
    plan::Read,
    view::{Dynamic, Metadata},
};

use super::{planners::Planners, state};
use crate::plan::PlannedWrite;

/// If many objects hold up one, only the first few are followed: the rest usually say the same.
const MAX_FOLLOWED: usize = 3;
const MAX_DEPTH: usize = 6;

/// One thing that is the matter with an object, and the objects to ask about next.
struct Obstacle {
    /// A phrase that follows the object's name.
    text: String,
    leads_to: Vec<(Kind, Key)>,
}

impl From<String> for Obstacle {
    fn from(text: String) -> Self {
        Self {
            text,
            leads_to: Vec::new(),
        }
    }
}

pub struct Explanation {
    client: Client,
    planners: Planners,
    lines: Vec<String>,
    visited: HashSet<(Kind, Key)>,
}

impl Explanation {
    pub fn new(client: Client, planners: Planners) -> Self {
        Self {
            client,
            planners,
            lines: Vec::new(),
            visited: HashSet::new(),
        }
    }

    pub fn lines(&self) -> &[String] {
        &self.lines
    }

    /// Explains an object, and those that it waits for. Returns whether it exists.
    pub async fn add(&mut self, kind: &Kind, key: &Key, depth: usize) -> Result<bool> {
        let indent = "  ".repeat(depth);
        let title = format!("{} {key}", kind.name());
        if !self.visited.insert((kind.clone(), key.clone())) {
            self.lines.push(format!("{indent}{title}: see above"));
            return Ok(true);
        }
        let Some((meta, object)) = self.read(kind, key).await? else {
            self.lines.push(format!("{indent}{title} does not exist"));
            return Ok(false);
        };
        let followed = if depth < MAX_DEPTH { MAX_FOLLOWED } else { 0 };
        for Obstacle { text, leads_to } in self.obstacles(kind, &meta, &object).await? {
            self.lines.push(format!("{indent}{title} {text}"));
            for (kind, key) in leads_to.iter().take(followed) {
                if let Err(error) = Box::pin(self.add(kind, key, depth + 1)).await {
                    let kind = kind.name();
                    let line = format!("{indent}  {kind} {key} cannot be read: {error}");
                    self.lines.push(line);
                }
            }
            if leads_to.len() > followed {
                self.lines.push(format!("{indent}  and others"));
            }
        }
        Ok(true)
    }

    /// What the object itself, its planners and its events show. If that is nothing, one entry says
    /// so.
    async fn obstacles(
        &mut self,
        kind: &Kind,
        meta: &Meta,
        object: &serde_json::Value,
    ) -> Result<Vec<Obstacle>> {
        let own = state::of(kind, meta, object);
        let mut obstacles: Vec<_> = own.into_iter().map(Obstacle::from).collect();
        let findings = self.planners.ask(kind, meta).await?;
        for finding in findings.iter().flatten() {
            obstacles.extend(obstacles_in(finding));
        }
        if obstacles.is_empty() {
            let text = if findings.is_none() && kind.name() != "Pod" {
                "reports no problem; trimtab has no rules for this kind"
            } else {
                "waits for nothing"
            };
            return Ok(vec![text.to_owned().into()]);
        }

        // Where the trail ends at this object, its last Warning may name the cause.
        let is_leaf = obstacles.iter().all(|it| it.leads_to.is_empty());
        if is_leaf
            && let Some((reason, message)) = self.last_warning(meta).await
            && !obstacles.iter().any(|it| it.text.contains(&message))
        {
            obstacles.push(format!("had a Warning: {reason}: {message}").into());
        }

        let mut seen = HashSet::new();
        obstacles.retain(|obstacle| seen.insert(obstacle.text.clone()));
        Ok(obstacles)
    }

    /// Of a Secret only the metadata is read.
    async fn read(&self, kind: &Kind, key: &Key) -> Result<Option<(Meta, serde_json::Value)>> {
        let direct = self.client.direct();
        Ok(match kind.plural() {
            "secrets" => direct
                .get_of::<Metadata>(kind, key)
                .await?
                .map(|it| (it.meta.clone(), Default::default())),
            _ => direct
                .get_of::<Dynamic>(kind, key)
                .await?
                .map(|it| (it.meta.clone(), it.0.clone())),
        })
    }

    /// The reason and message. A failed read gives `None`, so the right to list events is optional.
    async fn last_warning(&self, meta: &Meta) -> Option<(String, String)> {
        let read = Read::list(Kind::namespaced("v1", "Event", "events"), meta.namespace());
        let read = read
            .field("involvedObject.uid", &meta.uid().to_string())
            .field("type", "Warning");
        let events = self.client.direct().read::<Dynamic>(read).await.ok()?;
        let last = &events
            .iter()
            .max_by_key(|event| event.meta.resource_version().number())?
            .0;
        Some((
            last["reason"].as_str()?.into(),
            last["message"].as_str()?.into(),
        ))
    }
}

fn obstacles_in(finding: &Finding) -> Vec<Obstacle> {
    let plan = match &finding.plan {
        Ok(plan) => plan,
        Err(reason) => {
            return vec![
                format!("cannot be judged as {} would: {reason}", finding.controller).into(),
            ];
        }
    };
    let mut obstacles = Vec::new();
    for wait in plan.waits() {
        obstacles.push(Obstacle {
            text: format!("waits for {}", wait.reason),
            leads_to: wait.on.clone(),
        });
    }
    let warnings = plan.notices().iter().filter(|notice| notice.warning);
    let warnings = warnings.map(|notice| notice.message.as_str());
    for fault in warnings.chain(plan.failure()) {
        obstacles.push(format!("has a fault: {fault}").into());
    }
    for write in plan.writes().into_iter().take(MAX_FOLLOWED) {
        let headline = PlannedWrite::new(finding, write).headline();
        obstacles.push(format!("waits for its manager to {headline}").into());
    }
    if let Some(reason) = plan.indecision() {
        obstacles.push(format!("cannot be judged in full: {reason}").into());
    }
    obstacles
}
