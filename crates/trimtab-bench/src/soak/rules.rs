//! The invariants, judged on one change after another. No I/O.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::Value;

use super::fields::{
    has_condition, has_finished_updating, int, is_active, is_deleting, is_observed, is_serving,
    name, ordinal, owner, text, wanted,
};
use super::objects::APP;

/// What a workload allows. A manager may rightly act on any spec that it has had since it was last
/// settled, and cannot know at once of a pod that died, so the bounds widen with each such change
/// and close again when it settles.
#[derive(Debug, Clone, Copy)]
struct Bounds {
    max_pods: i64,
    min_ready: i64,
}

impl Bounds {
    fn of(workload: &Value) -> Self {
        let strategy = workload["spec"]
            .get("strategy")
            .unwrap_or(&workload["spec"]["updateStrategy"]);
        let unavailable = match text(workload, "/kind") {
            "StatefulSet" => 1,
            _ if strategy["type"] == "Recreate" => wanted(workload),
            _ => int(strategy, "/rollingUpdate/maxUnavailable"),
        };
        let surge = int(strategy, "/rollingUpdate/maxSurge");
        Self {
            max_pods: wanted(workload) + surge,
            min_ready: wanted(workload) - unavailable,
        }
    }
}

#[derive(Default)]
pub struct Rules {
    /// By uid.
    objects: HashMap<String, Value>,
    /// By the name of a workload that a user made: its uid and its bounds.
    workloads: HashMap<String, (String, Bounds)>,
    /// By Job: how many pods it has had.
    job_pods: HashMap<String, i64>,
    /// Each CronJob and scheduled time that has had a Job.
    runs: HashSet<(String, String)>,
    /// Pods that a user deleted.
    pub deleted_by_user: HashSet<String>,
    pub checked: BTreeMap<&'static str, u64>,
    pub broken: Vec<String>,
}

impl Rules {
    pub fn report(&mut self, what: String) {
        super::log(format_args!("BROKEN: {what}"));
        self.broken.push(what);
    }

    fn check(
        &mut self,
        kind: &'static str,
        holds: bool,
        object: &Value,
        otherwise: impl std::fmt::Display,
    ) {
        *self.checked.entry(kind).or_default() += 1;
        if !holds {
            let version = text(object, "/metadata/resourceVersion");
            self.report(format!(
                "{} {} at version {version}: {otherwise}",
                text(object, "/kind"),
                name(object)
            ));
        }
    }

    pub fn see(&mut self, object: Value, gone: bool) {
        *self.checked.entry("changes").or_default() += 1;
        let uid = text(&object, "/metadata/uid").to_owned();
        let old = if gone {
            self.objects.remove(&uid)
        } else {
            self.objects.insert(uid.clone(), object.clone())
        };
        let deletion_began =
            (gone || is_deleting(&object)) && old.as_ref().is_some_and(|old| !is_deleting(old));
        let mut app = text(&object, &format!("/metadata/labels/{APP}")).to_owned();
        match text(&object, "/kind") {
            "Pod" => self.see_pod(&app, old.as_ref(), &object, deletion_began),
            "Job" => self.see_job(old.as_ref(), &object, gone),
            "Node" => self.see_grant("pod ranges", "/spec/podCIDR", old.as_ref(), &object),
            "PersistentVolumeClaim" => {
                self.see_grant("bindings", "/spec/volumeName", old.as_ref(), &object)
            }
            "Service" | "ControllerRevision" | "CronJob" => {}
            _ if owner(&object).is_empty() => {
                app = name(&object).into();
                self.see_workload(old.as_ref(), &object, gone);
            }
            _ => {}
        }
        // The other kinds are also deleted by their own controllers.
        let kept = matches!(text(&object, "/kind"), "Service" | "PersistentVolumeClaim")
            || object["kind"] == "ReplicaSet" && wanted(&object) > 0;
        if deletion_began && kept && !owner(&object).is_empty() {
            self.check(
                "collections",
                !self.is_live(owner(&object)),
                &object,
                "it was collected, but its owner lives",
            );
        }
        if let Some(workload) = self.workload(&app)
            && self.is_settled(workload)
        {
            let settled = Bounds::of(workload);
            if let Some((_, bounds)) = self.workloads.get_mut(&app) {
                *bounds = settled;
            }
        }
    }

