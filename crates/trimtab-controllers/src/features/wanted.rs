//! Which release is in force, given the command line and the API server.

use super::{
    gate::Stage,
    release::Release,
    switches::Switches,
    table::{Features, GATES, LACKING_GATES},
};

/// What `--emulated-version` and `--feature-gates` ask for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Wanted {
    pub emulated: Option<Release>,
    pub switches: Switches,
}

impl Wanted {
    /// The release to behave as, on a server of the release `server`.
    pub fn release_on(&self, server: Release) -> Release {
        self.emulated.unwrap_or(server.nearest_supported())
    }

    pub fn features_on(&self, server: Release) -> Features {
        Features::resolve(self.release_on(server), &self.switches)
    }

    /// Whether the two servers call for the same release and the same features.
    pub fn is_same_on(&self, one: Release, other: Release) -> bool {
        self.release_on(one).minor == self.release_on(other).minor
            && self.features_on(one) == self.features_on(other)
    }

    /// What the user should know about running like this on such a server.
    pub fn warnings_on(&self, server: Release) -> Vec<String> {
        let release = self.release_on(server);
        let mut warnings = Vec::new();
        if !server.is_supported() {
            warnings.push(format!(
                "The API server is of Kubernetes {server}. trimtab knows {} to {}, and behaves as \
                 {release}",
                Release::OLDEST,
                Release::NEWEST
            ));
        } else if release.minor > server.minor {
            warnings.push(format!(
                "--emulated-version={release} is newer than the API server's {server}. \
                 Controllers whose API is not served wait for it"
            ));
        }
        for (gate, on) in self.overruled_gates(release) {
            warnings.push(format!(
                "Feature gate {gate}={on} has no effect: it is locked to {} in {release}",
                !on
            ));
        }
        warnings
    }

    /// Why trimtab cannot run like this on such a server, if an alpha gate that it lacks is on.
    pub fn lacking_gates_on(&self, server: Release) -> Option<String> {
        let release = self.release_on(server);
        let lacking: Vec<_> = LACKING_GATES
            .iter()
            .filter(|(gate, _)| self.switches.is_on(gate, release))
            .map(|(gate, effect)| format!("{}, which {effect}", gate.name))
            .collect();
        if lacking.is_empty() {
            return None;
        }
        Some(format!(
            "set these alpha gates to false: {}",
            lacking.join("; ")
        ))
    }

    /// The gates that are set to another value than the one that `release` locks them to.
    pub fn overruled_gates(&self, release: Release) -> impl Iterator<Item = (&str, bool)> {
        GATES.iter().filter_map(move |gate| {
            let period = gate.period_in(release)?;
            let on = self.switches.get(gate.name)?;
            (period.stage == Stage::Locked && on != period.default).then_some((gate.name, on))
        })
    }
}
