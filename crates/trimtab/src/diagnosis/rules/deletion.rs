//! Objects of any kind that are being deleted: what each finalizer waits for.

use trimtab_api::Time;

use super::{
    Judge, Judged, LONG, USUAL,
    assessment::Assessment,
    control_plane::{api_outage, awaits_controller},
    nodes, storage,
};
use crate::{
    diagnosis::{code::Code, finding::Cause, kinds, object::Object},
    json::text,
    text::excerpt,
};

pub fn deleted(judge: &Judge<'_>, object: &Object) -> Judged {
    let since = object.deletion_began().unwrap_or_default();
    let mut causes = Vec::new();
    if object.kind == kinds::NAMESPACE {
        causes = namespace(judge, object, since);
    } else if object.kind == kinds::ATTACHMENT {
        causes.extend(storage::attachment_error(judge, object));
    } else if object.kind == kinds::NODE {
        // Karpenter deletes a node first, and drains it under a finalizer.
        causes = nodes::drain(judge, object).unwrap_or_default().causes;
        causes.retain(Cause::is_stuck);
    }
    if causes.is_empty() {
        for finalizer in object.meta.finalizers() {
            causes.extend(held_by(judge, object, finalizer, since));
        }
    }
    if causes.is_empty() {
        let cause = object.cause(Code::Deleting, "has yet to be removed");
        causes.push(judge.wait(
            cause.next("delete it again").kubectl("delete"),
            since,
            USUAL,
        ));
    }
    Ok(Assessment::new("it is being deleted", causes))
}

fn held_by(judge: &Judge<'_>, object: &Object, finalizer: &str, since: Time) -> Vec<Cause> {
    let causes = match finalizer {
        "kubernetes.io/pvc-protection" => claim_in_use(judge, object, since),
        "kubernetes.io/pv-protection" => volume_in_use(judge, object, since),
        "foregroundDeletion" => dependents(judge, object),
        "customresourcecleanup.apiextensions.k8s.io" => instances(judge, object),
        "networking.k8s.io/service-cidr-finalizer" => addresses_in_use(judge, object, since),
        "orphan" | "batch.kubernetes.io/job-tracking" => Vec::new(),
        _ => return vec![foreign(judge, object, finalizer, since)],
    };
    if !causes.is_empty() {
        return causes;
    }
    let what = format!("remove the finalizer {finalizer}");
    vec![awaits_controller(judge, object, &what, since)]
}

/// A finalizer whose controller may be anybody's.
fn foreign(judge: &Judge<'_>, object: &Object, finalizer: &str, since: Time) -> Cause {
    let warnings = judge.warnings(object).unwrap_or_default();
    let warning = warnings.first().filter(|it| it.last >= since);
    let what = format!("is held by its finalizer {}", excerpt(finalizer));
    let next =
        "check the controller that owns the finalizer; removing it by hand skips its clean-up";
    let cause = object
        .cause(Code::Finalizer, what)
        .next(next)
        .kubectl("describe");
    let cause = cause.detail(warning.map_or("", |it| it.message));
    // A cloud takes minutes to remove a load balancer, a disk or a machine.
    let is_in_cloud = [kinds::SERVICE, kinds::VOLUME, kinds::NODE].contains(&object.kind.as_str());
    judge.wait(cause, since, if is_in_cloud { LONG } else { USUAL })
}

fn claim_in_use(judge: &Judge<'_>, claim: &Object, since: Time) -> Vec<Cause> {
    let mut pods = judge.users(claim).unwrap_or_default();
    pods.retain(|it| it.pod().is_some_and(|pod| !pod.spec.node_name.is_empty()));
    let cause = |pod: &Object| in_use(judge, pod, claim, since);
    pods.into_iter().flat_map(cause).collect()
}

fn volume_in_use(judge: &Judge<'_>, volume: &Object, since: Time) -> Vec<Cause> {
    let holder = volume.field("/spec/claimRef");
    match judge.get(
        kinds::CLAIM,
        text(holder, "/namespace"),
        text(holder, "/name"),
    ) {
        Ok(Some(claim)) if volume.text("/status/phase") == "Bound" => {
            in_use(judge, claim, volume, since)
        }
        _ => Vec::new(),
    }
}

