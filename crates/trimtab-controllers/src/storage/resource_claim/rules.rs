//! What the release in force lets a claim be.

use crate::{features::Features, views::resource_claim::ResourceClaimTemplate};

#[derive(Clone, Copy, Debug)]
pub struct Rules {
    /// Whether a generated claim holds up a foreground deletion of its owner.
    pub claims_block_deletion: bool,
    /// Whether a pod may belong to a PodGroup.
    pub has_groups: bool,
    /// Whether a PodGroup has claims, which its pods share.
    pub groups_have_claims: bool,
    allows_admin_access: bool,
    allows_alternatives: bool,
}

impl Rules {
    pub fn new(features: Features) -> Self {
        Self {
            claims_block_deletion: !features.resource_claims_never_block,
            has_groups: features.pod_groups,
            groups_have_claims: features.pod_groups && features.workload_resource_claims,
            allows_admin_access: features.device_admin_access,
            allows_alternatives: features.device_prioritized_list,
        }
    }

    /// Why no claim is made from this template. The server would drop the field in question, and
    /// the claim would then mean something else.
    pub fn objection_to(&self, template: &ResourceClaimTemplate) -> Option<&'static str> {
        if template.admin_access && !self.allows_admin_access {
            Some("admin access is requested, but the feature is disabled")
        } else if template.has_alternatives && !self.allows_alternatives {
            Some("template includes a prioritized list of subrequests, but the feature is disabled")
        } else {
            None
        }
    }
}
