//! Asks the manager's own planners about one object. Only the caches that those need are filled.

use std::collections::{HashMap, hash_map::Entry};

use anyhow::Result;
use trimtab_controllers::{features::Features, options::Options, registry};
use trimtab_runtime::{
    Config, Kind, Manager,
    api::{Meta, Str},
    cache::{self, Selection},
    client::RateLimit,
    internal::{Finding, ManagerExt, Preview},
    manager,
};

/// The controller that brings each resource to its desired state.
const CONTROLLERS: &[(&str, &str)] = &[
    ("cronjobs.batch", "cronjob-controller"),
    ("daemonsets.apps", "daemonset-controller"),
    ("deployments.apps", "deployment-controller"),
    ("jobs.batch", "job-controller"),
    ("namespaces", "namespace-controller"),
    (
        "persistentvolumeclaims",
        "persistentvolume-binder-controller",
    ),
    ("persistentvolumes", "persistentvolume-binder-controller"),
    ("replicasets.apps", "replicaset-controller"),
    ("replicationcontrollers", "replicationcontroller-controller"),
    ("services", "endpointslice-controller"),
    ("statefulsets.apps", "statefulset-controller"),
];

/// The controller that removes each finalizer.
const FINALIZERS: &[(&str, &str)] = &[
    ("foregroundDeletion", "garbage-collector-controller"),
    ("orphan", "garbage-collector-controller"),
    (
        "kubernetes.io/pv-protection",
        "persistentvolume-protection-controller",
    ),
    (
        "kubernetes.io/pvc-protection",
        "persistentvolumeclaim-protection-controller",
    ),
    (
        "kubernetes.io/vac-protection",
        "volumeattributesclass-protection-controller",
    ),
    (
        "networking.k8s.io/service-cidr-finalizer",
        "service-cidr-controller",
    ),
    (
        "resource.kubernetes.io/delete-protection",
        "resourceclaim-controller",
    ),
];

pub struct Planners {
    config: Config,
    features: Features,
    /// By controller and namespace.
    previews: HashMap<(&'static str, Str), Preview>,
}

impl Planners {
    pub fn new(config: Config, features: Features) -> Self {
        Self {
            config,
            features,
            previews: HashMap::new(),
        }
    }

    /// `None` if no controller is in charge of the object.
    pub async fn ask(&mut self, kind: &Kind, meta: &Meta) -> Result<Option<Vec<Finding>>> {
        let by_kind = CONTROLLERS
            .iter()
            .filter(|(resource, _)| *resource == kind.to_string());
        let by_finalizer = FINALIZERS
            .iter()
            .filter(|(finalizer, _)| meta.is_deleting() && meta.has_finalizer(finalizer));
        let mut findings: Option<Vec<_>> = None;
        for (_, controller) in by_kind.chain(by_finalizer) {
            let preview = match self.previews.entry((controller, meta.namespace().clone())) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(place) => {
                    let preview =
                        preview(&self.config, self.features, controller, meta.namespace());
                    place.insert(preview.await?)
                }
            };
            findings
                .get_or_insert_default()
                .extend(preview.plan_for(kind, &meta.key()).await);
        }
        Ok(findings)
    }
}

async fn preview(
    config: &Config,
    features: Features,
    controller: &str,
    namespace: &Str,
) -> Result<Preview> {
    let mut options = manager::Options::default();
    options.cluster.rate_limit = RateLimit::Adaptive;
    let only_namespace = Some(namespace.clone()).filter(|namespace| !namespace.is_empty());
    let selection = Selection::all().namespaces(only_namespace);
    options.cluster.cache = cache::Options::default().select_by_default(selection);
    let mut manager = Manager::new(config.clone(), options)?;
    registry::Selection::parse(&[controller])?.install(
        &mut manager,
        &Options::default(),
        features,
        false,
    )?;
    Ok(manager.preview().await?)
}
