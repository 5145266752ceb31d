//! Approves kubelets' client certificates, for requesters whom the API server's authorizer allows
//! that.

use std::{collections::BTreeMap, time::Duration};

use serde_json::{Value, json};
use trimtab_api::{Key, Kind};
use trimtab_runtime::{
    Result,
    cache::Informer,
    internal::ReadExt,
    plan::{Plan, Planner, Read, Update},
    view::Ref,
};

use super::{names, request::ParsedRequest, rules::SignerName, with_condition};
use crate::{
    setup::Setup,
    views::certificate_request::{APPROVED, CONDITIONS, CertificateRequest, DENIED, Spec},
};

const REVIEW: Kind = Kind::cluster(
    "authorization.k8s.io/v1",
    "SubjectAccessReview",
    "subjectaccessreviews",
);
/// No event tells of a new permission, so a refused request is reviewed again each time its age has
/// doubled, within these bounds.
const SHORTEST_RETRY: Duration = Duration::from_millis(200);
const LONGEST_RETRY: Duration = Duration::from_secs(1000);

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
    if decided || SignerName::parse(&spec.signer) != SignerName::KubeletClient {
        return;
    }
    let checked = ParsedRequest::parse(&spec.request).and_then(|request| {
        SignerName::KubeletClient.check(&request, &spec.usages)?;
        Ok(request)
    });
    let request = match checked {
        Ok(request) => request,
        Err(refusal) => {
            plan.wait(
                format!("somebody to deny it, as it is no kubelet's request: {refusal}"),
                [],
            );
            return;
        }
    };
    // A kubelet that renews its own certificate needs only the narrower permission.
    let is_renewal = spec.username == request.common_name();
    let renewal = is_renewal.then_some(("selfnodeclient", "self kubelet"));
    for (subresource, whose) in renewal.into_iter().chain([("nodeclient", "kubelet")]) {
        let Some(answer) = plan.read(review(spec, subresource)) else {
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
            plan.write(approval.because(format!(
                "its requester may create certificatesigningrequests/{subresource}"
            )));
            return;
        }
    }
    plan.wait(
        format!(
            "user {:?} to be allowed to create certificatesigningrequests/nodeclient",
            spec.username
        ),
        [],
    );
    let age = plan.now().since(object.meta.created());
    plan.wake_in(age.clamp(SHORTEST_RETRY, LONGEST_RETRY));
}

pub(super) fn review(requester: &Spec, subresource: &str) -> Read {
    let extra: BTreeMap<_, _> = requester
        .extra
        .iter()
        .map(|(key, values)| (key, &values.items))
        .collect();
    let kind = CertificateRequest::KIND;
    let spec = json!({
        "user": requester.username,
        "uid": requester.uid,
        "groups": requester.groups,
        "extra": extra,
        "resourceAttributes": {
            "verb": "create",
            "group": kind.group(),
            "version": "*",
            "resource": kind.plural(),
            "subresource": subresource,
        },
    });
    Read::review(REVIEW, &spec)
}
