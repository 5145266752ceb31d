//! All of an operator's objects, from its code and the flags of its pods.

use clap::{ArgMatches, Command, FromArgMatches};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};
use trimtab_api::Key;

use super::{crd::complete_crd, workload::Workload};
#[cfg(feature = "webhooks")]
use crate::webhook::{CertificateRotator, Endpoint, Webhooks};
use crate::{
    Failure, Manager,
    flags::{self, Flags},
    manager::Options,
    rbac,
};

/// The namespace, CRDs, service account, roles, Deployment, Service and webhook configurations of
/// an operator that has the standard [`Flags`].
///
/// ```
/// use k8s_openapi::api::core::v1::ConfigMap;
/// use trimtab_runtime::{Action, Failure, clap::CommandFactory, flags::Flags, kind};
/// use trimtab_runtime::manifests::{Manifests, to_yaml};
///
/// let manifests = Manifests::new("hello").image("hello:1").args(["--namespaces=shop"]);
/// let objects = manifests.objects(Flags::command(), Default::default(), |manager, _| {
///     let controller = manager.controller("hello").for_(kind::<ConfigMap>());
///     controller.reconcile(|_, _| async { Ok::<_, Failure>(Action::Done) });
///     Ok(())
/// })?;
/// assert!(!to_yaml(&objects)?.contains("ClusterRole"));
/// # Ok::<_, Failure>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Manifests {
    name: String,
    namespace: Option<String>,
    image: String,
    replicas: Option<u16>,
    args: Vec<String>,
    crds: Vec<CustomResourceDefinition>,
    #[cfg(feature = "webhooks")]
    webhooks: Webhooks,
}

impl Manifests {
    /// `name` is that of the account, the Deployment, the Service and the Lease.
    pub fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            namespace: None,
            image: String::new(),
            replicas: None,
            args: Vec::new(),
            crds: Vec::new(),
            #[cfg(feature = "webhooks")]
            webhooks: Webhooks::new(),
        }
    }

    /// Where the operator runs. By default that is `NAME-system`, which is among the objects. One
    /// that is named here is not, so that `kubectl delete` cannot take others' objects with it.
    pub fn namespace(mut self, namespace: &str) -> Self {
        self.namespace = Some(namespace.into());
        self
    }

    /// The operator's image. It is required, and must run as a numeric user other than root.
    pub fn image(mut self, image: &str) -> Self {
        self.image = image.into();
        self
    }

    /// The default is 2, or 1 if the [`args`](Self::args) turn the election off.
    pub fn replicas(mut self, replicas: u16) -> Self {
        self.replicas = Some(replicas);
        self
    }

    /// Adds arguments for the pods. They follow, and so override, those that turn on the election,
    /// the probes and metrics at `:8081`, and the webhooks at `:9443`.
    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Adds CRDs, each as [`complete_crd`](super::complete_crd) leaves it.
    pub fn crds(mut self, crds: impl IntoIterator<Item = CustomResourceDefinition>) -> Self {
        self.crds.extend(crds.into_iter().map(complete_crd));
        self
    }

    /// The objects, in an order in which they can be applied. No cluster is needed.
    ///
    /// The roles are the [`permissions`](Manager::permissions) that the operator will need in its
    /// pods. To learn them, `command` parses the pods' arguments, and `set_up` is run on an
    /// [offline](Manager::offline) manager with those flags and `options`.
    pub fn objects(
        &self,
        command: Command,
        options: Options,
        set_up: impl FnOnce(&mut Manager, &ArgMatches) -> Result<(), Failure>,
    ) -> Result<Vec<Value>, Failure> {
        self.validate()?;
        let account = self.account();
        let args = self.all_args();
        let matches = command.no_binary_name(true).try_get_matches_from(&args);
        let matches = matches.map_err(|error| unusable_arguments(&error))?;
        if let Some(subcommand) = matches.subcommand_name() {
            return Err(format!("the pods would run the subcommand {subcommand}").into());
        }
        let flags = Flags::from_arg_matches(&matches)?;
        let permissions = within_tokio(|| {
            let mut manager = flags.offline(options, &account.namespace)?;
            set_up(&mut manager, &matches)?;
            Ok(manager.permissions()?)
        })?;

        let mut objects = Vec::new();
        if self.namespace.is_none() {
            let metadata = json!({"name": account.namespace});
            objects.push(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}));
        }
        let workload = Workload {
            key: &account,
            image: &self.image,
            args: &args,
            replicas: self.replica_count(flags.elects())?,
            elects: flags.elects(),
            probe_port: flags.probe_port(),
            readiness_path: "/readyz",
            has_service: false,
        };
        let parts = Parts {
            crds: self.crds.clone(),
            workload,
            admission: Vec::new(),
        };
        #[cfg(feature = "webhooks")]
        let parts = self.with_webhooks(parts, &flags);
        objects.extend(parts.crds.iter().map(|crd| json!(crd)));
        objects.push(parts.workload.service_account());
        objects.extend(rbac::roles(&permissions, &account));
        objects.push(parts.workload.deployment());
        objects.extend(parts.admission);
        Ok(objects)
    }

    fn account(&self) -> Key {
        let own = || format!("{}-system", self.name);
        Key::new(self.namespace.clone().unwrap_or_else(own), &*self.name)
    }

    fn validate(&self) -> Result<(), String> {
        let Key { namespace, name } = self.account();
        if !flags::is_name(&name) || !name.starts_with(|it: char| it.is_ascii_lowercase()) {
            return Err(format!(
                "the name {:?} must have at most 63 lower-case letters, digits and inner \
                 hyphens, and begin with a letter",
                self.name
            ));
        }
        if !flags::is_name(&namespace) {
            return Err(format!(
                "the namespace {:?} must have 1 to 63 lower-case letters, digits and inner hyphens",
                namespace.as_str()
            ));
        }
        if self.image.is_empty() || self.image.contains(char::is_whitespace) {
            return Err(format!("{:?} is not the name of an image", self.image));
        }
        Ok(())
    }

    fn all_args(&self) -> Vec<String> {
        let mut args = vec![
            "--leader-elect".to_owned(),
            format!("--leader-election-id={}", self.name),
            "--health-probe-bind-address=:8081".into(),
            "--metrics-bind-address=:8081".into(),
        ];
        #[cfg(feature = "webhooks")]
        if !self.webhooks.is_empty() {
            args.push("--webhook-bind-address=:9443".into());
        }
        args.extend(self.args.iter().cloned());
        args
    }

    fn replica_count(&self, elects: bool) -> Result<u16, &'static str> {
        match self.replicas {
            Some(2..) if !elects => Err("more than one replica needs --leader-elect"),
            Some(replicas) => Ok(replicas),
            None if elects => Ok(2),
            None => Ok(1),
        }
    }
}

