//! Reports on each generation of a ValidatingAdmissionPolicy. The API server enforces a policy whatever its status says.
//!
//! There is no CEL type checker here. Only the one mistake that is certain without one is reported: a path of fields
//! from `object`, `oldObject` or `params` that leaves the schema.

mod paths;
mod schema;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, sync::Arc};

use serde_json::{Value, json};
use trimtab_api::{Key, Kind};
use trimtab_runtime::{
    Result,
    cache::Informer,
    discovery::{Catalog, Discovery},
    plan::{Patch, Plan, Planner, Read},
    view::Ref,
};

use self::schema::{Document, Schema};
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
/// As many kinds as Go checks a policy against.
const MOST_KINDS: usize = 10;

pub(crate) fn start(setup: &mut Setup<'_>) -> Result<()> {
    let policies = setup.informer();
    let workers = setup.options.admission_policy_status.workers;
    let discovery = setup.manager.cluster().discovery().clone();
    setup
        .controller(NAMES)?
        .for_(&policies)
        .workers(workers)
        .plan(Policies {
            policies,
            discovery,
        });
    Ok(())
}

struct Policies {
    policies: Informer<AdmissionPolicy>,
    discovery: Discovery,
}

impl Planner for Policies {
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
        let (Some(_), Some(catalog)) = (plan.read(Read::discovery()), catalog) else {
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
        let status = json!({"status": {"observedGeneration": policy.meta.generation(), "typeChecking": checked}});
        let patch = Patch::apply(AdmissionPolicy::KIND, &policy.meta, ACCOUNT, status)
            .subresource("status");
        plan.status(patch.because("its status reports on its latest generation"));
    }
}

/// The kinds that the policy names without a wildcard.
fn matched<'a>(spec: &Spec, catalog: &'a Catalog) -> Vec<&'a Kind> {
    let is_named = |kind: &&Kind| {
        spec.constraints
            .resource_rules
            .iter()
            .map(|rule| &rule.with_operations.rule)
            .any(|rule| {
                let parts = [
                    (&rule.groups, kind.group()),
                    (&rule.versions, kind.version()),
                    (&rule.resources, kind.plural()),
                ];
                parts
                    .iter()
                    .all(|(names, name)| names.iter().any(|listed| listed == name))
            })
    };
    let mut kinds: Vec<_> = catalog
        .resources()
        .iter()
        .map(|resource| &resource.kind)
        .filter(is_named)
        .collect();
    kinds.sort_by_key(|kind| (kind.group(), kind.version(), kind.name()));
    kinds.truncate(MOST_KINDS);
    kinds
}

fn warnings(spec: &Spec, catalog: &Catalog, plan: &mut Plan) -> Option<Vec<Value>> {
    let kinds = matched(spec, catalog);
    let params = spec
        .param_kind
        .as_ref()
        .and_then(|it| Some(&catalog.by_reference(&it.api_version, &it.kind)?.kind));
    let answers = kinds
        .iter()
        .chain(&params)
        .map(|kind| (kind.api_version(), plan.read(Document::read(kind))));
    let mut documents = BTreeMap::new();
    for (api_version, answer) in answers.collect::<BTreeMap<_, _>>() {
        // A schema that is missing or cannot be read only goes unchecked.
        let document = answer?
            .object()
            .ok()
            .flatten()
            .and_then(|live| live.json::<Document>().ok());
        documents.extend(document.map(|document| (api_version, document)));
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
            let warning = json!({"fieldRef": format!("spec.validations[{index}].{field}"), "warning": found.join("\n")});
            warnings.extend((!found.is_empty()).then_some(warning));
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
    let errors = paths::find(expression, &["object", "oldObject", "params"])
        .into_iter()
        .filter_map(|path| {
            let root = if path.root == "params" {
                params?
            } else {
                object
            };
            let field =
                &path.fields[root.first_undefined(path.fields.iter().map(|field| field.name))?];
            let (before, after) = expression.split_at(field.at);
            let line = before.split('\n').count();
            let start = before.rsplit('\n').next()?;
            let text = [start, after.split('\n').next()?]
                .concat()
                .replace('\t', " ");
            let dots: String = start
                .chars()
                .map(|it| if it.is_ascii() { '.' } else { '\u{ff0e}' })
                .collect();
            let column = start.chars().count() + 1;
            let name = field.name;
            Some(format!(
                "ERROR: <input>:{line}:{column}: undefined field '{name}'\n | {text}\n | {dots}^"
            ))
        });
    let errors = errors.collect::<Vec<_>>().join("\n");
    (!errors.is_empty()).then(|| {
        format!(
            "{}/{}, Kind={}: {errors}\n",
            kind.group(),
            kind.version(),
            kind.name()
        )
    })
}
