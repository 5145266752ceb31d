//! Finds the EndpointSlices that a controller manages, and plans the writes that make them as
//! desired.

use trimtab_api::{
    DecodeError, Key, Kind, Map, Meta, NewMeta, Owner,
    collections::{HashMap, HashSet},
    meta::{ANNOTATIONS, LABELS},
    wire::Message,
};
use trimtab_runtime::{
    plan::{Create, Delete, Step, Update},
    record::Notice,
    view::{Object, Ref},
};

use super::{
    TRIGGER_TIME,
    handover::Handover,
    packing::{DesiredSlice, identity},
};
use crate::views::endpoint_slice::{Content, ENDPOINTS, Endpoint, EndpointSlice, PORTS};

const SERVICE_NAME: &str = "kubernetes.io/service-name";
const MANAGED_BY: &str = "endpointslice.kubernetes.io/managed-by";
/// The reason to delete a slice that is no longer needed.
pub const EMPTIED: &str = "none of its endpoints is left";

/// The Service of a slice that `manager` manages.
pub fn service_of(slice: &Object<EndpointSlice>, manager: &str) -> Option<Key> {
    let labels = slice.meta.labels();
    if labels.get(MANAGED_BY)? != manager {
        return None;
    }
    let name = labels.get(SERVICE_NAME)?;
    Some(Key::new(slice.meta.namespace(), name))
}

pub fn labels(inherited: &Map, service: &str, manager: &str) -> Map {
    inherited
        .with(SERVICE_NAME, service)
        .with(MANAGED_BY, manager)
}

/// The slices that carry an owner's name.
pub struct Slices<'a> {
    kind: Kind,
    owner: &'a Meta,
    /// Sorted by name.
    own: Vec<OwnSlice<'a>>,
    /// Those of an earlier owner of the same name.
    foreign: Vec<&'a Ref<EndpointSlice>>,
}

struct OwnSlice<'a> {
    object: &'a Ref<EndpointSlice>,
    content: Content,
    annotations: Map,
}

impl<'a> Slices<'a> {
    pub fn read(
        kind: Kind,
        owner: &'a Meta,
        slices: &'a [Ref<EndpointSlice>],
    ) -> Result<Self, DecodeError> {
        let mut this = Self {
            kind,
            owner,
            own: Vec::new(),
            foreign: Vec::new(),
        };
        for slice in slices.iter().filter(|slice| !slice.meta.is_deleting()) {
            let references = slice.meta.owners();
            if references.iter().all(|it| it.uid != *owner.uid()) {
                this.foreign.push(slice);
                continue;
            }
            let (mut content, annotations) = slice.content()?;
            content.ports.sort();
            let targets = content
                .endpoints
                .iter_mut()
                .filter_map(|endpoint| endpoint.target.as_mut());
            for target in targets {
                target.resource_version = Default::default();
            }
            this.own.push(OwnSlice {
                object: slice,
                content,
                annotations,
            });
        }
        this.own
            .sort_by(|a, b| a.object.meta.name().cmp(b.object.meta.name()));
        Ok(this)
    }

    pub fn contents(&self) -> Vec<&Content> {
        self.own.iter().map(|slice| &slice.content).collect()
    }

    pub fn endpoints(&self) -> impl Iterator<Item = &Endpoint> {
        self.own.iter().flat_map(|slice| &slice.content.endpoints)
    }

    /// Whether these slices are the desired ones, annotations aside.
    pub fn are(&self, desired: &[DesiredSlice], labels: &Map) -> bool {
        let exists = |slice: &DesiredSlice| {
            let old = slice.replaces.map(|position| &self.own[position]);
            old.is_some_and(|it| it.content == slice.content && it.object.meta.labels() == labels)
        };
        self.foreign.is_empty() && self.own.len() == desired.len() && desired.iter().all(exists)
    }

