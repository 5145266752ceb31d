//! A DeviceTaintRule's `EvictionInProgress` condition, in upstream's words.

use serde_json::json;
use trimtab_api::{Key, collections::HashSet};
use trimtab_runtime::{
    discovery::Discovery,
    plan::{Patch, Plan, Planner},
    record::Notice,
    view::Ref,
};

use super::{caches::DeviceCaches, tally::Tally};
use crate::{
    LACKING,
    conditions::{Conditions, FALSE, Standard, TRUE},
    views::{devices::DeviceTaintRule, node::NO_EXECUTE},
};

const IN_PROGRESS: &str = "EvictionInProgress";
const FIELD_MANAGER: &str = "device-taint-eviction-controller";
/// The effect of a rule that only shows what it would do.
const NO_EFFECT: &str = "None";

pub(super) struct RuleReporter {
    pub caches: DeviceCaches,
    pub tally: Tally,
    pub discovery: Discovery,
    pub writes_status: bool,
}

#[derive(Default)]
pub(super) struct Counts {
    /// The pods that are yet to be evicted, and their namespaces.
    pub pods: usize,
    pub namespaces: usize,
    pub evicted: usize,
    /// The devices that a rule without effect selects.
    pub published: usize,
    pub allocated: usize,
}

impl RuleReporter {
    /// A server that is older than the release in force may lack it.
    fn has_status(&self, rule: &DeviceTaintRule) -> bool {
        let is_served = self.discovery.latest().is_some_and(|catalog| {
            let resource = catalog.by_reference(rule.kind.api_version(), rule.kind.name());
            resource.is_some_and(|it| it.subresource("status").is_some())
        });
        self.writes_status && is_served
    }

    fn count(&self, key: &Key, rule: &DeviceTaintRule) -> Counts {
        let pods = self.caches.pods_threatened_by(rule);
        let namespaces: HashSet<_> = pods.iter().map(|pod| pod.meta.namespace()).collect();
        let mut counts = Counts {
            pods: pods.len(),
            namespaces: namespaces.len(),
            evicted: self.tally.of(key),
            ..Counts::default()
        };
        if rule.taint.effect == NO_EFFECT {
            counts.published = self.caches.published_devices_selected_by(rule);
            counts.allocated = self.caches.allocations_selected_by(rule).len();
        }
        counts
    }
}

impl Planner for RuleReporter {
    type Key = Key;
    /// The counts are missing if the rule has no status.
    type Snapshot = (Ref<DeviceTaintRule>, Option<Counts>);
    type Memory = ();

    fn observe(&self, key: &Key) -> Option<Self::Snapshot> {
        let rule = self.caches.rules()?.get(key)?;
        let counts = self.has_status(&rule).then(|| self.count(key, &rule));
        Some((rule, counts))
    }

    fn plan(&self, (rule, counts): &Self::Snapshot, (): &mut (), plan: &mut Plan) {
        if rule.needs_cel() && rule.taint.effect == NO_EXECUTE {
            let feature = "selecting devices by class or by CEL expression";
            let message = format!("No pod is evicted, since trimtab lacks {feature}");
            plan.notice(Notice::warning(rule, "UnsupportedSelector", message));
            plan.wait(format!("{LACKING}{feature}"), []);
        } else if let Some(counts) = counts {
            report(rule, counts, plan);
        }
    }
}

pub(super) fn report(rule: &Ref<DeviceTaintRule>, counts: &Counts, plan: &mut Plan) {
    let generation = rule.meta.generation();
    let (status, reason, message) = describe(&rule.taint.effect, counts);
    let known = rule.conditions.find(IN_PROGRESS);
    if let Some(known) = known.filter(|it| it.observed_generation == generation) {
        let is_same = known.reason == reason && known.message == *message;
        // A restart loses the count, but undoes no eviction.
        let has_forgotten = known.reason == "Completed" && reason == "NotStarted";
        if is_same || has_forgotten || rule.taint.effect == NO_EFFECT {
            return;
        }
    }
    let condition = Standard {
        kind: IN_PROGRESS.into(),
        status: status.into(),
        observed_generation: generation,
        last_transition: Some(plan.now().truncated()),
        reason: reason.into(),
        message: message.into(),
    };
    let fields = json!({"status": {"conditions": [condition]}});
    let apply = Patch::apply(rule.kind.clone(), &rule.meta, FIELD_MANAGER, fields);
    plan.status(apply.subresource("status").because("its pods changed"));
}

/// The condition's status, reason and message.
fn describe(effect: &str, counts: &Counts) -> (&'static str, &'static str, String) {
    let namespaces = counted(counts.namespaces, "namespace", "different namespaces");
    let (status, reason, mut message) = match effect {
        NO_EXECUTE if counts.pods > 0 => {
            let pods = counted(counts.pods, "pod needs", "pods need");
            let message = format!("{pods} to be evicted in {namespaces}.");
            (TRUE, "PodsPendingEviction", message)
        }
        NO_EXECUTE if counts.evicted > 0 => (FALSE, "Completed", String::new()),
        NO_EXECUTE => (FALSE, "NotStarted", String::new()),
        NO_EFFECT => {
            let published = counted(counts.published, "published device", "published devices");
            let allocated = counted(counts.allocated, "allocated device", "allocated devices");
            let pods = counted(counts.pods, "pod", "pods");
            let message = format!(
                "{published} selected. {allocated} selected. {pods} would be evicted in \
                 {namespaces} if the effect was NoExecute. This information will not be updated \
                 again. Recreate the DeviceTaintRule to trigger an update."
            );
            (FALSE, "NoEffect", message)
        }
        _ => {
            let message = "Eviction only happens for the NoExecute effect.";
            (FALSE, "OtherEffect", message.into())
        }
    };
    if counts.evicted > 0 {
        let pods = counted(counts.evicted, "pod", "pods");
        message += &format!(" {pods} evicted since starting the controller.");
    }
    (status, reason, message.trim_start().into())
}

fn counted(count: usize, one: &str, several: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { several })
}
