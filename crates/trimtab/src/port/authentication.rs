//! Who a caller of the secure port is: by a proxy's headers, a client certificate or a token, in
//! this order.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use http::HeaderMap;
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::json;
use trimtab_runtime::{
    Client, Cluster, Kind,
    serve::{Peer, Request},
};

use super::{client_ca::ClientCas, review, review_cache::ReviewCache, user::User};
use crate::flags::{Authentication, RequestHeader};

const TOKEN_REVIEW: Kind = Kind::cluster("authentication.k8s.io/v1", "TokenReview", "tokenreviews");

pub struct Authenticator {
    client_cas: ClientCas,
    client: Option<Client>,
    tokens: ReviewCache<Option<User>>,
    token_life: Duration,
}

impl Authenticator {
    pub async fn new(flags: &Authentication, cluster: Option<&Cluster>) -> Result<Self> {
        Ok(Self {
            client_cas: ClientCas::new(flags, cluster).await?,
            client: cluster.map(|cluster| cluster.client("authentication")),
            tokens: ReviewCache::default(),
            token_life: flags.cache_ttl,
        })
    }

    /// A caller without credentials is anonymous. One whose credentials all fail is an error.
    pub async fn identify(&self, request: &Request) -> Result<User> {
        let chain = request
            .extensions()
            .get::<Peer>()
            .map_or(&[][..], |peer| &peer.certificates);
        let mut last_error = None;
        let mut user_of = |attempt: Result<Option<User>>| match attempt {
            Ok(user) => user.map(User::authenticated),
            Err(error) => {
                last_error = Some(error);
                None
            }
        };
        if let Some(user) = user_of(self.by_proxy(request.headers(), chain)) {
            return Ok(user);
        }
        if let Some(user) = user_of(self.by_certificate(chain)) {
            return Ok(user);
        }
        if let Some(user) = user_of(self.by_token(request.headers()).await) {
            return Ok(user);
        }
        match last_error {
            Some(error) => Err(error),
            None => Ok(User::anonymous()),
        }
    }

    fn by_certificate(&self, chain: &[Vec<u8>]) -> Result<Option<User>> {
        if chain.is_empty() {
            return Ok(None);
        }
        let Some(authorities) = self.client_cas.clients() else {
            return Ok(None);
        };
        let user = authorities.verify(chain)?;
        Ok(if user.name.is_empty() {
            None
        } else {
            Some(user)
        })
    }

    fn by_proxy(&self, headers: &HeaderMap, chain: &[Vec<u8>]) -> Result<Option<User>> {
        if chain.is_empty() {
            return Ok(None);
        }
        let Some((authorities, rules)) = self.client_cas.proxies() else {
            return Ok(None);
        };
        let proxy = authorities.verify(chain)?.name;
        ensure!(
            rules.allowed_names.is_empty() || rules.allowed_names.contains(&proxy),
            "{proxy:?} is no allowed proxy"
        );
        Ok(user_in_headers(headers, &rules))
    }

    async fn by_token(&self, headers: &HeaderMap) -> Result<Option<User>> {
        let (Some(client), Some(token)) = (&self.client, bearer_token(headers)) else {
            return Ok(None);
        };
        let user = match self.tokens.get(token) {
            Some(known) => known,
            None => {
                let user = review_token(client, token).await?;
                self.tokens.put(token, user.clone(), self.token_life);
                user
            }
        };
        Ok(Some(user.context("invalid bearer token")?))
    }
}

/// The user that a trusted proxy names.
fn user_in_headers(headers: &HeaderMap, rules: &RequestHeader) -> Option<User> {
    let first = |names: &[String]| header_values(headers, names).into_iter().next();
    let name = first(&rules.username_headers)?;
    let mut extra = BTreeMap::<String, Vec<String>>::new();
    for prefix in &rules.extra_header_prefixes {
        for (name, value) in headers {
            if let Some(key) = name.as_str().strip_prefix(&prefix.to_lowercase()) {
                let key = percent_decode_str(key).decode_utf8_lossy();
                let value = String::from_utf8_lossy(value.as_bytes());
                extra.entry(key.into()).or_default().push(value.into());
            }
        }
    }
    Some(User {
        name,
        uid: first(&rules.uid_headers).unwrap_or_default(),
        groups: header_values(headers, &rules.group_headers),
        extra,
    })
}

/// The values of these headers that are not empty, in the order of `names`.
fn header_values(headers: &HeaderMap, names: &[String]) -> Vec<String> {
    let mut values = Vec::new();
    for wanted in names {
        for (name, value) in headers {
            if name.as_str().eq_ignore_ascii_case(wanted) && !value.is_empty() {
                values.push(String::from_utf8_lossy(value.as_bytes()).into_owned());
            }
        }
    }
    values
}

fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let header = headers.get("authorization")?.to_str().ok()?;
    let mut words = header.trim().split(' ');
    let scheme = words.next()?;
    let token = words.next()?;
    if scheme.eq_ignore_ascii_case("bearer") && !token.is_empty() {
        Some(token)
    } else {
        None
    }
}

/// `None` if the API server does not accept the token.
async fn review_token(client: &Client, token: &str) -> Result<Option<User>> {
    let Ok(status) = review(client, TOKEN_REVIEW, &json!({"token": token})).await else {
        // The server's words are left out, in case they quote the token.
        bail!("the TokenReview failed; is the API server up, and may we create tokenreviews?");
    };
    if status["authenticated"] != true {
        return Ok(None);
    }
    Ok(User::deserialize(&status["user"]).ok())
}
