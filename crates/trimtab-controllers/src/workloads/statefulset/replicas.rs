//! What can be done for one ordinal, under either pod management policy.

use serde_json::json;
use trimtab_api::Key;
use trimtab_runtime::{
    plan::{Delete, Patch, Plan, Step, Write},
    record::Notice,
    view::{Object, Ref},
};

use super::{
    Memory, MissingPod, State,
    census::Census,
    claims,
    names::{self, INDEX_LABEL, NAME_LABEL},
    pod_template::PodTemplates,
    retention::{self, Outlook},
};
use crate::{
    views::{
        pod::Pod,
        statefulset::{RetentionPolicy, StatefulSet},
    },
    workloads::pods,
};

/// Whether [`repair`] has work on a pod if its ordinal is wanted. If not, it has none on it as a
/// surplus pod either, except to give it its claims under `whenScaled: Delete`.
pub(super) fn needs_repair(
    set: &Object<StatefulSet>,
    census: &Census,
    ordinal: i32,
    pod: &Object<Pod>,
) -> bool {
    lacks_its_label(pod)
        || claims::are_awaited(set, census, ordinal, pod)
        || claims::existing(set, census, ordinal)
            .any(|claim| retention::update_owner(set, pod, Outlook::Stays, claim).is_some())
}

fn lacks_its_label(pod: &Object<Pod>) -> bool {
    pod.meta.labels().get(NAME_LABEL) != Some(pod.meta.name()) && !pod.meta.is_deleting()
}

/// Mends the labels and claims of the pods that exist. `is_leaving` says of a surplus ordinal
/// whether its removal goes ahead now.
pub(super) fn repair(plan: &mut Plan, state: &State<'_>, is_leaving: impl Fn(i32) -> bool) {
    let mut ordinals = state.census.tally().in_disrepair.clone();
    if state.set.spec.retention.when_scaled == RetentionPolicy::Delete {
        ordinals.extend(state.surplus().map(|(ordinal, _)| ordinal));
    }
    for (ordinal, pod) in state.census.pods_at(ordinals.into_iter()) {
        let outlook = if state.set.ordinals().contains(&ordinal) {
            Outlook::Stays
        } else if is_leaving(ordinal) {
            Outlook::Leaves
        } else {
            Outlook::MayLeave
        };
        let name = pod.meta.name();
        if lacks_its_label(pod) {
            let labels = json!({NAME_LABEL: name, INDEX_LABEL: ordinal.to_string()});
            let patch = Patch::merge(
                Pod::KIND,
                &pod.meta,
                json!({"metadata": {"labels": labels}}),
            );
            let write = patch.because("it lacks the label with its name");
            plan.write(with_events(write, state.set, "Update"));
        }
        plan.write(Step::all(retention::update_owners(
            state, ordinal, pod, outlook,
        )));
        if outlook == Outlook::Stays && claims::are_awaited(state.set, state.census, ordinal, pod) {
            plan.write(Step::all(claims::create_missing(state, ordinal)));
        }
    }
}

/// Creates an ordinal's claims and then its pod. `None` if that has to wait.
pub(super) fn create(
    plan: &mut Plan,
    state: &State<'_>,
    templates: &PodTemplates,
    missing: MissingPod,
) -> Option<Step> {
    let ordinal = missing.ordinal;
    if missing.name_is_taken {
        let name = names::pod(state.set, ordinal);
        let reason = format!("pod {name}, which is not its own, to give up the name");
        let key = Key::new(state.set.meta.namespace(), name);
        plan.wait(reason, [(Pod::KIND, key)]);
        return None;
    }
    if !claims::are_usable(plan, state, ordinal) {
        return None;
    }
    let claims = Step::all(claims::create_missing(state, ordinal));
    let pod = templates
        .pod(state, ordinal)
        .because(format!("ordinal {ordinal} has no pod"));
    let pod = with_events(pod, state.set, "Create");
    Some(Step::sequence([claims, pod.into()]))
}

pub(super) fn delete(set: &Object<StatefulSet>, pod: &Object<Pod>, reason: &str) -> Write {
    let delete = Delete::of(Pod::KIND, &pod.meta).because(reason);
    with_events(delete, set, "Delete")
}

/// Deletes a surplus pod, once it owns the claims that are to go with it.
pub(super) fn scale_down(plan: &mut Plan, state: &State<'_>, ordinal: i32, pod: &Ref<Pod>) {
    if pod.meta.is_deleting() {
        wait_for(plan, pod);
    } else if retention::update_owners(state, ordinal, pod, Outlook::Leaves).is_empty() {
        plan.write(delete(state.set, pod, "its ordinal is no longer wanted"));
    }
}

/// Deletes a pod that has ended, so that it can be replaced.
pub(super) fn delete_ended(plan: &mut Plan, state: &State<'_>, pod: &Ref<Pod>) {
    if pod.meta.is_deleting() {
        wait_for(plan, pod);
    } else {
        let reason = "it has ended, and its replacement needs the name";
        plan.write(delete(state.set, pod, reason));
    }
}

/// As [`delete_ended`], but ever more slowly if the ordinal's pods keep ending.
pub(super) fn delete_ended_with_backoff(
    plan: &mut Plan,
    state: &State<'_>,
    pod: &Ref<Pod>,
    memory: &mut Memory,
) {
    let set = state.set;
    let name = pod.meta.name();
    if pod.meta.is_deleting() || memory.backoffs.may_delete(plan, &set.meta, name, &pod.meta) {
        delete_ended(plan, state, pod);
    } else {
        let message = format!("Pod {name} keeps ending; its replacement is delayed");
        plan.notice(Notice::warning(set, "FailedPodBackOff", message));
    }
}

/// Says what an unhealthy pod has yet to do.
pub(super) fn wait_for(plan: &mut Plan, pod: &Ref<Pod>) {
    let what = if pod.meta.is_deleting() {
        "to terminate"
    } else if pod.is_ready() {
        "to have been ready for minReadySeconds"
    } else {
        "to be running and ready"
    };
    let reason = format!("pod {} {what}", pod.meta.name());
    plan.wait(reason, [pods::reference(pod)]);
}

/// A write to a pod, with upstream's events.
fn with_events(write: Write, set: &Object<StatefulSet>, verb: &str) -> Write {
    let what = format!(
        "{} Pod {} in StatefulSet {}",
        verb.to_lowercase(),
        write.key().name,
        set.meta.name()
    );
    let success = format!("{what} successful");
    let failure = format!("{what} failed error: ");
    write
        .on_success(Notice::normal(set, &format!("Successful{verb}"), success))
        .on_failure(Notice::warning(set, &format!("Failed{verb}"), failure))
}
