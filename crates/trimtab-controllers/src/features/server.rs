//! The API server's release, now and as it changes.
//!
//! During an upgrade, one address may lead to servers of two releases. No object says which those
//! are, so the question is asked several times, each on a new connection, and the oldest answer
//! counts.

use std::time::Duration;

use futures::future::join_all;
use serde_json::Value;
use trimtab_runtime::{Cluster, Error, Result, internal::version_info};

use super::{release::Release, wanted::Wanted};

const POLL_PERIOD: Duration = Duration::from_secs(20);
/// These miss one old server among three once in 57 starts. The polls then find it.
const QUESTIONS_AT_START: usize = 10;
/// These miss one old server among three once in ten million times.
const QUESTIONS_BEFORE_AN_UPGRADE: usize = 40;

/// What an API server says of itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ServerVersion {
    /// Of its program, such as `v1.34.3`.
    pub git_version: String,
    /// The release that it behaves as, which is older if it emulates one.
    pub release: Release,
}

impl ServerVersion {
    /// Reads the body of `/version`.
    pub(super) fn from_info(info: &Value) -> Result<Self> {
        // Distributions add to the number, as in `35+`.
        let minor_in = |field: &str| info[field].as_str()?.trim_end_matches('+').parse().ok();
        let git_version = info["gitVersion"].as_str().unwrap_or_default();
        let program = git_version.parse::<Release>().ok();
        let program = program.or_else(|| minor_in("minor").map(Release::latest_of));
        let release = match (program, minor_in("emulationMinor")) {
            (Some(program), Some(emulated)) if program.minor == emulated => program,
            (_, Some(emulated)) => Release::latest_of(emulated),
            (Some(program), None) => program,
            (None, None) => {
                return Err(Error::config(format!(
                    "the API server's version {git_version:?} is not one of Kubernetes 1"
                )));
            }
        };
        Ok(Self {
            git_version: git_version.to_owned(),
            release,
        })
    }

    /// Asks one server. As that needs no right, it also tells whether the server is there.
    pub async fn of(cluster: &Cluster) -> Result<Self> {
        Self::from_info(&version_info(cluster).await?)
    }

    /// That of the oldest server behind the cluster's address.
    pub async fn oldest_of(cluster: &Cluster) -> Result<Self> {
        let first = Self::of(cluster).await?;
        let others = join_all((1..QUESTIONS_AT_START).map(|_| Self::of(cluster))).await;
        let oldest = others.into_iter().flatten().min_by_key(|it| it.release);
        Ok(oldest
            .filter(|other| other.release < first.release)
            .unwrap_or(first))
    }

    /// Waits until the servers call for another release or other features than this one does.
    pub async fn next(&self, cluster: &Cluster, wanted: &Wanted) -> Self {
        if wanted.emulated.is_some() {
            return std::future::pending().await;
        }
        loop {
            tokio::time::sleep(POLL_PERIOD).await;
            if let Some(next) = self.replacement(cluster, wanted).await {
                return next;
            }
        }
    }

    /// An older server counts at once, and a newer one only if no answer says otherwise.
    async fn replacement(&self, cluster: &Cluster, wanted: &Wanted) -> Option<Self> {
        let mut newer = Vec::new();
        for _ in 0..QUESTIONS_BEFORE_AN_UPGRADE {
            let answer = Self::of(cluster).await.ok()?;
            if wanted.is_same_on(answer.release, self.release) {
                return None;
            }
            if answer.release < self.release {
                return Some(answer);
            }
            newer.push(answer);
        }
        newer.into_iter().min_by_key(|answer| answer.release)
    }
}
