//! Asks the API server whether the manager, and the accounts that it acts as, have their rights.
//! The server answers these reviews and stores none.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use trimtab_runtime::{
    Client, Kind,
    internal::{ReadExt, with_causes},
    plan::Read,
    view::Dynamic,
};

use super::verdict::Verdict;
use crate::{flags::Settings, peers::Controllers};

const TOPIC: &str = "rights";
const GROUP: &str = "authorization.k8s.io/v1";
const OWN_REVIEW: Kind =
    Kind::cluster(GROUP, "SelfSubjectAccessReview", "selfsubjectaccessreviews");
const REVIEW: Kind = Kind::cluster(GROUP, "SubjectAccessReview", "subjectaccessreviews");

/// A controller, its service account, and a right that it cannot do without. They are a sample,
/// which shows whether the stock roles are in force.
#[rustfmt::skip]
const SAMPLES: [(&str, &str, &str, &str); 10] = [
    ("daemonset-controller", "daemon-set-controller", "create", "pods"),
    ("deployment-controller", "deployment-controller", "create", "replicasets.apps"),
    ("endpointslice-controller", "endpointslice-controller", "create",
        "endpointslices.discovery.k8s.io"),
    ("garbage-collector-controller", "generic-garbage-collector", "delete", "pods"),
    ("job-controller", "job-controller", "create", "pods"),
    ("namespace-controller", "namespace-controller", "deletecollection", "pods"),
    ("node-lifecycle-controller", "node-controller", "patch", "nodes"),
    ("persistentvolume-binder-controller", "persistent-volume-binder", "update",
        "persistentvolumes"),
    ("replicaset-controller", "replicaset-controller", "create", "pods"),
    ("statefulset-controller", "statefulset-controller", "create", "pods"),
];

struct Right<'a> {
    /// A service account in `kube-system`, or `None` for the kubeconfig's user.
    account: Option<&'a str>,
    verb: &'a str,
    /// As kubectl writes it: `leases.coordination.k8s.io`, `serviceaccounts/token`.
    resource: &'a str,
    namespace: &'a str,
    name: &'a str,
    next_step: String,
}

impl<'a> Right<'a> {
    fn new(verb: &'a str, resource: &'a str, namespace: &'a str) -> Self {
        Self {
            account: None,
            verb,
            resource,
            namespace,
            name: "",
            next_step: "bind the ClusterRole system:kube-controller-manager to that user".into(),
        }
    }

    async fn is_granted(&self, client: &Client) -> Result<bool> {
        let (resource, subresource) = self.resource.split_once('/').unwrap_or((self.resource, ""));
        let (resource, group) = resource.split_once('.').unwrap_or((resource, ""));
        let mut spec = json!({"resourceAttributes": {
            "verb": self.verb, "group": group, "resource": resource, "subresource": subresource,
            "namespace": self.namespace, "name": self.name,
        }});
        let mut kind = OWN_REVIEW;
        if let Some(account) = self.account {
            kind = REVIEW;
            spec["user"] = format!("system:serviceaccount:kube-system:{account}").into();
            spec["groups"] = json!([
                "system:authenticated",
                "system:serviceaccounts",
                "system:serviceaccounts:kube-system"
            ]);
        }
        let answer = client.direct().read::<Dynamic>(Read::review(kind, &spec));
        let answer = answer.await?;
        let review: &Value = &answer.first().context("an empty answer")?.0;
        Ok(review["status"]["allowed"] == true)
    }

    fn lack(&self) -> String {
        let who = match self.account {
            Some(account) => format!("the service account {account}"),
            None => "the kubeconfig's user".to_owned(),
        };
        let what = format!("{} {} {}", self.verb, self.resource, self.name);
        format!("{who} may not {}", what.trim_end())
    }
}

fn needed<'a>(settings: &'a Settings, controllers: &Controllers) -> Vec<Right<'a>> {
    let mut rights = vec![Right::new("create", "events", "")];
    if let Some(election) = &settings.leader_election {
        let leases = "leases.coordination.k8s.io";
        for verb in ["get", "update"] {
            rights.push(Right {
                name: &election.name,
                next_step: format!(
                    "grant that user create on the Leases in {}, and get and update on this one",
                    election.namespace
                ),
                ..Right::new(verb, leases, &election.namespace)
            });
        }
    }
    let has_accounts = settings.use_service_account_credentials;
    if has_accounts {
        rights.push(Right::new("create", "serviceaccounts/token", "kube-system"));
    }
    for (controller, account, verb, resource) in SAMPLES {
        if controllers.contains(controller) {
            rights.push(Right {
                account: has_accounts.then_some(account),
                next_step: if has_accounts {
                    format!("restore the ClusterRole system:controller:{account} and its binding")
                } else {
                    "add --use-service-account-credentials=true".into()
                },
                ..Right::new(verb, resource, "")
            });
        }
    }
    rights
}

pub async fn check(
    client: &Client,
    settings: &Settings,
    controllers: &Controllers,
    verdict: &mut Verdict,
) {
    let mut next_steps = Vec::new();
    let mut granted = 0;
    for right in needed(settings, controllers) {
        match right.is_granted(client).await {
            Ok(true) => granted += 1,
            // One cause gets one line.
            Ok(false) if next_steps.contains(&right.next_step) => {}
            Ok(false) => {
                verdict.fail(TOPIC, right.lack(), &right.next_step);
                next_steps.push(right.next_step);
            }
            Err(error) => {
                let cause = with_causes(error.as_ref());
                verdict.note(TOPIC, format!("not all could be checked: {cause}"));
                return;
            }
        }
    }
    if next_steps.is_empty() {
        verdict.ok(TOPIC, format!("all {granted} that were sampled"));
    }
}
