//! Turns the differences that a [`Ledger`] finds into writes. The other entries of a slice are
//! copied as they are.

use std::{cmp::Reverse, collections::BTreeMap};

use trimtab_api::{
    DecodeError, Map, Str, Time,
    meta::ANNOTATIONS,
    wire::{Message, Path},
};
use trimtab_runtime::plan::{Delete, Plan, Update, Write};

use super::{
    ledger::{Difference, Ledger, Summary},
    metrics,
};
use crate::{
    network::{
        backends,
        entries::{self, EncodedList, LIST},
        handover::Handover,
        paced,
        packing::{EndpointGroups, Group, identity},
        slices, with_trigger_time,
    },
    views::{
        endpoint_slice::{Content, Endpoint, EndpointSlice},
        service::Service,
    },
};

const ENDPOINTS: Path<EncodedList<Endpoint>> = EncodedList::path("endpoints");

/// All slices of a Service as they should be.
pub struct Edits<'a> {
    ledger: &'a Ledger,
    differences: &'a [Difference],
    existing: BTreeMap<&'a Str, Draft<'a>>,
    new: Vec<(Group, Vec<Endpoint>)>,
}

/// An existing slice as it should be.
struct Draft<'a> {
    slice: &'a Summary,
    group: &'a Group,
    /// What takes the place of the entry at a position, if anything does.
    replaced: BTreeMap<usize, Option<&'a Endpoint>>,
    added: Vec<Endpoint>,
    size: usize,
    ready: usize,
}

impl<'a> Edits<'a> {
    /// Returns `None` if a family would keep none of its slices. The full plan knows how to leave
    /// an empty one.
    pub fn new(ledger: &'a Ledger, differences: &'a [Difference], limit: usize) -> Option<Self> {
        let mut this = Self {
            ledger,
            differences,
            existing: BTreeMap::new(),
            new: Vec::new(),
        };
        for (name, slice) in &ledger.slices {
            this.existing.insert(name, Draft::new(slice)?);
        }
        let mut unplaced = EndpointGroups::new();
        for difference in differences {
            let wanted = difference.wanted.as_ref();
            if let Some(listed) = &difference.listed {
                let draft = this.existing.get_mut(&listed.slice)?;
                draft.replace(listed.position, &listed.endpoint, wanted);
            } else {
                let group = unplaced.entry(difference.group.clone()).or_default();
                group.extend(wanted.cloned());
            }
        }
        for (group, endpoints) in unplaced {
            this.place(&group, endpoints, limit);
        }
        let keeps_a_slice = backends::families(&ledger.service).iter().all(|family| {
            let mut drafts = this.existing.values();
            drafts.any(|draft| draft.group.0 == *family && draft.size > 0)
        });
        keeps_a_slice.then_some(this)
    }

    /// Finds room for new endpoints with the fewest writes, by the rules of the full plan.
    fn place(&mut self, group: &Group, mut unplaced: Vec<Endpoint>, limit: usize) {
        let drafts = self.existing.values_mut();
        let mut drafts: Vec<_> = drafts.filter(|draft| draft.group == group).collect();
        drafts.sort_by_key(|draft| (!draft.is_changed(), Reverse(draft.size)));
        for draft in drafts.iter_mut().filter(|draft| draft.is_changed()) {
            let room = limit.saturating_sub(draft.size);
            draft.add(unplaced.drain(..unplaced.len().min(room)));
        }
        let rest = unplaced.len() % limit;
        if let Some(draft) = drafts.iter_mut().find(|draft| draft.size + rest <= limit) {
            draft.add(unplaced.drain(unplaced.len() - rest..));
        }
        let chunks = unplaced.chunks(limit);
        self.new
            .extend(chunks.map(|chunk| (group.clone(), chunk.to_vec())));
    }

    /// The group and the size of each slice that should exist.
    pub fn sizes(&self) -> impl Iterator<Item = (&Group, usize)> {
        let existing = self.existing.values().map(|it| (it.group, it.size));
        let new = self.new.iter().map(|(group, it)| (group, it.len()));
        existing.filter(|(_, size)| *size > 0).chain(new)
    }

