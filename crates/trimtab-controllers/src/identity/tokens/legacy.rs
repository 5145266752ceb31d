//! Retires the token Secrets that old releases generated for every account. One that has gone unused for the clean-up
//! period is marked invalid, and deleted after a second period.

use std::time::Duration;

use jiff::{civil::Date, tz::TimeZone};
use serde_json::json;
use trimtab_api::{Key, Meta, Time};
use trimtab_runtime::{
    Error, Result,
    plan::{Delete, Patch, Plan, Planner, Read},
    view::Format,
};

use super::{Caches, mounts::secret_names};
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
    let caches = Caches::new(setup);
    let controller = setup
        .controller(NAMES)?
        .for_(&caches.secrets)
        .watches(&caches.accounts, caches.its_secrets());
    controller.plan(Cleaner { caches, period });
    Ok(())
}

struct Cleaner {
    caches: Caches,
    period: Duration,
}

impl Planner for Cleaner {
    type Key = Key;
    /// A generated Secret. Its account lists it, which it does not for one that a user made.
    type Snapshot = Meta;
    type Memory = ();

    fn observe(&self, key: &Key) -> Option<Meta> {
        let secret = self
            .caches
            .secrets
            .meta(key)
            .filter(|secret| !secret.is_deleting())?;
        self.caches
            .account_of(&secret)?
            .secrets
            .contains(secret.name())
            .then_some(secret)
    }

    fn plan(&self, secret: &Meta, (): &mut (), plan: &mut Plan) {
        plan.wake_in(DAY);
        if !plan.is_follow_up() {
            decide(secret, self.period, plan);
        }
    }
}

/// Says since which day the API server has recorded the use of tokens.
pub(super) fn tracking() -> Read {
    let key = Key::new(
        "kube-system",
        "kube-apiserver-legacy-service-account-token-tracking",
    );
    Read::get(ConfigMap::KIND, key).format(Format::Protobuf)
}

pub(super) fn pods_beside(secret: &Meta) -> Read {
    Read::list(Pod::KIND, secret.namespace())
        .format(Format::Protobuf)
        .as_cache()
}

/// The end of a day such as `2025-01-31`.
fn end_of(day: &str) -> Option<Time> {
    let day = Date::strptime("%Y-%m-%d", day)
        .ok()
        .filter(|_| day.len() == 10)?;
    Some(Time::from(day.to_zoned(TimeZone::UTC).ok()?.timestamp()) + DAY)
}

pub(super) fn decide(secret: &Meta, period: Duration, plan: &mut Plan) -> Option<()> {
    let a_period_after = |plan: &mut Plan, time: Time| {
        let over = time + period <= plan.now();
        if !over {
            plan.wake_at(time + period);
        }
        over.then_some(())
    };
    let last_used = match secret.labels().get(LAST_USED) {
        Some(day) => end_of(day)?,
        None => Time::default(),
    };
    let invalid_since = secret
        .labels()
        .get(INVALID_SINCE)
        .and_then(|day| end_of(day));
    a_period_after(
        plan,
        secret
            .created()
            .max(last_used)
            .max(invalid_since.unwrap_or_default()),
    )?;

    let tracking = plan
        .read(tracking())?
        .object()
        .ok()??
        .view::<ConfigMap>()
        .ok()?;
    a_period_after(plan, end_of(tracking.data.get("since")?)?)?;

    let pods = plan.read(pods_beside(secret))?;
    let may_use =
        |pod| secret_names(pod).map_or(true, |names| names.contains(&secret.name().as_bytes()));
    if let Some(pod) = pods.objects().ok()?.iter().find(|pod| may_use(pod.bytes())) {
        let reason = format!(
            "the pod {} to stop using it, before it is retired",
            pod.meta.name()
        );
        plan.wait(reason, [(Pod::KIND, pod.meta.key())]);
        return None;
    }
    plan.write(match invalid_since {
        Some(_) => Delete::of(secret::KIND, secret)
            .if_unchanged()
            .because("the token has long been invalid and unused"),
        None => {
            let labels =
                json!({INVALID_SINCE: plan.now().timestamp().strftime("%Y-%m-%d").to_string()});
            let patch = Patch::merge(
                secret::KIND,
                secret,
                json!({"metadata": {"labels": labels}}),
            )
            .if_unchanged();
            patch.because("the generated token has gone unused for the clean-up period")
        }
    });
    Some(())
}
