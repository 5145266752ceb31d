//! What a Lease shows of its holder: whether it is alive, and what it says that it runs.

use std::{collections::HashMap, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::Instant;
use trimtab_controllers::registry::DESCRIPTORS;
use trimtab_runtime::Key;

use super::role::Controllers;
use crate::json::text;

/// Where trimtab says what it runs.
pub const ANNOTATION: &str = "trimtab.dev/controllers";

/// It names its author, since upstream keeps the annotation when it takes the Lease over.
#[derive(Serialize, Deserialize)]
struct Announcement {
    holder: String,
    controllers: Vec<String>,
}

/// The value of [`ANNOTATION`].
pub fn announcement(holder: &str, controllers: &Controllers) -> String {
    let announcement = Announcement {
        holder: holder.to_owned(),
        controllers: controllers.iter().map(|name| (*name).to_owned()).collect(),
    };
    serde_json::to_string(&announcement).unwrap_or_default()
}

/// A Lease whose holder is alive.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Held {
    pub key: Key,
    pub holder: String,
    /// What the holder says that it runs.
    pub announced: Option<Controllers>,
}

impl Held {
    pub fn new(key: Key, lease: &Value) -> Self {
        let holder = text(lease, "/spec/holderIdentity").to_owned();
        let annotation = lease["metadata"]["annotations"][ANNOTATION].as_str();
        let announcement = annotation.and_then(|it| serde_json::from_str::<Announcement>(it).ok());
        let announced = announcement.filter(|it| it.holder == holder).map(|it| {
            let known = DESCRIPTORS.iter().map(|descriptor| descriptor.name);
            known
                .filter(|name| it.controllers.iter().any(|named| named == name))
                .collect()
        });
        Self {
            key,
            holder,
            announced,
        }
    }
}

/// Until when each Lease's holder counts as alive.
#[derive(Default)]
pub struct Renewals(HashMap<Key, Renewal>);

struct Renewal {
    /// The Lease's `renewTime`.
    written: String,
    expiry: Instant,
}

impl Renewals {
    /// When the Lease expires, unless it has. Only the first look compares wall clocks. If they
    /// disagree, the next renewal puts that right.
    pub fn expiry(&mut self, key: &Key, lease: &Value, is_server_away: bool) -> Option<Instant> {
        let now = Instant::now();
        let written = text(lease, "/spec/renewTime");
        let seconds = lease["spec"]["leaseDurationSeconds"].as_u64();
        let duration = Duration::from_secs(seconds.unwrap_or(0)).min(LONGEST_SILENCE);
        let expiry = match self.0.get(key) {
            None => now + duration.saturating_sub(age(written)),
            Some(known) if known.written != written => now + duration,
            // Nobody can renew without the server, so silence means nothing then.
            Some(known) if is_server_away && known.expiry + GRACE > now => now + duration,
            Some(known) => known.expiry,
        };
        let renewal = Renewal {
            written: written.to_owned(),
            expiry,
        };
        self.0.insert(key.clone(), renewal);
        let is_held = !text(lease, "/spec/holderIdentity").is_empty();
        (is_held && expiry > now).then_some(expiry)
    }

    pub fn retain(&mut self, exists: impl Fn(&Key) -> bool) {
        self.0.retain(|key, _| exists(key));
    }
}

/// Whatever its Lease says, a holder that has not renewed it for this long is no peer.
const LONGEST_SILENCE: Duration = Duration::from_secs(150);
/// How late the look that an expiry wakes may come.
const GRACE: Duration = Duration::from_secs(1);

fn age(time: &str) -> Duration {
    match time.parse::<jiff::Timestamp>() {
        Ok(time) => Duration::try_from(jiff::Timestamp::now().duration_since(time))
            .unwrap_or(Duration::ZERO),
        Err(_) => Duration::MAX,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn lease(holder: &str, renewed: &str) -> Value {
        let said = announcement("a", &["job-controller"].into());
        json!({
            "metadata": {"annotations": {ANNOTATION: said}},
            "spec": {"holderIdentity": holder, "renewTime": renewed, "leaseDurationSeconds": 15},
        })
    }

    #[test]
    fn an_announcement_ends_with_its_authors_term() {
        let announced = |holder| Held::new(Key::new("a", "b"), &lease(holder, "")).announced;
        assert_eq!(announced("a"), Some(["job-controller"].into()));
        assert_eq!(announced("upstream"), None);
    }

    #[tokio::test(start_paused = true)]
    async fn a_holder_is_alive_while_it_renews_whatever_its_clock_says() {
        let mut renewals = Renewals::default();
        let mut is_alive = |holder, renewed, is_server_away| {
            let lease = lease(holder, renewed);
            let expiry = renewals.expiry(&Key::new("a", "b"), &lease, is_server_away);
            expiry.is_some()
        };
        let pass = |seconds| tokio::time::advance(Duration::from_secs(seconds));
        assert!(!is_alive("a", "2001-01-01T00:00:00Z", false));
        assert!(is_alive("a", "2001-01-01T00:00:02Z", false));
        pass(15).await;
        assert!(is_alive("a", "2001-01-01T00:00:02Z", true));
        pass(15).await;
        assert!(!is_alive("a", "2001-01-01T00:00:02Z", false));
        pass(15).await;
        assert!(!is_alive("a", "2001-01-01T00:00:02Z", true));
        assert!(!is_alive("", "2001-01-01T00:00:04Z", false));
    }
}
