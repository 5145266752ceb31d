//! The flags as clap sees them. They are built by hand, so that no operator has to compile clap's
//! derive macro.

use std::path::PathBuf;

use clap::{
    Arg, ArgAction, ArgMatches, Args, Command, CommandFactory, FromArgMatches, Parser,
    builder::BoolishValueParser, value_parser,
};

use super::{Flags, values};

impl Args for Flags {
    fn augment_args(command: Command) -> Command {
        let command = command.args(cluster()).args(election()).args(serving());
        #[cfg(feature = "webhooks")]
        let command = command.args(super::webhooks::arguments());
        command.args(logging())
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Flags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let namespaces = matches.get_many("namespaces").into_iter().flatten();
        Ok(Self {
            kubeconfig: matches.get_one("kubeconfig").cloned(),
            context: matches.get_one("context").cloned(),
            namespaces: namespaces.cloned().collect(),
            leader_elect: matches.get_one("leader-elect").copied(),
            lease_name: matches.get_one("leader-election-id").cloned(),
            lease_namespace: matches.get_one("leader-election-namespace").cloned(),
            probe_address: values::address_in(matches, "health-probe-bind-address"),
            metrics_address: values::address_in(matches, "metrics-bind-address"),
            #[cfg(feature = "webhooks")]
            webhooks: super::webhooks::WebhookFlags::read(matches),
            log_format: matches.get_one("log-format").copied(),
            log_level: matches.get_one("log-level").cloned(),
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

impl CommandFactory for Flags {
    fn command() -> Command {
        Self::augment_args(Command::new("operator"))
    }

    fn command_for_update() -> Command {
        Self::command()
    }
}

impl Parser for Flags {}

fn cluster() -> [Arg; 3] {
    [
        values::flag("kubeconfig", "FILE")
            .value_parser(value_parser!(PathBuf))
            .help("[default: $KUBECONFIG, ~/.kube/config, or the pod's service account]"),
        values::flag("context", "NAME")
            .help("A context of the kubeconfig [default: its current one]"),
        Arg::new("namespaces")
            .long("namespaces")
            .visible_alias("namespace")
            .value_name("NAME,...")
            .action(ArgAction::Append)
            .value_delimiter(',')
            .value_parser(values::namespace)
            .help("Watch only these namespaces"),
    ]
    .map(|arg| arg.help_heading("Cluster"))
}

fn election() -> [Arg; 3] {
    [
        values::flag("leader-elect", "BOOL")
            .num_args(0..=1)
            .require_equals(true)
            .default_missing_value("true")
            .value_parser(BoolishValueParser::new())
            .hide_possible_values(true)
            .help("Reconcile only while holding a Lease. More than one replica needs this"),
        values::flag("leader-election-id", "NAME")
            .value_parser(values::lease_name)
            .help("The Lease's name [default: the program's]"),
        values::flag("leader-election-namespace", "NAME")
            .value_parser(values::namespace)
            .help("The Lease's namespace [default: the pod's, or the context's]"),
    ]
    .map(|arg| arg.help_heading("Leader election"))
}

fn serving() -> [Arg; 2] {
    [
        values::flag("health-probe-bind-address", "ADDRESS")
            .default_value(":8081")
            .help("Where to serve /healthz, /livez and /readyz; 0 is off"),
        values::flag("metrics-bind-address", "ADDRESS")
            .default_value("0")
            .help("Where to serve /metrics, over plain HTTP and to anybody; 0 is off"),
    ]
    .map(|arg| arg.value_parser(values::address).help_heading("Serving"))
}

fn logging() -> [Arg; 2] {
    [
        values::flag("log-format", "FORMAT")
            .visible_alias("zap-encoder")
            .value_parser(values::log_format)
            .help("text or json [default: text]"),
        values::flag("log-level", "LEVEL")
            .visible_alias("zap-log-level")
            .value_parser(values::log_level)
            .help("A level, or a list such as warn,my_crate=debug [default: $RUST_LOG, or info]"),
    ]
    .map(|arg| arg.help_heading("Logging"))
}
