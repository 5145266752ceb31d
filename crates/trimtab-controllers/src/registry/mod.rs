//! Which controllers `--controllers` selects, and adding those to a manager.

mod descriptors;

use trimtab_runtime::{Error, Manager, Result};

pub use self::descriptors::{DESCRIPTORS, Descriptor, Presence};
use crate::{
    features::Features,
    options::Options,
    setup::{Setup, Start},
};

/// The controllers that exist, by domain. The garbage collector reuses whatever informers the
/// others have made, so its domain comes last.
const DOMAINS: &[&[(&str, Start)]] = &[
    crate::workloads::CONTROLLERS,
    crate::identity::CONTROLLERS,
    crate::network::CONTROLLERS,
    crate::nodes::CONTROLLERS,
    crate::policy::CONTROLLERS,
    crate::storage::CONTROLLERS,
    crate::stored_versions::CONTROLLERS,
    crate::ownership::CONTROLLERS,
];

fn built() -> impl Iterator<Item = &'static (&'static str, Start)> {
    DOMAINS.iter().copied().flatten()
}

/// The controllers that `--controllers` asks for.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Selection {
    pub enabled: Vec<&'static str>,
    /// Those that it names and trimtab leaves out, each with the reason. None of them is needed by
    /// another, so the rest can run.
    pub lacking: Vec<(&'static str, &'static str)>,
}

impl Selection {
    /// Reads the entries of `--controllers`. As upstream, the first entry that names a controller
    /// decides for it.
    pub fn parse(entries: &[impl AsRef<str>]) -> Result<Self> {
        let entries: Vec<&str> = entries.iter().map(AsRef::as_ref).collect();
        for entry in &entries {
            let name = name_in(entry);
            if *entry != "*" && !DESCRIPTORS.iter().any(|known| known.answers_to(name)) {
                return Err(Error::config(format!(
                    "{name:?} is not a known controller; `trimtab --help` lists them"
                )));
            }
        }
        let mut selection = Self::default();
        for descriptor in DESCRIPTORS {
            if !is_wanted(descriptor, &entries) {
                continue;
            }
            match descriptor.presence {
                Presence::LeftOut(reason) => selection.lacking.push((descriptor.name, reason)),
                _ => selection.enabled.push(descriptor.name),
            }
        }
        Ok(selection)
    }

    /// The [running](Self::running) controllers that `options` give work to.
    pub fn working(&self, options: &Options, features: &Features) -> Vec<&'static str> {
        let signing = &options.signing;
        let signers = [
            &signing.kubelet_serving,
            &signing.kubelet_client,
            &signing.kube_apiserver_client,
            &signing.legacy_unknown,
        ];
        let mut running = self.running(features);
        running.retain(|name| match *name {
            "certificatesigningrequest-signing-controller" => signers.iter().any(|it| it.is_some()),
            "garbage-collector-controller" => options.garbage_collector.enabled,
            "node-ipam-controller" => options.node_ipam.allocate_node_cidrs,
            "serviceaccount-token-controller" => options.tokens.private_key_file.is_some(),
            _ => true,
        });
        running
    }

    /// The selected controllers that their feature gates let run.
    pub fn running(&self, features: &Features) -> Vec<&'static str> {
        DESCRIPTORS
            .iter()
            .filter(|it| self.enabled.contains(&it.name) && it.is_allowed_by(features))
            .map(|it| it.name)
            .collect()
    }

    /// Adds the controllers to `manager`. With `service_accounts`, each acts as the service account
    /// that upstream uses for it.
    pub fn install(
        &self,
        manager: &mut Manager,
        options: &Options,
        features: Features,
        service_accounts: bool,
    ) -> Result<()> {
        let mut setup = Setup::new(manager, options, features, service_accounts);
        let running = self.running(&features);
        for (name, start) in built() {
            if running.contains(name) {
                start(&mut setup)?;
            }
        }
        Ok(())
    }
}

/// An entry without the `-` that switches a controller off.
fn name_in(entry: &str) -> &str {
    entry.strip_prefix('-').unwrap_or(entry)
}

fn is_wanted(descriptor: &Descriptor, entries: &[&str]) -> bool {
    let deciding = entries
        .iter()
        .find(|entry| descriptor.answers_to(name_in(entry)));
    match deciding {
        Some(entry) => !entry.starts_with('-'),
        None => descriptor.presence == Presence::Default && entries.contains(&"*"),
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
    fn names_aliases_and_the_star_select_as_upstream() {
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
    fn an_unknown_controller_is_refused_and_a_left_out_one_is_listed() {
        let error = |entry| Selection::parse(&[entry]).unwrap_err().to_string();
        assert!(error("-deploymnet").contains(r#""deploymnet" is not a known controller"#));
        assert!(error("").contains("not a known controller"));
        let selection = Selection::parse(&["route", "job"]).unwrap();
        assert_eq!(selection.enabled, ["job-controller"]);
        assert_eq!(selection.lacking[0].0, "node-route-controller");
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
