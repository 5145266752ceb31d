//! `--feature-gates` and `--emulated-version`. trimtab behaves as 1.34 does with every gate at its default.

use std::collections::BTreeMap;

use super::gate_table::{BEHAVIOURAL, GATES};
use super::parser::closest;
use super::values::boolean;
use super::{FlagError, Values, invalid, require};

const FLAG: &str = "feature-gates";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    Alpha,
    Beta,
    /// Stable or deprecated, and still free to be set.
    Settled,
    Locked,
}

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
    let mut lacking = Vec::new();
    for gate in all() {
        let by_stage = match gate.stage {
            Stage::Alpha => asked.get("AllAlpha"),
            Stage::Beta => asked.get("AllBeta"),
            Stage::Settled | Stage::Locked => None,
        };
        let Some(on) = asked
            .get(gate.name)
            .or(by_stage)
            .filter(|on| **on != gate.default)
        else {
            continue;
        };
        if gate.stage == Stage::Locked {
            return Err(invalid(
                FLAG,
                format!("{} is locked to {}", gate.name, gate.default),
            ));
        } else if gate.changes_behaviour() {
            lacking.push(format!("{}={on}", gate.name));
        } else {
            notes.push(format!(
                "feature gate {}={on} has no effect: it changes no controller",
                gate.name
            ));
        }
    }
    if lacking.is_empty() {
        return Ok(());
    }
    let reason = format!(
        "its controllers follow the default gates, and would differ with {}",
        lacking.join(", ")
    );
    Err(FlagError::Lacking { flag: FLAG, reason })
}

fn read(uses: &[String]) -> Result<BTreeMap<&str, bool>, FlagError> {
    let mut asked = BTreeMap::new();
    let mut prefixed = None;
    for item in uses
        .iter()
        .flat_map(|text| text.split(','))
        .filter(|item| !item.is_empty())
    {
        let (component, setting) = item
            .split_once(':')
            .map_or(("", item), |(a, b)| (a.trim(), b));
        require(
            matches!(component, "" | "kube"),
            FLAG,
            &format!("unknown component {component:?}; only kube exists"),
        )?;
        require(
            *prefixed.get_or_insert(component) == component,
            FLAG,
            "write kube: before every gate or before none",
        )?;
        let (name, value) = setting
            .split_once('=')
            .map_or((setting.trim(), ""), |(a, b)| (a.trim(), b.trim()));
        let names = || all().map(|gate| gate.name).chain(["AllAlpha", "AllBeta"]);
        if !names().any(|known| known == name) {
            let hint = closest(name, names())
                .map(|known| format!("; did you mean {known}?"))
                .unwrap_or_default();
            return Err(invalid(FLAG, format!("unknown gate {name:?}{hint}")));
        }
        asked.insert(
            name,
            boolean(value).ok_or_else(|| invalid(FLAG, format!("{name} needs =true or =false")))?,
        );
    }
    Ok(asked)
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
        if component.trim() != "kube"
            || !matches!(version.trim().trim_start_matches('v'), "1.34" | "1.34.0")
        {
            return Err(FlagError::Lacking {
                flag,
                reason: format!("it behaves as kube=1.34, not as {text:?}"),
            });
        }
    }
    Ok(())
}
