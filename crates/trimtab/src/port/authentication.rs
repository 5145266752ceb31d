//! Who a caller of the secure port is: by a proxy's headers, a client certificate or a token, in this order.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Result, anyhow, bail, ensure};
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::json;
use trimtab_runtime::{
    Client, Cluster, Kind,
    serve::{Peer, Request},
};

use super::{memo::Memo, review, trust::Trust};
use crate::flags::Authentication;

const TOKEN_REVIEW: Kind = Kind::cluster("authentication.k8s.io/v1", "TokenReview", "tokenreviews");
const AUTHENTICATED: &str = "system:authenticated";

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct User {
    #[serde(rename = "username")]
    pub name: String,
    pub uid: String,
    pub groups: Vec<String>,
    pub extra: BTreeMap<String, Vec<String>>,
}

pub struct Authenticator {
    trust: Trust,
    client: Option<Client>,
    tokens: Memo<Option<User>>,
    token_life: Duration,
}

impl Authenticator {
    pub async fn new(flags: &Authentication, cluster: Option<&Cluster>) -> Result<Self> {
        Ok(Self {
            trust: Trust::new(flags, cluster).await?,
            client: cluster.map(|cluster| cluster.client("authentication")),
            tokens: Memo::default(),
            token_life: flags.cache_ttl,
        })
    }

    /// A caller without credentials is anonymous. One whose credentials all fail is an error.
    pub async fn identify(&self, request: &Request) -> Result<User> {
        let chain = request
            .extensions()
            .get::<Peer>()
            .map_or(&[][..], |peer| &peer.certificates);
        let mut attempts = vec![self.by_proxy(request, chain), self.by_certificate(chain)];
        if !attempts
            .iter()
            .any(|attempt| matches!(attempt, Ok(Some(_))))
        {
            attempts.push(self.by_token(request).await);
        }
        if let Some(mut user) = attempts
            .iter_mut()
            .find_map(|attempt| attempt.as_mut().ok()?.take())
        {
            let is_marked =
                |group: &String| group == AUTHENTICATED || group == "system:unauthenticated";
            if user.name != "system:anonymous" && !user.groups.iter().any(is_marked) {
                user.groups.push(AUTHENTICATED.into());
            }
            return Ok(user);
        }
        attempts
            .into_iter()
            .rev()
            .try_for_each(|attempt| attempt.map(drop))?;
        Ok(User {
            name: "system:anonymous".into(),
            groups: vec!["system:unauthenticated".into()],
            ..User::default()
        })
    }

    fn by_certificate(&self, chain: &[Vec<u8>]) -> Result<Option<User>> {
        let Some(authorities) = self.trust.clients().filter(|_| !chain.is_empty()) else {
            return Ok(None);
        };
        Ok(Some(authorities.verify(chain)?).filter(|user| !user.name.is_empty()))
    }

    fn by_proxy(&self, request: &Request, chain: &[Vec<u8>]) -> Result<Option<User>> {
        let Some((authorities, rules)) = self.trust.proxies().filter(|_| !chain.is_empty()) else {
            return Ok(None);
        };
        let proxy = authorities.verify(chain)?.name;
        ensure!(
            rules.allowed_names.is_empty() || rules.allowed_names.contains(&proxy),
            "{proxy:?} is no allowed proxy"
        );

        let headers = || {
            request
                .headers()
                .iter()
                .map(|(name, value)| (name, String::from_utf8_lossy(value.as_bytes())))
        };
        let values = |names: &[String]| -> Vec<String> {
            let named = |wanted: &String| {
                let values = headers().filter(|(name, value)| {
                    name.as_str().eq_ignore_ascii_case(wanted) && !value.is_empty()
                });
                values
                    .map(|(_, value)| value.into_owned())
                    .collect::<Vec<_>>()
            };
            names.iter().flat_map(named).collect()
        };
        let Some(name) = values(&rules.username_headers).into_iter().next() else {
            return Ok(None);
        };
        let mut extra = BTreeMap::<_, Vec<_>>::new();
        for prefix in &rules.extra_header_prefixes {
            for (name, value) in headers() {
                if let Some(key) = name.as_str().strip_prefix(&prefix.to_lowercase()) {
                    extra
                        .entry(percent_decode_str(key).decode_utf8_lossy().into())
                        .or_default()
                        .push(value.into());
                }
            }
        }
        let uid = values(&rules.uid_headers)
            .into_iter()
            .next()
            .unwrap_or_default();
        Ok(Some(User {
            name,
            uid,
            groups: values(&rules.group_headers),
            extra,
        }))
    }

    async fn by_token(&self, request: &Request) -> Result<Option<User>> {
        let header = request
            .headers()
            .get("authorization")
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default();
        let mut words = header.trim().split(' ');
        let token = words
            .next()
            .filter(|scheme| scheme.eq_ignore_ascii_case("bearer"))
            .and(words.next());
        let (Some(client), Some(token)) = (&self.client, token.filter(|token| !token.is_empty()))
        else {
            return Ok(None);
        };
        let user = match self.tokens.get(token) {
            Some(known) => known,
            None => {
                let Ok(status) = review(client, TOKEN_REVIEW, &json!({"token": token})).await
                else {
                    // The server's words are left out, in case they quote the token.
                    bail!(
                        "the TokenReview failed; is the API server up, and may we create tokenreviews?"
                    );
                };
                let user = User::deserialize(&status["user"])
                    .ok()
                    .filter(|_| status["authenticated"] == true);
                self.tokens.put(token, user.clone(), self.token_life);
                user
            }
        };
        user.map(Some)
            .ok_or_else(|| anyhow!("invalid bearer token"))
    }
}
