use std::{io::Write, path::PathBuf, process::ExitCode};

use trimtab::{
    check,
    command::{self, Command},
    explain,
    flags::{self, Parsed},
    logging, manager, new, plan,
    text::{print, printable_lines},
};
use trimtab_runtime::{
    frugal_runtime,
    internal::{BackgroundStderr, raise_descriptor_limit, with_causes},
};

/// Gets the last log lines out, even after a panic.
struct FlushOnExit;

impl Drop for FlushOnExit {
    fn drop(&mut self) {
        let _ = BackgroundStderr.flush();
    }
}

fn main() -> ExitCode {
    let _flush = FlushOnExit;
    raise_descriptor_limit();
    run().unwrap_or_else(|error| {
        // An error may quote the server.
        let message = format!("trimtab: {}", with_causes(error.as_ref()));
        let lines: Vec<_> = message.lines().map(String::from).collect();
        let _ = BackgroundStderr.write_all(printable_lines(&lines).as_bytes());
        ExitCode::FAILURE
    })
}

fn run() -> anyhow::Result<ExitCode> {
    let args = std::env::args_os().skip(1).map(|arg| {
        arg.into_string()
            .map_err(|arg| anyhow::anyhow!("{arg:?} is not UTF-8"))
    });
    let args = args.collect::<anyhow::Result<Vec<_>>>()?;
    match args.first().map_or("", String::as_str) {
        "plan" => run_plan(&args[1..]),
        // Nobody who types `kubectl trimtab` means to start a manager.
        first if first != "--version" && is_kubectl_plugin() => subcommand(clap::Parser::parse()),
        first if first.is_empty() || first.starts_with('-') => run_manager(&args),
        _ => subcommand(clap::Parser::parse()),
    }
}

fn is_kubectl_plugin() -> bool {
    let program = std::env::args_os().next().map(PathBuf::from);
    program.is_some_and(|path| path.ends_with("kubectl-trimtab"))
}

fn run_manager(args: &[String]) -> anyhow::Result<ExitCode> {
    match flags::parse(args)? {
        Parsed::Help => print(&command::help()),
        Parsed::Version { raw } => print(&flags::version(raw)),
        Parsed::Run(settings) => {
            logging::init(&settings.logging);
            frugal_runtime()?.block_on(manager::run(*settings))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn run_plan(args: &[String]) -> anyhow::Result<ExitCode> {
    match flags::parse_with(args, plan::FLAGS)? {
        Parsed::Help => print(&format!("{}\n{}", plan::USAGE, flags::help(plan::FLAGS))),
        Parsed::Version { raw } => print(&flags::version(raw)),
        Parsed::Run(settings) => {
            // The report names whatever cannot be read, so logs are only for those who ask.
            if settings.logging.v > 0 {
                logging::init(&settings.logging);
            }
            return frugal_runtime()?.block_on(plan::run(*settings));
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn subcommand(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        #[cfg(feature = "dev")]
        Command::Dev(args) => {
            return tokio::runtime::Runtime::new()?.block_on(trimtab::dev::run(args));
        }
        Command::Check(args) => return frugal_runtime()?.block_on(check::run(args)),
        Command::Explain(args) => return frugal_runtime()?.block_on(explain::run(args)),
        Command::Whatif(args) => return frugal_runtime()?.block_on(trimtab::whatif::run(args)),
        Command::New(args) => new::run(&args)?,
        Command::Image(args) => trimtab::image::run(&args)?,
        Command::Completion { shell } => print(&command::completion(shell)),
        Command::Plan => print(plan::USAGE),
    }
    Ok(ExitCode::SUCCESS)
}
