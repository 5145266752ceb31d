//! `scale`.

use anyhow::{Result, ensure};
use trimtab_runtime::internal::DryRun;

use super::{Context, Step, targets};
use crate::whatif::{args::Scale, forecast::Forecast};

pub async fn steps(
    args: &Scale,
    context: &Context<'_>,
    forecast: &mut Forecast,
) -> Result<Vec<Step>> {
    let remote = context.remote;
    let targets = targets::find(&args.targets, context, false).await?;
    ensure!(!targets.is_empty(), "there is no such object to scale");
    let mut steps = Vec::new();
    for old in targets {
        let resource = remote
            .catalog
            .by_reference(old.kind.api_version(), old.kind.name());
        let has_scale = resource.is_some_and(|it| it.subresource("scale").is_some());
        ensure!(has_scale, "{} cannot be scaled", old.id());
        if old.json["spec"]["replicas"] == args.replicas {
            continue;
        }
        let answer = remote
            .dry_run(&old.kind, &old.key(), DryRun::Scale(args.replicas))
            .await;
        if targets::may_proceed(&old, answer, forecast) {
            let mut new = old.clone();
            new.json["spec"]["replicas"] = args.replicas.into();
            steps.push(Step::Put {
                old: Some(old),
                new,
                is_checked: false,
            });
        }
    }
    Ok(steps)
}