    pub fn write(&self, plan: &mut Plan) -> Result<(), DecodeError> {
        self.count_sync();
        if self.differences.is_empty() {
            return Ok(());
        }
        let service = &self.ledger.service;
        let urgent = self.is_urgent();
        let trigger = self.trigger_time();
        let finish = |write: Write| paced(write, urgent).on_failure(super::failure(service, ""));
        let reason = |ready, size| slices::reason(&Service::KIND, &service.meta, ready, size);

        // No endpoint moves from one slice to another here.
        let mut handover = Handover::default();
        for draft in self.existing.values().filter(|draft| draft.is_changed()) {
            if draft.size == 0 {
                let delete = Delete::of(EndpointSlice::KIND, &draft.slice.object.meta);
                handover.delete(finish(delete.because(slices::EMPTIED)), false);
            } else {
                let update = draft.update(trigger)?;
                let update = update.because(reason(draft.ready, draft.size));
                handover.update(finish(update), false);
            }
        }
        // The garbage collector would delete a new slice of a Service that is being deleted.
        let new = self.new.iter().filter(|_| !service.meta.is_deleting());
        for ((address_type, ports), endpoints) in new {
            let content = Content {
                endpoints: endpoints.clone(),
                ports: ports.clone(),
                address_type: *address_type,
            };
            let create = slices::create(
                &Service::KIND,
                &service.meta,
                &content,
                &super::slice_labels(service),
                with_trigger_time(&Map::default(), trigger),
            );
            let ready = endpoints.iter().filter(|it| it.is_ready()).count();
            handover.create(finish(create.because(reason(ready, endpoints.len()))));
        }
        plan.write(handover.into_step());
        Ok(())
    }

    fn count_sync(&self) {
        let mut added = 0;
        let mut removed = 0;
        for Difference { listed, wanted, .. } in self.differences {
            let before = listed.as_ref().map(|it| identity(&it.endpoint));
            let after = wanted.as_ref().map(identity);
            if before != after {
                added += usize::from(after.is_some());
                removed += usize::from(before.is_some());
            }
        }
        metrics::count_sync(added, removed);
    }

    fn is_urgent(&self) -> bool {
        let listed = self.differences.iter().flat_map(|it| &it.listed);
        let before: Vec<_> = listed.map(|it| &it.endpoint).collect();
        let after: Vec<_> = self.differences.iter().flat_map(|it| &it.wanted).collect();
        let served = self.ledger.slices.values().any(|slice| slice.ready > 0);
        slices::takes_traffic_away(&before, &after)
            || (!served && after.iter().any(|endpoint| endpoint.is_ready()))
    }

    /// When the first of the pods whose readiness the slices do not show came to that.
    fn trigger_time(&self) -> Option<Time> {
        let readiness = |endpoint: &Endpoint| {
            let uid = endpoint.target.as_ref().map(|target| target.uid.clone());
            (uid, endpoint.conditions.serving)
        };
        let times = self.differences.iter().filter_map(|difference| {
            let wanted = readiness(difference.wanted.as_ref()?);
            let listed = difference.listed.as_ref().map(|it| readiness(&it.endpoint));
            difference.ready_changed.filter(|_| listed != Some(wanted))
        });
        times.min()
    }
}

impl<'a> Draft<'a> {
    fn new(slice: &'a Summary) -> Option<Self> {
        Some(Self {
            slice,
            group: slice.group.as_ref()?,
            replaced: BTreeMap::new(),
            added: Vec::new(),
            size: slice.size,
            ready: slice.ready,
        })
    }

    fn is_changed(&self) -> bool {
        !self.replaced.is_empty() || !self.added.is_empty()
    }

    fn replace(&mut self, position: usize, old: &Endpoint, new: Option<&'a Endpoint>) {
        self.replaced.insert(position, new);
        self.size -= usize::from(new.is_none());
        self.ready = self.ready.saturating_sub(old.is_ready().into());
        self.ready += usize::from(new.is_some_and(Endpoint::is_ready));
    }

    fn add(&mut self, endpoints: impl Iterator<Item = Endpoint>) {
        for endpoint in endpoints {
            self.size += 1;
            self.ready += usize::from(endpoint.is_ready());
            self.added.push(endpoint);
        }
    }

    fn update(&self, trigger: Option<Time>) -> Result<Update, DecodeError> {
        let encoded = self.slice.object.encoded()?;
        let mut endpoints = EncodedList::default();
        for (position, entry) in entries::of(&encoded, LIST)?.into_iter().enumerate() {
            match self.replaced.get(&position) {
                None => endpoints.push(entry),
                Some(Some(endpoint)) => endpoints.push(&endpoint.encode()),
                Some(None) => {}
            }
        }
        for endpoint in &self.added {
            endpoints.push(&endpoint.encode());
        }
        let annotations = with_trigger_time(&ANNOTATIONS.get(&encoded)?, trigger);
        Ok(Update::of(&self.slice.object)
            .set(ANNOTATIONS, annotations)
            .set(ENDPOINTS, endpoints))
    }
}
