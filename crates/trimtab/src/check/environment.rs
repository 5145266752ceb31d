//! Gives the check those variables of the pod that decide how the API server is reached.

use std::{
    io::Write,
    process::{Command, ExitCode, Stdio},
    time::Duration,
};

use anyhow::{Context, Result};

use crate::container::Container;

const VARIABLES: [&str; 7] = [
    "DISABLE_HTTP2",
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "no_proxy",
];

pub fn is_the_pods(container: &Container<'_>) -> bool {
    let is_same = |name: &&str| std::env::var(name).ok().as_ref() == container.env.get(*name);
    VARIABLES.iter().all(is_same)
}

/// Runs the check in a new process, since this one cannot safely change its own environment.
pub fn check_within(container: &Container<'_>, settle: Duration) -> Result<ExitCode> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["check", &format!("--settle={}ms", settle.as_millis()), "-"]);
    for name in VARIABLES {
        match container.env.get(name) {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    let child = command.stdin(Stdio::piped()).spawn();
    let mut child = child.context("cannot run the check with the pod's proxy variables")?;
    if let Some(mut input) = child.stdin.take() {
        input.write_all(container.pod.to_string().as_bytes())?;
    }
    let code = child.wait()?.code().and_then(|code| code.try_into().ok());
    Ok(ExitCode::from(code.unwrap_or(1u8)))
}
