//! What has been read of the cluster, with indexes.

use std::{collections::BTreeMap, sync::Arc};

use trimtab_api::{Kind, Str, Uid, collections::HashMap};

use super::{
    finding::{ObjectRef, Unread},
    kinds,
    object::Object,
};

/// Which objects of a kind, within a namespace or the cluster.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Part {
    All,
    Named(Str),
    /// Those whose field has this value.
    Where(&'static str, &'static str),
}

/// One read.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Source {
    pub kind: Str,
    /// It is empty for the whole cluster.
    pub namespace: Str,
    pub part: Part,
}

impl Source {
    pub fn new(kind: &str, namespace: &str, part: Part) -> Self {
        Self {
            kind: kind.into(),
            namespace: namespace.into(),
            part,
        }
    }

    /// The read of the namespace that holds what this one asks for.
    pub fn namespace_wide(&self) -> Self {
        let part = match &self.part {
            Part::Named(_) => Part::All,
            other => other.clone(),
        };
        Self {
            part,
            ..self.clone()
        }
    }

    /// The read of the whole cluster that does.
    pub fn cluster_wide(&self) -> Self {
        Self {
            namespace: Str::default(),
            ..self.namespace_wide()
        }
    }
}

/// What objects are found by.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Term {
    Owner(Uid),
    /// Objects that are being deleted, by their namespace.
    Deleted(Str),
    /// The namespace, key and value. Only pods and EndpointSlices are found so.
    Label(Str, Str, Str),
    /// Pods, by their node.
    Node(Str),
    /// Pods, by the namespace and name of a claim.
    Claim(Str, Str),
    /// Attachments, by their volume.
    Volume(Str),
    /// Events, by the kind, namespace and name of their object.
    About(Str, Str, Str),
}

fn terms(object: &Object) -> Vec<Term> {
    let namespace = object.meta.namespace();
    let owners = object.meta.owners().iter();
    let mut terms: Vec<_> = owners.map(|it| Term::Owner(it.uid.clone())).collect();
    if object.meta.is_deleting() {
        terms.push(Term::Deleted(namespace.clone()));
    }
    if matches!(object.kind.as_str(), kinds::POD | kinds::SLICE) {
        for (key, value) in object.meta.labels().entries() {
            terms.push(Term::Label(namespace.clone(), key.clone(), value.clone()));
        }
    }
    if let Some(pod) = object.pod() {
        terms.push(Term::Node(pod.spec.node_name.clone()));
        for (claim, _) in pod.claims(object.name()) {
            terms.push(Term::Claim(namespace.clone(), claim));
        }
    } else if object.kind == kinds::ATTACHMENT {
        let volume = object.text("/spec/source/persistentVolumeName");
        terms.push(Term::Volume(volume.into()));
    } else if object.kind == kinds::EVENT {
        let about = |field| object.text(&format!("/involvedObject/{field}")).into();
        terms.push(Term::About(
            about("kind"),
            about("namespace"),
            about("name"),
        ));
    }
    terms
}

/// The answer to one read.
#[derive(Debug, Default)]
pub struct Table {
    /// By namespace and name.
    objects: Vec<Arc<Object>>,
    index: HashMap<Term, Vec<usize>>,
}

impl Table {
    pub fn new(mut objects: Vec<Arc<Object>>) -> Self {
        objects.sort_by(|a, b| (a.namespace(), a.name()).cmp(&(b.namespace(), b.name())));
        let mut index: HashMap<Term, Vec<usize>> = HashMap::default();
        for (position, object) in objects.iter().enumerate() {
            for term in terms(object) {
                let positions = index.entry(term).or_default();
                if positions.last() != Some(&position) {
                    positions.push(position);
                }
            }
        }
        Self { objects, index }
    }

    /// The objects of a namespace, or all if that is empty.
    pub fn within(&self, namespace: &str) -> &[Arc<Object>] {
        if namespace.is_empty() {
            return &self.objects;
        }
        let objects = &self.objects;
        let start = objects.partition_point(|it| it.namespace() < namespace);
        let end = objects.partition_point(|it| it.namespace() <= namespace);
        &objects[start..end]
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<&Object> {
        let wanted = (namespace, name);
        let order = |it: &Arc<Object>| (it.namespace(), it.name()).cmp(&wanted);
        let position = self.objects.binary_search_by(order).ok()?;
        Some(&self.objects[position])
    }

    /// How many objects have this term.
    pub fn count(&self, term: &Term) -> usize {
        self.index.get(term).map_or(0, Vec::len)
    }

    pub fn find(&self, term: &Term) -> Vec<&Object> {
        let positions = self.index.get(term).into_iter().flatten();
        positions.map(|it| &*self.objects[*it]).collect()
    }
}

/// A kind that the server can list.
#[derive(Debug, Clone)]
pub struct Served {
    pub kind: Kind,
    /// Whether it is stored, as metrics are not.
    pub is_stored: bool,
}

#[derive(Debug)]
pub struct Facts {
    /// By `Kind.group`.
    pub served: BTreeMap<Str, Served>,
    /// The API versions whose server does not answer.
    pub failed_apis: Vec<Str>,
    tables: HashMap<Source, Result<Table, Unread>>,
    /// The objects of a kind that is not served.
    empty: Table,
}

impl Facts {
    pub fn new(served: BTreeMap<Str, Served>, failed_apis: Vec<Str>) -> Self {
        Self {
            served,
            failed_apis,
            tables: HashMap::default(),
            empty: Table::default(),
        }
    }

    pub fn insert(&mut self, source: Source, table: Result<Table, Unread>) {
        self.tables.insert(source, table);
    }

    pub fn has_tried(&self, source: &Source) -> bool {
        self.tables.contains_key(source)
    }

    /// A table that holds what the source asks for. It is `None` if that has yet to be read.
    pub fn table(&self, source: &Source) -> Option<Result<&Table, &Unread>> {
        if !self.served.contains_key(&source.kind) {
            return Some(Ok(&self.empty));
        }
        // A role that may not list the cluster may yet list a namespace.
        if let Some(Ok(table)) = self.tables.get(&source.cluster_wide()) {
            return Some(Ok(table));
        }
        let exact = self.tables.get(source);
        let found = exact.or_else(|| self.tables.get(&source.namespace_wide()));
        found.map(Result::as_ref)
    }
}

/// An object that is to be judged.
#[derive(Debug)]
pub struct Subject {
    pub object: Arc<Object>,
    /// Whether the user gave its name.
    pub is_named: bool,
}

/// What a scope came to.
#[derive(Debug, Default)]
pub struct Selection {
    pub subjects: Vec<Subject>,
    /// The named objects that do not exist, or cannot be read.
    pub lacking: Vec<(ObjectRef, Option<Unread>)>,
    pub unlisted: Vec<Unread>,
    /// Whether no kind was named.
    pub is_survey: bool,
    /// Whether the controller manager and the scheduler are to be judged too.
    pub has_control_plane: bool,
    /// Whether a label selector chose the subjects.
    pub is_filtered: bool,
}