    fn is_live(&self, uid: &str) -> bool {
        self.objects
            .get(uid)
            .is_some_and(|object| !is_deleting(object))
    }

    fn workload(&self, app: &str) -> Option<&Value> {
        self.objects
            .get(&self.workloads.get(app)?.0)
            .filter(|workload| !is_deleting(workload))
    }

    fn all<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Value> {
        self.objects
            .values()
            .filter(move |object| object["kind"] == kind)
    }

    fn pods_of<'a>(&'a self, app: &'a str) -> impl Iterator<Item = &'a Value> {
        self.all("Pod")
            .filter(move |pod| pod["metadata"]["labels"][APP] == app)
    }

    fn see_workload(&mut self, old: Option<&Value>, workload: &Value, gone: bool) {
        if gone {
            self.workloads.remove(name(workload));
            return;
        }
        let uid = text(workload, "/metadata/uid");
        let now = Bounds::of(workload);
        let (_, bounds) = self.workloads.entry(name(workload).into()).or_insert((
            uid.into(),
            Bounds {
                min_ready: 0,
                ..now
            },
        ));
        bounds.max_pods = bounds.max_pods.max(now.max_pods);
        let Some(old) = old else { return };
        if wanted(old) != wanted(workload) {
            // Scaling is no step of a rollout. A Deployment spreads it over its ReplicaSets, ready
            // or not.
            bounds.min_ready = 0;
        } else if workload["spec"]["podManagementPolicy"] == "Parallel"
            && old["spec"] != workload["spec"]
        {
            // An update that overtakes another does not wait for a lower ordinal that the other
            // took down.
            bounds.min_ready -=
                i64::from(bounds.min_ready < now.min_ready || !has_finished_updating(old));
        }
    }

    fn see_new_pod_of_job(&mut self, pod: &Value) {
        *self.job_pods.entry(owner(pod).into()).or_default() += 1;
        let Some(most) = self
            .objects
            .get(owner(pod))
            .map(|job| int(job, "/spec/parallelism"))
        else {
            return;
        };
        let active = self
            .all("Pod")
            .filter(|other| owner(other) == owner(pod) && is_active(other))
            .count() as i64;
        self.check(
            "creates",
            active <= most,
            pod,
            format_args!("{active} pods, where {most} may run"),
        );
    }

    fn see_pod(&mut self, app: &str, old: Option<&Value>, pod: &Value, deletion_began: bool) {
        if old.is_none() && app.is_empty() {
            return self.see_new_pod_of_job(pod);
        }
        let deleted_by_user =
            deletion_began && self.deleted_by_user.remove(text(pod, "/metadata/uid"));
        let Some(workload) = self.workload(app) else {
            return;
        };
        let Some(&(
            _,
            Bounds {
                max_pods,
                min_ready,
            },
        )) = self.workloads.get(app)
        else {
            return;
        };
        if old.is_none() {
            if workload["kind"] == "StatefulSet" {
                let twins = self
                    .pods_of(app)
                    .filter(|other| ordinal(other) == ordinal(pod))
                    .count();
                self.check(
                    "ordinals",
                    twins == 1 && ordinal(pod).is_some(),
                    pod,
                    "its ordinal is not its own",
                );
            }
            let active = self.pods_of(app).filter(|pod| is_active(pod)).count() as i64;
            self.check(
                "creates",
                active <= max_pods,
                pod,
                format_args!("{active} pods, above the ceiling {max_pods}"),
            );
        } else if old.is_some_and(is_serving) && deletion_began && !deleted_by_user {
            let serving = self.pods_of(app).filter(|pod| is_serving(pod)).count() as i64;
            let kind = if min_ready > 0 {
                "deletes against a floor"
            } else {
                "other deletes"
            };
            self.check(
                kind,
                serving >= min_ready,
                pod,
                format_args!("{serving} ready pods, below the floor {min_ready}"),
            );
        } else if old.is_some_and(is_serving) && (deletion_began || !is_serving(pod)) {
            self.workloads
                .entry(app.into())
                .and_modify(|(_, bounds)| bounds.min_ready -= 1);
        }
    }

