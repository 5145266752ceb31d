//! A workload's surge, its availability and its disruption budget, counted in real pods.

use trimtab_world::{Commit, Object};

use super::{Check, Invariants, deleted, is_by_manager, require};
use crate::support::{
    condition, has_ended, int, is_active, is_available, is_ready, node_of, ordinal, owner,
};

impl Invariants {
    pub(super) fn check_pod(&mut self, commit: &Commit) -> Check {
        let pod = commit.object();
        let Some(old) = &commit.old else {
            return self.check_new_pod(pod);
        };
        if pod.is_deleting() && !has_ended(old) && pod["status"]["phase"] == "Succeeded" {
            // Its Job has counted on its failure, and now stops the pod that was to replace it.
            self.jobs.excuse(owner(pod));
            if let Some(limits) = self.limits.get_mut(pod.namespace()) {
                limits.may_delete_pods = true;
            }
        }
        let is_deleted = deleted(commit).is_some();
        if !is_active(old) || !(is_deleted || has_ended(pod) || is_ready(old) && !is_ready(pod)) {
            return Ok(());
        }
        let is_on_lost_node = self.lost_nodes.contains(node_of(pod));
        if is_deleted && is_by_manager(commit) && !is_on_lost_node {
            return self.check_deleted_pod(old);
        }

        // The pod has had a mishap, of which the manager cannot know at once.
        let is_evicted =
            is_deleted && !is_by_manager(commit) && condition(pod, "DisruptionTarget").is_some();
        let ready = self.count_pods(pod.namespace(), is_ready);
        let Some(limits) = self.limits.get_mut(pod.namespace()) else {
            return Ok(());
        };
        limits.least_available -= 1;
        if !is_evicted {
            limits.budget = None;
        }
        let budget = limits.budget.filter(|_| is_ready(old)).unwrap_or(0);
        require(ready >= budget, || {
            format!("its eviction leaves {ready} ready pods, where the budget is {budget}")
        })
    }

    fn count_pods(&self, namespace: &str, counts: impl Fn(&Object) -> bool) -> i64 {
        self.objects
            .all("pods", namespace)
            .map(|pod| i64::from(counts(pod)))
            .sum()
    }

    fn check_new_pod(&self, pod: &Object) -> Check {
        // Until the manager notices a restore, it may make what the undone history called for.
        if self.restored_pods.is_some() {
            return Ok(());
        }
        let Some(limits) = self.limits.get(pod.namespace()) else {
            return Ok(());
        };
        let is_sibling = |other: &Object| owner(other) == owner(pod);
        let owner_kind = &pod["metadata"]["ownerReferences"][0]["kind"];
        if owner_kind == "Job" {
            let active = self.count_pods(pod.namespace(), |other| {
                is_active(other) && is_sibling(other)
            });
            let most = self
                .objects
                .by_uid(owner(pod))
                .map_or(active, |job| int(&job["spec"]["parallelism"]));
            return require(active <= most || self.jobs.is_excused(owner(pod)), || {
                format!("{active} pods, above the parallelism of {most}")
            });
        }

        let active = self.count_pods(pod.namespace(), is_active);
        let most = limits.most_active;
        require(active <= most, || {
            format!("{active} pods, above the limit of {most}")
        })?;
        if owner_kind == "StatefulSet" {
            let is_wanted =
                ordinal(pod).is_some_and(|it| it < most && pod.name().ends_with(&format!("-{it}")));
            require(is_wanted, || {
                "that is not the one name of a wanted ordinal".into()
            })?;
        }
        let strangers = self.count_pods(pod.namespace(), |other| {
            !has_ended(other) && !is_sibling(other)
        });
        require(!limits.has_one_owner_at_a_time || strangers == 0, || {
            "Recreate runs pods of two templates".into()
        })
    }

    fn check_deleted_pod(&self, pod: &Object) -> Check {
        if self
            .restored_pods
            .as_ref()
            .is_some_and(|restored| !restored.contains(pod.uid()))
        {
            return Ok(());
        }
        let Some(limits) = self.limits.get(pod.namespace()) else {
            return Ok(());
        };
        require(limits.may_delete_pods, || {
            "it was deleted, and nobody asked for that".into()
        })?;
        let counts = |pod: &Object| is_available(pod, limits.min_ready_seconds);
        let left = self.count_pods(pod.namespace(), counts);
        let least = limits.least_available;
        require(!counts(pod) || left >= least, || {
            format!("its deletion leaves {left} available pods, below the limit of {least}")
        })
    }
}
