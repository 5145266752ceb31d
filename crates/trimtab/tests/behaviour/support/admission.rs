//! Making the API server turn writes away: by a policy that refuses them, by a webhook that is
//! down, or by a quota.
//!
//! A switch holds for the test's namespace and for everyone who writes there, the test included. It
//! returns once it is in effect. A resource is any name that kubectl takes, and may have a
//! subresource: `pods`, `rs`, `pods/status`. One without namespaces is switched for the whole
//! cluster, which must be the test's own.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::LazyLock;

use serde_json::{Value, json};
use tokio::net::TcpSocket;

use super::{Object, Patch, Test, block_on, object, template};

/// Part of the message of every write that a policy refused.
pub const REFUSED: &str = "refused by the test";

/// The kind of request that admission looks at. A patch is an update.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Operation {
    Create,
    Update,
    Delete,
}

impl Test {
    /// Has admission refuse these requests with a 403, or allow them again.
    #[track_caller]
    pub fn set_refused(&self, operation: Operation, resource: &str, on: bool) {
        self.set_refused_if(operation, resource, "true", on);
    }

    /// As `set_refused`, for the requests that satisfy a CEL expression, such as
    /// `object.metadata.name == 'db-0'`.
    #[track_caller]
    pub fn set_refused_if(&self, operation: Operation, resource: &str, condition: &str, on: bool) {
        let switch = Switch::new(self, "refusal", operation, resource, condition);
        let policy = switch.object("ValidatingAdmissionPolicy").with(json!(
            {"spec": {
                "matchConstraints": {
                    "resourceRules": switch.rules,
                    "namespaceSelector": switch.namespaces(),
                },
                "matchConditions": switch.conditions(),
                "validations": [{"expression": "false", "message": REFUSED, "reason": "Forbidden"}],
            }}
        ));
        let binding = switch
            .object("ValidatingAdmissionPolicyBinding")
            .with(json!({"spec": {"policyName": switch.name, "validationActions": ["Deny"]}}));
        switch.set(on, vec![policy, binding]);
    }

    /// Sends these requests to a webhook that nobody serves, so that they fail with a 500, or stops
    /// doing so.
    #[track_caller]
    pub fn set_dead_webhook(&self, operation: Operation, resource: &str, on: bool) {
        let switch = Switch::new(self, "dead-webhook", operation, resource, "true");
        let configuration =
            switch
                .object("ValidatingWebhookConfiguration")
                .with(json!({"webhooks": [{
                    "name": format!("{}.test.trimtab.dev", switch.name),
                    "clientConfig": {"url": format!("https://{}/", closed_port())},
                    "rules": switch.rules,
                    "namespaceSelector": switch.namespaces(),
                    "matchConditions": switch.conditions(),
                    "failurePolicy": "Fail",
                    "sideEffects": "None",
                    "admissionReviewVersions": ["v1"],
                }]}));
        switch.set(on, vec![configuration]);
    }

    /// Creates a quota, and waits until admission goes by it. That is some time after its status is
    /// written, and until then anything is admitted free of charge.
    ///
    /// The quota also allows no PodTemplate, so that a dry run can tell.
    #[track_caller]
    pub fn enforce_quota(&self, name: &str, hard: Value) {
        let hard = hard.with(json!({"count/podtemplates": "0"}));
        self.create(object("v1", "ResourceQuota", name).with(json!({"spec": {"hard": hard}})));
        let refusal = format!("exceeded quota: {name}");
        self.until("admission goes by the quota", || {
            match self.try_pod_template(name) {
                Err(error) if error.contains(&refusal) => Ok(()),
                other => Err(format!("{other:?}")),
            }
        });
    }

    /// Asks for 2Gi, which admission refuses until it knows the claim's class.
    #[track_caller]
    pub fn enlarge_claim(&self, target: &str) {
        let larger = json!({"spec": {"resources": {"requests": {"storage": "2Gi"}}}});
        self.until("the claim may grow", || {
            let patched = self.try_patch(target, Patch::Merge, larger.clone());
            patched.map_err(|error| error.to_string())
        });
    }

