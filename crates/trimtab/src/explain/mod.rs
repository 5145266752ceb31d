//! `trimtab explain`: what is stuck, why, and what to do next. The judging is in `diagnosis`.

mod groups;
mod journal;
mod planners;
mod report;
mod waiting;

use std::{path::PathBuf, process::ExitCode, time::Duration};

use anyhow::{Result, bail, ensure};
use trimtab_controllers::features::Wanted;
use trimtab_runtime::{Config, api::Selector};

use self::report::Report;
use crate::{
    diagnosis::{self, Code, Scope, Verdict},
    release,
    text::{parse_duration, pretty_json, print, printable_lines, shell_word},
};

const AFTER_HELP: &str = "\
Examples:
  trimtab explain -A                 Everything that is stuck, by root cause
  trimtab explain deploy/web -n shop
  trimtab explain sts db --wait

Exit status: 0 fine, 3 stuck, 4 still moving, 5 could not judge, 1 error, 2 bad usage.";

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
enum Output {
    Text,
    Json,
}

/// Say what is stuck and why, on any cluster, with reads alone
#[derive(Debug, clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// As for kubectl get: deploy/web, deploy web api, or deploy,sts. With none, every kind
    #[arg(value_name = "KIND[/NAME]")]
    words: Vec<String>,
    /// The namespace. The default is that of the kubeconfig's context
    #[arg(short, long)]
    namespace: Option<String>,
    /// Look in every namespace, and at the nodes and the control plane
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Only objects with these labels, such as app=web
    #[arg(short = 'l', long)]
    selector: Option<String>,
    /// The format
    #[arg(short, long, value_enum, default_value = "text")]
    output: Output,
    /// Wait until nothing is moving any more, or something is stuck
    #[arg(long)]
    wait: bool,
    /// How long to wait, such as 5m. The default, 0, is no limit
    #[arg(long, value_name = "DURATION", requires = "wait", value_parser = parse_duration)]
    timeout: Option<Duration>,
    /// Count any wait as stuck once it has lasted this long. By default each has its own limit
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    stuck_after: Option<Duration>,
    /// The kubeconfig. The default is found as kubectl finds it
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long)]
    context: Option<String>,
    #[command(flatten)]
    journal: journal::Args,
}

impl Args {
    /// Without the namespace, whose default is in the kubeconfig.
    fn scope(&self) -> Result<Scope> {
        let targets = crate::targets::parse(&self.words)?;
        let names = targets.iter().filter(|it| it.name.is_some()).count();
        ensure!(
            names == 0 || self.selector.is_none(),
            "give either names or -l, and not both"
        );
        ensure!(
            names == 1 || !self.journal.is_wanted(),
            "--from needs the name of one object"
        );
        let labels = match &self.selector {
            Some(text) => match text.parse() {
                Ok(labels) => labels,
                Err(error) => bail!("-l {text:?}: {error}"),
            },
            None => Selector::default(),
        };
        Ok(Scope {
            targets,
            labels,
            stuck_after: self.stuck_after,
            ..Scope::default()
        })
    }

    /// The flags that make a suggested command go to the same cluster.
    fn cluster_flags(&self) -> String {
        let mut flags = String::new();
        if let Some(path) = &self.kubeconfig {
            flags += &format!(" --kubeconfig={}", shell_word(&path.to_string_lossy()));
        }
        if let Some(context) = &self.context {
            flags += &format!(" --context={}", shell_word(context));
        }
        flags
    }
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let mut scope = args.scope()?;
    let config = Config::load(args.kubeconfig.as_deref(), args.context.as_deref()).await?;
    // As with kubectl, -A wins over -n.
    scope.namespace = match args.namespace.as_deref() {
        _ if args.all_namespaces => "",
        None | Some("") => config.namespace(),
        Some(namespace) => namespace,
    }
    .into();
    let cluster = diagnosis::connect(config.clone())?;
    let server = release::ask(&cluster).await?;

    let mut diagnosis = if args.wait {
        let timeout = args.timeout.filter(|timeout| !timeout.is_zero());
        waiting::until_settled(&cluster, &scope, timeout).await?
    } else {
        diagnosis::diagnose(&cluster, &scope).await?
    };
    let is_absent = |cause: &&diagnosis::Cause| cause.code == Code::NotFound;
    let causes = diagnosis.findings.iter().flat_map(|it| it.causes.first());
    let absent: Vec<_> = causes.filter(is_absent).map(ToString::to_string).collect();
    // The journal may tell what became of an object.
    let is_error = !absent.is_empty() && !args.journal.is_wanted();
    if is_error && absent.len() == diagnosis.findings.len() {
        bail!(absent.join(", and "));
    }

    let features = Wanted::default().features_on(server.release);
    planners::add_waits(&cluster, features, &scope, &mut diagnosis).await;
    let flags = args.cluster_flags();
    for cause in diagnosis.findings.iter_mut().flat_map(|it| &mut it.causes) {
        if !cause.command.is_empty() {
            cause.command += &flags;
        }
    }
    let mut report = Report::new(&diagnosis, &scope);
    if args.output == Output::Text {
        print(&printable_lines(&report.lines()));
    }
    if let Some(finding) = diagnosis.findings.first() {
        report.journal = args.journal.fetch(config, &finding.object.key()).await?;
    }
    match (args.output, &report.journal) {
        (Output::Json, _) => print(&pretty_json(&report)?),
        (Output::Text, Some(entries)) => print(&printable_lines(&journal::lines(entries))),
        (Output::Text, None) => {}
    }
    Ok(ExitCode::from(match diagnosis.verdict {
        _ if is_error => 1,
        Verdict::Fine => 0,
        Verdict::Stuck => 3,
        Verdict::Moving => 4,
        Verdict::Unknown => 5,
    }))
}
