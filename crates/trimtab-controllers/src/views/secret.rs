//! The two types of Secret whose payload matters, each under a watch of its own. All others are
//! cached as metadata.

use std::{collections::BTreeMap, fmt};

use bytes::Bytes;
use trimtab_api::{Blob, DecodeError, Kind, Raw, Str, Time, wire::Path};
use trimtab_runtime::{
    cache::{Cache, Informer, Selection},
    view::{Format, View},
};

pub const KIND: Kind = Kind::namespaced("v1", "Secret", "secrets");
pub const DATA: Path<BTreeMap<Str, Bytes>> = Path::new("data", &[2]);

pub const ACCOUNT_NAME: &str = "kubernetes.io/service-account.name";
pub const ACCOUNT_UID: &str = "kubernetes.io/service-account.uid";

/// A ServiceAccount's token Secret, without the token.
#[derive(Debug, Clone)]
pub struct TokenSecret {
    pub has_token: bool,
    pub has_namespace: bool,
    pub root_ca: Blob,
}

impl TokenSecret {
    pub const TOKEN: &str = "token";
    pub const NAMESPACE: &str = "namespace";
    pub const ROOT_CA: &str = "ca.crt";

    pub fn informer(cache: &Cache) -> Informer<Self> {
        cache.informer_with(
            &KIND,
            Selection::all().field("type", "kubernetes.io/service-account-token"),
        )
    }
}

impl View for TokenSecret {
    const FORMAT: Format = Format::Protobuf;

    fn decode(object: Raw<'_>) -> Result<Self, DecodeError> {
        let data = DATA.get(object.protobuf()?)?;
        let value = |key| data.get(key).map_or(&[][..], |value| value);
        Ok(Self {
            has_token: !value(Self::TOKEN).is_empty(),
            has_namespace: !value(Self::NAMESPACE).is_empty(),
            root_ca: Blob::new(value(Self::ROOT_CA)),
        })
    }

    fn keeps_annotation(key: &str) -> bool {
        [ACCOUNT_NAME, ACCOUNT_UID].contains(&key)
    }
}

/// A bootstrap token in `kube-system`.
#[derive(Clone, Default, PartialEq)]
pub struct BootstrapToken {
    pub id: Str,
    /// The secret half, if the token may sign.
    pub signing_key: Bytes,
    /// An expiration that cannot be read counts as long past.
    pub expires: Option<Time>,
}

impl BootstrapToken {
    pub fn informer(cache: &Cache) -> Informer<Self> {
        let selection = Selection::all()
            .namespaces(["kube-system"])
            .field("type", "bootstrap.kubernetes.io/token");
        cache.informer_with(&KIND, selection)
    }
}

/// Accepts only RFC 3339, as upstream does, and not the many other forms that jiff takes.
fn expiration(text: &str) -> Option<Time> {
    let at = |index| text.as_bytes().get(index).copied();
    let zoned = text.ends_with('Z') || text.len().checked_sub(3).and_then(at) == Some(b':');
    let strict = at(10) == Some(b'T') && at(16) == Some(b':') && zoned;
    if !strict {
        return None;
    }
    text.parse::<jiff::Timestamp>().ok().map(Time::from)
}

impl View for BootstrapToken {
    const FORMAT: Format = Format::Protobuf;

    fn decode(object: Raw<'_>) -> Result<Self, DecodeError> {
        let data = DATA.get(object.protobuf()?)?;
        let text = |key| String::from_utf8_lossy(data.get(key).map_or(&[][..], |value| value));
        let signs = text("usage-bootstrap-signing") == "true";
        let expires = text("expiration");
        Ok(Self {
            id: Str::new(&text("token-id")),
            signing_key: match data.get("token-secret") {
                Some(secret) if signs => secret.clone(),
                _ => Bytes::new(),
            },
            expires: (!expires.is_empty()).then(|| expiration(&expires).unwrap_or_default()),
        })
    }

    fn keeps_annotation(_: &str) -> bool {
        false
    }
}

impl fmt::Debug for BootstrapToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BootstrapToken")
            .field("id", &self.id)
            .field("expires", &self.expires)
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_expiration_is_rfc_3339() {
        for good in ["2030-01-01T00:00:00Z", "2030-01-01T02:00:00.000+02:00"] {
            assert_eq!(
                expiration(good),
                Some(Time::from_unix(1_893_456_000)),
                "{good}"
            );
        }
        for bad in [
            "2030-01-01 00:00:00Z",
            "2030-01-01T00:00Z",
            "2030-01-01T00:00:00+02",
            "2030-01-01",
            "é",
        ] {
            assert_eq!(expiration(bad), None, "{bad}");
        }
    }
}
