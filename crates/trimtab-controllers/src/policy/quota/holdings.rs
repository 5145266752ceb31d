//! What some objects take of a quota, for those who ask outside the controller.

use trimtab_api::Time;
use trimtab_runtime::{plan::Plan, view::Ref};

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

/// Objects of one namespace, of the kinds that take more of a quota than their number.
#[derive(Debug, Default)]
pub struct Holdings {
    pub pods: Vec<Ref<Pod>>,
    pub claims: Vec<Ref<VolumeClaim>>,
    pub services: Vec<Ref<Service>>,
}

impl Holdings {
    /// What those in the quota's scopes use, by the names of limits, be they set or not.
    pub fn usage(&self, quota: &Spec, features: Features, now: Time) -> Amounts {
        let rules = Rules::new(features);
        let terms = quota.terms();
        let mut used = PodSums::of(&self.pods, rules.pods).usage(&terms, &mut Plan::at(now));
        for claim in &self.claims {
            if usage::claim_meets(claim, &terms, rules) {
                add(&mut used, usage::of_volume_claim(claim, rules));
            }
        }
        if terms.is_empty() {
            for service in &self.services {
                add(&mut used, usage::of_service(service));
            }
        }
        used
    }
}
