//! Every controller of Go's manager by name, and which of them `--controllers` selects.

use trimtab_runtime::{Error, Manager, Result};

use crate::{
    options::Options,
    setup::{Setup, Start},
};

/// The controllers that exist, by domain. One that reuses whatever informers the others have made comes last.
const DOMAINS: &[&[(&str, Start)]] = &[
    crate::workloads::CONTROLLERS,
    crate::identity::CONTROLLERS,
    crate::network::CONTROLLERS,
    crate::nodes::CONTROLLERS,
    crate::policy::CONTROLLERS,
    crate::storage::CONTROLLERS,
    crate::ownership::CONTROLLERS,
];

/// Whether `*` includes a controller.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Presence {
    Default,
    /// It runs only if it is named.
    OnRequest,
    /// Go's manager does not run it either unless told to, and trimtab lacks it, for this reason.
    LeftOut(&'static str),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Descriptor {
    pub name: &'static str,
    /// The name from before 1.28, or empty.
    pub alias: &'static str,
    pub presence: Presence,
}

const fn on(name: &'static str, alias: &'static str) -> Descriptor {
    Descriptor {
        name,
        alias,
        presence: Presence::Default,
    }
}

const fn with(presence: Presence, name: &'static str, alias: &'static str) -> Descriptor {
    Descriptor {
        name,
        alias,
        presence,
    }
}

const CLOUD: Presence =
    Presence::LeftOut("it does nothing without a cloud provider; run a cloud-controller-manager");
const GATED: Presence = Presence::LeftOut(
    "it is behind a feature gate that is off by default; leave it to Go's manager",
);
const OPTIONAL: Presence =
    Presence::LeftOut("it is off by default in Go's manager; leave it to that");

pub const DESCRIPTORS: &[Descriptor] = &[
    with(
        Presence::OnRequest,
        "bootstrap-signer-controller",
        "bootstrapsigner",
    ),
    on(
        "certificatesigningrequest-approving-controller",
        "csrapproving",
    ),
    on("certificatesigningrequest-cleaner-controller", "csrcleaner"),
    on("certificatesigningrequest-signing-controller", "csrsigning"),
    with(
        CLOUD,
        "cloud-node-lifecycle-controller",
        "cloud-node-lifecycle",
    ),
    on(
        "clusterrole-aggregation-controller",
        "clusterrole-aggregation",
    ),
    on("cronjob-controller", "cronjob"),
    on("daemonset-controller", "daemonset"),
    on("deployment-controller", "deployment"),
    with(GATED, "device-taint-eviction-controller", ""),
    on("disruption-controller", "disruption"),
    on("endpoints-controller", "endpoint"),
    on("endpointslice-controller", "endpointslice"),
    on(
        "endpointslice-mirroring-controller",
        "endpointslicemirroring",
    ),
    on("ephemeral-volume-controller", "ephemeral-volume"),
    on("garbage-collector-controller", "garbagecollector"),
    on(
        "horizontal-pod-autoscaler-controller",
        "horizontalpodautoscaling",
    ),
    on("job-controller", "job"),
    with(
        GATED,
        "kube-apiserver-serving-clustertrustbundle-publisher-controller",
        "",
    ),
    on(
        "legacy-serviceaccount-token-cleaner-controller",
        "legacy-service-account-token-cleaner",
    ),
    on("namespace-controller", "namespace"),
    on("node-ipam-controller", "nodeipam"),
    on("node-lifecycle-controller", "nodelifecycle"),
    with(CLOUD, "node-route-controller", "route"),
    on("persistentvolume-attach-detach-controller", "attachdetach"),
    on(
        "persistentvolume-binder-controller",
        "persistentvolume-binder",
    ),
    on(
        "persistentvolume-expander-controller",
        "persistentvolume-expander",
    ),
    on("persistentvolume-protection-controller", "pv-protection"),
    on(
        "persistentvolumeclaim-protection-controller",
        "pvc-protection",
    ),
    on("pod-garbage-collector-controller", "podgc"),
    with(GATED, "podcertificaterequest-cleaner-controller", ""),
    on("replicaset-controller", "replicaset"),
    on("replicationcontroller-controller", "replicationcontroller"),
    on("resourceclaim-controller", "resource-claim-controller"),
    on("resourcequota-controller", "resourcequota"),
    on(
        "root-ca-certificate-publisher-controller",
        "root-ca-cert-publisher",
    ),
    with(OPTIONAL, "selinux-warning-controller", ""),
    on("service-cidr-controller", ""),
    with(CLOUD, "service-lb-controller", "service"),
    on("serviceaccount-controller", "serviceaccount"),
    on("serviceaccount-token-controller", "serviceaccount-token"),
    on("statefulset-controller", "statefulset"),
    with(GATED, "storage-version-migrator-controller", "svm"),
    with(
        GATED,
        "storageversion-garbage-collector-controller",
        "storage-version-gc",
    ),
    on("taint-eviction-controller", ""),
    with(
        Presence::OnRequest,
        "token-cleaner-controller",
        "tokencleaner",
    ),
    on("ttl-after-finished-controller", "ttl-after-finished"),
    on("ttl-controller", "ttl"),
    on("validatingadmissionpolicy-status-controller", ""),
    on("volumeattributesclass-protection-controller", ""),
];