    fn see_job(&mut self, old: Option<&Value>, job: &Value, gone: bool) {
        let uid = text(job, "/metadata/uid");
        let scheduled = text(
            job,
            "/metadata/annotations/batch.kubernetes.io~1cronjob-scheduled-timestamp",
        );
        if old.is_none() && !scheduled.is_empty() {
            let first = self.runs.insert((owner(job).into(), scheduled.into()));
            self.check(
                "scheduled runs",
                first,
                job,
                format_args!("it is the second Job for {scheduled}"),
            );
        }
        if has_condition(job, "Complete") && !old.is_some_and(|old| has_condition(old, "Complete"))
        {
            let succeeded = int(job, "/status/succeeded");
            let failed = int(job, "/status/failed");
            let pods = self.job_pods.get(uid).copied().unwrap_or_default();
            let exact = succeeded + failed == pods && succeeded == int(job, "/spec/completions");
            self.check(
                "finished Jobs",
                exact,
                job,
                format_args!("{pods} pods were counted as {succeeded} + {failed}"),
            );
        }
        if gone {
            self.job_pods.remove(uid);
        }
    }

    /// Something at `pointer` that only one object of the kind may hold.
    fn see_grant(
        &mut self,
        kind: &'static str,
        pointer: &str,
        old: Option<&Value>,
        object: &Value,
    ) {
        let grant = text(object, pointer);
        if !grant.is_empty() && old.is_none_or(|old| text(old, pointer) != grant) {
            let holders = self
                .all(text(object, "/kind"))
                .filter(|other| text(other, pointer) == grant)
                .count();
            self.check(
                kind,
                holders <= 1,
                object,
                format_args!("{grant} was given out twice"),
            );
        }
    }

    fn is_settled(&self, workload: &Value) -> bool {
        let uid = text(workload, "/metadata/uid");
        let size = wanted(workload);
        let image = text(workload, "/spec/template/spec/containers/0/image");
        let rolls = !text(workload, "/kind").starts_with("Replica");
        let pods: Vec<_> = self
            .pods_of(name(workload))
            .filter(|pod| is_active(pod))
            .collect();
        let sets: Vec<_> = self
            .all("ReplicaSet")
            .filter(|set| owner(set) == uid)
            .collect();
        let ready = int(workload, "/status/readyReplicas") + int(workload, "/status/numberReady");
        let counts_agree = is_observed(workload) && ready == size && pods.len() as i64 == size;
        let pods_are_current = pods.iter().all(|pod| {
            is_serving(pod) && (!rolls || text(pod, "/spec/containers/0/image") == image)
        });
        let ordinals_fit =
            workload["kind"] != "StatefulSet" || pods.iter().all(|pod| ordinal(pod) < Some(size));
        let sets_add_up =
            sets.is_empty() || sets.iter().map(|set| wanted(set)).sum::<i64>() == size;
        let sets_are_observed = sets.iter().all(|set| is_observed(set));
        counts_agree && pods_are_current && ordinals_fit && sets_add_up && sets_are_observed
    }

    /// What is not yet as its user asked.
    pub fn pending(&self) -> Vec<String> {
        let is_pending = |object: &&Value| match text(object, "/kind") {
            _ if is_deleting(object)
                || !owner(object).is_empty() && !self.is_live(owner(object)) =>
            {
                true
            }
            "Job" => true,
            "Node" => text(object, "/spec/podCIDR").is_empty(),
            "PersistentVolumeClaim" => object["status"]["phase"] != "Bound",
            "Pod" | "Service" | "ControllerRevision" | "CronJob" => false,
            _ => owner(object).is_empty() && !self.is_settled(object),
        };
        self.objects
            .values()
            .filter(is_pending)
            .map(|it| format!("{} {}", text(it, "/kind"), name(it)))
            .collect()
    }
}
