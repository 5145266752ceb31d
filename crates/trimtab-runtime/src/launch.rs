use std::{io::Write, process::ExitCode};

use crate::{
    Config, Failure, Manager, logging, manager::Options, serve::limit::raise_descriptor_limit,
    stderr::BackgroundStderr,
};

/// All of a small operator's `main`: starts Tokio, logs to standard error, finds the cluster as
/// [`Config::infer`] does, lets `setup` add controllers, and runs them until SIGINT or SIGTERM.
///
/// `RUST_LOG` takes a level or a list such as `info,trimtab_runtime=debug`. A failure is printed
/// and exits with 1. It reads no arguments; `flags::Flags::launch` has the standard ones.
pub fn launch(
    options: Options,
    setup: impl FnOnce(&mut Manager) -> Result<(), Failure>,
) -> ExitCode {
    let start = async {
        logging::log_text(logging::filter_from_environment()?);
        let config = Config::infer().await?;
        config.log_destination();
        let mut manager = Manager::new(config, options)?;
        setup(&mut manager)?;
        Ok(manager)
    };
    run_program(start, print_failure)
}

/// Runs the manager that `start` builds until a signal. A failure is handed to `report`.
pub(crate) fn run_program(
    start: impl Future<Output = Result<Manager, Failure>>,
    report: impl FnOnce(&Failure),
) -> ExitCode {
    let run = || -> Result<(), Failure> {
        raise_descriptor_limit();
        tokio::runtime::Runtime::new()?.block_on(async { Ok(start.await?.run().await?) })
    };
    // The lines about a panic must get out too.
    let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(run));
    if let Ok(Err(failure)) = &result {
        report(failure);
    }
    let _ = BackgroundStderr.flush();
    match result {
        Ok(Ok(())) => ExitCode::SUCCESS,
        Ok(Err(_)) => ExitCode::FAILURE,
        Err(panic) => std::panic::resume_unwind(panic),
    }
}

pub(crate) fn print_failure(failure: &Failure) {
    let _ = BackgroundStderr.write_all(format!("error: {failure}\n").as_bytes());
}
