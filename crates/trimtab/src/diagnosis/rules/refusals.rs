//! From the words with which the API server refuses a controller's write to the object behind them.

use trimtab_api::{Time, quantity::Quantity};

use super::{
    Judge, between,
    control_plane::{awaits_controller, manager_outage},
    missing,
};
use crate::diagnosis::{
    code::Code,
    finding::{Cause, ObjectRef, Verdict},
    kinds,
    object::Object,
};
use crate::text::shell_word;

/// The reasons of the Warnings by which controllers report a refused write.
const REASONS: [&str; 7] = [
    "FailedBinding",
    "FailedCreate",
    "FailedDelete",
    "FailedResourceClaimCreation",
    "FailedToUpdateEndpointSlices",
    "FailedUpdate",
    "ReplicaSetCreateError",
];
const WEBHOOKS: &str = "kubectl get validatingwebhookconfigurations,mutatingwebhookconfigurations";

/// The refusal in the object's latest Warning, unless its spec has changed since, or a write got
/// through at `progress`.
pub fn reported(judge: &Judge<'_>, object: &Object, progress: Time) -> Option<Cause> {
    let warning = judge.warning(object, &REASONS)?;
    // Times are whole seconds, and one batch may have both a success and a refusal.
    let is_current = warning.last.plus_seconds(1) >= progress.max(object.edited());
    is_current.then(|| refusal(judge, object, warning.message, warning.first))?
}

/// Why a controller has not done something to the object's children: a refusal, or else itself.
pub fn held_up(judge: &Judge<'_>, object: &Object, children: &[&Object], what: &str) -> Cause {
    let created = children.iter().map(|child| child.meta.created()).max();
    let changed = children.iter().map(|child| child.touched()).max();
    let since = changed.unwrap_or_default().max(object.touched());
    reported(judge, object, created.unwrap_or_default())
        .unwrap_or_else(|| awaits_controller(judge, object, what, since))
}

/// It is `None` if the message is no lasting refusal.
pub fn refusal(judge: &Judge<'_>, object: &Object, message: &str, since: Time) -> Option<Cause> {
    let passing = ["the object has been modified", "already exists"];
    if passing.iter().any(|sign| message.contains(sign)) {
        return None;
    }
    let namespace = object.namespace();
    let (cause, is_over) = if let Some(name) = between(message, "exceeded quota: ", ',') {
        exceeded_quota(judge, namespace, name, message)
    } else if let Some(name) = service_account(message) {
        let cause = missing(
            Code::ServiceAccountMissing,
            kinds::SERVICE_ACCOUNT,
            namespace,
            name,
        );
        let account = judge.get(kinds::SERVICE_ACCOUNT, namespace, name);
        let next = "create it, or correct serviceAccountName in the pod template";
        (cause.next(next), matches!(account, Ok(Some(_))))
    } else if let Some((kind, name)) = missing_class(message) {
        let cause = missing(Code::ClassMissing, kind, "", name);
        let next = "create it, or correct its name in the pod template";
        (
            cause.next(next),
            matches!(judge.get(kind, "", name), Ok(Some(_))),
        )
    } else {
        (by_admission(object, message).detail(message), false)
    };
    if is_over {
        let what = "waits for its controller to try again, as what refused it has changed";
        let cause = object.cause(Code::AwaitsController, what);
        let cause = cause.next("wait: a controller that was refused retries within 17 minutes");
        return manager_outage(judge).or(Some(cause.verdict(Verdict::Moving)));
    }
    Some(cause.since(since))
}

fn service_account(message: &str) -> Option<&str> {
    between(message, "serviceaccount \"", '"').filter(|_| message.contains("not found"))
}

fn missing_class(message: &str) -> Option<(&'static str, &str)> {
    let priority = between(message, "no PriorityClass with name ", ' ');
    let runtime =
        between(message, "RuntimeClass \"", '"').filter(|_| message.contains("not found"));
    let priority = priority.map(|name| ("PriorityClass.scheduling.k8s.io", name));
    priority.or(runtime.map(|name| ("RuntimeClass.node.k8s.io", name)))
}

