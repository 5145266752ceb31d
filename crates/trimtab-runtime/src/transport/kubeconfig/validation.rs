//! The contradictions for which kubectl refuses a cluster or a user.

use kube::config::{AuthInfo, Cluster, ExecConfig};

const EXEC_V1: &str = "client.authentication.k8s.io/v1";
const EXEC_V1_BETA: &str = "client.authentication.k8s.io/v1beta1";

pub(super) fn check_cluster(cluster: &Cluster) -> Result<(), String> {
    let has_file = cluster.certificate_authority.is_some();
    let has_data = cluster.certificate_authority_data.is_some();
    let is_insecure = cluster.insecure_skip_tls_verify == Some(true);
    first_mistake(&[
        (
            has_file && has_data,
            "certificate-authority and certificate-authority-data are both set",
        ),
        (
            is_insecure && (has_file || has_data),
            "insecure-skip-tls-verify is set together with a certificate authority",
        ),
    ])
}

pub(super) fn check_user(user: &AuthInfo) -> Result<(), String> {
    let has_certificate =
        user.client_certificate.is_some() || user.client_certificate_data.is_some();
    let has_password = user.username.is_some() || user.password.is_some();
    let has_token = user.token.is_some() || user.token_file.is_some();
    let has_groups = user.impersonate_groups.iter().any(|it| !it.is_empty());
    let has_extra = user.impersonate_user_extra.iter().any(|it| !it.is_empty());
    first_mistake(&[
        (
            user.client_certificate.is_some() && user.client_certificate_data.is_some(),
            "client-certificate and client-certificate-data are both set",
        ),
        (
            has_certificate && user.client_key.is_some() && user.client_key_data.is_some(),
            "client-key and client-key-data are both set",
        ),
        (
            has_token && has_password,
            "a token is set together with a username or a password",
        ),
        (
            user.exec.is_some() && user.auth_provider.is_some(),
            "exec and auth-provider are both set",
        ),
        (
            user.impersonate.is_none()
                && (user.impersonate_uid.is_some() || has_groups || has_extra),
            "as-uid, as-groups and as-user-extra need a user in `as`",
        ),
    ])?;
    user.exec.iter().try_for_each(check_exec)
}

fn check_exec(exec: &ExecConfig) -> Result<(), String> {
    let version = exec.api_version.as_deref().unwrap_or_default();
    if ![EXEC_V1, EXEC_V1_BETA].contains(&version) {
        return Err(format!(
            "exec.apiVersion must be {EXEC_V1} or {EXEC_V1_BETA}"
        ));
    }
    let mut variables = exec.env.iter().flatten();
    first_mistake(&[
        (exec.command.is_none(), "exec.command is missing"),
        (
            version == EXEC_V1 && exec.interactive_mode.is_none(),
            "exec.interactiveMode is missing",
        ),
        (
            variables.any(|variable| variable.get("name").is_none_or(String::is_empty)),
            "a variable in exec.env has no name",
        ),
    ])
}

fn first_mistake(mistakes: &[(bool, &str)]) -> Result<(), String> {
    match mistakes.iter().find(|(is_made, _)| *is_made) {
        Some((_, mistake)) => Err(mistake.to_string()),
        None => Ok(()),
    }
}
