//! Runs the Website operator, or prints what the API server needs to know of it.
//!
//! ```sh
//! website manifests https://127.0.0.1:9443 ca.crt | kubectl apply -f -
//! website run 127.0.0.1:9443 tls.crt tls.key
//! ```

use std::process::ExitCode;

use serde_json::json;
use trimtab_examples::website::{api, controller, webhooks};
use trimtab_runtime::{
    Failure, launch,
    manifests::to_yaml,
    serve::{Certificate, Server},
    webhook::Endpoint,
};

fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let printed = match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["run", address, chain, key] => {
            return launch(Default::default(), |manager| {
                controller::add_to(manager);
                let server = Server::bind(address)?.tls(Certificate::from_files(chain, key)?)?;
                manager.add("webhooks", server.webhooks(&webhooks::all()));
                Ok(())
            });
        }
        ["manifests", url, authority] => print_manifests(url, authority),
        _ => Err(
            "usage: website run ADDRESS CERTIFICATE KEY | website manifests URL AUTHORITY".into(),
        ),
    };
    match printed {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => {
            eprintln!("{failure}");
            ExitCode::FAILURE
        }
    }
}

fn print_manifests(url: &str, authority: &str) -> Result<(), Failure> {
    let webhooks = webhooks::all();
    let endpoint = Endpoint::url(url).ca_bundle(&std::fs::read(authority)?);
    let mut items = vec![json!(webhooks.with_conversion(api::crd(), &endpoint))];
    items.extend(webhooks.configurations("website", &endpoint));
    print!("{}", to_yaml(&items)?);
    Ok(())
}