    /// Creates one in a dry run.
    fn try_pod_template(&self, name: &str) -> Result<(), String> {
        let probe = object("v1", "PodTemplate", name).with(json!({"template": template("probe")}));
        let path = self.collection("podtemplates?dryRun=All");
        let trial = block_on(self.client().create(&path, &probe));
        trial.map(drop).map_err(|error| error.to_string())
    }
}

/// One policy or webhook, shared by all tests that ask for the same.
///
/// It also turns away the create of a PodTemplate of its own name. A dry run of that shows whether
/// it is in effect, with no need for a valid object of the resource in question.
struct Switch<'a> {
    t: &'a Test,
    name: String,
    rules: Value,
    condition: &'a str,
    namespaced: bool,
}

impl<'a> Switch<'a> {
    #[track_caller]
    fn new(
        t: &'a Test,
        prefix: &str,
        operation: Operation,
        resource: &str,
        condition: &'a str,
    ) -> Self {
        let (kind, subresource) = resource.split_at(resource.find('/').unwrap_or(resource.len()));
        let kind = t.resource(kind);
        assert!(
            kind.namespaced || !t.cluster.is_shared(),
            "blocking {resource} needs Test::own_cluster()"
        );
        let group = kind
            .api_version
            .split_once('/')
            .map_or("", |(group, _)| group);
        let operation = format!("{operation:?}").to_uppercase();
        let resource = format!("{}{subresource}", kind.plural);
        let mut hasher = DefaultHasher::new();
        (&operation, group, &resource, condition).hash(&mut hasher);
        let rules = json!([
            {
                "apiGroups": [group],
                "apiVersions": ["*"],
                "resources": [resource],
                "operations": [operation],
            },
            {
                "apiGroups": [""],
                "apiVersions": ["v1"],
                "resources": ["podtemplates"],
                "operations": ["CREATE"],
            },
        ]);
        Self {
            t,
            name: format!("{prefix}-{:016x}", hasher.finish()),
            rules,
            condition,
            namespaced: kind.namespaced,
        }
    }

    fn object(&self, kind: &str) -> Value {
        object("admissionregistration.k8s.io/v1", kind, &self.name)
    }

    /// The label that puts a namespace under it. Admission sees a namespace change much sooner than
    /// a policy's.
    fn label(&self) -> String {
        format!("test.trimtab.dev/{}", self.name)
    }

    fn namespaces(&self) -> Value {
        if self.namespaced {
            json!({"matchLabels": {self.label(): "true"}})
        } else {
            json!({})
        }
    }

    fn conditions(&self) -> Value {
        let Self {
            name, condition, ..
        } = self;
        let expression = format!(
            "request.resource.resource == 'podtemplates' ? request.name == '{name}' : ({condition})"
        );
        json!([{"name": "wanted", "expression": expression}])
    }

    #[track_caller]
    fn set(&self, on: bool, objects: Vec<Value>) {
        let t = self.t;
        for object in objects {
            if on {
                t.apply(object);
            } else if !self.namespaced && t.exists(&object.target()) {
                t.delete(&object.target());
            }
        }
        t.patch(
            &format!("namespace/{}", t.namespace),
            json!({"metadata": {"labels": {self.label(): on.to_string()}}}),
        );

        t.until("admission follows the switch", || {
            let trial = t.try_pod_template(&self.name);
            let blocked = trial.as_ref().is_err_and(|message| {
                message.contains(REFUSED) || message.contains("failed calling webhook")
            });
            if blocked == on {
                Ok(())
            } else {
                Err(format!("{trial:?}"))
            }
        });
    }
}

/// A loopback port that stays bound and never listens, so that no server can come to own it.
fn closed_port() -> SocketAddr {
    static SOCKET: LazyLock<TcpSocket> = LazyLock::new(|| {
        let socket = TcpSocket::new_v4().expect("a socket opens");
        socket
            .bind((Ipv4Addr::LOCALHOST, 0).into())
            .expect("a loopback port is free");
        socket
    });
    SOCKET.local_addr().expect("the socket is bound")
}
