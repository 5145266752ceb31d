//! Keeps a key out of ConfigMaps. It has the standard flags beside its own, and its webhook makes
//! its own certificate.
//!
//! ```sh
//! policy --namespaces=shop --leader-elect --print-manifests | kubectl apply -f -
//! policy --namespaces=shop --leader-elect
//! ```

use std::process::ExitCode;

use clap::Parser;
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;
use trimtab_runtime::{
    Failure, Key, Manager,
    flags::Flags,
    rbac,
    webhook::{Admission, CertificateRotator, Endpoint, FieldError, Settings, Verdict, Webhooks},
};

const NAME: &str = "policy";

/// Keeps a key out of ConfigMaps.
#[derive(Parser)]
struct Arguments {
    /// The key that no ConfigMap may have
    #[arg(long, default_value = "password")]
    forbidden_key: String,
    /// The namespace of the operator's account and Secret
    #[arg(long, default_value = "default")]
    home: String,
    /// Where the API server reaches the webhook
    #[arg(long, default_value = "https://127.0.0.1:9443")]
    url: String,
    /// Print the roles and the webhook's configuration, and exit
    #[arg(long)]
    print_manifests: bool,
    #[command(flatten)]
    standard: Flags,
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    if !arguments.print_manifests {
        let set_up = |manager: &mut Manager| set_up(&arguments, manager);
        return arguments.standard.launch(Default::default(), set_up);
    }
    match print_manifests(&arguments) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => {
            eprintln!("error: {failure}");
            ExitCode::FAILURE
        }
    }
}

fn set_up(arguments: &Arguments, manager: &mut Manager) -> Result<(), Failure> {
    let secret = Key::new(&arguments.home, "policy-certificate");
    let rotator = CertificateRotator::new(secret, NAME, &Endpoint::url(&arguments.url));
    let flags = &arguments.standard;
    Ok(flags.serve_webhooks(manager, &webhooks(arguments)?, rotator)?)
}

fn webhooks(arguments: &Arguments) -> Result<Webhooks, Failure> {
    let key = arguments.forbidden_key.clone();
    let validate = move |admission: Admission<ConfigMap>| {
        let has_key = admission
            .object
            .data
            .is_some_and(|it| it.contains_key(&key));
        let error = FieldError::forbidden(format!("data[{key}]"), "it belongs in a Secret");
        std::future::ready(Verdict::from_errors(has_key.then_some(error)))
    };
    let namespaces = match arguments.standard.namespaces() {
        [] => format!("notin (kube-system,{})", arguments.home),
        watched => format!("in ({})", watched.join(",")),
    };
    let selector = format!("kubernetes.io/metadata.name {namespaces}").parse()?;
    let settings = Settings::new().namespace_selector(selector);
    Ok(Webhooks::new().validating(validate).with(settings))
}

fn print_manifests(arguments: &Arguments) -> Result<(), Failure> {
    let home = &arguments.home;
    let mut manager = arguments.standard.offline(Default::default(), home)?;
    set_up(arguments, &mut manager)?;
    let mut items = rbac::roles(&manager.permissions()?, &Key::new(home, NAME));
    items.extend(webhooks(arguments)?.configurations(NAME, &Endpoint::url(&arguments.url)));
    let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
    println!("{list:#}");
    Ok(())
}
