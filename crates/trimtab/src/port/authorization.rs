//! What a caller of the secure port may read.

use anyhow::Result;
use serde_json::json;
use trimtab_runtime::{Client, Kind};

use super::{review, review_cache::ReviewCache, user::User};
use crate::flags::Authorization;

const ACCESS_REVIEW: Kind = Kind::cluster(
    "authorization.k8s.io/v1",
    "SubjectAccessReview",
    "subjectaccessreviews",
);

pub struct Authorizer {
    flags: Authorization,
    client: Option<Client>,
    decisions: ReviewCache<bool>,
}

impl Authorizer {
    pub fn new(flags: &Authorization, client: Option<Client>) -> Self {
        Self {
            flags: flags.clone(),
            client,
            decisions: ReviewCache::default(),
        }
    }

    pub async fn allows(&self, user: &User, verb: &str, path: &str) -> Result<bool> {
        let is_open = self
            .flags
            .always_allow_paths
            .iter()
            .any(|pattern| matches(pattern, path));
        if is_open || user.groups.iter().any(|group| group == "system:masters") {
            return Ok(true);
        }
        let Some(client) = &self.client else {
            return Ok(false);
        };
        let spec = json!({
            "user": user.name,
            "uid": user.uid,
            "groups": user.groups,
            "extra": user.extra,
            "nonResourceAttributes": {"verb": verb, "path": path},
        });
        let question = spec.to_string();
        if let Some(allowed) = self.decisions.get(&question) {
            return Ok(allowed);
        }
        let allowed = review(client, ACCESS_REVIEW, &spec).await?["allowed"] == true;
        let ttl = if allowed {
            self.flags.allowed_ttl
        } else {
            self.flags.denied_ttl
        };
        self.decisions.put(&question, allowed, ttl);
        Ok(allowed)
    }
}

fn matches(pattern: &str, path: &str) -> bool {
    let pattern = pattern.strip_prefix('/').unwrap_or(pattern);
    let path = path.strip_prefix('/').unwrap_or(path);
    match pattern.strip_suffix('*') {
        Some(prefix) => path.starts_with(prefix),
        None => pattern == path,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_trailing_star_opens_more_than_one_path() {
        for (pattern, path, open) in [
            ("/healthz", "/healthz", true),
            ("healthz", "/healthz", true),
            ("/healthz", "/healthz/ping", false),
            ("/healthz", "/healthzz", false),
            ("/debug/*", "/debug/journal", true),
            ("/debug/*", "/metrics", false),
        ] {
            assert_eq!(matches(pattern, path), open, "{pattern} {path}");
        }
    }
}
