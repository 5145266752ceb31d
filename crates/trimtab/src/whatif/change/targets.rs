//! Finds the objects that a command names, in any of kubectl's forms.

use anyhow::{Result, anyhow, bail, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use trimtab_api::{Key, Kind};
use trimtab_runtime::internal::Listing;

use super::{Context, manifests};
use crate::{
    text::excerpt,
    whatif::{
        args::{Nodes, Targets},
        forecast::Forecast,
        kinds::NODE,
        objects::{Id, Item},
        remote::{Answer, CONCURRENCY, Remote},
    },
};

/// What kubectl's `all` stands for, apart from custom resources.
const ALL: &str = "pods,replicationcontrollers,services,daemonsets.apps,deployments.apps,\
    replicasets.apps,statefulsets.apps,horizontalpodautoscalers.autoscaling,\
    cronjobs.batch,jobs.batch";

pub async fn find(args: &Targets, context: &Context<'_>, may_be_absent: bool) -> Result<Vec<Item>> {
    let remote = context.remote;
    if !args.files.filename.is_empty() {
        let all = manifests::read(&args.files, args.selector.as_deref(), context)?;
        let named = all.iter().map(|it| (it.item.kind.clone(), it.item.key()));
        return get(named.collect(), remote, may_be_absent).await;
    }
    if args.selector.is_none() && !args.all {
        ensure!(!args.all_namespaces, "--all-namespaces needs -l or --all");
        return get(named(&args.words, context)?, remote, may_be_absent).await;
    }
    let [kinds] = args.words.as_slice() else {
        bail!("-l and --all take kinds, such as deploy,svc, and no name");
    };
    let listing = Listing {
        namespace: if args.all_namespaces {
            ""
        } else {
            context.namespace
        }
        .into(),
        labels: args.selector.clone().unwrap_or_default(),
        ..Listing::default()
    };
    ensure!(
        args.all || !listing.labels.trim().is_empty(),
        "-l is empty: to take all, say --all"
    );
    let mut found = Vec::new();
    for kind in resolve(kinds, remote)? {
        found.extend(remote.list(&kind, &listing).await?);
    }
    Ok(found)
}

/// `sts/db svc/db`, or `sts,svc db cache`.
fn named(words: &[String], context: &Context<'_>) -> Result<Vec<(Kind, Key)>> {
    let targets = crate::targets::parse(words)?;
    let is_complete = !targets.is_empty() && targets.iter().all(|it| it.name.is_some());
    ensure!(
        is_complete,
        "say which {}: give a name, -l or --all",
        words.join(" ")
    );
    let mut all = Vec::new();
    for target in &targets {
        let name = target.name.as_deref().unwrap_or_default();
        for kind in resolve(&target.kind, context.remote)? {
            let namespace = if kind.is_namespaced() {
                context.namespace
            } else {
                ""
            };
            all.push((kind, Key::new(namespace, name)));
        }
    }
    Ok(all)
}

fn resolve(names: &str, remote: &Remote) -> Result<Vec<Kind>> {
    let expanded = names
        .split(',')
        .map(|name| if name == "all" { ALL } else { name });
    let kind = |name: &str| {
        let resource = remote.catalog.find(name);
        let resource =
            resource.ok_or_else(|| anyhow!("the server has no resource type {name:?}"))?;
        Ok(resource.kind.clone())
    };
    expanded
        .flat_map(|names| names.split(','))
        .map(kind)
        .collect()
}

async fn get(
    mut named: Vec<(Kind, Key)>,
    remote: &Remote,
    may_be_absent: bool,
) -> Result<Vec<Item>> {
    let mut seen = std::collections::HashSet::new();
    named.retain(|it| seen.insert(it.clone()));
    let reads = stream::iter(&named).map(|(kind, key)| remote.get(kind, key));
    let found: Vec<_> = reads.buffered(CONCURRENCY).try_collect().await?;
    for ((kind, key), item) in named.iter().zip(&found) {
        let id = Id::new(kind.name(), &key.namespace, &key.name);
        ensure!(may_be_absent || item.is_some(), "{id} does not exist");
    }
    Ok(found.into_iter().flatten().collect())
}

pub async fn nodes(args: &Nodes, remote: &Remote) -> Result<Vec<Item>> {
    let Some(selector) = &args.selector else {
        let named = args.names.iter().map(|word| {
            let name = match word.split_once('/') {
                Some(("node" | "nodes" | "no", name)) => name,
                _ => word,
            };
            (NODE, Key::cluster(name))
        });
        return get(named.collect(), remote, false).await;
    };
    ensure!(!selector.trim().is_empty(), "-l is empty");
    let listing = Listing {
        labels: selector.clone(),
        ..Listing::default()
    };
    let found = remote.list(&NODE, &listing).await?;
    ensure!(!found.is_empty(), "no node has the labels {selector}");
    Ok(found)
}

/// Whether the write of this dry run would happen. A refusal or a doubt goes into `forecast`.
pub fn may_proceed(target: &Item, answer: Answer, forecast: &mut Forecast) -> bool {
    let message = match answer {
        Answer::Accepted(_) => return true,
        Answer::Missing(cause) => {
            let why = format!("{cause}, so it is uncertain whether the server would allow this");
            forecast.not_evaluated.add(target.id(), why);
            return true;
        }
        Answer::Refused(status) => excerpt(&status.message),
        Answer::Malformed { message, .. } => message,
    };
    forecast
        .stuck
        .add(target.id(), format!("the server refuses it: {message}"));
    false
}
