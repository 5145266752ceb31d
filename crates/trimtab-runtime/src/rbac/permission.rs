use std::fmt;

/// One verb on one resource in one place: what [`Rule`](super::Rule)s and watches come down to.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Permission {
    /// The namespace, or `None` for the whole cluster.
    pub namespace: Option<String>,
    /// The API group, which is empty for the core group.
    pub group: String,
    /// Such as `deployments`, or `deployments/scale`.
    pub resource: String,
    /// The object's name, or `None` for any.
    pub name: Option<String>,
    /// Such as `patch`.
    pub verb: String,
    /// Who declared it, if a test is expected to use it. That is not so for what the framework
    /// adds, nor after [`Rule::allow_unused`](super::Rule::allow_unused).
    pub declared_by: Option<String>,
}

impl Permission {
    /// Whether it allows all that `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        let includes = |own: &Option<String>, other: &Option<String>| own.is_none() || own == other;
        self.verb == other.verb
            && self.group == other.group
            && self.resource == other.resource
            && includes(&self.namespace, &other.namespace)
            && includes(&self.name, &other.name)
    }

    /// The resource and the subresource, which may be empty.
    pub(super) fn split_resource(&self) -> (&str, &str) {
        let resource = self.resource.as_str();
        resource.split_once('/').unwrap_or((resource, ""))
    }
}

/// As `kubectl auth can-i` takes it: `patch deployments.apps/web --subresource=scale -n shop`.
impl fmt::Display for Permission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (plural, subresource) = self.split_resource();
        write!(f, "{} {plural}", self.verb)?;
        if !self.group.is_empty() {
            write!(f, ".{}", self.group)?;
        }
        if let Some(name) = &self.name {
            write!(f, "/{name}")?;
        }
        if !subresource.is_empty() {
            write!(f, " --subresource={subresource}")?;
        }
        match &self.namespace {
            Some(namespace) => write!(f, " -n {namespace}"),
            None => Ok(()),
        }
    }
}
