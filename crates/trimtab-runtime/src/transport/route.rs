//! What a request's URL is about.

use http::Method;
use trimtab_api::{Key, Kind};

use super::verb::Verb;

#[derive(Debug, PartialEq)]
pub(crate) struct Route {
    /// A URL does not tell the kind's name, so that is empty.
    pub kind: Kind,
    pub key: Key,
    pub subresource: String,
}

impl Route {
    pub fn parse(uri: &str) -> Option<Self> {
        let path = uri.split('?').next()?.trim_matches('/');
        let decoded: Vec<_> = path
            .split('/')
            .map(|it| percent_encoding::percent_decode_str(it).decode_utf8_lossy())
            .collect();
        let segments: Vec<&str> = decoded.iter().map(AsRef::as_ref).collect();
        let (api_version, rest) = match segments.as_slice() {
            ["api", version, rest @ ..] => ((*version).to_owned(), rest),
            ["apis", group, version, rest @ ..] => (format!("{group}/{version}"), rest),
            _ => return None,
        };
        let (namespace, rest) = match rest {
            ["namespaces", _, "status" | "finalize"] => ("", rest),
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (*namespace, rest),
            _ => ("", rest),
        };
        let (plural, rest) = rest.split_first()?;
        Some(Self {
            kind: Kind::new(api_version, "", (*plural).to_owned(), !namespace.is_empty()),
            key: Key::new(namespace, rest.first().copied().unwrap_or_default()),
            subresource: rest.get(1..).unwrap_or_default().join("/"),
        })
    }

    /// `None` for what stores nothing: a read or a review.
    pub fn verb(&self, method: &Method) -> Option<Verb> {
        let review_groups = ["authentication.k8s.io", "authorization.k8s.io"];
        if review_groups.contains(&self.kind.group()) {
            return None;
        }
        match *method {
            Method::POST => Some(Verb::Create),
            Method::PUT => Some(Verb::Update),
            Method::PATCH => Some(Verb::Patch),
            Method::DELETE if self.key.name.is_empty() => Some(Verb::DeleteCollection),
            Method::DELETE => Some(Verb::Delete),
            _ => None,
        }
    }
}

/// The value of a query parameter.
pub(crate) fn parameter(uri: &str, name: &str) -> Option<String> {
    let (_, query) = uri.split_once('?')?;
    form_urlencoded::parse(query.as_bytes())
        .find(|(key, _)| key == name)
        .map(|(_, value)| value.into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_path_is_understood() {
        for (uri, expected) in [
            (
                "/api/v1/namespaces/a/pods/b%3Ac/status?x=1",
                "pods a/b:c status",
            ),
            (
                "/apis/apps/v1/namespaces/a/deployments?",
                "deployments.apps a/ ",
            ),
            ("/api/v1/namespaces/a/finalize", "namespaces a finalize"),
            ("/api/v1/namespaces/a", "namespaces a "),
            ("/api/v1/nodes", "nodes  "),
        ] {
            let Route {
                kind,
                key,
                subresource,
            } = Route::parse(uri).unwrap();
            assert_eq!(format!("{kind} {key} {subresource}"), expected);
        }
        assert_eq!(
            (Route::parse("/version"), Route::parse("/apis/apps/v1")),
            (None, None)
        );
    }
}
