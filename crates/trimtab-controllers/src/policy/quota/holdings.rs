//! What some objects take of a quota, for those who ask outside the controller.

use std::collections::BTreeMap;

use trimtab_api::{Str, Time};
use trimtab_runtime::{cache::Change, plan::Plan, view::Ref};

use super::{pod_sums::PodSums, rules::Rules, usage};
use crate::{
    features::Features,
    views::{
        pod::Pod,
        pod_resources::{Amounts, add},
        resource_quota::Spec,
        service::Service,
        volume_claim::VolumeClaim,
    },
};

/// Running sums for the objects of one namespace, of the kinds that take more of a quota than their
/// number. Neither a change nor a question goes through all of them.
#[derive(Debug)]
pub struct Holdings {
    rules: Rules,
    pods: PodSums,
    /// By their attributes classes, which are all that a scope can tell of a claim.
    claims: BTreeMap<Vec<Str>, ClaimGroup>,
    services: Amounts,
}

#[derive(Debug)]
struct ClaimGroup {
    /// Any that is or was in the group.
    sample: Ref<VolumeClaim>,
    used: Amounts,
}

impl Holdings {
    pub fn new(features: Features) -> Self {
        let rules = Rules::new(features);
        Self {
            rules,
            pods: PodSums::of(&[], rules.pods),
            claims: BTreeMap::new(),
            services: Amounts::new(),
        }
    }

    pub fn follow_pod(&mut self, change: Change<Pod>) {
        self.pods.apply(&[change]);
    }

    pub fn follow_claim(&mut self, change: Change<VolumeClaim>) {
        for (claim, sign) in with_signs(change) {
            let used = usage::of_volume_claim(&claim, self.rules);
            let classes = claim.attributes_classes().cloned().collect();
            let group = self.claims.entry(classes).or_insert(ClaimGroup {
                sample: claim,
                used: Amounts::new(),
            });
            add_times(&mut group.used, used, sign);
        }
    }

    pub fn follow_service(&mut self, change: Change<Service>) {
        for (service, sign) in with_signs(change) {
            add_times(&mut self.services, usage::of_service(&service), sign);
        }
    }

    /// What those in the quota's scopes use, by the names of limits, be they set or not.
    pub fn usage(&self, quota: &Spec, now: Time) -> Amounts {
        let terms = quota.terms();
        let mut used = self.pods.usage(&terms, &mut Plan::at(now));
        for group in self.claims.values() {
            if usage::claim_meets(&group.sample, &terms, self.rules) {
                add(&mut used, group.used.clone());
            }
        }
        if terms.is_empty() {
            add(&mut used, self.services.clone());
        }
        used
    }
}

/// The old version with -1, and the new one with 1.
fn with_signs<V>(Change { old, new }: Change<V>) -> impl Iterator<Item = (Ref<V>, i64)> {
    let old = old.map(|it| (it, -1));
    old.into_iter().chain(new.map(|it| (it, 1)))
}

fn add_times(total: &mut Amounts, amounts: Amounts, factor: i64) {
    let amounts = amounts.into_iter();
    add(total, amounts.map(|(name, amount)| (name, amount * factor)));
}

#[cfg(test)]
mod tests {
    use trimtab_api::wire::Path;

    use super::*;
    use crate::{
        policy::quota::pod_sums::SUMMED,
        testing::{NOW, TestObject},
        views::{resource_quota::Scope, volume_claim},
    };

    #[test]
    fn a_pod_is_summed_once_however_often_the_usage_is_read() {
        let mut holdings = Holdings::new(Features::default());
        SUMMED.set(0);
        for number in 1..=200 {
            let new = Some(TestObject::new(&format!("pod-{number}")).pod(|_| {}));
            holdings.follow_pod(Change { old: None, new });
            let used = holdings.usage(&Spec::default(), NOW);
            assert_eq!(used["pods"].value(), number);
        }
        assert_eq!(SUMMED.get(), 200);
    }

    #[test]
    fn a_claim_counts_as_its_latest_version_and_only_in_its_scope() {
        let claim = |size: &str, class: &str| {
            let storage = [(Str::new("storage"), size.parse().unwrap())];
            let claim = TestObject::new("data")
                .with(
                    Path::new("", &[2, 2, 2]),
                    volume_claim::Amounts::from_iter(storage),
                )
                .with(Path::<Str>::new("", &[2, 9]), class.into());
            Some(claim.view::<VolumeClaim>())
        };
        let scoped = Spec {
            scopes: vec![Scope::VolumeAttributesClass],
            ..Spec::default()
        };
        let mut holdings = Holdings::new(Features::of(34));
        for (old, new, expected) in [
            (None, claim("1", ""), [1, 0]),
            (None, claim("20", ""), [21, 0]),
            (claim("20", ""), claim("30", "fast"), [31, 30]),
            (claim("30", "fast"), None, [1, 0]),
        ] {
            holdings.follow_claim(Change { old, new });
            let used = [&Spec::default(), &scoped].map(|quota| {
                let used = holdings.usage(quota, NOW);
                used.get("requests.storage").map_or(0, |it| it.value())
            });
            assert_eq!(used, expected);
        }
    }
}
