//! The command line, in kubectl's words.

use std::path::PathBuf;

use clap::{ArgAction, ValueEnum};

const EXIT_STATUSES: &str = "Exit status: 0 nothing is lost or stuck, 3 something gets stuck or \
    is refused, 5 something could not be judged, 6 a claim or a volume is deleted (ephemeral \
    ones aside), 1 or 2 error. 6 outranks 3, and 3 outranks 5.";

/// Say what the controllers would do after a change, without making it
#[derive(Debug, clap::Args)]
#[command(after_help = EXIT_STATUSES)]
pub struct Args {
    #[command(subcommand)]
    pub(super) verb: Verb,
    /// The namespace. The default is that of the kubeconfig's context
    #[arg(short, long, global = true)]
    pub(super) namespace: Option<String>,
    /// The kubeconfig. The default is found as kubectl finds it
    #[arg(long, value_name = "FILE", global = true)]
    pub(super) kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, global = true)]
    pub(super) context: Option<String>,
    /// The form of the answer
    #[arg(short, long, value_enum, default_value_t = Output::Text, global = true)]
    pub(super) output: Output,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
pub enum Output {
    Text,
    Json,
}

#[derive(Debug, clap::Subcommand)]
pub enum Verb {
    /// If these manifests were applied
    Apply(Apply),
    /// If these objects were deleted
    Delete(Delete),
    /// If these workloads were scaled
    Scale(Scale),
    /// If these nodes were drained
    Drain(Drain),
    /// If these nodes went silent, and did not come back
    Lose(Nodes),
}

#[derive(Debug, clap::Args)]
pub struct Files {
    /// A manifest, a folder of them, or - for standard input
    #[arg(short, long, value_name = "FILE")]
    pub filename: Vec<PathBuf>,
    /// Also read the folders within a folder
    #[arg(short = 'R', long, requires = "filename")]
    pub recursive: bool,
}

#[derive(Debug, clap::Args)]
#[command(mut_arg("filename", |arg| arg.required(true)))]
pub struct Apply {
    #[command(flatten)]
    pub files: Files,
    /// Only the manifests with these labels
    #[arg(short = 'l', long)]
    pub selector: Option<String>,
    /// Let the server merge, by who manages each field
    #[arg(long)]
    pub server_side: bool,
    /// Take fields from their other managers
    #[arg(long, requires = "server_side")]
    pub force_conflicts: bool,
    /// The field manager, in place of kubectl
    #[arg(long, value_name = "NAME", requires = "server_side")]
    pub field_manager: Option<String>,
}

#[derive(Debug, clap::Args)]
pub struct Targets {
    /// Such as sts/db, sts db, or deploy,svc with -l
    #[arg(
        value_name = "KIND[/NAME] [NAME]",
        required_unless_present = "filename"
    )]
    #[arg(conflicts_with = "filename")]
    pub words: Vec<String>,
    #[command(flatten)]
    pub files: Files,
    /// Those with these labels
    #[arg(short = 'l', long)]
    pub selector: Option<String>,
    /// All of the kind
    #[arg(long, conflicts_with_all = ["selector", "filename"])]
    pub all: bool,
    /// With -l or --all: in every namespace
    #[arg(short = 'A', long, conflicts_with = "filename")]
    pub all_namespaces: bool,
}

#[derive(Debug, clap::Args)]
pub struct Delete {
    #[command(flatten)]
    pub targets: Targets,
    /// What becomes of their dependents
    #[arg(long, value_enum, default_value_t = Cascade::Background)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "background")]
    pub cascade: Cascade,
    /// Pass over an object that does not exist
    #[arg(long)]
    pub ignore_not_found: bool,
    /// The seconds that a pod gets to stop
    #[arg(long, value_name = "SECONDS", allow_negative_numbers = true)]
    pub grace_period: Option<i64>,
    /// Remove a pod without waiting for its node
    #[arg(long)]
    pub force: bool,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
pub enum Cascade {
    #[value(alias = "true")]
    Background,
    Foreground,
    #[value(alias = "false")]
    Orphan,
}

#[derive(Debug, clap::Args)]
pub struct Scale {
    #[command(flatten)]
    pub targets: Targets,
    /// The new number of pods
    #[arg(long, value_parser = clap::value_parser!(i32).range(0..))]
    pub replicas: i32,
}

#[derive(Debug, clap::Args)]
pub struct Nodes {
    /// Their names
    #[arg(
        value_name = "NODE",
        required_unless_present = "selector",
        conflicts_with = "selector"
    )]
    pub names: Vec<String>,
    /// Those with these labels
    #[arg(short = 'l', long)]
    pub selector: Option<String>,
}

#[derive(Debug, clap::Args)]
pub struct Drain {
    #[command(flatten)]
    pub nodes: Nodes,
    /// Leave the pods of DaemonSets. Unlike with kubectl, that is the default
    #[arg(long, value_name = "BOOL", action = ArgAction::Set)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub ignore_daemonsets: Option<bool>,
    /// Also evict pods that have no controller
    #[arg(long)]
    pub force: bool,
    /// Also evict pods that have an emptyDir volume
    #[arg(long)]
    pub delete_emptydir_data: bool,
    /// Delete the pods, whatever their disruption budgets say
    #[arg(long)]
    pub disable_eviction: bool,
    /// Only the pods with these labels
    #[arg(long, value_name = "SELECTOR")]
    pub pod_selector: Option<String>,
}
