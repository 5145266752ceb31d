//! Finds the EndpointSlices that a controller manages, and turns drafts into writes.

use foldhash::HashMap;
use trimtab_api::{
    DecodeError, Key, Kind, Map, Meta, NewMeta, Owner,
    meta::{ANNOTATIONS, LABELS},
    wire::Message,
};
use trimtab_runtime::{
    plan::{Create, Delete, Update, Write},
    view::{Object, Ref},
};

use super::{
    TRIGGER_TIME,
    packing::{Draft, identity},
};
use crate::views::endpoint_slice::{Content, ENDPOINTS, Endpoint, EndpointSlice, PORTS};

const SERVICE_NAME: &str = "kubernetes.io/service-name";
const MANAGED_BY: &str = "endpointslice.kubernetes.io/managed-by";

/// The Service of a slice that `manager` manages.
pub fn service_of(slice: &Object<EndpointSlice>, manager: &str) -> Option<Key> {
    let labels = slice.meta.labels();
    let name = labels.get(SERVICE_NAME).filter(|_| labels.get(MANAGED_BY).is_some_and(|it| it == manager))?;
    Some(Key::new(slice.meta.namespace(), name))
}

pub fn labels(inherited: &Map, service: &str, manager: &str) -> Map {
    inherited.with(SERVICE_NAME, service).with(MANAGED_BY, manager)
}

/// The slices that carry an owner's name.
pub struct Slices<'a> {
    kind: Kind,
    owner: &'a Meta,
    own: Vec<(&'a Ref<EndpointSlice>, Content, Map)>,
    /// Those of an earlier owner of the same name.
    foreign: Vec<&'a Ref<EndpointSlice>>,
}

impl<'a> Slices<'a> {
    pub fn read(kind: Kind, owner: &'a Meta, slices: &'a [Ref<EndpointSlice>]) -> Result<Self, DecodeError> {
        let mut this = Self { kind, owner, own: Vec::new(), foreign: Vec::new() };
        for slice in slices.iter().filter(|slice| !slice.meta.is_deleting()) {
            if slice.meta.owners().iter().all(|reference| reference.uid != *owner.uid()) {
                this.foreign.push(slice);
                continue;
            }
            let (mut content, annotations) = slice.content()?;
            content.ports.sort();
            let targets = content.endpoints.iter_mut().filter_map(|endpoint| endpoint.target.as_mut());
            targets.for_each(|target| target.resource_version = Default::default());
            this.own.push((slice, content, annotations));
        }
        this.own.sort_by(|a, b| a.0.meta.name().cmp(b.0.meta.name()));
        Ok(this)
    }

    pub fn contents(&self) -> Vec<&Content> {
        self.own.iter().map(|(_, content, _)| content).collect()
    }

    pub fn endpoints(&self) -> impl Iterator<Item = &Endpoint> {
        self.own.iter().flat_map(|(_, content, _)| &content.endpoints)
    }

    /// `annotate` is given a slice's annotations. A new trigger time alone causes no write.
    pub fn writes(&self, drafts: Vec<Draft>, labels: &Map, annotate: impl Fn(&Map) -> Map) -> Vec<Write> {
        let (kind, owner) = (self.kind.name(), self.owner);
        let drafted: Vec<_> = drafts.iter().flat_map(|draft| &draft.content.endpoints).collect();
        let urgent = self.own.is_empty()
            || !self.foreign.is_empty()
            || is_urgent(&self.endpoints().collect::<Vec<_>>(), &drafted);
        let spare = self.own.iter().enumerate().filter(|(at, _)| drafts.iter().all(|it| it.replaces != Some(*at)));
        let delete = |slice: &Ref<EndpointSlice>, reason| Delete::of(EndpointSlice::KIND, &slice.meta).because(reason);
        let mut writes: Vec<_> = spare.map(|(_, it)| delete(it.0, "none of its endpoints is left".into())).collect();
        writes.extend(self.foreign.iter().map(|it| delete(it, format!("{kind} {} does not own it", owner.name()))));

        for Draft { replaces, content } in drafts {
            let ready = content.endpoints.iter().filter(|endpoint| endpoint.is_ready()).count();
            let unready = content.endpoints.len() - ready;
            let reason = || format!("{kind} {} has {ready} ready and {unready} unready endpoints for it", owner.name());
            match replaces.map(|at| &self.own[at]) {
                Some((slice, old, annotations)) => {
                    let annotated = annotate(annotations);
                    let same_annotations = annotated.without(TRIGGER_TIME) == annotations.without(TRIGGER_TIME);
                    if *old != content || slice.meta.labels() != labels || !same_annotations {
                        let update = Update::of(slice).set(LABELS, labels.clone()).set(ANNOTATIONS, annotated);
                        let update = update.set(ENDPOINTS, content.endpoints).set(PORTS, content.ports);
                        writes.push(update.because(reason()));
                    }
                }
                // The garbage collector would delete it again.
                None if owner.is_deleting() => {}
                None => {
                    let meta = NewMeta {
                        generate_name: format!("{}-", owner.name()).into(),
                        namespace: owner.namespace().clone(),
                        labels: labels.clone(),
                        annotations: annotate(&Map::default()),
                        owner_references: vec![Owner::controlling(&self.kind, owner)],
                        ..NewMeta::default()
                    };
                    let create = Create::protobuf(EndpointSlice::KIND, meta, content.encode());
                    writes.push(create.slot(content.address_type.as_str()).because(reason()));
                }
            }
        }
        writes.into_iter().map(|write| super::paced(write, urgent)).collect()
    }
}

/// Whether an endpoint goes or loses traffic, or the first that can take any arrives.
fn is_urgent(before: &[&Endpoint], after: &[&Endpoint]) -> bool {
    let successors: HashMap<_, _> = after.iter().map(|endpoint| (identity(endpoint), *endpoint)).collect();
    let standing = |it: &Endpoint| [it.is_ready(), it.conditions.serving.unwrap_or(it.is_ready())];
    let loses = |old: &&Endpoint| {
        let worse = |new: &&Endpoint| standing(old).into_iter().zip(standing(new)).any(|(was, is)| was && !is);
        successors.get(&identity(old)).is_none_or(worse)
    };
    let serves = |endpoints: &[&Endpoint]| endpoints.iter().any(|endpoint| endpoint.is_ready());
    before.iter().any(loses) || (!serves(before) && serves(after))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{network::URGENCY, views::endpoint_slice::Conditions};

    #[test]
    fn only_additions_beside_a_ready_endpoint_may_wait() {
        let endpoint = |(address, ready): (&str, Option<bool>)| {
            let conditions = Conditions { ready: Some(ready?), ..Conditions::default() };
            Some(Endpoint { addresses: vec![address.into()], conditions, ..Endpoint::default() })
        };
        for (before, after, urgent) in URGENCY {
            let [old, new] =
                [before, after].map(|it| Vec::from_iter(["a", "b"].into_iter().zip(it).filter_map(endpoint)));
            assert_eq!(is_urgent(&Vec::from_iter(&old), &Vec::from_iter(&new)), urgent, "{before:?} to {after:?}");
        }
    }
}
