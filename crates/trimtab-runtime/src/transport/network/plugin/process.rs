//! One run of an exec plugin. An error completes the sentence "the plugin ...", and never quotes
//! its arguments or its output.

use std::{io::IsTerminal, process::Stdio};

use kube::config::{ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::json;
use tokio::{io::AsyncReadExt, process::Command};
use trimtab_api::{ErrorMessage, Time};

use super::Credential;
use crate::{pki, transport::network::header};

const MAX_OUTPUT: usize = 1 << 20;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ExecCredential {
    api_version: Option<String>,
    status: Option<Status>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<Time>,
}

/// Whether the plugin gets the terminal.
pub(super) fn is_interactive(config: &ExecConfig) -> Result<bool, ErrorMessage> {
    let has_terminal = std::io::stdin().is_terminal();
    match config.interactive_mode {
        Some(ExecInteractiveMode::Never) => Ok(false),
        Some(ExecInteractiveMode::Always) if !has_terminal => {
            Err("needs a terminal, since its interactiveMode is Always".into())
        }
        _ => Ok(has_terminal),
    }
}

/// Dropping the future kills the plugin.
pub(super) async fn run(
    config: &ExecConfig,
    is_interactive: bool,
) -> Result<Credential, ErrorMessage> {
    let mut command = command(config, is_interactive);
    // Starting a program waits for the disk.
    let started = tokio::task::spawn_blocking(move || command.spawn()).await;
    let started = started.unwrap_or_else(|error| Err(error.into()));
    let mut child = started.map_err(|error| {
        ErrorMessage::of(error).map_text(|cause| match &config.install_hint {
            Some(hint) => format!("cannot start: {cause}; its installHint is {hint:?}"),
            None => format!("cannot start: {cause}"),
        })
    })?;

    let broken = |error: std::io::Error| ErrorMessage::of(error).context("cannot be read");
    let mut output = Vec::new();
    if let Some(stdout) = child.stdout.take() {
        let mut bounded = stdout.take(MAX_OUTPUT as u64 + 1);
        bounded.read_to_end(&mut output).await.map_err(broken)?;
    }
    if output.len() > MAX_OUTPUT {
        return Err(format!("printed more than {MAX_OUTPUT} bytes").into());
    }
    let status = child.wait().await.map_err(broken)?;
    if !status.success() {
        return Err(format!("failed with {status}").into());
    }
    Ok(parse(&output, config.api_version.as_deref())?)
}

fn command(config: &ExecConfig, is_interactive: bool) -> Command {
    let mut info = json!({
        "apiVersion": config.api_version,
        "kind": "ExecCredential",
        "spec": {"interactive": is_interactive},
    });
    if config.provide_cluster_info {
        info["spec"]["cluster"] = json!(config.cluster);
    }
    let mut command = Command::new(config.command.as_deref().unwrap_or_default());
    command.args(config.args.iter().flatten());
    for variable in config.env.iter().flatten() {
        if let Some(name) = variable.get("name") {
            command.env(name, variable.get("value").map_or("", String::as_str));
        }
    }
    for name in config.drop_env.iter().flatten() {
        command.env_remove(name);
    }
    if !is_interactive {
        command.stdin(Stdio::null());
    }
    command.env("KUBERNETES_EXEC_INFO", info.to_string());
    command.stdout(Stdio::piped()).kill_on_drop(true);
    command
}

fn parse(output: &[u8], version: Option<&str>) -> Result<Credential, String> {
    // client-go takes YAML too.
    let answer: ExecCredential =
        serde_saphyr::from_slice(output).map_err(|_| "did not print an ExecCredential")?;
    if let Some(version) = version
        && answer.api_version.as_deref() != Some(version)
    {
        return Err(format!("did not answer with the apiVersion {version}"));
    }
    let status = answer.status.unwrap_or_default();
    let given = |field: Option<String>| field.filter(|text| !text.is_empty());
    let unusable = |cause| format!("gave an unusable credential: {cause}");
    let header = given(status.token).map(|token| header::bearer(&token));
    let header = header.transpose().map_err(unusable)?;
    let chain = given(status.client_certificate_data);
    let key_pair = match (chain, given(status.client_key_data)) {
        (Some(chain), Some(key)) => {
            Some(pki::key_pair(chain.as_bytes(), key.as_bytes()).map_err(unusable)?)
        }
        (None, None) if header.is_some() => None,
        (None, None) => return Err("gave neither a token nor a certificate".into()),
        _ => return Err("gave only one of a certificate and its key".into()),
    };
    Ok(Credential {
        header,
        key_pair,
        expires: status.expiration_timestamp,
    })
}
