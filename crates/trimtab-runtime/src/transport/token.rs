//! The token of a service account, requested when first needed and renewed in time.

use std::time::Duration;

use futures::future::BoxFuture;
use http::{HeaderValue, Method};
use serde_json::{Value, json};
use trimtab_api::{Key, Kind, Time};

use super::{
    call::{Call, collection_path, object_path},
    session::{Credentials, Session},
};
use crate::{Error, Result, clock::BootInstant, view::Format};

const SERVICE_ACCOUNTS: Kind = Kind::namespaced("v1", "ServiceAccount", "serviceaccounts");
const LIFETIME: Duration = Duration::from_secs(3600);

pub(crate) struct TokenSource {
    issuer: Session,
    account: Key,
    current: tokio::sync::Mutex<Option<Token>>,
}

struct Token {
    header: HeaderValue,
    renew: BootInstant,
    expires: BootInstant,
}

impl Credentials for TokenSource {
    fn header(&self) -> BoxFuture<'_, Result<HeaderValue>> {
        Box::pin(self.fresh_header())
    }

    fn reject<'a>(&'a self, header: &'a HeaderValue) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            let mut current = self.current.lock().await;
            current.take_if(|token| token.header == header);
        })
    }
}

impl TokenSource {
    pub fn new(issuer: Session, account: Key) -> Self {
        Self {
            issuer,
            account,
            current: Default::default(),
        }
    }

    /// The current token's header, after a renewal if one is due.
    async fn fresh_header(&self) -> Result<HeaderValue> {
        let mut current = self.current.lock().await;
        if let Some(token) = current
            .as_ref()
            .filter(|token| BootInstant::now() < token.renew)
        {
            return Ok(token.header.clone());
        }
        match (self.request().await, current.as_mut()) {
            (Ok(token), _) => Ok(current.insert(token).header.clone()),
            (Err(error), Some(token)) if BootInstant::now() < token.expires => {
                tracing::warn!(err = %error, account = %self.account, "Cannot renew a token yet");
                token.renew = token
                    .expires
                    .min(BootInstant::now() + Duration::from_secs(10));
                Ok(token.header.clone())
            }
            (Err(error @ Error::Unreachable { .. }), _) => Err(error),
            // Not the server's own error, which would pass for the answer to the request that needs
            // the token.
            (Err(error), _) => Err(Error::config_from(
                format!("cannot get a token for service account {}", self.account),
                error,
            )),
        }
    }

    async fn request(&self) -> Result<Token> {
        let asked = BootInstant::now();
        let request = json!({
            "apiVersion": "authentication.k8s.io/v1",
            "kind": "TokenRequest",
            "spec": {"expirationSeconds": LIFETIME.as_secs()},
        });
        let path = object_path(&SERVICE_ACCOUNTS, &self.account, "token")?;
        let call = Call::write(Method::POST, path)
            .json(&request)
            .accept(Format::Json);
        let reply = match self.issuer.fetch(&call).await {
            Err(error) if error.is_not_found() => {
                self.create_account().await?;
                self.issuer.fetch(&call).await?
            }
            other => other?,
        };
        let granted: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
        let header = granted["status"]["token"]
            .as_str()
            .and_then(|token| format!("Bearer {token}").parse().ok());
        let mut header: HeaderValue =
            header.ok_or_else(|| Error::Invalid("the answer holds no token".into()))?;
        header.set_sensitive(true);
        let lifetime = lifetime(&granted);
        Ok(Token {
            header,
            renew: asked + lifetime * 4 / 5,
            expires: asked + lifetime,
        })
    }

    async fn create_account(&self) -> Result<()> {
        let account = json!({
            "apiVersion": "v1",
            "kind": "ServiceAccount",
            "metadata": {"name": self.account.name},
        });
        let path = collection_path(&SERVICE_ACCOUNTS, &self.account.namespace)?;
        match self
            .issuer
            .fetch(&Call::write(Method::POST, path).json(&account))
            .await
        {
            Err(error) if !error.is_already_exists() => Err(error),
            _ => Ok(()),
        }
    }
}

/// The server may grant less than was asked for. Both times are its own, so that our clock does not
/// matter.
fn lifetime(granted: &Value) -> Duration {
    let time = |value: &Value| serde_json::from_value::<Time>(value.clone()).ok();
    match (
        time(&granted["status"]["expirationTimestamp"]),
        time(&granted["metadata"]["creationTimestamp"]),
    ) {
        (Some(expires), Some(issued)) => expires.since(issued).min(LIFETIME),
        _ => Duration::from_secs(600),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shortened_grant_is_renewed_by_its_own_lifetime() {
        let granted = json!({
            "metadata": {"creationTimestamp": "2001-01-01T00:00:00Z"},
            "status": {"expirationTimestamp": "2001-01-01T00:20:00Z"},
        });
        assert_eq!(lifetime(&granted), Duration::from_secs(1200));
        assert_eq!(lifetime(&json!({})), Duration::from_secs(600));
    }
}
