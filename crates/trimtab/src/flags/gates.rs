//! `--feature-gates` and `--emulated-version`.

use trimtab_controllers::features::{GATES, LACKING_GATES, Release, Switches, Wanted};

use super::other_gates::{ALWAYS_ON, LOCKED_ON, UNRELATED};
use super::parser::closest;
use super::values::boolean;
use super::{FlagError, Values, invalid, require};

const FLAG: &str = "feature-gates";

/// The name of every gate that one of the releases has.
pub(super) fn names() -> impl Iterator<Item = &'static str> {
    let lacking = LACKING_GATES.iter().map(|(gate, _)| gate);
    let others = [ALWAYS_ON, LOCKED_ON, UNRELATED].map(str::split_whitespace);
    let own = GATES.iter().chain(lacking).map(|gate| gate.name);
    own.chain(others.into_iter().flatten())
}

pub(super) fn wanted(values: &Values, notes: &mut Vec<String>) -> Result<Wanted, FlagError> {
    let wanted = Wanted {
        emulated: emulated_version(values, notes)?,
        switches: read(values.list(FLAG))?,
    };
    for (name, on) in wanted.switches.iter() {
        let is_in = |list: &str| list.split_whitespace().any(|it| it == name);
        if is_in(LOCKED_ON) && !on {
            return Err(invalid(FLAG, format!("{name} is locked to true")));
        } else if is_in(ALWAYS_ON) && !on {
            notes.push(format!(
                "feature gate {name}=false has no effect: it guards against a fault, and trimtab \
                 always does"
            ));
        } else if is_in(UNRELATED) {
            notes.push(format!(
                "feature gate {name}={on} has no effect: it changes no controller"
            ));
        }
    }
    // Otherwise the release is the server's, whose upgrade must not stop the manager.
    if let Some(release) = wanted.emulated
        && let Some((name, on)) = wanted.overruled_gates(release).next()
    {
        let problem = format!("{name} is locked to {} in {release}", !on);
        return Err(invalid(FLAG, problem));
    }
    // What `AllAlpha` adds is known only with the release, which may be the server's.
    if let Some(reason) = wanted.lacking_gates_on(Release::OLDEST) {
        return Err(FlagError::Unsupported { flag: FLAG, reason });
    }
    Ok(wanted)
}

/// The gates that are named, over all uses of the flag.
fn read(uses: &[String]) -> Result<Switches, FlagError> {
    let mut switches = Switches::default();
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
        switches.set(name, on);
    }
    Ok(switches)
}

fn check_name(name: &str) -> Result<(), FlagError> {
    let names = || names().chain(["AllAlpha", "AllBeta"]);
    if names().any(|known| known == name) {
        return Ok(());
    }
    let problem = match closest(name, names()) {
        Some(known) => format!("unknown gate {name:?}; did you mean {known}?"),
        None => format!("unknown gate {name:?}"),
    };
    Err(invalid(FLAG, problem))
}

fn emulated_version(
    values: &Values,
    notes: &mut Vec<String>,
) -> Result<Option<Release>, FlagError> {
    let flag = "emulated-version";
    let text = match values.list(flag) {
        [] => return Ok(None),
        [text] => text,
        _ => {
            return Err(invalid(
                flag,
                "takes one version, that of the component kube",
            ));
        }
    };
    let (component, version) = text.split_once('=').unwrap_or(("kube", text));
    require(
        component.trim() == "kube",
        flag,
        "only the component kube exists",
    )?;
    let release = version.parse::<Release>();
    let release = release.map_err(|error| invalid(flag, error.to_string()))?;
    let nearest = Release::latest_of(release.minor).nearest_supported();
    if nearest.minor != release.minor {
        notes.push(format!(
            "--{flag}={release} counts as {nearest}, the nearest release that trimtab knows"
        ));
    }
    Ok(Some(nearest))
}
