//! The only fields that a kubeconfig from an untrusted hand may have.
//!
//! It is a list of what is allowed, so that a field which a later release adds is refused too.

use super::{Context, Merged, files::Entries};

const OF_CLUSTER: [&str; 7] = [
    "server",
    "certificate-authority-data",
    "tls-server-name",
    "insecure-skip-tls-verify",
    "proxy-url",
    "disable-compression",
    "extensions",
];
const OF_USER: [&str; 10] = [
    "token",
    "client-certificate-data",
    "client-key-data",
    "username",
    "password",
    "as",
    "as-uid",
    "as-groups",
    "as-user-extra",
    "extensions",
];
const CREDENTIALS: [&str; 3] = ["token", "client-certificate-data", "username"];
/// Only for the message. No other field is named, since a slip can turn a token into a key.
const EXPLANATIONS: [(&str, &str); 6] = [
    ("exec", "runs a program; use token"),
    ("auth-provider", "may run a program; use token"),
    ("tokenFile", "names a file; use token"),
    ("client-key", "names a file; use client-key-data"),
    (
        "client-certificate",
        "names a file; use client-certificate-data",
    ),
    (
        "certificate-authority",
        "names a file; use certificate-authority-data",
    ),
];

/// Refuses a current context that needs anything but its own text.
pub(in crate::transport) fn check_self_contained(files: &Merged) -> Result<(), String> {
    let context = Context::of(files, files.current_context.as_deref())?;
    check_fields("cluster", &files.clusters, &context.cluster, &OF_CLUSTER)?;
    check_fields("user", &files.users, &context.user, &OF_USER)?;
    let mut fields = files.users.fields(&context.user);
    if !fields.any(|field| CREDENTIALS.contains(&field)) {
        return Err("its user has no token, client-certificate-data or username".into());
    }
    Ok(())
}

fn check_fields(kind: &str, entries: &Entries, name: &str, allowed: &[&str]) -> Result<(), String> {
    let Some(field) = entries.fields(name).find(|field| !allowed.contains(field)) else {
        return Ok(());
    };
    match EXPLANATIONS.iter().find(|(known, _)| *known == field) {
        Some((_, why)) => Err(format!("its {kind} may not have {field}, which {why}")),
        None => Err(format!(
            "its {kind} may have only the fields {}",
            allowed.join(", ")
        )),
    }
}
