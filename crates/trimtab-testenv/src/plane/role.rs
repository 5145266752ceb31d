//! Runs an operator under the role that is generated from its code.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;
use trimtab_runtime::rbac::{self, Permission};
use trimtab_runtime::{Config, Failure, Key, Manager, internal, manager};

use super::ControlPlane;
use super::operator::retry;
use super::role_usage::Usage;
use crate::error::Context;
use crate::{Error, Result, Running};

impl ControlPlane {
    /// Runs an operator for as long as `test` takes, as a service account that has the manager's
    /// [`permissions`](Manager::permissions) and nothing more. `set_up` adds the controllers.
    ///
    /// It fails as soon as a request is refused for want of a right, and names the rule that is
    /// missing. Otherwise it prints and returns what was declared and never used, such as
    /// `delete services, declared by the controller shop`.
    pub async fn run_under_role(
        &self,
        options: manager::Options,
        set_up: impl FnOnce(&mut Manager) -> Result<(), Failure>,
        test: impl Future<Output = Result<(), Failure>>,
    ) -> Result<Vec<String>> {
        static SERIAL: AtomicUsize = AtomicUsize::new(1);
        let name = format!("operator-{}", SERIAL.fetch_add(1, Ordering::Relaxed));
        let account = Key::new("default", name);
        let usage = Arc::new(Usage::default());

        let kubeconfig = self.kubeconfig_for(&user_of(&account), &[])?;
        let config = Config::from_kubeconfig(kubeconfig).await;
        let config = usage.observe(config.context("cannot connect")?);
        let mut manager = Manager::new(config, options).context("cannot make the manager")?;
        set_up(&mut manager)
            .map_err(|error| Error::Other(format!("the set-up failed: {error}")))?;
        let permissions = manager.permissions().context("the set-up is wrong")?;
        let informers = manager.cluster().cache().informers();
        let kinds: Vec<_> = informers.iter().map(|it| it.kind().clone()).collect();
        self.grant(&permissions, &account).await?;

        let operator = Running::manager(manager);
        let tested = tokio::select! {
            biased;
            () = usage.refused() => Ok(()),
            tested = test => tested,
        };
        let stopped = operator.stop().await;

        // A missing right is as a rule the cause of any other failure.
        let mut missing = BTreeSet::new();
        for refusal in usage.refusals() {
            let advice = internal::rbac_advice(&refusal.message, &permissions, &kinds);
            let advice = advice.unwrap_or(refusal.message);
            missing.insert(format!("{}: {advice}", refusal.client));
        }
        if !missing.is_empty() {
            let missing = Vec::from_iter(missing).join("; ");
            return Err(Error::Other(format!("the role lacks a rule for {missing}")));
        }
        tested.map_err(|failure| Error::Other(failure.to_string()))?;
        stopped?;

        let unused = usage.unused(&permissions);
        for rule in &unused {
            eprintln!("unused RBAC rule: {rule}");
        }
        Ok(unused)
    }

    /// Installs the roles, and waits until the API server has loaded them.
    async fn grant(&self, permissions: &[Permission], account: &Key) -> Result<()> {
        let namespaces = permissions.iter().filter_map(|it| it.namespace.as_ref());
        for name in BTreeSet::from_iter(namespaces) {
            let namespace = json!({"metadata": {"name": name}});
            match self.client.create("/api/v1/namespaces", &namespace).await {
                Err(error) if error.code() != Some(409) => return Err(error),
                _ => {}
            }
        }
        for object in rbac::roles(permissions, account) {
            self.client.apply(&object).await?;
        }
        for permission in permissions {
            let is_allowed = || self.review(permission, account);
            retry("the role is not in force", is_allowed).await?;
        }
        Ok(())
    }

    async fn review(&self, permission: &Permission, account: &Key) -> Result<()> {
        let mut resource = permission.resource.splitn(2, '/');
        let review = json!({"spec": {
            "user": user_of(account),
            "resourceAttributes": {
                "namespace": permission.namespace,
                "group": permission.group,
                "resource": resource.next(),
                "subresource": resource.next(),
                "name": permission.name,
                "verb": permission.verb,
            },
        }});
        let path = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
        let answer = self.client.create(path, &review).await?;
        if answer["status"]["allowed"] == true {
            Ok(())
        } else {
            Err(Error::Other(format!("`{permission}` is not allowed")))
        }
    }
}

fn user_of(account: &Key) -> String {
    let Key { namespace, name } = account;
    format!("system:serviceaccount:{namespace}:{name}")
}
