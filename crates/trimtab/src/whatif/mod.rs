//! `trimtab whatif`: what the controllers would do after a change. See docs/whatif.md.
//!
//! `change` reads the command and has the server check it. `copy` reads what it can touch.
//! `simulation` makes it in memory under the real controllers, and `outcome` words the result.

mod args;
mod cautions;
mod change;
mod copy;
mod fields;
mod forecast;
mod kinds;
mod objects;
mod outcome;
mod remote;
mod report;
mod simulation;
mod stranded;

use std::process::ExitCode;

use anyhow::Result;
use trimtab_controllers::features::{Features, Wanted};
use trimtab_runtime::{Cluster, Config, cluster, internal::with_causes};

pub use self::args::Args;
use self::{
    args::{Output, Verb},
    change::Context,
    forecast::Forecast,
    remote::{Remote, Unread},
};
use crate::{
    release,
    text::{pretty_json, print, printable, printable_lines},
};

pub async fn run(args: Args) -> Result<ExitCode> {
    let config = Config::load(args.kubeconfig.as_deref(), args.context.as_deref()).await?;
    let cluster = Cluster::new(config.clone(), cluster::Options::default())?;
    let server = release::reach(&cluster).await?;
    let features = Wanted::default().features_on(server.release);
    let given = args.namespace.as_deref().filter(|it| !it.is_empty());
    let context = Context {
        remote: &Remote::new(&cluster).await?,
        namespace: given.unwrap_or(config.namespace()),
        is_namespace_given: given.is_some(),
    };

    let mut forecast = Forecast::default();
    if let Err(error) = foretell(&args.verb, &context, features, &mut forecast).await {
        match error.downcast_ref::<Unread>().filter(|it| it.is_denied()) {
            Some(unread) => {
                let why = format!("{}, so there is no forecast", unread.cause());
                forecast.not_evaluated.add(unread.id.clone(), why);
            }
            // It may quote a manifest or the server.
            None => anyhow::bail!(printable(&with_causes(error.as_ref()))),
        }
    }
    match args.output {
        Output::Text => print(&printable_lines(&report::lines(&forecast))),
        Output::Json => print(&pretty_json(&forecast)?),
    }
    Ok(forecast.exit_status().into())
}

async fn foretell(
    verb: &Verb,
    context: &Context<'_>,
    features: Features,
    forecast: &mut Forecast,
) -> Result<()> {
    let remote = context.remote;
    let steps = change::steps(verb, context, forecast).await?;
    if steps.is_empty() {
        return Ok(());
    }
    let excerpt = copy::excerpt(remote, &steps).await?;
    let run = simulation::run(remote, excerpt, steps, features).await?;
    outcome::describe(&run, forecast);
    cautions::add(&run.steps, remote, forecast).await;
    stranded::add(&run.steps, remote, forecast).await;
    Ok(())
}
