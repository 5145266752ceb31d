//! `--feature-gates` and `--emulated-version`. trimtab behaves as 1.34 does with every gate at its
//! default.

use std::collections::BTreeMap;

use super::gate_table::{BEHAVIOURAL, GATES, Stage};
use super::parser::closest;
use super::values::boolean;
use super::{FlagError, Values, invalid, require};

const FLAG: &str = "feature-gates";

pub(super) struct Gate {
    pub name: &'static str,
    pub stage: Stage,
    pub default: bool,
}

impl Gate {
    pub fn changes_behaviour(&self) -> bool {
        BEHAVIOURAL.split(' ').any(|name| name == self.name)
    }
}

pub(super) fn all() -> impl Iterator<Item = Gate> {
    GATES.iter().flat_map(|&(stage, default, names)| {
        names.split(' ').map(move |name| Gate {
            name,
            stage,
            default,
        })
    })
}

pub(super) fn check(values: &Values, notes: &mut Vec<String>) -> Result<(), FlagError> {
    check_emulation(values)?;
    let asked = read(values.list(FLAG))?;
    let mut unsupported = Vec::new();
    for gate in all() {
        let by_stage = match gate.stage {
            Stage::Alpha => asked.get("AllAlpha"),
            Stage::Beta => asked.get("AllBeta"),
            Stage::Unlocked | Stage::Locked => None,
        };
        let on = *asked.get(gate.name).or(by_stage).unwrap_or(&gate.default);
        if on == gate.default {
            continue;
        }
        if gate.stage == Stage::Locked {
            return Err(invalid(
                FLAG,
                format!("{} is locked to {}", gate.name, gate.default),
            ));
        } else if gate.changes_behaviour() {
            unsupported.push(format!("{}={on}", gate.name));
        } else {
            notes.push(format!(
                "feature gate {}={on} has no effect: it changes no controller",
                gate.name
            ));
        }
    }
    if unsupported.is_empty() {
        return Ok(());
    }
    let reason = format!(
        "its controllers follow the default gates, and would differ with {}",
        unsupported.join(", ")
    );
    Err(FlagError::Unsupported { flag: FLAG, reason })
}

/// The gates that are named, over all uses of the flag. The last value of a gate wins.
fn read(uses: &[String]) -> Result<BTreeMap<&str, bool>, FlagError> {
    let mut asked = BTreeMap::new();
    let mut first_component = None;
    let items = uses.iter().flat_map(|text| text.split(','));
    for item in items.filter(|item| !item.is_empty()) {
        let (component, setting) = item.split_once(':').unwrap_or(("", item));
        let component = component.trim();
        if !matches!(component, "" | "kube") {
            let problem = format!("unknown component {component:?}; only kube exists");
            return Err(invalid(FLAG, problem));
        }
        if *first_component.get_or_insert(component) != component {
            return Err(invalid(
                FLAG,
                "write kube: before every gate or before none",
            ));
        }
        let (name, value) = setting.split_once('=').unwrap_or((setting, ""));
        let name = name.trim();
        check_name(name)?;
        let Some(on) = boolean(value.trim()) else {
            return Err(invalid(FLAG, format!("{name} needs =true or =false")));
        };
        asked.insert(name, on);
    }
    Ok(asked)
}

fn check_name(name: &str) -> Result<(), FlagError> {
    let names = || all().map(|gate| gate.name).chain(["AllAlpha", "AllBeta"]);
    if names().any(|known| known == name) {
        return Ok(());
    }
    let problem = match closest(name, names()) {
        Some(known) => format!("unknown gate {name:?}; did you mean {known}?"),
        None => format!("unknown gate {name:?}"),
    };
    Err(invalid(FLAG, problem))
}

fn check_emulation(values: &Values) -> Result<(), FlagError> {
    let flag = "emulated-version";
    let versions = values.list(flag);
    require(
        versions.len() <= 1,
        flag,
        "takes one version, that of the component kube",
    )?;
    for text in versions {
        let (component, version) = text.split_once('=').unwrap_or(("kube", text));
        let version = version.trim().trim_start_matches('v');
        if component.trim() != "kube" || !matches!(version, "1.34" | "1.34.0") {
            return Err(FlagError::Unsupported {
                flag,
                reason: format!("it behaves as kube=1.34, not as {text:?}"),
            });
        }
    }
    Ok(())
}
