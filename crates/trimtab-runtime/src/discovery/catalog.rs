use trimtab_api::{Kind, List, Str, collections::HashMap};

/// What the server has at one moment.
#[derive(Debug, Default, PartialEq)]
pub struct Catalog {
    /// In the server's order, which is that of preference among groups and among versions.
    resources: Vec<Resource>,
    /// Positions in `resources`, by the kind's name.
    by_name: HashMap<Box<str>, Vec<usize>>,
    pub(super) failed: Vec<Str>,
}

/// A kind in one version.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Resource {
    /// The kind.
    pub kind: Kind,
    /// Such as `deployment`.
    pub singular: Str,
    /// Such as `deploy`.
    pub short_names: List<Str>,
    /// Such as `list` and `deletecollection`.
    pub verbs: List<Str>,
    /// Such as `status` and `scale`.
    pub subresources: List<Subresource>,
    /// Whether the server prefers this version of the kind to its others.
    pub preferred: bool,
}

/// A part of an object that has a path of its own.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Subresource {
    /// Such as `scale`.
    pub name: Str,
    /// Such as `get` and `update`.
    pub verbs: List<Str>,
}

impl Resource {
    /// Whether it has all of these verbs.
    pub fn supports(&self, verbs: &[&str]) -> bool {
        verbs
            .iter()
            .all(|verb| self.verbs.iter().any(|known| known == verb))
    }

    /// The subresource of this name.
    pub fn subresource(&self, name: &str) -> Option<&Subresource> {
        self.subresources
            .iter()
            .find(|subresource| subresource.name == name)
    }
}

impl Catalog {
    /// Every kind in every version.
    pub fn resources(&self) -> &[Resource] {
        &self.resources
    }

    /// Every kind once, in its preferred version.
    pub fn preferred(&self) -> impl Iterator<Item = &Resource> {
        self.resources.iter().filter(|resource| resource.preferred)
    }

    /// The API versions, such as `metrics.k8s.io/v1beta1`, whose server does not answer. Their
    /// kinds are left out, though they may exist.
    pub fn failed(&self) -> &[Str] {
        &self.failed
    }

    /// Whether some version of this group is among the [`failed`](Self::failed).
    pub fn has_failed(&self, group: &str) -> bool {
        self.failed
            .iter()
            .any(|failed| failed.split_once('/').map_or("", |(group, _)| group) == group)
    }

    fn named(&self, kind: &str) -> impl Iterator<Item = &Resource> + use<'_> {
        self.by_name
            .get(kind)
            .into_iter()
            .flatten()
            .map(|position| &self.resources[*position])
    }

    /// A kind such as `Deployment` of the group `apps`, in its preferred version. The core group is
    /// empty.
    pub fn by_kind(&self, group: &str, kind: &str) -> Option<&Resource> {
        self.named(kind)
            .find(|resource| resource.kind.group() == group)
    }

    /// A kind in exactly this version, as a reference names it. Like client-go's mapper, it takes
    /// the kind in lower case too.
    pub fn by_reference(&self, api_version: &str, kind: &str) -> Option<&Resource> {
        let served = |resource: &&Resource| resource.kind.api_version() == api_version;
        let lower_case = |resource: &&Resource| resource.kind.name().to_ascii_lowercase() == kind;
        self.named(kind)
            .find(served)
            .or_else(|| self.resources.iter().filter(served).find(lower_case))
    }

    /// The resource that kubectl means by a plural, singular, short or kind name in any case, which
    /// a group or a version and a group may follow: `deploy`, `deployments.apps`,
    /// `Deployment.v1.apps`.
    pub fn find(&self, name: &str) -> Option<&Resource> {
        let (name, place) = name.split_once('.').unwrap_or((name, ""));
        let is = |known: &str| !name.is_empty() && known.eq_ignore_ascii_case(name);
        let placed = self.resources.iter().filter(|Resource { kind, .. }| {
            let versioned =
                place.split_once('.').unwrap_or((place, "")) == (kind.version(), kind.group());
            place.is_empty() || place == kind.group() || versioned
        });
        let full = |resource: &&Resource| {
            [
                resource.kind.plural(),
                &resource.singular,
                resource.kind.name(),
            ]
            .into_iter()
            .any(is)
        };
        let short = |resource: &&Resource| resource.short_names.iter().any(|short| is(short));
        placed
            .clone()
            .find(full)
            .or_else(|| placed.clone().find(short))
    }

    pub(super) fn push(&mut self, mut resource: Resource) {
        resource.preferred = !self
            .named(resource.kind.name())
            .any(|known| known.kind.same_resource(&resource.kind));
        self.by_name
            .entry(resource.kind.name().into())
            .or_default()
            .push(self.resources.len());
        self.resources.push(resource);
    }

    /// Takes the core group from an earlier catalog, or else all the others.
    pub(super) fn carry_over(&mut self, earlier: &Self, core: bool) {
        let resources = earlier
            .resources
            .iter()
            .filter(|resource| resource.kind.group().is_empty() == core);
        for resource in resources {
            self.push(resource.clone());
        }
        self.failed.extend(
            earlier
                .failed
                .iter()
                .filter(|failed| failed.contains('/') != core)
                .cloned(),
        );
    }
}
