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
    crate::ownership::CONTROLLERS,
];

fn built() -> impl Iterator<Item = &'static (&'static str, Start)> {
    DOMAINS.iter().copied().flatten()
}

/// The controllers that `--controllers` asks for.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Selection {
    pub enabled: Vec<&'static str>,
}

impl Selection {
    /// Reads the entries of `--controllers`. As upstream, the first entry that names a controller
    /// decides for it.
    pub fn parse(entries: &[impl AsRef<str>]) -> Result<Self> {
        let entries: Vec<&str> = entries.iter().map(AsRef::as_ref).collect();
        for entry in &entries {
            let name = name_in(entry);
            if *entry != "*" && !DESCRIPTORS.iter().any(|known| known.answers_to(name)) {
                return Err(Error::Config(format!(
                    "--controllers: {name:?} is not a known controller; `trimtab --help` lists them"
                )));
            }
        }
        let mut enabled = Vec::new();
        for descriptor in DESCRIPTORS {
            if !is_wanted(descriptor, &entries) {
                continue;
            }
            if let Presence::LeftOut(reason) = descriptor.presence {
                return Err(Error::Config(format!(
                    "--controllers: trimtab has no {}: {reason}",
                    descriptor.name
                )));
            }
            enabled.push(descriptor.name);
        }
        Ok(Self { enabled })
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
