use std::process::ExitCode;

use crate::{Config, Failure, Manager, manager::Options};

/// All of a small operator's `main`: starts Tokio, logs to standard error, finds the cluster as [`Config::infer`]
/// does, lets `setup` add controllers, and runs them until SIGINT or SIGTERM.
///
/// `RUST_LOG` takes a level or a list such as `info,trimtab_runtime=debug`. A failure is printed and exits with 1.
pub fn launch(options: Options, setup: impl FnOnce(&mut Manager) -> Result<(), Failure>) -> ExitCode {
    let run = || -> Result<(), Failure> {
        init_logging()?;
        tokio::runtime::Runtime::new()?.block_on(async {
            let mut manager = Manager::new(Config::infer().await?, options)?;
            setup(&mut manager)?;
            Ok(manager.run().await?)
        })
    };
    run().map_or_else(
        |failure| {
            eprintln!("error: {failure}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn init_logging() -> Result<(), Failure> {
    use tracing_subscriber::{filter::Targets, prelude::*};
    let wanted = std::env::var("RUST_LOG").unwrap_or_else(|_| "info".into());
    let filter: Targets = wanted.parse().map_err(|error| format!("RUST_LOG={wanted:?}: {error}"))?;
    // It fails only if the program has installed a subscriber of its own, which then stays.
    let _ = tracing_subscriber::registry()
        .with(tracing_subscriber::fmt::layer().with_writer(std::io::stderr))
        .with(filter)
        .try_init();
    Ok(())
}
