//! `trimtab plan`: what the manager would do to a cluster now.

mod refusals;
mod report;
mod shadow;

use std::{process::ExitCode, time::Duration};

use anyhow::{Result, bail};
use trimtab_controllers::features::Release;
use trimtab_runtime::{
    Client, Config, Manager,
    client::RateLimit,
    internal::{ManagerExt, Preview},
    manager::Options,
};

use self::shadow::Shadow;
use crate::{
    flags::{Flag, FlagType, Settings},
    manager, migration, release,
    text::{escaped, pretty_json, print},
};

pub(crate) use self::report::{PlannedWrite, Report};

pub const USAGE: &str = "\
Print the writes that trimtab would make now, each with its reason, and send none.

Usage: trimtab plan [FLAGS]

It takes the manager's flags, so give it the command line that the manager is to have.
Exit status: 0 nothing to do, 2 writes pending, 3 something could not be evaluated or is not \
supported, 1 error. A note changes no status.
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

pub async fn run(mut settings: Settings) -> Result<ExitCode> {
    migration::join(&mut settings)?;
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
    let mut planning = connect(&settings).await?;
    if values.bool("watch") {
        return Ok(watch(planning, settle, output).await?.exit_code());
    }
    let report = planning.report().await;
    match output {
        Output::Text => print(&format!("{}{}", report.text(), report.summary())),
        Output::Json => print(&pretty_json(&report)?),
    }
    Ok(report.exit_code())
}

/// The manager's options, for one that only reads.
pub(crate) fn options(settings: &Settings) -> Options {
    let mut options = manager::options(settings);
    options.election = None;
    let values = &settings.values;
    if !values.is_given("kube-api-qps") && !values.is_given("kube-api-burst") {
        options.cluster.rate_limit = RateLimit::Adaptive;
    }
    options
}

async fn connect(settings: &Settings) -> Result<Planning> {
    let connection = &settings.connection;
    let config = if connection.kubeconfig.is_none() && connection.master.is_none() {
        Config::infer().await?
    } else {
        manager::config(connection).await?
    };
    let manager = Manager::new(config, options(settings))?;
    let server = release::ask(manager.cluster()).await?;
    for warning in settings.features.warnings_on(server.release) {
        eprintln!("{warning}.");
    }
    for (name, reason) in &settings.selection.lacking {
        eprintln!("trimtab has no {name}: {reason}.");
    }
    Planning::start(manager, settings, server.release).await
}

/// The controllers of a command line, ready to be asked what they would do.
pub(crate) struct Planning {
    preview: Preview,
    client: Client,
}

impl Planning {
    pub async fn start(mut manager: Manager, settings: &Settings, server: Release) -> Result<Self> {
        release::refuse_lacking_gates(&settings.features, server)?;
        let features = settings.features.features_on(server);
        let selection = &settings.selection;
        if selection.working(&settings.options, &features).is_empty() {
            bail!(manager::NOTHING_SELECTED);
        }
        selection.install(&mut manager, &settings.options, features, false)?;
        Ok(Self {
            client: manager.cluster().client("plan"),
            preview: manager.preview().await?,
        })
    }

    pub async fn report(&mut self) -> Report {
        let mut report = Report::new(&self.preview.plan().await);
        refusals::set_aside(&mut report, &self.client).await;
        report
    }
}

/// Reports overdue writes until Ctrl-C, and returns those that are still overdue then.
async fn watch(mut planning: Planning, settle: Duration, output: Output) -> Result<Report> {
    let mut shadow = Shadow::new(settle);
    let mut stop = std::pin::pin!(manager::stop_signal()?);
    eprintln!("Watching. A write is reported once it has been wanted for {settle:?}.");
    let pause = (settle / 10).clamp(Duration::from_millis(100), Duration::from_secs(2));
    loop {
        let findings = tokio::select! {
            findings = planning.preview.plan() => findings,
            () = &mut stop => break,
        };
        let mut news = shadow.advance(Report::new(&findings), std::time::Instant::now());
        refusals::set_aside(&mut news, &planning.client).await;
        match output {
            _ if news == Report::default() => {}
            Output::Text => print(&news.text()),
            Output::Json => print(&escaped(&serde_json::to_string(&news)?)),
        }
        tokio::select! {
            () = tokio::time::sleep(pause) => {}
            () = &mut stop => break,
        }
    }
    let mut outstanding = shadow.outstanding().clone();
    refusals::set_aside(&mut outstanding, &planning.client).await;
    eprintln!("{}", outstanding.summary());
    Ok(outstanding)
}
