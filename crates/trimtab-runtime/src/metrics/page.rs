//! The metrics of one route, and their text.

use std::{fmt, sync::Arc};

use parking_lot::RwLock;
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, text::encode_registry},
    registry::Registry,
};
use trimtab_api::Str;

use super::{definition::Definition, family::Family};

/// Who made a metric. The framework makes its own only at their first use, so on a clash they win
/// even if they come second.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Maker {
    Framework,
    Program,
}

pub(super) struct Page(RwLock<Vec<Arc<Family>>>);

impl Page {
    pub const fn new() -> Self {
        Self(RwLock::new(Vec::new()))
    }

    /// The family of this definition. One with a mistake is left off the page.
    pub fn add(&self, definition: Definition, maker: Maker) -> Arc<Family> {
        let mut families = self.0.write();
        if let Some(same) = families.iter().find(|it| it.definition == definition) {
            return same.clone();
        }
        let family = Arc::new(Family::new(definition));
        if let Err(cause) = family.definition.validate() {
            drop(families);
            family.reject(&cause);
            return family;
        }
        let clashes = |known: &Family| known.definition.clashes_with(&family.definition);
        let mut losers = Vec::new();
        if maker == Maker::Framework {
            let rivals = families.extract_if(.., |known| clashes(known));
            losers.extend(rivals.map(|rival| (rival, family.clone())));
        }
        match families.iter().find(|known| clashes(known)) {
            Some(rival) => losers.push((family.clone(), rival.clone())),
            None if family.is_disabled() => {}
            None => families.push(family.clone()),
        }
        // A log subscriber may count lines in a metric that it has yet to make.
        drop(families);
        for (loser, winner) in losers {
            let name = &winner.definition.name;
            loser.reject(&format!("its name is taken by another metric, {name:?}"));
        }
        family
    }

    /// In the order in which they were made.
    pub fn names(&self) -> Vec<String> {
        let families = self.0.read();
        let names = families.iter().map(|family| &family.definition.name);
        names.map(ToString::to_string).collect()
    }

    pub fn forget_member(&self, name: &Str) {
        for family in self.0.read().iter() {
            family.forget_member(name);
        }
    }

    pub fn render(&self) -> String {
        let mut registry = Registry::default();
        registry.register_collector(Box::new(Families(self.0.read().clone())));
        let mut open_metrics = String::new();
        // Writing to a string does not fail.
        let _ = encode_registry(&mut open_metrics, &registry);
        to_prometheus_format(&open_metrics)
    }
}

struct Families(Vec<Arc<Family>>);

impl Collector for Families {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let mut families = self.0.iter();
        families.try_for_each(|family| family.encode(&mut encoder))
    }
}

impl fmt::Debug for Families {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Families").finish_non_exhaustive()
    }
}

/// OpenMetrics declares a counter without the suffix that its samples have, and the encoder writes
/// braces even around no label.
fn to_prometheus_format(open_metrics: &str) -> String {
    let mut text = String::with_capacity(open_metrics.len());
    let mut lines = open_metrics.lines().peekable();
    while let Some(line) = lines.next() {
        let declaration = match lines.peek() {
            Some(next) if line.starts_with("# HELP ") => *next,
            _ => line,
        };
        let declared = declaration.strip_prefix("# TYPE ");
        if let Some(counter) = declared.and_then(|rest| rest.strip_suffix(" counter")) {
            let (head, tail) = line.split_at("# TYPE ".len() + counter.len());
            text.extend([head, "_total", tail]);
        } else if let Some((name, value)) = line.split_once("{}")
            && !name.contains(['{', '#'])
        {
            text.extend([name, value]);
        } else {
            text.push_str(line);
        }
        text.push('\n');
    }
    text
}
