//! An operator's standard flags, under Kubebuilder's names. They need the cargo feature `flags`.
//!
//! ```no_run
//! use trimtab_runtime::{clap::Parser, flags::Flags};
//!
//! fn main() -> std::process::ExitCode {
//!     Flags::parse().launch(Default::default(), |manager| {
//!         // Add the controllers here.
//!         Ok(())
//!     })
//! }
//! ```
//!
//! [`Flags`] is a [`clap::Args`], so a program with flags or subcommands of its own flattens it
//! into them.

mod arguments;
mod listener;
mod pod;
#[cfg(test)]
mod tests;
mod values;
#[cfg(feature = "webhooks")]
mod webhooks;

use std::{path::PathBuf, process::ExitCode};

use tracing_subscriber::filter::Targets;
use trimtab_api::Key;

pub(crate) use self::values::is_name;
use self::{listener::Listener, values::LogFormat};
use crate::{
    Config, Error, Failure, Manager, Result,
    cluster::program_name,
    election::Election,
    launch::{print_failure, run_program},
    logging,
    manager::Options,
    serve::Server,
    stderr::BackgroundStderr,
};

/// The flags that every operator has. `--help` lists them, with their defaults.
#[derive(Debug, Clone)]
pub struct Flags {
    kubeconfig: Option<PathBuf>,
    context: Option<String>,
    namespaces: Vec<String>,
    /// Without the flag, the program's [`Options`] decide.
    leader_elect: Option<bool>,
    lease_name: Option<String>,
    lease_namespace: Option<String>,
    /// `None` is off, as for each address.
    probe_address: Option<String>,
    metrics_address: Option<String>,
    #[cfg(feature = "webhooks")]
    webhooks: webhooks::WebhookFlags,
    log_format: Option<LogFormat>,
    log_level: Option<Targets>,
}

impl Flags {
    /// All of an operator's `main`, as [`launch`](crate::launch) is, but with the cluster, the logs
    /// and the [`manager`](Self::manager) that the flags ask for.
    pub fn launch(
        &self,
        options: Options,
        setup: impl FnOnce(&mut Manager) -> Result<(), Failure>,
    ) -> ExitCode {
        let start = async {
            self.start_logging()?;
            let config = Config::load(self.kubeconfig.as_deref(), self.context.as_deref()).await?;
            config.log_destination();
            let mut manager = self.manager(config, options)?;
            setup(&mut manager)?;
            #[cfg(feature = "webhooks")]
            self.webhooks.warn_if_unused(&manager);
            Ok(manager)
        };
        run_program(start, |failure| self.report(failure))
    }

    /// A manager with the flags' election, namespaces, probes and metrics. What no flag speaks of
    /// is as in `options`.
    ///
    /// It opens no connection and no port until it runs.
    pub fn manager(&self, config: Config, options: Options) -> Result<Manager> {
        let options = self.apply(options, config.namespace())?;
        let mut manager = Manager::new(config, options)?;
        self.add_servers(&mut manager);
        Ok(manager)
    }

    /// The [`manager`](Self::manager) that these flags give in a pod in `namespace`, but
    /// [without a cluster](Manager::offline). The program's own set-up can be run on it, to print
    /// its manifests.
    pub fn offline(&self, options: Options, namespace: &str) -> Result<Manager> {
        Manager::offline(self.apply(options, namespace)?)
    }

    /// The values of `--namespaces`. None means that all are watched.
    pub fn namespaces(&self) -> &[String] {
        &self.namespaces
    }

    fn apply(&self, mut options: Options, own_namespace: &str) -> Result<Options> {
        options.election = self.election(options.election, own_namespace)?;
        if !self.namespaces.is_empty() {
            options.cluster.cache = options.cluster.cache.in_namespaces(&self.namespaces);
        }
        Ok(options)
    }

    fn election(&self, preset: Option<Election>, own_namespace: &str) -> Result<Option<Election>> {
        let names_a_lease = self.lease_name.is_some() || self.lease_namespace.is_some();
        let mut election = match (self.leader_elect, preset) {
            (Some(false), _) => return Ok(None),
            (_, Some(preset)) => preset,
            (Some(true), None) => Election::new(Key::new(own_namespace, default_lease_name())),
            (None, None) if names_a_lease => {
                return Err(Error::Config(
                    "--leader-election-id and --leader-election-namespace need --leader-elect"
                        .into(),
                ));
            }
            (None, None) => return Ok(None),
        };
        if let Some(name) = &self.lease_name {
            election.lease.name = name.as_str().into();
        }
        if let Some(namespace) = &self.lease_namespace {
            election.lease.namespace = namespace.as_str().into();
        }
        Ok(Some(election))
    }

    fn add_servers(&self, manager: &mut Manager) {
        let share_a_port = self.probe_address == self.metrics_address;
        if let Some(address) = &self.probe_address {
            let monitor = manager.monitor();
            let listener = Listener::new("probes", address, move |server| {
                let server = server.health(&monitor);
                Ok(match share_a_port {
                    true => server.metrics(&monitor),
                    false => server,
                })
            });
            manager.add("--health-probe-bind-address", listener);
        }
        if let Some(address) = self.metrics_address.as_ref().filter(|_| !share_a_port) {
            let monitor = manager.monitor();
            let routes = move |server: Server| Ok(server.metrics(&monitor));
            let listener = Listener::new("metrics", address, routes);
            manager.add("--metrics-bind-address", listener);
        }
    }

    fn start_logging(&self) -> Result<(), String> {
        let filter = match &self.log_level {
            Some(filter) => filter.clone(),
            None => logging::filter_from_environment()?,
        };
        let is_ours = match self.log_format {
            Some(LogFormat::Json) => logging::log_json(filter),
            Some(LogFormat::Text) | None => logging::log_text(filter),
        };
        if is_ours {
            BackgroundStderr::log_panics();
        } else if self.log_format.is_some() || self.log_level.is_some() {
            tracing::warn!("Ignoring --log-format and --log-level: the program has its own logger");
        }
        Ok(())
    }

    /// A reader of JSON logs gets the last line in JSON too.
    fn report(&self, failure: &Failure) {
        if self.log_format == Some(LogFormat::Json) && tracing::enabled!(tracing::Level::ERROR) {
            tracing::error!(err = %failure, "Exiting");
        } else {
            print_failure(failure);
        }
    }
}

/// The program's name, in the characters that a Lease's may have.
fn default_lease_name() -> String {
    let name = program_name().to_ascii_lowercase();
    let name = name.replace(|character: char| !character.is_ascii_alphanumeric(), "-");
    name.trim_matches('-').into()
}
