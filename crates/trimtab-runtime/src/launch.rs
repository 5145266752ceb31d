use std::{io::Write, process::ExitCode};

use crate::{
    Config, Failure, Manager, manager::Options, serve::limit::raise_descriptor_limit,
    stderr::BackgroundStderr,
};

/// All of a small operator's `main`: starts Tokio, logs to standard error, finds the cluster as
/// [`Config::infer`] does, lets `setup` add controllers, and runs them until SIGINT or SIGTERM.
///
/// `RUST_LOG` takes a level or a list such as `info,trimtab_runtime=debug`. A failure is printed
/// and exits with 1.
pub fn launch(
    options: Options,
    setup: impl FnOnce(&mut Manager) -> Result<(), Failure>,
) -> ExitCode {
    let run = || -> Result<(), Failure> {
        init_logging()?;
        raise_descriptor_limit();
        tokio::runtime::Runtime::new()?.block_on(async {
            let mut manager = Manager::new(Config::infer().await?, options)?;
            setup(&mut manager)?;
            Ok(manager.run().await?)
        })
    };
    // The lines about a panic must get out too.
    let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(run));
    if let Ok(Err(failure)) = &result {
        let _ = BackgroundStderr.write_all(format!("error: {failure}\n").as_bytes());
    }
    let _ = BackgroundStderr.flush();
    match result {
        Ok(Ok(())) => ExitCode::SUCCESS,
        Ok(Err(_)) => ExitCode::FAILURE,
        Err(panic) => std::panic::resume_unwind(panic),
    }
}

fn init_logging() -> Result<(), Failure> {
    use tracing_subscriber::{filter::Targets, prelude::*};
    let wanted = std::env::var("RUST_LOG").unwrap_or_else(|_| "info".into());
    let filter: Targets = wanted
        .parse()
        .map_err(|error| format!("RUST_LOG={wanted:?}: {error}"))?;
    // It fails only if the program has installed a subscriber of its own, which then stays.
    let lines = tracing_subscriber::fmt::layer().with_writer(|| BackgroundStderr);
    let _ = tracing_subscriber::registry()
        .with(lines)
        .with(filter)
        .try_init();
    Ok(())
}