/// The cause, and whether the quota has room by now.
fn exceeded_quota(judge: &Judge<'_>, namespace: &str, name: &str, message: &str) -> (Cause, bool) {
    let requested = between(message, "requested: ", ' ').unwrap_or_default();
    let requested = requested.split(',').filter_map(|it| it.split_once('='));
    let requested: Vec<_> = requested.collect();
    let resources: Vec<_> = requested.iter().map(|(resource, _)| *resource).collect();
    let what = format!("has no room for more {}", resources.join(" and "));
    let root = ObjectRef::new(kinds::QUOTA, namespace, name);
    let amounts = message.find("requested: ").map_or("", |at| &message[at..]);
    let mut cause = Cause::new(Code::QuotaExceeded, root, what)
        .detail(amounts)
        .next("raise the quota, or free some of what it counts")
        .kubectl("describe");

    let has_room = match judge.get(kinds::QUOTA, namespace, name) {
        Ok(Some(quota)) => {
            let fits = |(resource, amount): &(&str, &str)| fits(quota, resource, amount);
            !requested.is_empty() && requested.iter().all(fits)
        }
        Ok(None) => true,
        Err(_) => false,
    };
    // A pod counts against a quota until its grace period ends.
    if judge.has_leaving_pod(namespace) {
        cause.verdict = Verdict::Moving;
    }
    (cause, has_room)
}

fn fits(quota: &Object, resource: &str, amount: &str) -> bool {
    let quantity = |field| {
        let text = quota.field(field)[resource].as_str()?;
        text.parse::<Quantity>().ok()
    };
    let Some(hard) = quantity("/spec/hard") else {
        return true;
    };
    let used = quantity("/status/used").unwrap_or(Quantity::ZERO);
    amount
        .parse::<Quantity>()
        .is_ok_and(|amount| used + amount <= hard)
}

fn by_admission(object: &Object, message: &str) -> Cause {
    let namespace = object.namespace();
    let at = |code, kind, namespace, name, what| {
        Cause::new(code, ObjectRef::new(kind, namespace, name), what)
    };
    let limits = ["usage per ", "limit to request ratio per "];
    if let Some(name) = between(message, "failed quota: ", ':') {
        let what = "refuses pods that do not state the resources which it counts";
        at(Code::RequestsMissing, kinds::QUOTA, namespace, name, what)
            .next("give each container those requests and limits, or add a LimitRange")
    } else if message.contains("violates PodSecurity") {
        let what = "refuses pods that violate its Pod Security level";
        at(Code::PodSecurity, kinds::NAMESPACE, "", namespace, what)
            .next("set the securityContext that the message asks for")
    } else if let Some(name) = between(message, "failed calling webhook \"", '"') {
        // The message names the webhook, and not the configuration that it is in.
        at(Code::WebhookDown, "Webhook", "", name, "does not answer")
            .next("bring its server back, or remove it from its configuration")
            .command(WEBHOOKS.into())
    } else if let Some(name) = between(message, "admission webhook \"", '"') {
        at(
            Code::AdmissionDenied,
            "Webhook",
            "",
            name,
            "denies the request",
        )
        .next("change the template as the message asks")
    } else if let Some(name) = between(message, "ValidatingAdmissionPolicy '", '\'') {
        let kind = "ValidatingAdmissionPolicy.admissionregistration.k8s.io";
        at(Code::AdmissionDenied, kind, "", name, "denies the request")
            .next("change the template as the message asks")
            .kubectl("describe")
    } else if limits.iter().any(|sign| message.contains(sign)) {
        let cause = object.cause(
            Code::LimitRange,
            "asks for resources that a LimitRange refuses",
        );
        let command = format!("kubectl describe limitranges -n {}", shell_word(namespace));
        cause
            .next("bring its requests and limits within the range")
            .command(command)
    } else {
        let what = "is held up, as the API server refuses its controller's write";
        let cause = object.cause(Code::WriteRefused, what);
        cause
            .next("correct what the message names")
            .kubectl("describe")
    }
}
