//! Reads what the rules ask for. This is all the I/O of a diagnosis.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use futures::StreamExt;
use trimtab_api::{Key, Kind, Selector, Str};
use trimtab_runtime::{
    Client, Error,
    discovery::Catalog,
    plan::Read,
    view::{Metadata, Ref, View},
};

use super::{
    facts::{Facts, Part, Served, Source, Table},
    finding::{FORBIDDEN, Unread},
    kinds,
    object::{Content, Fields, Object},
    pod::Pod,
};
use crate::text::excerpt;

pub const READS_AT_ONCE: usize = 16;
/// More reads of one kind than this become one wider list.
const MOST_NARROW_READS: usize = 8;

pub fn name_of(kind: &Kind) -> Str {
    kinds::joined(kind.name(), kind.group()).into()
}

pub fn served(catalog: &Catalog) -> BTreeMap<Str, Served> {
    let mut served = BTreeMap::new();
    for resource in catalog.preferred().filter(|it| it.supports(&["list"])) {
        let entry = Served {
            kind: resource.kind.clone(),
            is_stored: resource.supports(&["watch"]),
        };
        served.insert(name_of(&resource.kind), entry);
    }
    served
}

/// Adds each source to the facts, or why it cannot be read.
pub async fn read(client: &Client, facts: &mut Facts, wanted: BTreeSet<Source>) {
    let wanted = widened(facts, wanted, Source::namespace_wide);
    let wanted = widened(facts, wanted, Source::cluster_wide);
    let mut reads = Vec::new();
    for source in wanted {
        let Some(kind) = facts.served.get(&source.kind).map(|it| it.kind.clone()) else {
            continue;
        };
        reads.push(async move {
            let objects = fetch(client, &kind, &source, &Selector::default()).await;
            let table = objects.map(Table::new);
            (source, table.map_err(|error| unread(&kind, &error)))
        });
    }
    let mut answers = futures::stream::iter(reads).buffer_unordered(READS_AT_ONCE);
    while let Some((source, table)) = answers.next().await {
        facts.insert(source, table);
    }
}

/// Replaces the sources that many share a wider one with, or whose wider one is wanted anyway.
fn widened(
    facts: &Facts,
    wanted: BTreeSet<Source>,
    wider: fn(&Source) -> Source,
) -> BTreeSet<Source> {
    let mut groups: BTreeMap<Source, Vec<Source>> = BTreeMap::new();
    for source in wanted {
        groups.entry(wider(&source)).or_default().push(source);
    }
    let mut sources = BTreeSet::new();
    for (wide, narrow) in groups {
        let pays = narrow.len() > MOST_NARROW_READS || narrow.contains(&wide);
        if pays && !facts.has_tried(&wide) {
            sources.insert(wide);
        } else {
            sources.extend(narrow);
        }
    }
    sources
}

pub fn unread(kind: &Kind, error: &Error) -> Unread {
    let why = match error.code() {
        Some(403) => FORBIDDEN.to_owned(),
        _ => excerpt(&error.to_string()),
    };
    let resource = kind.to_string();
    Unread { resource, why }
}

/// Of a Secret, a ConfigMap and other data, only the metadata is read.
pub async fn fetch(
    client: &Client,
    kind: &Kind,
    source: &Source,
    labels: &Selector,
) -> Result<Vec<Arc<Object>>, Error> {
    let list = || Read::list(kind.clone(), &source.namespace).labels(labels.clone());
    let read = match &source.part {
        Part::All => list(),
        Part::Where(field, value) => list().field(field, value),
        Part::Named(name) => Read::get(kind.clone(), Key::new(&source.namespace, name)),
    };
    let kind = &source.kind;
    if *kind == kinds::POD {
        fetch_as::<Pod>(client, kind, read, Content::Pod).await
    } else if kinds::is_data(kind) {
        fetch_as::<Metadata>(client, kind, read, |_| Content::None).await
    } else {
        fetch_as::<Fields>(client, kind, read, Content::Fields).await
    }
}

async fn fetch_as<V: View>(
    client: &Client,
    kind: &str,
    read: Read,
    content: fn(Ref<V>) -> Content,
) -> Result<Vec<Arc<Object>>, Error> {
    let found = client.direct().read::<V>(read).await?;
    let object = |it: Ref<V>| Arc::new(Object::new(kind, &it.meta, content(it.clone())));
    Ok(found.into_iter().map(object).collect())
}