/// What webhooks have a say in.
struct Parts<'a> {
    crds: Vec<CustomResourceDefinition>,
    workload: Workload<'a>,
    /// The Service and the webhook configurations.
    admission: Vec<Value>,
}

#[cfg(feature = "webhooks")]
impl Manifests {
    /// The webhooks that the operator serves. They get a Service and their configurations, and
    /// CRDs get their conversion.
    pub fn webhooks(mut self, webhooks: &Webhooks) -> Self {
        self.webhooks = webhooks.clone();
        self
    }

    /// The rotator that fits these objects, for [`Flags::serve_webhooks`]. Its Secret is
    /// `NAME-webhook-certificate`.
    pub fn rotator(&self) -> CertificateRotator {
        let Key { namespace, name } = self.account();
        let secret = Key::new(namespace, format!("{name}-webhook-certificate"));
        CertificateRotator::new(secret, &self.configuration_name(), &self.endpoint())
    }

    fn with_webhooks<'a>(&self, mut parts: Parts<'a>, flags: &Flags) -> Parts<'a> {
        let Some(port) = flags.webhook_port().filter(|_| !self.webhooks.is_empty()) else {
            return parts;
        };
        let endpoint = self.endpoint();
        let convert = |crd| self.webhooks.with_conversion(crd, &endpoint);
        parts.crds = parts.crds.into_iter().map(convert).collect();
        parts.workload.readiness_path = self.webhooks.readiness_path();
        parts.workload.has_service = true;
        parts.admission = vec![parts.workload.service(port)];
        let name = self.configuration_name();
        let configurations = self.webhooks.configurations(&name, &endpoint);
        parts.admission.extend(configurations);
        parts
    }

    fn endpoint(&self) -> Endpoint {
        let Key { namespace, name } = self.account();
        Endpoint::service(&namespace, &name, super::workload::SERVICE_PORT)
    }

    /// They are cluster-scoped, and must not replace those of another installation.
    fn configuration_name(&self) -> String {
        let Key { namespace, name } = self.account();
        format!("{name}.{namespace}")
    }
}

/// A set-up may spawn tasks. Outside a runtime they are dropped without having run.
fn within_tokio<T>(work: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
    if tokio::runtime::Handle::try_current().is_ok() {
        return work();
    }
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_all().build()?;
    let _entered = runtime.enter();
    work()
}

/// Only clap's first line, since its usage would be taken for that of the command that was typed.
fn unusable_arguments(error: &clap::Error) -> String {
    let text = error.to_string();
    let first_line = text.lines().next().unwrap_or_default();
    let cause = first_line.strip_prefix("error: ");
    let cause = cause.unwrap_or("they ask for the help or the version");
    format!("the pods would not start with their arguments: {cause}")
}
