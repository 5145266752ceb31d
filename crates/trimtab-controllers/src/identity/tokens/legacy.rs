//! Retires the token Secrets that old releases generated for every account. One that has gone
//! unused for the clean-up period is marked invalid, and deleted after a second period.

use std::time::Duration;

use jiff::{civil::Date, tz::TimeZone};
use serde_json::json;
use trimtab_api::{Key, Meta, Time};
use trimtab_runtime::{
    Error, Result,
    internal::ReadExt,
    internal::WriteExt,
    plan::{Delete, Patch, Plan, Planner, Read},
    view::Format,
};

use super::{TokenCaches, mounts::secret_names};
use crate::{
    setup::{Names, Setup},
    views::{config_map::ConfigMap, pod::Pod, secret},
};

const ACCOUNT: &str = "legacy-service-account-token-cleaner";
const NAMES: Names = Names {
    queue: "legacy_token_cleaner",
    account: ACCOUNT,
    component: ACCOUNT,
};
pub(super) const LAST_USED: &str = "kubernetes.io/legacy-token-last-used";
pub(super) const INVALID_SINCE: &str = "kubernetes.io/legacy-token-invalid-since";
const DAY: Duration = Duration::from_secs(24 * 3600);

pub(crate) fn start(setup: &mut Setup<'_>) -> Result<()> {
    let period = setup.options.tokens.legacy_clean_up_period;
    if period.is_zero() {
        return Err(Error::Config(
            "--legacy-service-account-token-clean-up-period must be above zero".into(),
        ));
    }
    let caches = TokenCaches::new(setup);
    let controller = setup
        .controller(NAMES)?
        .for_(&caches.secrets)
        .watches(&caches.accounts, caches.its_secrets());
    controller.plan(LegacyTokenCleaner { caches, period });
    Ok(())
}

struct LegacyTokenCleaner {
    caches: TokenCaches,
    period: Duration,
}

/// Removing the label [`INVALID_SINCE`] makes a token work again, and its next use then keeps it.
/// Upstream leaves up to a day for that use.
#[derive(Default, PartialEq)]
enum Validity {
    #[default]
    Valid,
    Invalid,
    RestoredAt(Time),
}

impl Planner for LegacyTokenCleaner {
    type Key = Key;
    /// A Secret that was generated. Its account lists such a Secret, but not one that a user made.
    type Snapshot = Meta;
    type Memory = Validity;

    fn observe(&self, key: &Key) -> Option<Meta> {
        let secret = self
            .caches
            .secrets
            .meta(key)
            .filter(|secret| !secret.is_deleting())?;
        let account = self.caches.account_of(&secret)?;
        account.secrets.contains(secret.name()).then_some(secret)
    }

    fn plan(&self, secret: &Meta, validity: &mut Validity, plan: &mut Plan) {
        plan.wake_in(DAY);
        if secret.labels().get(INVALID_SINCE).is_some() {
            *validity = Validity::Invalid;
        } else if *validity == Validity::Invalid {
            *validity = Validity::RestoredAt(plan.now());
        }
        if let Validity::RestoredAt(time) = *validity
            && !has_passed(time + DAY, plan)
        {
            return;
        }
        if !plan.is_follow_up() {
            decide(secret, self.period, plan);
        }
    }
}

/// Reads the ConfigMap that says since which day the API server has recorded the use of tokens.
pub(super) fn tracking() -> Read {
    let key = Key::new(
        "kube-system",
        "kube-apiserver-legacy-service-account-token-tracking",
    );
    Read::get(ConfigMap::KIND, key).format(Format::Protobuf)
}

pub(super) fn pods_in_namespace_of(secret: &Meta) -> Read {
    Read::list(Pod::KIND, secret.namespace())
        .format(Format::Protobuf)
        .as_cache()
}

/// The end of a day such as `2025-01-31`.
fn end_of(day: &str) -> Option<Time> {
    // The parser would also take `2025-1-31`.
    if day.len() != 10 {
        return None;
    }
    let day = Date::strptime("%Y-%m-%d", day).ok()?;
    Some(Time::from(day.to_zoned(TimeZone::UTC).ok()?.timestamp()) + DAY)
}

pub(super) fn decide(secret: &Meta, period: Duration, plan: &mut Plan) {
    let last_used = match secret.labels().get(LAST_USED) {
        Some(day) => end_of(day),
        None => Some(Time::default()),
    };
    // A token whose last use cannot be read is left alone.
    let Some(last_used) = last_used else { return };
    let invalid_since = secret
        .labels()
        .get(INVALID_SINCE)
        .and_then(|day| end_of(day));
    let idle_since = secret
        .created()
        .max(last_used)
        .max(invalid_since.unwrap_or_default());
    if !has_passed(idle_since + period, plan) {
        return;
    }
    // The lack of a recorded use proves nothing unless uses have been recorded for a whole period.
    let Some(tracked_since) = tracking_start(plan) else {
        return;
    };
    if !has_passed(tracked_since + period, plan) || !is_unused_by_pods(secret, plan) {
        return;
    }
    if invalid_since.is_some() {
        let delete = Delete::of(secret::KIND, secret).if_unchanged();
        plan.write(delete.because("the token has long been invalid and unused"));
    } else {
        let today = plan.now().timestamp().strftime("%Y-%m-%d").to_string();
        let patch = json!({"metadata": {"labels": {INVALID_SINCE: today}}});
        let patch = Patch::merge(secret::KIND, secret, patch).if_unchanged();
        let reason = "the generated token has gone unused for the clean-up period";
        plan.write(patch.because(reason).logged());
    }
}

/// Whether `time` has come. If not, the plan wakes then.
fn has_passed(time: Time, plan: &mut Plan) -> bool {
    if plan.now() < time {
        plan.wake_at(time);
        return false;
    }
    true
}

fn tracking_start(plan: &mut Plan) -> Option<Time> {
    let answer = plan.read(tracking())?;
    let tracking = answer.object().ok()??.view::<ConfigMap>().ok()?;
    end_of(tracking.data.get("since")?)
}

/// Whether a live list confirms that no pod names the Secret. A pod that cannot be decoded is taken
/// to name it.
fn is_unused_by_pods(secret: &Meta, plan: &mut Plan) -> bool {
    let Some(answer) = plan.read(pods_in_namespace_of(secret)) else {
        return false;
    };
    let Ok(pods) = answer.objects() else {
        return false;
    };
    let may_use =
        |pod| secret_names(pod).map_or(true, |names| names.contains(&secret.name().as_bytes()));
    let Some(pod) = pods.iter().find(|pod| may_use(pod.bytes())) else {
        return true;
    };
    let reason = format!(
        "the pod {} to stop using it, before it is retired",
        pod.meta.name()
    );
    plan.wait(reason, [(Pod::KIND, pod.meta.key())]);
    false
}
