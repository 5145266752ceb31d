use std::{borrow::Cow, fmt};

/// A kind of object and the resource that serves it.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Kind {
    api_version: Cow<'static, str>,
    name: Cow<'static, str>,
    plural: Cow<'static, str>,
    namespaced: bool,
}

impl Kind {
    /// A namespaced kind: `Kind::namespaced("apps/v1", "Deployment", "deployments")`.
    pub const fn namespaced(
        api_version: &'static str,
        name: &'static str,
        plural: &'static str,
    ) -> Self {
        Self::borrowed(api_version, name, plural, true)
    }

    /// A cluster-scoped kind: `Kind::cluster("v1", "Node", "nodes")`.
    pub const fn cluster(
        api_version: &'static str,
        name: &'static str,
        plural: &'static str,
    ) -> Self {
        Self::borrowed(api_version, name, plural, false)
    }

    const fn borrowed(
        api_version: &'static str,
        name: &'static str,
        plural: &'static str,
        namespaced: bool,
    ) -> Self {
        Self {
            api_version: Cow::Borrowed(api_version),
            name: Cow::Borrowed(name),
            plural: Cow::Borrowed(plural),
            namespaced,
        }
    }

    /// A kind that is known only at run time.
    pub fn new(
        api_version: impl Into<Cow<'static, str>>,
        name: impl Into<Cow<'static, str>>,
        plural: impl Into<Cow<'static, str>>,
        namespaced: bool,
    ) -> Self {
        Self {
            api_version: api_version.into(),
            name: name.into(),
            plural: plural.into(),
            namespaced,
        }
    }

    /// `apps/v1`, or `v1` in the core group.
    pub fn api_version(&self) -> &str {
        &self.api_version
    }

    /// `apps`; empty for the core group.
    pub fn group(&self) -> &str {
        group_of(&self.api_version)
    }

    /// `v1`.
    pub fn version(&self) -> &str {
        self.api_version
            .split_once('/')
            .map_or(&self.api_version, |(_, version)| version)
    }

    /// `Deployment`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// `deployments`.
    pub fn plural(&self) -> &str {
        &self.plural
    }

    /// Whether its objects live in namespaces.
    pub fn is_namespaced(&self) -> bool {
        self.namespaced
    }

    /// Whether both serve the same objects, in whatever version.
    pub fn same_resource(&self, other: &Kind) -> bool {
        self.plural == other.plural && self.group() == other.group()
    }
}

pub(crate) fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// As RBAC names it: `pods`, `deployments.apps`.
impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.group() {
            "" => f.write_str(&self.plural),
            group => write!(f, "{}.{group}", self.plural),
        }
    }
}
