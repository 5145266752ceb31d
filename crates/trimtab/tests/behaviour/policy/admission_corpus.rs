//! Compares the type warnings of both managers, on policies that this repository does not ship.
//!
//! `TRIMTAB_TEST_POLICIES` names a folder of YAML files with policies and the CRDs that they need.
//! Each expression is checked as it is, and with seeded faults. Leave out a policy whose warnings
//! are too large for etcd: upstream never finishes with it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::admission::without_type_numbers;
use crate::support::{workspace::entries, *};

const POLICIES: &str = "validatingadmissionpolicies";
const CONTROLLER: &str = "--controllers=validatingadmissionpolicy-status-controller";
/// The `message` of a validation with a seeded fault.
const SEEDED: &str = "seeded";

/// One expression of a policy, applied to one kind.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Case {
    is_seeded: bool,
    policy: String,
    field: String,
    kind: String,
}

#[test]
#[ignore = "long: needs TRIMTAB_TEST_POLICIES"]
fn long_public_policies_get_upstreams_warnings_and_no_others() {
    let folder = std::env::var("TRIMTAB_TEST_POLICIES").expect("TRIMTAB_TEST_POLICIES is set");
    let t = Test::own_cluster().version("1.34.3").nodes(0).start();
    install(&t, Path::new(&folder));
    let policies = t.list(POLICIES);
    let validations = policies.iter().flat_map(validations);
    let (seeded, written): (Vec<_>, Vec<_>) = validations.partition(|it| it["message"] == SEEDED);
    let (seeded, written) = (seeded.len(), written.len());
    println!(
        "{} policies, {written} validations, {seeded} seeded",
        policies.len()
    );

    let theirs = warnings_of(&t, Which::Upstream);
    let ours = warnings_of(&t, Which::Trimtab);

    let mut score = BTreeMap::<_, usize>::new();
    for case in theirs.keys().chain(ours.keys()).collect::<BTreeSet<_>>() {
        let [theirs, ours] = [&theirs, &ours].map(|it| it.get(case).map_or("", String::as_str));
        let verdict = verdict(theirs, ours);
        if verdict != "same" {
            println!("{verdict}: {case:?}\nupstream: {theirs}\ntrimtab: {ours}\n");
        }
        *score.entry((case.is_seeded, verdict)).or_default() += 1;
    }
    println!("(seeded, verdict): {score:?}");
    assert!(policies.len() >= 30);
    assert!(score.keys().all(|(_, verdict)| *verdict != "false"));
}

fn verdict(theirs: &str, ours: &str) -> &'static str {
    let mut headings = ours.lines().filter(|line| line.starts_with("ERROR: "));
    if theirs == ours {
        "same"
    } else if headings.all(|heading| theirs.contains(heading)) {
        "fewer"
    } else if theirs.is_empty() {
        "false"
    } else {
        "other"
    }
}

fn validations(policy: &Value) -> &[Value] {
    policy.items("/spec/validations")
}

fn install(t: &Test, folder: &Path) {
    let mut random = fastrand::Rng::with_seed(1);
    let mut files = entries(folder);
    files.sort();
    for (number, file) in files.iter().enumerate() {
        let text = std::fs::read_to_string(file).expect("the file is readable");
        let objects =
            serde_saphyr::from_str_multiple::<Value, Vec<Value>>(&text).expect("it is YAML");
        for mut object in objects {
            if object["kind"] == "CustomResourceDefinition" {
                t.create(object);
            } else if object["kind"] == "ValidatingAdmissionPolicy" {
                object["metadata"] = json!({"name": format!("{number}-{}", object.name())});
                let faulty = with_faults(validations(&object), &mut random);
                create_as_far_as_admitted(t, object, faulty);
            }
        }
    }
}

/// The API server itself refuses some faults, such as a typo in a field of `request`.
fn create_as_far_as_admitted(t: &Test, policy: Value, mut faulty: Vec<Value>) {
    loop {
        let written = validations(&policy);
        let all = [written, &faulty].concat();
        let whole = policy.clone().with(json!({"spec": {"validations": all}}));
        let Err(error) = t.try_create(whole) else {
            return;
        };
        let error = error.to_string();
        let tried = faulty.len();
        let mut index = written.len()..;
        faulty.retain(|_| {
            let index = index.next().unwrap_or_default();
            !error.contains(&format!("spec.validations[{index}]"))
        });
        if faulty.len() == tried {
            return println!("refused: {error:.200}");
        }
    }
}

/// Each validation with a typo, and with one of three type faults: a field left out, a field too
/// many, or a number in the place of a string.
fn with_faults(validations: &[Value], random: &mut fastrand::Rng) -> Vec<Value> {
    let mut faulty = Vec::new();
    for validation in validations {
        let text = validation.text("/expression");
        let field_at = |(dot, _): (usize, &str)| {
            let rest = &text[dot + 1..];
            let name = rest.split(|it: char| !it.is_ascii_alphabetic()).next()?;
            let is_field = !name.is_empty() && !rest[name.len()..].starts_with('(');
            is_field.then_some(dot..dot + 1 + name.len())
        };
        let fields: Vec<_> = text.match_indices('.').filter_map(field_at).collect();
        let quotes: Vec<_> = text.match_indices(['\'', '"']).map(|(at, _)| at).collect();
        let strings: Vec<_> = quotes.chunks_exact(2).map(|it| it[0]..it[1] + 1).collect();
        let type_faults = [(&fields, ""), (&fields, "@.name"), (&strings, "1")];
        for (places, form) in [(&fields, "@x"), type_faults[random.usize(..3)]] {
            if let Some(place) = random.choice(places) {
                let mut changed = text.to_owned();
                changed.replace_range(place.clone(), &form.replace('@', &text[place.clone()]));
                faulty.push(json!({"expression": changed, "message": SEEDED}));
            }
        }
    }
    faulty
}

/// Lets a manager check every policy, and then clears what it wrote.
fn warnings_of(t: &Test, which: Which) -> BTreeMap<Case, String> {
    let manager = t.start(which, &[CONTROLLER]);
    for policy in t.list(POLICIES) {
        let target = policy.target();
        poll("it is checked", Duration::from_secs(300), &mut || {
            let is_checked = t.get(&target)["status"]["observedGeneration"] == 1;
            is_checked.then_some(()).ok_or(target.clone())
        });
    }
    manager.stop();
    let mut cases = BTreeMap::new();
    for policy in t.list(POLICIES) {
        for warning in policy.items("/status/typeChecking/expressionWarnings") {
            cases.extend(by_kind(&policy, warning));
        }
        let cleared = json!({"status": {"observedGeneration": null, "typeChecking": null}});
        t.patch(&format!("{}/status", policy.target()), cleared);
    }
    cases
}

fn by_kind(policy: &Value, warning: &Value) -> Vec<(Case, String)> {
    let field = warning.text("/fieldRef");
    let index = field.split(['[', ']']).nth(1).expect("it has an index");
    let is_seeded = policy.text(&format!("/spec/validations/{index}/message")) == SEEDED;
    let case = |paragraph: &str| {
        let (kind, text) = paragraph.split_once(": ")?;
        let names = [
            kind.rsplit('=').next()?,
            policy.text("/spec/paramKind/kind"),
        ];
        let names: Vec<_> = names.into_iter().filter(|it| !it.is_empty()).collect();
        let case = Case {
            is_seeded,
            policy: policy.name().into(),
            field: field.into(),
            kind: kind.into(),
        };
        Some((case, without_type_numbers(text.trim_end(), &names)))
    };
    let paragraphs = warning.text("/warning").split("\n\n");
    paragraphs.filter_map(case).collect()
}
