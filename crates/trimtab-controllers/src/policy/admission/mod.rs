//! Reports on each generation of a ValidatingAdmissionPolicy. The API server enforces a policy
//! whatever its status says.
//!
//! There is no CEL type checker here. Only the one mistake that is certain without one is reported:
//! a path of fields from `object`, `oldObject` or `params` that leaves the schema.

mod paths;
mod schema;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, sync::Arc};

use serde_json::{Value, json};
use trimtab_api::{Key, Kind, Str};
use trimtab_runtime::{
    Result,
    cache::Informer,
    discovery::{Catalog, Discovery},
    plan::{Patch, Plan, Planner, Read},
    view::Ref,
};

use self::{
    paths::PathField,
    schema::{OpenApiDocument, Schema},
};
use crate::{
    setup::{Names, Setup},
    views::admission_policy::{AdmissionPolicy, Spec},
};

const ACCOUNT: &str = "validatingadmissionpolicy-status-controller";
const NAMES: Names = Names {
    queue: "validatingadmissionpolicy-status",
    account: ACCOUNT,
    component: ACCOUNT,
};
/// As many kinds as upstream checks a policy against.
const MAX_KINDS: usize = 10;

pub(crate) fn start(setup: &mut Setup<'_>) -> Result<()> {
    let policies = setup.informer();
    let workers = setup.options.admission_policy_status.workers;
    let discovery = setup.manager.cluster().discovery().clone();
    setup
        .controller(NAMES)?
        .for_(&policies)
        .workers(workers)
        .plan(PolicyChecker {
            policies,
            discovery,
        });
    Ok(())
}

struct PolicyChecker {
    policies: Informer<AdmissionPolicy>,
    discovery: Discovery,
}

impl Planner for PolicyChecker {
    type Key = Key;
    type Snapshot = (Ref<AdmissionPolicy>, Option<Arc<Catalog>>);
    type Memory = ();

    fn observe(&self, key: &Key) -> Option<Self::Snapshot> {
        let policy = self
            .policies
            .get(key)
            .filter(|policy| policy.observed_generation < policy.meta.generation())?;
        Some((policy, self.discovery.latest()))
    }

    fn plan(&self, (policy, catalog): &Self::Snapshot, (): &mut (), plan: &mut Plan) {
        let discovery = plan.read(Read::discovery());
        let (Some(_), Some(catalog)) = (discovery, catalog) else {
            return;
        };
        let Some(warnings) = warnings(&policy.spec, catalog, plan) else {
            return;
        };
        let checked = if warnings.is_empty() {
            json!({})
        } else {
            json!({"expressionWarnings": warnings})
        };
        let status = json!({"status": {
            "observedGeneration": policy.meta.generation(),
            "typeChecking": checked,
        }});
        let patch = Patch::apply(AdmissionPolicy::KIND, &policy.meta, ACCOUNT, status)
            .subresource("status");
        plan.status(patch.because("its status reports on its latest generation"));
    }
}

/// The kinds that the policy names without a wildcard.
fn matched<'a>(spec: &Spec, catalog: &'a Catalog) -> Vec<&'a Kind> {
    let has = |names: &[Str], name: &str| names.iter().any(|listed| listed == name);
    let is_named = |kind: &&Kind| {
        spec.constraints.resource_rules.iter().any(|rule| {
            let rule = &rule.with_operations.rule;
            has(&rule.groups, kind.group())
                && has(&rule.versions, kind.version())
                && has(&rule.resources, kind.plural())
        })
    };
    let mut kinds: Vec<_> = catalog
        .resources()
        .iter()
        .map(|resource| &resource.kind)
        .filter(is_named)
        .collect();
    kinds.sort_by_key(|kind| (kind.group(), kind.version(), kind.name()));
    kinds.truncate(MAX_KINDS);
    kinds
}

/// Returns `None` while a schema has yet to be read.
fn warnings(spec: &Spec, catalog: &Catalog, plan: &mut Plan) -> Option<Vec<Value>> {
    let kinds = matched(spec, catalog);
    let params = spec
        .param_kind
        .as_ref()
        .and_then(|it| Some(&catalog.by_reference(&it.api_version, &it.kind)?.kind));
    let mut answers = BTreeMap::new();
    for kind in kinds.iter().chain(&params) {
        answers.insert(kind.api_version(), plan.read(OpenApiDocument::read(kind)));
    }
    let mut documents = BTreeMap::new();
    for (api_version, answer) in answers {
        // A kind whose schema is missing or cannot be read simply goes unchecked.
        if let Ok(Some(live)) = answer?.object()
            && let Ok(document) = live.json::<OpenApiDocument>()
        {
            documents.insert(api_version, document);
        }
    }
    let schema = |kind: &Kind| documents.get(kind.api_version())?.schema_of(kind);
    let params = params.and_then(schema);
    let mut warnings = Vec::new();
    for (index, validation) in spec.validations.iter().enumerate() {
        for (field, expression) in [
            ("expression", &validation.expression),
            ("messageExpression", &validation.message_expression),
        ] {
            let found: Vec<_> = kinds
                .iter()
                .filter_map(|kind| check(expression, kind, schema(kind)?, params))
                .collect();
            if !found.is_empty() {
                let field = format!("spec.validations[{index}].{field}");
                warnings.push(json!({"fieldRef": field, "warning": found.join("\n")}));
            }
        }
    }
    Some(warnings)
}

/// The undefined fields of an expression, laid out as CEL's own errors are.
fn check(
    expression: &str,
    kind: &Kind,
    object: Schema<'_>,
    params: Option<Schema<'_>>,
) -> Option<String> {
    let mut errors = Vec::new();
    for path in paths::find(expression, &["object", "oldObject", "params"]) {
        let root = if path.root == "params" {
            params
        } else {
            Some(object)
        };
        let names = path.fields.iter().map(|field| field.name);
        if let Some(root) = root
            && let Some(position) = root.first_undefined(names)
        {
            errors.push(undefined_field(expression, &path.fields[position]));
        }
    }
    if errors.is_empty() {
        return None;
    }
    Some(format!(
        "{}/{}, Kind={}: {}\n",
        kind.group(),
        kind.version(),
        kind.name(),
        errors.join("\n")
    ))
}

/// The error for one field: its position, its line, and a caret under it.
fn undefined_field(expression: &str, field: &PathField<'_>) -> String {
    let (before, after) = expression.split_at(field.at);
    let line = before.split('\n').count();
    let start = before.rsplit('\n').next().unwrap_or_default();
    let end = after.split('\n').next().unwrap_or_default();
    let text = [start, end].concat().replace('\t', " ");
    let dots: String = start
        .chars()
        .map(|it| if it.is_ascii() { '.' } else { '\u{ff0e}' })
        .collect();
    let column = start.chars().count() + 1;
    let name = field.name;
    format!("ERROR: <input>:{line}:{column}: undefined field '{name}'\n | {text}\n | {dots}^")
}
