//! What a caller of the secure port may read.

use anyhow::Result;
use serde_json::json;
use trimtab_runtime::{Client, Kind};

use super::{authentication::User, memo::Memo, review};
use crate::flags::Authorization;

const ACCESS_REVIEW: Kind = Kind::cluster(
    "authorization.k8s.io/v1",
    "SubjectAccessReview",
    "subjectaccessreviews",
);

pub struct Authorizer {
    flags: Authorization,
    client: Option<Client>,
    decisions: Memo<bool>,
}

impl Authorizer {
    pub fn new(flags: &Authorization, client: Option<Client>) -> Self {
        Self {
            flags: flags.clone(),
            client,
            decisions: Memo::default(),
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
        let User {
            name,
            uid,
            groups,
            extra,
        } = user;
        let attributes = json!({"verb": verb, "path": path});
        let spec = json!({"user": name, "uid": uid, "groups": groups, "extra": extra, "nonResourceAttributes": attributes});
        let question = spec.to_string();
        if let Some(allowed) = self.decisions.get(&question) {
            return Ok(allowed);
        }
        let allowed = review(client, ACCESS_REVIEW, &spec).await?["allowed"] == true;
        self.decisions.put(
            &question,
            allowed,
            if allowed {
                self.flags.allowed_ttl
            } else {
                self.flags.denied_ttl
            },
        );
        Ok(allowed)
    }
}

fn matches(pattern: &str, path: &str) -> bool {
    let [pattern, path] = [pattern, path].map(|text| text.strip_prefix('/').unwrap_or(text));
    pattern
        .strip_suffix('*')
        .map_or(pattern == path, |start| path.starts_with(start))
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
