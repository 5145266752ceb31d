//! Leader migration: a file moves controllers to a Lease that a cloud-controller-manager shares.

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::{flags::Settings, manifest};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Configuration {
    kind: String,
    leader_name: String,
    #[serde(default)]
    controller_leaders: Vec<Leader>,
}

#[derive(Deserialize)]
struct Leader {
    /// As upstream, only a controller's full name counts.
    name: String,
    component: String,
}

/// Takes the controllers that the file lists out of `settings`. Returns the settings of a second
/// manager, if it gives any of them to this component.
pub fn split(settings: &mut Settings) -> Result<Option<Settings>> {
    let Some(path) = settings.migration_file.take() else {
        return Ok(None);
    };
    let read = || {
        let configuration = Configuration::deserialize(manifest::read_document(&path)?)?;
        ensure!(
            configuration.kind == "LeaderMigrationConfiguration",
            "its kind is not LeaderMigrationConfiguration"
        );
        ensure!(
            !configuration.leader_name.is_empty(),
            "it has no leaderName"
        );
        Ok(configuration)
    };
    let configuration =
        read().with_context(|| format!("--leader-migration-config: {}", path.display()))?;
    Ok(apply(&configuration, settings))
}

/// For a preview: leaves in `settings` what either of the two managers would run.
pub fn join(settings: &mut Settings) -> Result<()> {
    let migrated = split(settings)?.map(|second| second.selection.enabled);
    let enabled = &mut settings.selection.enabled;
    enabled.extend(migrated.unwrap_or_default());
    Ok(())
}

fn apply(configuration: &Configuration, settings: &mut Settings) -> Option<Settings> {
    let lease = &configuration.leader_name;
    let mut migrated = Vec::new();
    for Leader { name, component } in &configuration.controller_leaders {
        let enabled = &mut settings.selection.enabled;
        let Some(position) = enabled.iter().position(|it| it == name) else {
            continue;
        };
        let controller = enabled.remove(position);
        if matches!(component.as_str(), "*" | "kube-controller-manager") {
            migrated.push(controller);
        } else {
            let note = format!("--leader-migration-config leaves {name} to {component:?}");
            settings.notes.push(note);
        }
    }
    if migrated.is_empty() {
        // Holding it would only keep the cloud's manager from running the cloud controllers.
        let note = format!("The Lease {lease:?} is not taken: no controller here migrates");
        settings.notes.push(note);
        return None;
    }
    let mut second = settings.clone();
    second.selection.enabled = migrated;
    second.leader_election.as_mut()?.name = lease.clone();
    second.serving = None;
    second.notes.clear();
    Some(second)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::flags::settings_of;

    fn split_by(text: &str) -> Result<(Settings, Option<Settings>)> {
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, text)?;
        let mut settings = settings_of(&format!(
            "--controllers=job,ttl,nodeipam,cronjob --enable-leader-migration \
             --leader-migration-config={}",
            file.path().display()
        ));
        let second = split(&mut settings)?;
        Ok((settings, second))
    }

    #[test]
    fn a_listed_controller_runs_under_the_other_lease_or_not_at_all() {
        let (first, second) = split_by(
            "kind: LeaderMigrationConfiguration\nleaderName: cloud\ncontrollerLeaders:\n\
             - {name: node-ipam-controller, component: '*'}\n\
             - {name: ttl-controller, component: cloud-controller-manager}\n\
             - {name: job, component: cloud-controller-manager}\n",
        )
        .unwrap();
        let second = second.unwrap();
        let kept = ["cronjob-controller", "job-controller"];
        assert_eq!(first.selection.enabled, kept);
        assert_eq!(second.selection.enabled, ["node-ipam-controller"]);
        assert_eq!(second.leader_election.unwrap().name, "cloud");
    }

    #[test]
    fn a_bad_file_is_refused_with_its_cause() {
        for (text, cause) in [("", "is empty"), ("kind: Pod", "leaderName"), ("[", "YAML")] {
            let error = format!("{:#}", split_by(text).unwrap_err());
            assert!(error.contains(cause), "{error}");
        }
    }
}