    /// The writes that turn these slices into the desired ones. `annotate` is given a slice's
    /// present annotations, and returns those that it should have.
    pub fn writes(
        &self,
        desired: &[DesiredSlice],
        labels: &Map,
        annotate: impl Fn(&Map) -> Map,
        on_failure: Option<&Notice>,
    ) -> Step {
        let desired_endpoints: Vec<_> = desired
            .iter()
            .flat_map(|draft| &draft.content.endpoints)
            .collect();
        let urgent = self.own.is_empty()
            || !self.foreign.is_empty()
            || is_urgent(&self.endpoints().collect::<Vec<_>>(), &desired_endpoints);
        let finish = |write| {
            let write = super::paced(write, urgent);
            match on_failure {
                Some(notice) => write.on_failure(notice.clone()),
                None => write,
            }
        };
        let wanted: HashSet<_> = desired_endpoints
            .iter()
            .map(|endpoint| identity(endpoint))
            .collect();
        // Whether an endpoint that is still wanted leaves the slice, and so has to be in another
        // first.
        let hands_over = |old: &Content, staying: &[Endpoint]| {
            let staying: HashSet<_> = staying.iter().map(identity).collect();
            old.endpoints
                .iter()
                .map(identity)
                .any(|it| wanted.contains(&it) && !staying.contains(&it))
        };

        let mut handover = Handover::default();
        for DesiredSlice { replaces, content } in desired {
            if let Some(position) = replaces {
                let old = &self.own[*position];
                if let Some(update) = old.update(content, labels, annotate(&old.annotations)) {
                    let write = finish(update.because(self.reason(content)));
                    handover.update(write, hands_over(&old.content, &content.endpoints));
                }
            } else if !self.owner.is_deleting() {
                // The garbage collector would delete a new slice of an owner that is being deleted.
                let annotations = annotate(&Map::default());
                let create = create(&self.kind, self.owner, content, labels, annotations);
                handover.create(finish(create.because(self.reason(content))));
            }
        }
        let delete = |slice: &Ref<EndpointSlice>, reason: String| {
            finish(Delete::of(EndpointSlice::KIND, &slice.meta).because(reason))
        };
        for (position, old) in self.own.iter().enumerate() {
            if desired.iter().all(|it| it.replaces != Some(position)) {
                let write = delete(old.object, EMPTIED.into());
                handover.delete(write, hands_over(&old.content, &[]));
            }
        }
        for slice in &self.foreign {
            let reason = format!("{} {} does not own it", self.kind.name(), self.owner.name());
            handover.delete(delete(slice, reason), true);
        }
        handover.into_step()
    }

    fn reason(&self, content: &Content) -> String {
        let ready = content.endpoints.iter().filter(|it| it.is_ready()).count();
        reason(&self.kind, self.owner, ready, content.endpoints.len())
    }
}

/// Why a slice is written that is to have `size` endpoints, of which `ready` are.
pub fn reason(kind: &Kind, owner: &Meta, ready: usize, size: usize) -> String {
    let unready = size.saturating_sub(ready);
    let kind = kind.name();
    let name = owner.name();
    format!("{kind} {name} has {ready} ready and {unready} unready endpoints for it")
}

/// A new slice for an `owner` of this `kind`.
pub fn create(
    kind: &Kind,
    owner: &Meta,
    content: &Content,
    labels: &Map,
    annotations: Map,
) -> Create {
    let meta = NewMeta {
        generate_name: format!("{}-", owner.name()).into(),
        namespace: owner.namespace().clone(),
        labels: labels.clone(),
        annotations,
        owner_references: vec![Owner::controlling(kind, owner)],
        ..NewMeta::default()
    };
    Create::protobuf(EndpointSlice::KIND, meta, content.encode())
        .slot(content.address_type.as_str())
}

impl OwnSlice<'_> {
    /// Returns `None` if nothing would change. A new trigger time alone is no change.
    fn update(&self, content: &Content, labels: &Map, annotations: Map) -> Option<Update> {
        let same_annotations =
            annotations.without(TRIGGER_TIME) == self.annotations.without(TRIGGER_TIME);
        if self.content == *content && self.object.meta.labels() == labels && same_annotations {
            return None;
        }
        let update = Update::of(self.object)
            .set(LABELS, labels.clone())
            .set(ANNOTATIONS, annotations)
            .set(ENDPOINTS, content.endpoints.clone())
            .set(PORTS, content.ports.clone());
        Some(update)
    }
}

/// Whether an endpoint goes or loses traffic, or the first that can take any arrives.
fn is_urgent(before: &[&Endpoint], after: &[&Endpoint]) -> bool {
    let serves = |endpoints: &[&Endpoint]| endpoints.iter().any(|endpoint| endpoint.is_ready());
    takes_traffic_away(before, after) || (!serves(before) && serves(after))
}

