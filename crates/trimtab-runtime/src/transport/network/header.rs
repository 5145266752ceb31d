//! The headers that say who a request is from.

use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderName, HeaderValue};
use kube::config::AuthInfo;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

pub(super) fn bearer(token: &str) -> Result<HeaderValue, String> {
    match token.trim() {
        "" => Err("the token is empty".into()),
        token => secret(format!("Bearer {token}")),
    }
}

pub(super) fn basic(user: &str, password: &str) -> Result<HeaderValue, String> {
    let encoded = BASE64_STANDARD.encode(format!("{user}:{password}"));
    secret(format!("Basic {encoded}"))
}

/// Takes the fields of impersonation out of `user`, and gives their headers. kube would refuse a
/// name that is not ASCII.
pub(super) fn take_impersonation(
    user: &mut AuthInfo,
) -> Result<Vec<(HeaderName, HeaderValue)>, String> {
    let mut fields = vec![
        ("user".to_owned(), Vec::from_iter(user.impersonate.take())),
        ("uid".into(), Vec::from_iter(user.impersonate_uid.take())),
        (
            "group".into(),
            user.impersonate_groups.take().unwrap_or_default(),
        ),
    ];
    for (key, values) in user.impersonate_user_extra.take().unwrap_or_default() {
        let key = utf8_percent_encode(&key, NON_ALPHANUMERIC);
        fields.push((format!("extra-{key}"), values));
    }
    let mut headers = Vec::new();
    for (field, values) in fields {
        for value in values {
            let name = HeaderName::try_from(format!("impersonate-{field}")).ok();
            let header = name.zip(HeaderValue::from_bytes(value.as_bytes()).ok());
            // The value is left out, since the kubeconfig may come from a Secret.
            let cause = "as, as-uid, as-groups or as-user-extra has a line break or another \
                         character that no header can have";
            headers.push(header.ok_or(cause)?);
        }
    }
    Ok(headers)
}

fn secret(text: String) -> Result<HeaderValue, String> {
    let mut value = HeaderValue::from_str(&text).map_err(|_| {
        "the token has a line break, a byte order mark or another character that no token has; \
         save it as one line of plain text"
    })?;
    value.set_sensitive(true);
    Ok(value)
}