fn in_use(judge: &Judge<'_>, user: &Object, used: &Object, since: Time) -> Vec<Cause> {
    if user.meta.is_deleting() {
        return judge.causes_of([user]);
    }
    let what = format!(
        "still uses the deleted {} {}",
        used.reference.kind,
        used.name()
    );
    let cause = user.cause(Code::InUse, what).kubectl("describe");
    let cause = cause.next("delete it too, but only if the data is to go");
    vec![judge.fault(cause, since)]
}

fn addresses_in_use(judge: &Judge<'_>, range: &Object, since: Time) -> Vec<Cause> {
    let Some(ready) = range.unmet("Ready").filter(|it| it.reason == "Terminating") else {
        return Vec::new();
    };
    let cause = range
        .cause(
            Code::AddressesInUse,
            "is deleted, but Services still have its addresses",
        )
        .detail(&ready.message)
        .next("delete those Services, or add a ServiceCIDR that covers them")
        .command("kubectl get ipaddresses".into());
    vec![judge.fault(cause, since)]
}

/// What holds up those of these objects that are being deleted.
fn leaving(judge: &Judge<'_>, mut objects: Vec<&Object>) -> Vec<Cause> {
    objects.retain(|object| object.meta.is_deleting());
    judge.causes_of(objects)
}

fn dependents(judge: &Judge<'_>, owner: &Object) -> Vec<Cause> {
    let mut dependents = Vec::new();
    for kind in judge.kinds_within(owner.namespace()) {
        dependents.extend(judge.dependents(kind, owner).unwrap_or_default());
    }
    dependents.retain(|dependent| {
        let mut references = dependent.meta.owners().iter();
        references.any(|it| it.uid == *owner.meta.uid() && it.block_owner_deletion == Some(true))
    });
    leaving(judge, dependents)
}

fn instances(judge: &Judge<'_>, crd: &Object) -> Vec<Cause> {
    let kind = kinds::joined(crd.text("/spec/names/kind"), crd.text("/spec/group"));
    leaving(judge, judge.list(&kind, "").unwrap_or_default())
}

fn namespace(judge: &Judge<'_>, namespace: &Object, since: Time) -> Vec<Cause> {
    let finalizers = namespace.items("/spec/finalizers").iter();
    let finalizers: Vec<_> = finalizers.map(|it| text(it, "")).collect();
    if !finalizers.contains(&"kubernetes") {
        let held = |finalizer: &&str| foreign(judge, namespace, finalizer, since);
        return finalizers.iter().map(held).collect();
    }
    let mut content = Vec::new();
    for kind in judge.kinds_within(namespace.name()) {
        content.extend(judge.list(kind, namespace.name()).unwrap_or_default());
    }
    let mut causes = leaving(judge, content);
    if namespace.met("NamespaceDeletionDiscoveryFailure").is_some() {
        for api in &judge.facts.failed_apis {
            causes.extend(api_outage(judge, api));
        }
    }
    if causes.is_empty() {
        causes.push(by_conditions(judge, namespace, since));
    }
    causes
}

/// What the namespace's controller says, for when the content cannot be read or deleted.
fn by_conditions(judge: &Judge<'_>, namespace: &Object, since: Time) -> Cause {
    let accounts = [
        (
            "NamespaceDeletionDiscoveryFailure",
            Code::ApiUnavailable,
            "waits for an API that does not answer",
        ),
        (
            "NamespaceDeletionContentFailure",
            Code::WriteRefused,
            "has content that cannot be deleted",
        ),
        (
            "NamespaceFinalizersRemaining",
            Code::Finalizer,
            "has content that finalizers hold",
        ),
    ];
    for (name, code, what) in accounts {
        if let Some(condition) = namespace.met(name) {
            let cause = namespace.cause(code, what).detail(&condition.message);
            let cause = cause
                .next("deal with what the message names")
                .kubectl("describe");
            return judge.wait(cause, since, USUAL);
        }
    }
    awaits_controller(judge, namespace, "delete its content", namespace.touched())
}
