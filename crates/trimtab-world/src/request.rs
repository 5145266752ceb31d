//! What a request's method and URL say.

use http::{Method, Uri};
use percent_encoding::percent_decode_str;

/// A request as a fault script sees it. What does not apply is empty.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct RequestInfo {
    /// As in RBAC: `get`, `list`, `watch`, `create`, `update`, `patch`, `delete` or
    /// `deletecollection`.
    pub verb: String,
    /// Such as `apps/v1`.
    pub api_version: String,
    /// Such as `pods`. Discovery has none.
    pub resource: String,
    /// Such as `status`.
    pub subresource: String,
    /// The namespace in the path.
    pub namespace: String,
    /// The name in the path, which a create lacks.
    pub name: String,
}

impl RequestInfo {
    /// Whether the request asks for a change.
    pub fn is_write(&self) -> bool {
        !matches!(&*self.verb, "get" | "list" | "watch")
    }

    /// Reads a request's method and URL, as RBAC does.
    pub fn of(method: &Method, uri: &Uri) -> Self {
        let segments: Vec<_> = uri
            .path()
            .split('/')
            .filter(|segment| !segment.is_empty())
            .collect();
        let (api_version, rest) = match segments.as_slice() {
            ["api", version, rest @ ..] => ((*version).to_owned(), rest),
            ["apis", group, version, rest @ ..] => (format!("{group}/{version}"), rest),
            _ => (String::new(), &[][..]),
        };
        let (namespace, rest) = match rest {
            ["namespaces", _] | ["namespaces", _, "status" | "finalize"] => ("", rest),
            ["namespaces", namespace, rest @ ..] => (*namespace, rest),
            _ => ("", rest),
        };
        let decode = |segment| percent_decode_str(segment).decode_utf8_lossy().into_owned();
        let resource = rest.first().copied().map(decode).unwrap_or_default();
        let name = rest.get(1).copied().map(decode).unwrap_or_default();
        let is_collection = name.is_empty() && !resource.is_empty();
        let verb = match *method {
            Method::POST => "create",
            Method::PUT => "update",
            Method::PATCH => "patch",
            Method::DELETE if is_collection => "deletecollection",
            Method::DELETE => "delete",
            _ if matches!(query_parameter(uri, "watch").as_deref(), Some("true" | "1")) => "watch",
            _ if is_collection => "list",
            _ => "get",
        };
        Self {
            verb: verb.into(),
            api_version,
            resource,
            subresource: rest.get(2..).unwrap_or_default().join("/"),
            namespace: decode(namespace),
            name,
        }
    }
}

/// The value of a parameter in a URL's query.
pub fn query_parameter(uri: &Uri, name: &str) -> Option<String> {
    form_urlencoded::parse(uri.query()?.as_bytes())
        .find(|(key, _)| key == name)
        .map(|(_, value)| value.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_read_as_rbac_reads_them() {
        for (method, uri, expected) in [
            (Method::GET, "/api/v1/pods?watch=true", "watch pods   "),
            (
                Method::GET,
                "/apis/apps/v1/namespaces/a/deployments?limit=1",
                "list deployments  a ",
            ),
            (
                Method::PUT,
                "/api/v1/namespaces/a/pods/b/status",
                "update pods status a b",
            ),
            (
                Method::PUT,
                "/api/v1/namespaces/a/finalize",
                "update namespaces finalize  a",
            ),
            (
                Method::DELETE,
                "/api/v1/namespaces/a/pods",
                "deletecollection pods  a ",
            ),
            (Method::GET, "/apis/apps/v1", "get    "),
        ] {
            let it = RequestInfo::of(&method, &Uri::from_static(uri));
            assert_eq!(
                [it.verb, it.resource, it.subresource, it.namespace, it.name].join(" "),
                expected
            );
        }
    }
}
