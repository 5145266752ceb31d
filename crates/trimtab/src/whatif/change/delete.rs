//! `delete`.

use anyhow::{Result, ensure};
use futures::{StreamExt, stream};
use serde_json::json;
use trimtab_runtime::internal::{DryRun, Listing};

use super::{Context, Step, targets};
use crate::whatif::{
    args::{Cascade, Delete},
    forecast::Forecast,
    kinds::DEFINITION,
    objects::Item,
    remote::{CONCURRENCY, Remote},
};

pub async fn steps(
    args: &Delete,
    context: &Context<'_>,
    forecast: &mut Forecast,
) -> Result<Vec<Step>> {
    let policy = match args.cascade {
        Cascade::Background => "Background",
        Cascade::Foreground => "Foreground",
        Cascade::Orphan => "Orphan",
    };
    let grace = args.grace_period.filter(|seconds| *seconds >= 0);
    ensure!(
        !args.force || grace.unwrap_or(0) == 0,
        "--force takes no --grace-period but 0"
    );
    // Only --force removes a pod at once.
    let grace = if args.force {
        Some(0)
    } else {
        grace.map(|seconds| seconds.max(1))
    };
    let options = json!({"propagationPolicy": policy, "gracePeriodSeconds": grace});

    let remote = context.remote;
    let targets = targets::find(&args.targets, context, args.ignore_not_found).await?;
    let dry_runs = stream::iter(targets).map(|target| async move {
        let answer = remote
            .dry_run(&target.kind, &target.key(), DryRun::Delete(policy))
            .await;
        (target, answer)
    });
    let answers: Vec<_> = dry_runs.buffered(CONCURRENCY).collect().await;
    let mut steps = Vec::new();
    for (target, answer) in answers {
        if !targets::may_proceed(&target, answer, forecast) {
            continue;
        }
        if target.kind == DEFINITION {
            steps.extend(instances(&target, remote).await?);
        }
        let why = "the command deletes it".into();
        steps.push(Step::Delete {
            target,
            options: options.clone(),
            why,
        });
    }
    Ok(steps)
}

/// The server deletes the objects of a definition before the definition.
async fn instances(definition: &Item, remote: &Remote) -> Result<Vec<Step>> {
    let mut resources = remote.catalog.preferred();
    let Some(resource) = resources.find(|it| it.kind.to_string() == definition.name()) else {
        return Ok(Vec::new());
    };
    let step = |target| Step::Delete {
        target,
        options: json!({}),
        why: format!("its {} is deleted", definition.id()),
    };
    let all = remote.list(&resource.kind, &Listing::default()).await?;
    Ok(all.into_iter().map(step).collect())
}
