//! What `--feature-gates` asks for.

use std::collections::BTreeMap;

use super::{
    gate::{Gate, Stage},
    release::Release,
};

/// The gates that are set by name, with `AllAlpha` and `AllBeta` among them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Switches(BTreeMap<String, bool>);

impl Switches {
    /// Sets a gate. The last value wins.
    pub fn set(&mut self, gate: &str, on: bool) {
        self.0.insert(gate.to_owned(), on);
    }

    /// The value that a gate was given by name.
    pub fn get(&self, gate: &str) -> Option<bool> {
        self.0.get(gate).copied()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, bool)> {
        self.0.iter().map(|(gate, on)| (gate.as_str(), *on))
    }

    /// Whether a gate is on in a release. One that the release lacks is off unless it is named.
    pub fn is_on(&self, gate: &Gate, release: Release) -> bool {
        let named = self.get(gate.name);
        let Some(period) = gate.period_in(release) else {
            return named.unwrap_or(false);
        };
        let asked = match period.stage {
            Stage::Alpha => named.or(self.get("AllAlpha")),
            Stage::Beta => named.or(self.get("AllBeta")),
            Stage::Unlocked => named,
            Stage::Locked => None,
        };
        asked.unwrap_or(period.default)
    }
}

impl<'a> FromIterator<(&'a str, bool)> for Switches {
    fn from_iter<T: IntoIterator<Item = (&'a str, bool)>>(gates: T) -> Self {
        let owned = gates.into_iter().map(|(gate, on)| (gate.to_owned(), on));
        Self(owned.collect())
    }
}
