//! Approves kubelets' client certificates, for requesters whom the API server's authorizer allows that.

use std::{collections::BTreeMap, time::Duration};

use serde_json::{Value, json};
use trimtab_api::{Key, Kind};
use trimtab_runtime::{
    Result,
    cache::Informer,
    plan::{Plan, Planner, Read, Update},
    view::Ref,
};

use super::{names, request::Request, rules::Signer, with_condition};
use crate::{
    setup::Setup,
    views::certificate_request::{APPROVED, CONDITIONS, CertificateRequest, DENIED, Spec},
};

const REVIEW: Kind = Kind::cluster(
    "authorization.k8s.io/v1",
    "SubjectAccessReview",
    "subjectaccessreviews",
);
/// No event tells of a new right, so a refused request is reviewed again each time its age has doubled.
const RETRY: (Duration, Duration) = (Duration::from_millis(200), Duration::from_secs(1000));

pub(crate) fn start(setup: &mut Setup<'_>) -> Result<()> {
    let requests = setup.informer();
    setup
        .controller(names("certificate-csrapproving"))?
        .for_(&requests)
        .workers(5)
        .plan(Approver(requests));
    Ok(())
}

struct Approver(Informer<CertificateRequest>);

impl Planner for Approver {
    type Key = Key;
    type Snapshot = Ref<CertificateRequest>;
    type Memory = ();

    fn observe(&self, key: &Key) -> Option<Self::Snapshot> {
        self.0.get(key)
    }

    fn plan(&self, object: &Self::Snapshot, (): &mut (), plan: &mut Plan) {
        decide(object, plan);
    }
}

pub(super) fn decide(object: &Ref<CertificateRequest>, plan: &mut Plan) {
    let spec = &object.spec;
    let decided = !object.certificate.is_empty() || object.is(APPROVED) || object.is(DENIED);
    if decided || Signer::parse(&spec.signer) != Signer::KubeletClient {
        return;
    }
    let checked = Request::parse(&spec.request).and_then(|request| {
        Signer::KubeletClient
            .check(&request, &spec.usages)
            .map(|()| request)
    });
    let request = match checked {
        Ok(request) => request,
        Err(refusal) => {
            return plan.wait(
                format!("somebody to deny it, as it is no kubelet's request: {refusal}"),
                [],
            );
        }
    };
    let renewal =
        (spec.username == request.common_name()).then_some(("selfnodeclient", "self kubelet"));
    for (right, whose) in renewal.into_iter().chain([("nodeclient", "kubelet")]) {
        let Some(answer) = plan.read(review(spec, right)) else {
            return;
        };
        let Ok(Some(review)) = answer.object() else {
            return;
        };
        if review
            .json::<Value>()
            .is_ok_and(|review| review["status"]["allowed"] == true)
        {
            let message =
                format!("Auto approving {whose} client certificate after SubjectAccessReview.");
            let conditions = with_condition(object, APPROVED, "AutoApproved", &message, plan.now());
            let approval = Update::of(object)
                .subresource("approval")
                .set(CONDITIONS, conditions);
            return plan.write(approval.because(format!(
                "its requester may create certificatesigningrequests/{right}"
            )));
        }
    }
    plan.wait(
        format!(
            "user {:?} to be allowed to create certificatesigningrequests/nodeclient",
            spec.username
        ),
        [],
    );
    plan.wake_in(
        plan.now()
            .since(object.meta.created())
            .clamp(RETRY.0, RETRY.1),
    );
}

pub(super) fn review(requester: &Spec, right: &str) -> Read {
    let extra: BTreeMap<_, _> = requester
        .extra
        .iter()
        .map(|(key, values)| (key, &values.items))
        .collect();
    let kind = CertificateRequest::KIND;
    let attributes = json!({
        "verb": "create", "group": kind.group(), "version": "*", "resource": kind.plural(), "subresource": right,
    });
    let Spec {
        username,
        uid,
        groups,
        ..
    } = requester;
    let spec = json!({"user": username, "uid": uid, "groups": groups, "extra": extra, "resourceAttributes": attributes});
    Read::review(REVIEW, &spec)
}
