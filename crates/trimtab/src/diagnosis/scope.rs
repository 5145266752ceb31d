//! Which objects are to be judged.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, bail};
use futures::StreamExt;
use trimtab_api::{Kind, Selector, Str, collections::HashSet};
use trimtab_runtime::{Client, Error, discovery::Catalog};

use super::{
    facts::{Facts, Part, Selection, Source, Subject, Table},
    finding::{ObjectRef, Unread},
    gather::{self, READS_AT_ONCE},
    kinds,
    object::Object,
};

/// What to judge. The default is a survey of the whole cluster.
#[derive(Debug, Clone, Default)]
pub struct Scope {
    /// It is empty for all namespaces. A survey then includes the kinds without one.
    pub namespace: Str,
    /// With none, it is a survey: every kind that can be stuck.
    pub targets: Vec<Target>,
    /// The labels of the objects that are not named.
    pub labels: Selector,
    /// How long anything may wait before it counts as stuck, in place of each rule's own limit.
    pub stuck_after: Option<Duration>,
}

/// An object, or all of a kind.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Target {
    /// Any name that kubectl takes, such as `deploy`.
    pub kind: String,
    pub name: Option<String>,
}

/// Reads the objects of the scope. A whole list is also kept among the facts.
pub(super) async fn select(
    client: &Client,
    catalog: &Catalog,
    scope: &Scope,
    facts: &mut Facts,
) -> Result<Selection> {
    let mut selection = Selection {
        is_survey: scope.targets.is_empty(),
        is_filtered: !scope.labels.is_empty(),
        ..Selection::default()
    };
    let sources = if selection.is_survey {
        selection.has_control_plane = scope.namespace.is_empty() && !selection.is_filtered;
        selection.unlisted = unanswering_apis(catalog);
        surveyed(facts, scope)
    } else {
        targeted(client, scope).await?
    };
    if sources
        .iter()
        .any(|(kind, source)| kind.is_namespaced() && source.part == Part::All)
    {
        let namespace = own_namespace(client, facts, scope).await?;
        if selection.is_survey && !selection.is_filtered {
            selection.add(namespace, false);
        }
    }

    let mut reads = Vec::new();
    for (position, (kind, source)) in sources.into_iter().enumerate() {
        reads.push(async move {
            let objects = gather::fetch(client, &kind, &source, &scope.labels).await;
            (position, kind, source, objects)
        });
    }
    let answers = futures::stream::iter(reads).buffer_unordered(READS_AT_ONCE);
    let mut answers: Vec<_> = answers.collect().await;
    answers.sort_by_key(|(position, ..)| *position);
    for (_, kind, source, objects) in answers {
        let objects = match objects {
            Err(error) if is_fatal(&error) => return Err(error.into()),
            other => other.map_err(|error| gather::unread(&kind, &error)),
        };
        selection.take(&source, &objects);
        if !selection.is_filtered {
            facts.insert(source, objects.map(Table::new));
        }
    }
    let mut seen = HashSet::default();
    let subjects = &mut selection.subjects;
    subjects.retain(|it| seen.insert(it.object.reference.clone()));
    Ok(selection)
}

/// Whether the fault is not of one kind, but of the request or the connection.
fn is_fatal(error: &Error) -> bool {
    matches!(error, Error::Invalid(_) | Error::Unreachable { .. }) || error.code() == Some(401)
}

impl Selection {
    fn add(&mut self, objects: Vec<Arc<Object>>, is_named: bool) {
        let subject = |object| Subject { object, is_named };
        self.subjects.extend(objects.into_iter().map(subject));
    }

    fn take(&mut self, source: &Source, objects: &Result<Vec<Arc<Object>>, Unread>) {
        match (&source.part, objects) {
            (Part::Named(_), Ok(found)) if !found.is_empty() => self.add(found.clone(), true),
            (Part::Named(name), _) => {
                let object = ObjectRef::new(&source.kind, &source.namespace, name);
                self.lacking.push((object, objects.as_ref().err().cloned()));
            }
            (_, Ok(found)) => self.add(found.clone(), false),
            (_, Err(unread)) => self.unlisted.push(unread.clone()),
        }
    }
}

fn surveyed(facts: &Facts, scope: &Scope) -> Vec<(Kind, Source)> {
    let mut sources = Vec::new();
    for (name, served) in &facts.served {
        let is_within = served.kind.is_namespaced() || scope.namespace.is_empty();
        if is_within && served.is_stored && kinds::is_surveyed(name) {
            let source = Source::new(name, &scope.namespace, Part::All);
            sources.push((served.kind.clone(), source));
        }
    }
    sources
}

/// The metrics APIs store nothing, so a survey misses nothing without them.
fn unanswering_apis(catalog: &Catalog) -> Vec<Unread> {
    let failed = catalog.failed().iter();
    let failed = failed.filter(|api| !api.contains("metrics.k8s.io/"));
    let unread = |api: &Str| Unread {
        resource: api.to_string(),
        why: "its server does not answer".into(),
    };
    failed.map(unread).collect()
}

async fn targeted(client: &Client, scope: &Scope) -> Result<Vec<(Kind, Source)>> {
    let mut sources = Vec::new();
    for target in &scope.targets {
        let kind = client.discovery().resolve(&target.kind).await?.kind;
        let namespace = if kind.is_namespaced() {
            scope.namespace.as_str()
        } else {
            ""
        };
        let part = match &target.name {
            Some(name) if kind.is_namespaced() && namespace.is_empty() => {
                bail!("{name:?} cannot be looked for in all namespaces: give -n in place of -A")
            }
            Some(name) => Part::Named(name.into()),
            None => Part::All,
        };
        let source = Source::new(&gather::name_of(&kind), namespace, part);
        sources.push((kind, source));
    }
    Ok(sources)
}

/// The scope's namespace, if it has one that may be read. A mistyped one would look healthy, so it
/// is an error.
async fn own_namespace(client: &Client, facts: &Facts, scope: &Scope) -> Result<Vec<Arc<Object>>> {
    let name = &scope.namespace;
    let Some(served) = facts
        .served
        .get(kinds::NAMESPACE)
        .filter(|_| !name.is_empty())
    else {
        return Ok(Vec::new());
    };
    let source = Source::new(kinds::NAMESPACE, "", Part::Named(name.clone()));
    match gather::fetch(client, &served.kind, &source, &scope.labels).await {
        Ok(found) if found.is_empty() => bail!("the namespace {name:?} does not exist"),
        found => Ok(found.unwrap_or_default()),
    }
}