/// Whether an endpoint goes, or stops being ready or serving.
pub fn takes_traffic_away(before: &[&Endpoint], after: &[&Endpoint]) -> bool {
    let successors: HashMap<_, _> = after
        .iter()
        .map(|endpoint| (identity(endpoint), *endpoint))
        .collect();
    let is_serving = |it: &Endpoint| it.conditions.serving.unwrap_or(it.is_ready());
    let loses = |old: &&Endpoint| match successors.get(&identity(old)) {
        Some(new) => (old.is_ready() && !new.is_ready()) || (is_serving(old) && !is_serving(new)),
        None => true,
    };
    before.iter().any(loses)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        network::{URGENCY, packing},
        testing,
        views::{
            endpoint_slice::{AddressType, Conditions, Port},
            service::Service,
        },
    };

    /// A slice's name, its port and its addresses. One named `foreign` has no owner, and port 6
    /// means IPv6.
    type Slice<'a> = (&'a str, i32, &'a str);

    fn content((_, port, addresses): &Slice<'_>) -> Content {
        let endpoint = |address: &str| Endpoint {
            addresses: vec![address.into()],
            ..Endpoint::default()
        };
        Content {
            endpoints: addresses.split_whitespace().map(endpoint).collect(),
            ports: vec![Port {
                number: Some(*port),
                ..Port::default()
            }],
            address_type: if *port == 6 {
                AddressType::V6
            } else {
                AddressType::V4
            },
        }
    }

    /// Adds the writes that succeed while the one to `refused` fails. A create has the empty name.
    fn send(step: &Step, refused: &str, done: &mut Vec<String>) -> bool {
        match step {
            Step::Write(write) if write.key().name == refused => false,
            Step::Write(write) => {
                done.push(
                    format!("{} {}", write.verb().as_str(), write.key().name)
                        .trim()
                        .into(),
                );
                true
            }
            Step::Sequence(steps) => steps.iter().all(|step| send(step, refused, done)),
            Step::All(steps) => {
                steps
                    .iter()
                    .filter(|step| !send(step, refused, done))
                    .count()
                    == 0
            }
            other => panic!("unexpected {other:?}"),
        }
    }

    fn written(existing: &[Slice<'_>], wanted: &[Slice<'_>], refused: &str) -> String {
        let service = testing::TestObject::new("web").meta();
        let stored = |slice: &Slice<'_>| {
            let mut draft = testing::TestObject::new(slice.0);
            draft.0.extend(content(slice).encode());
            if slice.0 != "foreign" {
                draft = draft.owned_by(&Service::KIND, &service);
            }
            draft.view()
        };
        let stored: Vec<_> = existing.iter().map(stored).collect();
        let slices = Slices::read(Service::KIND, &service, &stored).unwrap();
        let wanted = wanted
            .iter()
            .map(content)
            .map(|it| ((it.address_type, it.ports), it.endpoints))
            .collect();
        let desired = packing::pack(&slices.contents(), wanted, 100);
        let mut done = Vec::new();
        send(
            &slices.writes(&desired, &testing::labels(), Map::clone, None),
            refused,
            &mut done,
        );
        done.join(", ")
    }

    #[test]
    fn an_endpoint_leaves_its_slice_only_once_its_new_slice_has_it() {
        let table: [(&[Slice<'_>], &[Slice<'_>], &str, &str); 4] = [
            (
                &[("foreign", 1, "x")],
                &[("", 1, "x")],
                "",
                "create, delete foreign",
            ),
            (&[("a", 1, "x")], &[("", 6, "y")], "", "create, delete a"),
            (
                &[("a", 1, "x y")],
                &[("", 1, "x"), ("", 2, "y")],
                "",
                "create, update a",
            ),
            (
                &[("a", 1, "x"), ("b", 2, "y")],
                &[("", 1, "x y")],
                "a",
                "update a, delete b",
            ),
        ];
        for (existing, wanted, refused, expected) in table {
            assert_eq!(written(existing, wanted, refused), "", "{existing:?}");
            assert_eq!(written(existing, wanted, "none"), expected);
        }
    }

    #[test]
    fn a_plain_removal_waits_for_no_refused_write() {
        assert_eq!(
            written(&[("a", 1, "x y")], &[("", 1, "x"), ("", 2, "z")], ""),
            "update a"
        );
        assert_eq!(
            written(&[("a", 1, "x"), ("b", 2, "y")], &[("", 1, "x z")], "a"),
            "delete b"
        );
    }

    #[test]
    fn only_additions_beside_a_ready_endpoint_may_wait() {
        let endpoint = |(address, ready): (&str, Option<bool>)| {
            let conditions = Conditions {
                ready: Some(ready?),
                ..Conditions::default()
            };
            Some(Endpoint {
                addresses: vec![address.into()],
                conditions,
                ..Endpoint::default()
            })
        };
        for (before, after, urgent) in URGENCY {
            let [old, new] = [before, after]
                .map(|it| Vec::from_iter(["a", "b"].into_iter().zip(it).filter_map(endpoint)));
            assert_eq!(
                is_urgent(&Vec::from_iter(&old), &Vec::from_iter(&new)),
                urgent,
                "{before:?} to {after:?}"
            );
        }
    }
}
