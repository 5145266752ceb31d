use trimtab_api::{Kind, Str};

use super::Permission;
use crate::view::Typed;

/// A verb of RBAC.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verb {
    /// Reading one object past the cache, as `client.direct().get` does.
    Get,
    /// Listing past the cache, as `client.direct().list` does.
    List,
    /// A watch that does not exist yet when the manager is set up.
    Watch,
    /// `create`, and an apply or a `create_or_patch` that makes the object.
    Create,
    /// `update`.
    Update,
    /// `patch`, `modify`, any apply, and adding or removing a finalizer. It includes `Get`.
    Patch,
    /// `delete`.
    Delete,
    /// Deleting all objects of a kind in a namespace with one request.
    DeleteCollection,
    /// A verb that no request has, but that the server checks, such as `bind` or `escalate`.
    Other(&'static str),
}

impl Verb {
    /// The verbs that a request can have.
    pub(super) const OF_REQUESTS: [Self; 8] = [
        Self::Get,
        Self::List,
        Self::Watch,
        Self::Create,
        Self::Update,
        Self::Patch,
        Self::Delete,
        Self::DeleteCollection,
    ];

    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Get => "get",
            Self::List => "list",
            Self::Watch => "watch",
            Self::Create => "create",
            Self::Update => "update",
            Self::Patch => "patch",
            Self::Delete => "delete",
            Self::DeleteCollection => "deletecollection",
            Self::Other(verb) => verb,
        }
    }
}

/// Where a right holds.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Namespaces {
    All,
    Only(Vec<Str>),
}

impl Namespaces {
    /// Those of a cache's selection, in which none, or an empty name, means all.
    pub fn selected(namespaces: &[Str]) -> Self {
        if namespaces.is_empty() || namespaces.iter().any(|name| name.is_empty()) {
            Self::All
        } else {
            Self::Only(namespaces.to_vec())
        }
    }

    pub fn union(self, other: Self) -> Self {
        match (self, other) {
            (Self::Only(first), Self::Only(second)) => Self::Only([first, second].concat()),
            _ => Self::All,
        }
    }
}

/// Declares requests that the code makes, as a `+kubebuilder:rbac` marker does.
///
/// By default a controller's rule holds in the namespaces where the controller watches that kind,
/// or else its `for_` kind. Any other rule holds where the manager would cache the kind. A rule on a
/// cluster-scoped kind always holds in the whole cluster.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct Rule {
    kind: Kind,
    subresource: String,
    verbs: Vec<Verb>,
    names: Vec<String>,
    namespaces: Option<Namespaces>,
    may_be_unused: bool,
}

impl Rule {
    /// These verbs on the objects of `V`'s kind.
    pub fn on<V: Typed>(verbs: impl IntoIterator<Item = Verb>) -> Self {
        Self::on_kind(V::kind(), verbs)
    }

    /// As [`on`](Self::on), for a kind that is known at run time.
    pub fn on_kind(kind: Kind, verbs: impl IntoIterator<Item = Verb>) -> Self {
        Self {
            kind,
            subresource: String::new(),
            verbs: verbs.into_iter().collect(),
            names: Vec::new(),
            namespaces: None,
            may_be_unused: false,
        }
    }

    /// On a subresource such as `status` or `scale`, and not on the objects themselves.
    pub fn subresource(self, subresource: &str) -> Self {
        Self {
            subresource: subresource.into(),
            ..self
        }
    }

    /// Only on the object of this name. It can be called for several. RBAC cannot limit `Create` of
    /// an object or `DeleteCollection` by name, so those are granted for any.
    pub fn named(mut self, name: &str) -> Self {
        self.names.push(name.into());
        self
    }

    /// In this namespace, and not in the default ones. It can be called for several.
    pub fn in_namespace(mut self, namespace: &str) -> Self {
        match &mut self.namespaces {
            Some(Namespaces::Only(namespaces)) => namespaces.push(namespace.into()),
            other => *other = Some(Namespaces::Only(vec![namespace.into()])),
        }
        self
    }

    /// In every namespace, even if the manager is limited to some.
    pub fn in_all_namespaces(self) -> Self {
        Self {
            namespaces: Some(Namespaces::All),
            ..self
        }
    }

    /// Keeps a test from reporting the rule as unused. It is for a path that no test takes.
    pub fn allow_unused(self) -> Self {
        Self {
            may_be_unused: true,
            ..self
        }
    }

    pub(crate) fn kind(&self) -> &Kind {
        &self.kind
    }

    pub(crate) fn creates(&self) -> bool {
        self.subresource.is_empty() && self.verbs.contains(&Verb::Create)
    }

    /// An empty name or namespace is as a rule a setting that was left out.
    pub(crate) fn validate(&self) -> Result<(), String> {
        let has_empty_namespace = match &self.namespaces {
            Some(Namespaces::Only(namespaces)) => namespaces.iter().any(|it| it.is_empty()),
            _ => false,
        };
        if has_empty_namespace || self.names.iter().any(String::is_empty) {
            let kind = &self.kind;
            return Err(format!("a rule on {kind} has an empty name or namespace"));
        }
        Ok(())
    }

    /// `default` is where the rule holds unless it says otherwise. `by` is who declared it, and
    /// `None` for the framework.
    pub(crate) fn permissions(&self, default: &Namespaces, by: Option<&str>) -> Vec<Permission> {
        let places = match self.namespaces.as_ref().unwrap_or(default) {
            Namespaces::Only(namespaces) if self.kind.is_namespaced() => {
                namespaces.iter().map(|it| Some(it.to_string())).collect()
            }
            _ => vec![None],
        };
        let resource = match self.subresource.as_str() {
            "" => self.kind.plural().to_owned(),
            subresource => format!("{}/{subresource}", self.kind.plural()),
        };
        let mut permissions = Vec::new();
        let declared = self.verbs.iter().map(|&verb| (verb, by));
        // A child is read before an apply, and any object after a conflict. The answer to a patch
        // shows the whole object anyway.
        let patches = self.subresource.is_empty() && self.verbs.contains(&Verb::Patch);
        let implied = (patches && by.is_some()).then_some((Verb::Get, None));
        for (verb, by) in declared.chain(implied) {
            let declared_by = by.filter(|_| self.shows_in_requests(verb));
            for name in self.names_for(verb) {
                permissions.extend(places.iter().map(|namespace| Permission {
                    namespace: namespace.clone(),
                    group: self.kind.group().into(),
                    resource: resource.clone(),
                    name: name.clone(),
                    verb: verb.as_str().into(),
                    declared_by: declared_by.map(Into::into),
                }));
            }
        }
        permissions
    }

    fn names_for(&self, verb: Verb) -> Vec<Option<String>> {
        let is_nameless =
            verb == Verb::DeleteCollection || (verb == Verb::Create && self.subresource.is_empty());
        if is_nameless || self.names.is_empty() {
            vec![None]
        } else {
            self.names.iter().cloned().map(Some).collect()
        }
    }

    /// Whether a test can expect a request with this verb. Only admission asks for `finalizers`.
    fn shows_in_requests(&self, verb: Verb) -> bool {
        let is_of_requests = Verb::OF_REQUESTS.map(Verb::as_str).contains(&verb.as_str());
        is_of_requests && !self.may_be_unused && self.subresource != "finalizers"
    }
}
