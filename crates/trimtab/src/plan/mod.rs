//! `trimtab plan`: what the manager would do to a cluster now.

mod report;
mod shadow;

use std::{process::ExitCode, time::Duration};

use anyhow::{Result, bail};
use trimtab_controllers::registry::Selection;
use trimtab_runtime::{
    Config, Manager,
    client::RateLimit,
    internal::{ManagerExt, Preview},
};

use self::{report::Report, shadow::Shadow};
use crate::{
    flags::{Flag, FlagType, Settings},
    manager, release,
    text::print,
};

pub(crate) use self::report::PlannedWrite;

pub const USAGE: &str = "\
Print the writes that trimtab would make now, each with its reason, and send none.

Usage: trimtab plan [FLAGS]

It takes the manager's flags, so give it the command line that the manager is to have.
Exit status: 0 nothing to do, 2 writes pending, 3 something could not be evaluated or is not \
supported, 1 error.
";

pub const FLAGS: &[Flag] = &[
    Flag::new("output", FlagType::Text, "text", "text or json").short('o'),
    Flag::new(
        "watch",
        FlagType::Bool,
        "false",
        "Shadow a running manager until Ctrl-C, and report the writes it leaves undone",
    ),
    Flag::new(
        "settle",
        FlagType::Duration,
        "30s",
        "With --watch, how long that manager gets to make a write",
    ),
];

#[derive(Clone, Copy, PartialEq)]
enum Output {
    Text,
    Json,
}

pub async fn run(settings: &Settings) -> Result<ExitCode> {
    let values = &settings.values;
    let output = match values.text("output") {
        "text" => Output::Text,
        "json" => Output::Json,
        other => bail!("--output: {other:?} is not text or json"),
    };
    if values.is_given("settle") && !values.bool("watch") {
        bail!("--settle needs --watch");
    }
    let settle = values.duration("settle")?;
    let selection = Selection::parse(&settings.controllers)?;
    let mut preview = preview(settings, &selection).await?;
    if values.bool("watch") {
        return Ok(watch(preview, settle, output).await?.exit_code());
    }
    let report = Report::new(&preview.plan().await);
    match output {
        Output::Text => print(&format!("{}{}", report.text(), report.summary())),
        Output::Json => print(&serde_json::to_string_pretty(&report)?),
    }
    Ok(report.exit_code())
}

async fn preview(settings: &Settings, selection: &Selection) -> Result<Preview> {
    let connection = &settings.connection;
    let config = if connection.kubeconfig.is_none() && connection.master.is_none() {
        Config::infer().await?
    } else {
        manager::config(connection).await?
    };
    let mut options = manager::options(settings);
    options.election = None;
    let values = &settings.values;
    if !values.is_given("kube-api-qps") && !values.is_given("kube-api-burst") {
        options.cluster.rate_limit = RateLimit::Adaptive;
    }
    let mut manager = Manager::new(config, options)?;
    let server = release::reach(manager.cluster()).await?;
    for warning in settings.features.warnings_on(server.release) {
        eprintln!("{warning}.");
    }
    let features = settings.features.features_on(server.release);
    selection.install(&mut manager, &settings.options, features, false)?;
    Ok(manager.preview().await?)
}

/// Reports overdue writes until Ctrl-C, and returns those that are still overdue then.
async fn watch(mut preview: Preview, settle: Duration, output: Output) -> Result<Report> {
    let mut shadow = Shadow::new(settle);
    let mut stop = std::pin::pin!(manager::stop_signal()?);
    eprintln!("Watching. A write is reported once it has been wanted for {settle:?}.");
    let pause = (settle / 10).clamp(Duration::from_millis(100), Duration::from_secs(2));
    loop {
        let findings = tokio::select! {
            findings = preview.plan() => findings,
            () = &mut stop => break,
        };
        let news = shadow.advance(Report::new(&findings), std::time::Instant::now());
        match output {
            _ if news.is_empty() => {}
            Output::Text => print(&news.text()),
            Output::Json => print(&serde_json::to_string(&news)?),
        }
        tokio::select! {
            () = tokio::time::sleep(pause) => {}
            () = &mut stop => break,
        }
    }
    eprintln!("{}", shadow.outstanding().summary());
    Ok(shadow.outstanding().clone())
}
