//! The kubeconfigs of member clusters. Unlike the operator's own, they never fall back on the pod's
//! account, and a mistake is told without the text around it.

use std::path::Path;

use trimtab_api::ErrorMessage;

use super::{
    config::{Config, parse_server},
    kubeconfig::{Merged, Selected, check_self_contained},
    metered::MeteredTransport,
};
use crate::{Error, Result};

/// As much as a Secret can hold.
pub(crate) const MAX_KUBECONFIG: usize = 1 << 20;

impl Config {
    /// The current context of a kubeconfig that somebody else wrote, as in a Secret.
    ///
    /// It needs an `https://` server and credentials of its own. It may not run a program or name a
    /// file: `exec`, `auth-provider`, `tokenFile`, `client-certificate`, `client-key`,
    /// `certificate-authority` and all unknown fields are refused. An error names a field or an
    /// entry, and never a value. Without `certificate-authority-data` it reads the system's CAs,
    /// which blocks.
    pub fn from_untrusted_kubeconfig(text: &[u8]) -> Result<Self> {
        let read = || {
            let files = parse(text, Path::new(""))?;
            check_self_contained(&files)?;
            let config = current_context(&files)?;
            // Credentials are not sent without TLS, and a sidecar might add the operator's own.
            if config.kube.cluster_url.scheme_str() != Some("https") {
                return Err("its server must begin with https://".into());
            }
            checked(config)
        };
        read().map_err(|cause: ErrorMessage| {
            Error::Config(cause.context("cannot use the kubeconfig"))
        })
    }

    /// The current context of the file at `path`, which holds `text`. It blocks.
    pub(crate) fn from_member_file(text: &[u8], path: &Path) -> Result<Self> {
        let read = || {
            let files = parse(text, path.parent().unwrap_or(path))?;
            checked(current_context(&files)?)
        };
        read().map_err(|cause: ErrorMessage| {
            Error::Config(cause.context(format!("cannot use {path:?}")))
        })
    }
}

fn parse(text: &[u8], folder: &Path) -> Result<Merged, String> {
    if text.len() > MAX_KUBECONFIG {
        return Err(format!("it is over {} MiB", MAX_KUBECONFIG >> 20));
    }
    let mut files = Merged::default();
    files.add_text(text, folder, |error| match error.location() {
        Some(location) => format!("line {} is not valid YAML", location.line()),
        None => "it is not valid YAML".into(),
    })?;
    if !files.has_current_context() {
        return Err("it has no current-context".into());
    }
    Ok(files)
}

fn current_context(files: &Merged) -> Result<Config, ErrorMessage> {
    let selected = Selected::from(files, None)?;
    let server = selected.cluster.server.as_deref();
    let server = server.ok_or("its current context has no cluster with a server")?;
    let url = parse_server(server, "http").map_err(|_| "its server is not a URL")?;
    if selected.lacks_user {
        return Err("its current context names a user that it lacks".into());
    }
    Ok(Config::new(selected.into_config(url)?))
}

/// Finds a damaged key or token now, before it replaces one that works.
fn checked(config: Config) -> Result<Config, ErrorMessage> {
    MeteredTransport::new(&config).map_err(ErrorMessage::of)?;
    Ok(config)
}

#[cfg(test)]
mod tests {
    use base64::{Engine, prelude::BASE64_STANDARD};

    use super::*;

    const SERVER: &str = "server: 'https://east.example', insecure-skip-tls-verify: true";
    const TOKEN: &str = "token: s3cret";

    fn kubeconfig(cluster: &str, user: &str) -> String {
        format!(
            "current-context: c\ncontexts: [{{name: c, context: {{cluster: k, user: u}}}}]\n\
             clusters: [{{name: k, cluster: {{{cluster}}}}}]\n\
             users: [{{name: u, user: {{{user}}}}}]\n"
        )
    }

    #[test]
    fn what_an_untrusted_kubeconfig_may_not_have_is_refused_without_its_content() {
        let user = |fields: &str| kubeconfig(SERVER, fields);
        let server = |fields: &str| kubeconfig(fields, TOKEN);
        let cases = [
            (user("exec: {command: s3cret}"), "may not have exec"),
            (user("<<: {exec: {command: s3cret}}"), "may not have exec"),
            (user("auth-provider: {name: s3cret}"), "auth-provider"),
            (user("token: a, tokenFile: s3cret"), "tokenFile"),
            (user("client-certificate: s3cret"), "names a file"),
            (user("token: a, client-key: s3cret"), "names a file"),
            (user("token: a, tokenfile: s3cret"), "only the fields"),
            (user("token:s3cret"), "has no token"),
            (user("token s3cret: a"), "only the fields"),
            (user("token: [s3cret]"), "token must be"),
            (user("token: *s3cret"), "not valid YAML"),
            (user("token: \"s3cret\\n\\0x\""), "token"),
            (user("client-certificate-data: s3cret"), "not base64"),
            (user("as: s3cret"), "has no token"),
            (user("token: a, as: \"s3cret\\n\""), "a line break"),
            (user("token: ''"), "has no token"),
            (server("certificate-authority: s3cret"), "names a file"),
            (server("server: 'http://s3cret.example'"), "https://"),
            (server("server: s3cret.example"), "https://"),
            (server("server: 'https://a:s3cret'"), "not a URL"),
            (server(""), "no cluster with a server"),
            (user(TOKEN).replace("name: u", "name: v"), "has no token"),
            (user(TOKEN).replace("current-", ""), "no current-context"),
            (user(TOKEN).replace("s3cret}}]", "s3cret"), "valid YAML"),
            (
                "users: [{name: a}, {name: b}, {name: a}]".into(),
                "two users",
            ),
            ("s3cret".into(), "the contents must be"),
            (String::new(), "no current-context"),
            ("#".repeat(MAX_KUBECONFIG + 1), "over 1 MiB"),
        ];
        let is_wrong = |(text, cause): &(String, &str)| {
            let result = format!("{:?}", Config::from_untrusted_kubeconfig(text.as_bytes()));
            let is_right = result.contains(cause) && !result.contains("s3cret");
            (!is_right).then(|| format!("expected {cause}: {result}"))
        };
        assert_eq!(Vec::from_iter(cases.iter().filter_map(is_wrong)), [""; 0]);
    }

    #[test]
    fn an_untrusted_kubeconfig_may_hold_all_that_it_needs_however_it_was_saved() {
        let pair = rcgen::generate_simple_self_signed([]).unwrap();
        let certificate = BASE64_STANDARD.encode(pair.cert.pem());
        let key = BASE64_STANDARD.encode(pair.signing_key.serialize_pem());
        let clean = kubeconfig(
            &format!("server: 'https://east.example', certificate-authority-data: {certificate}"),
            &format!("client-certificate-data: {certificate}, client-key-data: {key}, exec: null"),
        );
        let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
        let utf_16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for text in [clean.into_bytes(), windows.into_bytes(), utf_16] {
            let config = Config::from_untrusted_kubeconfig(&text).unwrap();
            assert_eq!(config.server(), "https://east.example");
        }
    }
}