fn built() -> impl Iterator<Item = &'static (&'static str, Start)> {
    DOMAINS.iter().copied().flatten()
}

impl Descriptor {
    fn answers_to(&self, name: &str) -> bool {
        !name.is_empty() && (self.name == name || self.alias == name)
    }
}

/// The controllers that `--controllers` asks for.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Selection {
    pub enabled: Vec<&'static str>,
}

impl Selection {
    /// As in Go, the first entry that names a controller decides.
    pub fn parse(entries: &[impl AsRef<str>]) -> Result<Self> {
        let entries: Vec<&str> = entries.iter().map(AsRef::as_ref).collect();
        let bare = |entry: &str| entry.strip_prefix('-').unwrap_or(entry).to_owned();
        let known =
            |entry: &str| entry == "*" || DESCRIPTORS.iter().any(|it| it.answers_to(&bare(entry)));
        if let Some(unknown) = entries.iter().find(|entry| !known(entry)) {
            let hint = "`trimtab --help` lists them";
            return Err(Error::Config(format!(
                "--controllers: {:?} is not a known controller; {hint}",
                bare(unknown)
            )));
        }
        let mut selection = Self::default();
        for descriptor in DESCRIPTORS {
            let named = entries
                .iter()
                .find(|entry| descriptor.answers_to(&bare(entry)))
                .map(|it| !it.starts_with('-'));
            let wanted =
                named.unwrap_or(descriptor.presence == Presence::Default && entries.contains(&"*"));
            match descriptor.presence {
                _ if !wanted => {}
                Presence::LeftOut(reason) => {
                    return Err(Error::Config(format!(
                        "--controllers: trimtab has no {}: {reason}",
                        descriptor.name
                    )));
                }
                Presence::Default | Presence::OnRequest => selection.enabled.push(descriptor.name),
            }
        }
        Ok(selection)
    }

    /// Adds the controllers to `manager`. With `service_accounts`, each acts as Go's service account for it.
    pub fn install(
        &self,
        manager: &mut Manager,
        options: &Options,
        service_accounts: bool,
    ) -> Result<()> {
        let mut setup = Setup::new(manager, options, service_accounts);
        built()
            .filter(|(name, _)| self.enabled.contains(name))
            .try_for_each(|(_, start)| start(&mut setup))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn runs(entries: &str, name: &str) -> bool {
        Selection::parse(&entries.split(',').collect::<Vec<_>>())
            .unwrap()
            .enabled
            .contains(&name)
    }

    #[test]
    fn names_aliases_and_the_star_select_as_in_go() {
        for (entries, expected) in [
            ("*", true),
            ("deployment", true),
            ("deployment-controller", true),
            ("replicaset", false),
            ("*,-deployment", false),
            ("-deployment-controller,*", false),
            ("deployment,-deployment", true),
            ("-deployment,deployment", false),
            ("*,-route,-selinux-warning-controller", true),
        ] {
            assert_eq!(
                runs(entries, "deployment-controller"),
                expected,
                "{entries}"
            );
        }
    }

    #[test]
    fn an_unknown_or_left_out_controller_is_refused_by_name() {
        let error = |entry| Selection::parse(&[entry]).unwrap_err().to_string();
        assert!(error("-deploymnet").contains(r#""deploymnet" is not a known controller"#));
        assert!(error("").contains("not a known controller"));
        assert!(
            error("route")
                .contains("no node-route-controller: it does nothing without a cloud provider")
        );
    }

    #[test]
    fn every_controller_is_built_or_left_out_and_the_compatibility_page_says_which() {
        let page = std::fs::read_to_string(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/../../docs/compatibility.md"
        ))
        .unwrap();
        let rows: Vec<_> = page
            .lines()
            .filter_map(|line| line.strip_prefix("| ")?.split_once(" | "))
            .collect();
        for Descriptor { name, presence, .. } in DESCRIPTORS {
            let left_out = matches!(presence, Presence::LeftOut(_));
            assert_eq!(
                built().filter(|(built, _)| built == name).count(),
                usize::from(!left_out),
                "{name}"
            );
            let row = rows
                .iter()
                .find(|(names, _)| names.contains(&format!("`{name}`")));
            assert_eq!(
                row.map(|(_, state)| state.starts_with("left out")),
                Some(left_out),
                "{name}"
            );
        }
        assert!(built().all(|(name, _)| {
            DESCRIPTORS
                .iter()
                .any(|descriptor| descriptor.name == *name)
        }));
    }
}
