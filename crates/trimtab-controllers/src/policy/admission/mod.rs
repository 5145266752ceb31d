//! Reports on each generation of a ValidatingAdmissionPolicy. The API server enforces a policy
//! whatever its status says.
//!
//! The `cel` crate parses its expressions. [`checker`] gives them types, from the kinds' [`schema`]
//! and the functions in [`library`]. [`warnings`] words what it finds.

mod checker;
mod inference;
mod library;
mod schema;
#[cfg(test)]
mod tests;
mod types;
mod warnings;

use std::{collections::BTreeMap, sync::Arc};

use serde_json::{Value, json};
use trimtab_api::{Key, Kind, Str};
use trimtab_runtime::{
    Error, Result,
    cache::Informer,
    discovery::{Catalog, Discovery},
    internal::ReadExt,
    plan::{Patch, Plan, Planner, Read},
    view::Ref,
};

use self::{schema::OpenApiDocument, warnings::TypeCheck};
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
/// As many kinds as upstream takes from one of a policy's rules.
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
        let Some(check) = prepare(&policy.spec, catalog, plan) else {
            return;
        };
        let Some(answer) = plan.read(type_checking(policy, check)) else {
            return;
        };
        let checked: Value = match answer.object() {
            Ok(Some(checked)) => serde_json::from_slice(checked.bytes()).unwrap_or_default(),
            Ok(None) => return,
            Err(error) => return plan.fail(error.to_string()),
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

/// The kinds that the policy names without a wildcard. As with upstream, they end with the first
/// rule that names [`MAX_KINDS`].
fn matched(spec: &Spec, catalog: &Catalog) -> Vec<Kind> {
    let has = |names: &[Str], name: &str| names.iter().any(|listed| listed == name);
    let mut kinds = Vec::new();
    for rule in &spec.constraints.resource_rules {
        let rule = &rule.with_operations.rule;
        let is_named = |kind: &&Kind| {
            has(&rule.groups, kind.group())
                && has(&rule.versions, kind.version())
                && has(&rule.resources, kind.plural())
        };
        let served = catalog.resources().iter().map(|resource| &resource.kind);
        let mut named: Vec<_> = served.filter(is_named).collect();
        named.sort_by_key(|kind| (kind.group(), kind.version(), kind.plural()));
        kinds.extend(named.iter().take(MAX_KINDS));
        if named.len() >= MAX_KINDS {
            break;
        }
    }
    kinds.sort_by_key(|kind: &&Kind| (kind.group(), kind.version(), kind.name()));
    kinds.dedup();
    kinds.into_iter().cloned().collect()
}

/// Reads the schemas that the policy needs. Returns `None` until they are there.
fn prepare(spec: &Spec, catalog: &Catalog, plan: &mut Plan) -> Option<TypeCheck> {
    let kinds = matched(spec, catalog);
    let params = spec.param_kind.as_ref().and_then(|named| {
        let resource = catalog.by_reference(&named.api_version, &named.kind)?;
        Some(resource.kind.clone())
    });
    let mut answers = BTreeMap::new();
    for kind in kinds.iter().chain(&params) {
        let answer = plan.read(OpenApiDocument::read(kind));
        answers.insert(kind.api_version().to_owned(), answer);
    }
    let mut documents = BTreeMap::new();
    for (api_version, answer) in answers {
        // A kind whose schema cannot be read goes unchecked, as with upstream.
        if let Ok(Some(document)) = answer?.object() {
            documents.insert(api_version, document.bytes().clone());
        }
    }
    Some(TypeCheck {
        spec: spec.clone(),
        kinds,
        params,
        documents,
    })
}

/// The status's `typeChecking`. The executor works it out on another thread, since a large policy
/// takes long.
fn type_checking(policy: &Ref<AdmissionPolicy>, check: TypeCheck) -> Read {
    let (uid, generation) = (policy.meta.uid(), policy.meta.generation());
    let what = format!("a type check of generation {generation} of the policy {uid}");
    Read::supplied(what, move || {
        let warnings = check
            .run()
            .map_err(|error| Error::invalid(format!("cannot start a thread: {error}")))?;
        let checked = if warnings.is_empty() {
            json!({})
        } else {
            json!({"expressionWarnings": warnings})
        };
        Ok(checked.to_string().into_bytes())
    })
}
