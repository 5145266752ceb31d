use std::{io::Write, process::ExitCode};

use clap::Parser;
use trimtab::{
    flags::{self, Parsed},
    logging, manager,
};

const USAGE: &str = "\
A drop-in kube-controller-manager.

Usage:
  trimtab [FLAGS]    Run the controllers
  trimtab dev        Try it on a local control plane with simulated nodes
";

/// The subcommands. Without one, the arguments are Go's flags, which clap cannot parse as Go does.
#[derive(Parser)]
#[command(name = "trimtab")]
enum Command {
    #[cfg(feature = "dev")]
    Dev(trimtab::dev::Args),
}

fn main() -> ExitCode {
    run().unwrap_or_else(|error| {
        eprintln!("trimtab: {error:#}");
        ExitCode::FAILURE
    })
}

fn run() -> anyhow::Result<ExitCode> {
    let args =
        std::env::args_os().skip(1).map(|arg| arg.into_string().map_err(|arg| anyhow::anyhow!("{arg:?} is not UTF-8")));
    let args = args.collect::<anyhow::Result<Vec<_>>>()?;
    if args.first().is_some_and(|first| !first.is_empty() && !first.starts_with('-')) {
        match Command::parse() {
            #[cfg(feature = "dev")]
            Command::Dev(args) => return runtime()?.block_on(trimtab::dev::run(args)),
        }
    }
    match flags::parse(&args)? {
        Parsed::Help => print(&format!("{USAGE}\n{}", flags::help(&[]))),
        Parsed::Version { raw } => print(&flags::version(raw)),
        Parsed::Run(settings) => {
            logging::init(&settings.logging);
            runtime()?.block_on(manager::run(&settings))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// A reader that has had enough, as `head` soon has, is no error.
fn print(text: &str) {
    let _ = writeln!(std::io::stdout(), "{}", text.trim_end());
}

fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    // Each thread costs a stack and an allocator arena, and a few keep up with any API server.
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(4);
    tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build()
}
