//! `trimtab explain`: why an object is not where it should be.

mod journal;
mod planners;
mod state;

use std::{collections::HashSet, path::PathBuf, process::ExitCode};

use anyhow::{Context, Result, bail};
use trimtab_runtime::{
    Client, Cluster, Config, Key, Kind,
    api::Meta,
    client::RateLimit,
    cluster,
    plan::Read,
    survey::Finding,
    view::{Dynamic, Metadata},
};

use self::planners::Planners;
use crate::{
    manager,
    plan::Pending,
    text::{print, printable},
};

/// Of many objects that hold up one, the first few tell the story.
const FOLLOWED: usize = 3;
const MAX_DEPTH: usize = 6;

/// Say why an object is not where it should be, on any cluster, with reads alone
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The object, such as deploy/web, svc/web or ns/shop
    #[arg(value_name = "KIND/NAME")]
    object: String,
    /// Its namespace. The default is that of the kubeconfig's context
    #[arg(short, long)]
    namespace: Option<String>,
    /// The kubeconfig. The default is found as kubectl finds it
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long)]
    context: Option<String>,
    #[command(flatten)]
    journal: journal::Args,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let Some((kind, name)) = args
        .object
        .split_once('/')
        .filter(|(kind, name)| !kind.is_empty() && !name.is_empty())
    else {
        bail!("{:?} is not KIND/NAME, such as deploy/web", args.object);
    };
    let config = Config::load(args.kubeconfig.as_deref(), args.context.as_deref()).await?;
    let mut options = cluster::Options::default();
    options.rate_limit = RateLimit::Adaptive;
    let cluster = Cluster::new(config.clone(), options)?;
    manager::reach(&cluster).await?;
    let kind = cluster.discovery().resolve(kind).await?.kind;
    let namespace = args
        .namespace
        .as_deref()
        .filter(|it| !it.is_empty())
        .unwrap_or(config.namespace());
    let key = Key::new(if kind.is_namespaced() { namespace } else { "" }, name);

    let planners = Planners::new(config.clone());
    let mut story = Story {
        client: cluster.client("explain"),
        planners,
        lines: Vec::new(),
        told: HashSet::new(),
    };
    let exists = story
        .tell(&kind, &key, 0)
        .await
        .with_context(|| format!("cannot read {} {key}", kind.name()))?;
    if !exists && !args.journal.is_wanted() {
        bail!("{} {key} does not exist", kind.name());
    }
    let show = |lines: &[String]| {
        print(
            &lines
                .iter()
                .map(|line| printable(line) + "\n")
                .collect::<String>(),
        )
    };
    show(&story.lines);
    if let Some(lines) = args.journal.fetch(config, &key).await? {
        show(&lines);
    }
    Ok(ExitCode::SUCCESS)
}

/// One thing that is the matter with an object, and the objects to ask about next.
struct Fact {
    /// It follows the object's name.
    text: String,
    leads_to: Vec<(Kind, Key)>,
}

impl From<String> for Fact {
    fn from(text: String) -> Self {
        Self {
            text,
            leads_to: Vec::new(),
        }
    }
}

struct Story {
    client: Client,
    planners: Planners,
    lines: Vec<String>,
    told: HashSet<(Kind, Key)>,
}

impl Story {
    /// Says whether the object exists.
    async fn tell(&mut self, kind: &Kind, key: &Key, depth: usize) -> Result<bool> {
        let indent = "  ".repeat(depth);
        let title = format!("{} {key}", kind.name());
        if !self.told.insert((kind.clone(), key.clone())) {
            self.lines.push(format!("{indent}{title}: see above"));
            return Ok(true);
        }
        let Some((meta, object)) = self.read(kind, key).await? else {
            self.lines.push(format!("{indent}{title} does not exist"));
            return Ok(false);
        };
        let mut facts: Vec<Fact> = state::of(kind, &meta, &object)
            .into_iter()
            .map(Into::into)
            .collect();
        let findings = self.planners.ask(kind, &meta).await?;
        facts.extend(findings.iter().flatten().flat_map(facts_of));
        let is_explained = facts.iter().any(|fact| !fact.leads_to.is_empty());
        if !facts.is_empty() && !is_explained {
            let warning = self.last_warning(&meta).await;
            let is_news =
                |(_, message): &(_, String)| !facts.iter().any(|fact| fact.text.contains(message));
            facts.extend(
                warning
                    .filter(is_news)
                    .map(|(reason, message)| format!("had a Warning: {reason}: {message}").into()),
            );
        }
        if facts.is_empty() {
            let verdict = match findings {
                None if kind.name() != "Pod" => {
                    "reports no problem; trimtab has no rules for this kind"
                }
                _ => "waits for nothing",
            };
            facts.push(verdict.to_owned().into());
        }
        let mut said = HashSet::new();
        for Fact { text, leads_to } in facts
            .into_iter()
            .filter(|fact| said.insert(fact.text.clone()))
        {
            self.lines.push(format!("{indent}{title} {text}"));
            let followed = if depth < MAX_DEPTH { FOLLOWED } else { 0 };
            for (kind, key) in leads_to.iter().take(followed) {
                if let Err(error) = Box::pin(self.tell(kind, key, depth + 1)).await {
                    self.lines.push(format!(
                        "{indent}  {} {key} cannot be read: {error}",
                        kind.name()
                    ));
                }
            }
            if leads_to.len() > followed {
                self.lines.push(format!("{indent}  and others"));
            }
        }
        Ok(true)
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

    /// The reason and message. It is an extra, so the right to list events is not needed.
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

fn facts_of(finding: &Finding) -> Vec<Fact> {
    let plan = match &finding.plan {
        Ok(plan) => plan,
        Err(reason) => {
            return vec![
                format!("cannot be judged as {} would: {reason}", finding.controller).into(),
            ];
        }
    };
    let waits = plan.waits().iter().map(|wait| Fact {
        text: format!("waits for {}", wait.reason),
        leads_to: wait.on.clone(),
    });
    let warnings = plan
        .notices()
        .iter()
        .filter(|notice| notice.warning)
        .map(|notice| notice.message.as_str());
    let faults = warnings
        .chain(plan.failure())
        .map(|fault| format!("has a fault: {fault}"));
    let writes = plan.writes().into_iter().take(FOLLOWED);
    let writes = writes.map(|write| {
        format!(
            "waits for its manager to {}",
            Pending::new(finding, write).headline()
        )
    });
    let doubt = plan
        .indecision()
        .map(|reason| format!("cannot be judged in full: {reason}"));
    waits
        .chain(faults.chain(writes).chain(doubt).map(Into::into))
        .collect()
}
