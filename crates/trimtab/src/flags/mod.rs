//! kube-controller-manager's command line: read as upstream reads it, checked, and turned into
//! [`Settings`].

mod controllers;
mod flag;
mod gates;
mod help;
#[cfg(test)]
mod leniency_tests;
mod metrics;
mod other_gates;
mod parser;
mod serving;
mod settings;
mod switched_off;
mod table;
#[cfg(test)]
mod tests;
mod values;

pub use flag::{Flag, FlagType, Support};
pub use help::{help, version};
pub use metrics::Metrics;
pub use serving::{
    Authentication, Authorization, RequestHeader, Serving, SniCertificate, TlsVersion,
};
pub use settings::{Connection, LeaderElection, LogFormat, Logging, Settings};
pub use values::Values;

/// What a command line asks for.
#[derive(Debug)]
pub enum Parsed {
    /// Print [`help()`].
    Help,
    /// Print [`version`].
    Version {
        /// Whether it was `--version=raw`.
        raw: bool,
    },
    /// Run the manager.
    Run(Box<Settings>),
}

/// Why a command line was refused. The message is one line, fit for the user.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FlagError {
    /// No flag has this name.
    #[error("unknown flag {given:?}; {}", hint(*suggestion))]
    Unknown {
        /// The flag as it was written, without its value.
        given: String,
        /// A flag with a similar name.
        suggestion: Option<&'static str>,
    },
    /// A word that is neither a flag nor a flag's value.
    #[error("unexpected argument {0:?}; a boolean flag takes its value as --flag=false")]
    Argument(String),
    /// A value that is missing, malformed, out of range or at odds with another.
    #[error("--{flag}: {problem}")]
    Invalid {
        /// The flag's name.
        flag: String,
        /// What is wrong.
        problem: String,
    },
    /// Something that upstream does and trimtab does not.
    #[error("--{flag} asks for something that trimtab lacks: {reason}")]
    Unsupported {
        /// The flag's name.
        flag: &'static str,
        /// What is missing.
        reason: String,
    },
}

fn hint(suggestion: Option<&str>) -> String {
    match suggestion {
        Some(name) => format!("did you mean --{name}?"),
        None => "see --help".into(),
    }
}

fn invalid(flag: &str, problem: impl Into<String>) -> FlagError {
    FlagError::Invalid {
        flag: flag.to_owned(),
        problem: problem.into(),
    }
}

fn require(holds: bool, flag: &str, problem: &str) -> Result<(), FlagError> {
    if holds {
        Ok(())
    } else {
        Err(invalid(flag, problem))
    }
}

/// All of the manager's flags, in the order of `--help`.
pub fn all() -> impl Iterator<Item = &'static Flag> {
    table::SECTIONS.iter().flat_map(|(_, flags)| *flags)
}

/// Reads the arguments that follow the program's name. It touches no file.
pub fn parse(args: &[String]) -> Result<Parsed, FlagError> {
    parse_with(args, &[])
}

/// Like [`parse`], for a subcommand with flags of its own. Read those from [`Settings::values`].
pub fn parse_with(args: &[String], extra: &[Flag]) -> Result<Parsed, FlagError> {
    let flags: Vec<Flag> = extra.iter().copied().chain(all().copied()).collect();
    let (values, arguments) = parser::read(args, &flags)?;
    if values.bool("help") {
        return Ok(Parsed::Help);
    }
    // Upstream lets empty arguments pass, and templated manifests produce them.
    if let Some(argument) = arguments.into_iter().find(|argument| !argument.is_empty()) {
        return Err(FlagError::Argument(argument.to_owned()));
    }
    match values.text("version") {
        mode @ ("true" | "raw") => Ok(Parsed::Version { raw: mode == "raw" }),
        _ => Settings::new(values).map(|settings| Parsed::Run(Box::new(settings))),
    }
}

/// The settings of a valid command line.
#[cfg(test)]
pub(crate) fn settings_of(line: &str) -> Settings {
    let words: Vec<_> = line.split_whitespace().map(str::to_owned).collect();
    match parse(&words) {
        Ok(Parsed::Run(settings)) => *settings,
        other => panic!("{line}: {other:?}"),
    }
}
