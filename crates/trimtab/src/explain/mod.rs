//! `trimtab explain`: why an object is not where it should be.

mod explanation;
mod journal;
mod planners;
mod state;

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Context, Result, bail};
use trimtab_controllers::features::Wanted;
use trimtab_runtime::{Cluster, Config, Key, client::RateLimit, cluster};

use self::{explanation::Explanation, planners::Planners};
use crate::{
    release,
    text::{print, printable_lines},
};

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
    let (kind, name) = args.object.split_once('/').unwrap_or_default();
    if kind.is_empty() || name.is_empty() {
        bail!("{:?} is not KIND/NAME, such as deploy/web", args.object);
    }
    let config = Config::load(args.kubeconfig.as_deref(), args.context.as_deref()).await?;
    let mut options = cluster::Options::default();
    options.rate_limit = RateLimit::Adaptive;
    let cluster = Cluster::new(config.clone(), options)?;
    let server = release::ask(&cluster).await?;
    let kind = cluster.discovery().resolve(kind).await?.kind;
    let namespace = match args.namespace.as_deref() {
        _ if !kind.is_namespaced() => "",
        None | Some("") => config.namespace(),
        Some(namespace) => namespace,
    };
    let key = Key::new(namespace, name);

    let features = Wanted::default().features_on(server.release);
    let planners = Planners::new(config.clone(), features);
    let mut explanation = Explanation::new(cluster.client("explain"), planners);
    let exists = explanation
        .add(&kind, &key, 0)
        .await
        .with_context(|| format!("cannot read {} {key}", kind.name()))?;
    if !exists && !args.journal.is_wanted() {
        bail!("{} {key} does not exist", kind.name());
    }
    print(&printable_lines(explanation.lines()));
    if let Some(lines) = args.journal.fetch(config, &key).await? {
        print(&printable_lines(&lines));
    }
    Ok(ExitCode::SUCCESS)
}
