//! The webhook server's flags.

use std::{path::PathBuf, sync::atomic::Ordering};

use clap::{Arg, ArgMatches, parser::ValueSource, value_parser};

use super::{Flags, listener::Listener, values};
use crate::{
    Manager, Result,
    serve::{Certificate, Server},
    webhook::{CertificateRotator, Webhooks},
};

const READINESS_CHECK: &str = "webhooks";

#[derive(Debug, Clone)]
pub(super) struct WebhookFlags {
    pub address: Option<String>,
    /// The certificate's file and the key's.
    files: Option<[PathBuf; 2]>,
    /// Whether the command line asks for a webhook server.
    is_asked_for: bool,
}

pub(super) fn arguments() -> [Arg; 5] {
    let file = |name, default| {
        values::flag(name, "FILE")
            .value_parser(value_parser!(PathBuf))
            .default_value(default)
            .requires("webhook-cert-path")
    };
    [
        values::flag("webhook-bind-address", "ADDRESS")
            .value_parser(values::address)
            .default_value(":9443")
            .help("Where to serve the webhooks; 0 is off"),
        values::flag("webhook-port", "PORT")
            .value_parser(value_parser!(u16))
            .overrides_with("webhook-bind-address")
            .help("Short for --webhook-bind-address=:PORT"),
        values::flag("webhook-cert-path", "FOLDER")
            .value_parser(value_parser!(PathBuf))
            .help("Where the certificate and its key are [default: the operator makes its own]"),
        file("webhook-cert-name", "tls.crt").help("The certificate in that folder"),
        file("webhook-cert-key", "tls.key").help("The key in that folder"),
    ]
    .map(|arg| arg.help_heading("Webhooks"))
}

impl WebhookFlags {
    pub fn read(matches: &ArgMatches) -> Self {
        let address = match matches.get_one::<u16>("webhook-port") {
            Some(port) => Some(format!(":{port}")),
            None => values::address_in(matches, "webhook-bind-address"),
        };
        let file = |flag| {
            let folder = matches.get_one::<PathBuf>("webhook-cert-path")?;
            Some(folder.join(matches.get_one::<PathBuf>(flag)?))
        };
        let files = file("webhook-cert-name").zip(file("webhook-cert-key"));
        let is_given = |flag: &str| matches.value_source(flag) == Some(ValueSource::CommandLine);
        let flags = ["webhook-bind-address", "webhook-port", "webhook-cert-path"];
        Self {
            is_asked_for: address.is_some() && flags.into_iter().any(is_given),
            address,
            files: files.map(Into::into),
        }
    }

    pub fn warn_if_unused(&self, manager: &Manager) {
        let is_served = || {
            let checks = manager.monitor().readiness();
            checks.iter().any(|check| check.name == READINESS_CHECK)
        };
        if self.is_asked_for && !is_served() {
            tracing::warn!("Ignoring the --webhook flags: the program serves no webhooks");
        }
    }
}

impl Flags {
    /// Serves `webhooks` at `--webhook-bind-address`, on every replica. The manager is not ready
    /// before it does.
    ///
    /// The certificate is the one in `--webhook-cert-path`, which is reloaded when it changes.
    /// Without that flag it comes from `rotator`. No port is opened and no file is read until the
    /// manager runs.
    pub fn serve_webhooks(
        &self,
        manager: &mut Manager,
        webhooks: &Webhooks,
        rotator: CertificateRotator,
    ) -> Result<()> {
        let Some(address) = &self.webhooks.address else {
            return Ok(());
        };
        let certificate: Box<dyn Fn() -> Result<Certificate> + Send + Sync> =
            match self.webhooks.files.clone() {
                Some([chain, key]) => Box::new(move || Certificate::from_files(&chain, &key)),
                None => {
                    let rotated = rotator.add_to(manager, webhooks)?;
                    Box::new(move || Ok(rotated.clone()))
                }
            };
        let webhooks = webhooks.clone();
        let routes = move |server: Server| Ok(server.tls(certificate()?)?.webhooks(&webhooks));
        let listener = Listener::new("webhooks", address, routes);
        let is_listening = listener.is_listening.clone();
        manager.add_readiness_check(READINESS_CHECK, move || {
            match is_listening.load(Ordering::Relaxed) {
                true => Ok(()),
                false => Err("the server does not listen yet".into()),
            }
        });
        manager.add("webhooks", listener);
        Ok(())
    }
}
