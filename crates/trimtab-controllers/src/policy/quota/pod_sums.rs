//! What a namespace's pods use, summed so that any quota can read its part, whatever its scopes.

use std::collections::BTreeMap;

use trimtab_api::{
    Shared, Str, Time,
    collections::HashMap,
    quantity::{Format, Quantity},
};
use trimtab_runtime::{cache::Change, plan::Plan, view::Ref};

use super::{
    pods::{self, Traits},
    usage::count,
};
use crate::views::{
    pod::Pod,
    pod_resources::{Accounting, Amounts, ResourceState, Resources, add},
    pod_spec::SharedSpec,
    resource_quota::ScopeTerm,
};

/// It does not depend on the time. The pods that have outstayed their deletion are taken off when
/// it is read.
#[derive(Debug, Clone, PartialEq)]
pub struct PodSums {
    accounting: Accounting,
    groups: BTreeMap<Traits, Group>,
}

/// Pods that no scope tells apart.
#[derive(Debug, Clone, Default, PartialEq)]
struct Group {
    pods: i64,
    /// What those that have not ended use.
    held: Sum,
    /// Those of them that are being deleted, by the time at which they stop counting and by name.
    deleting: BTreeMap<(Time, Str), Shape>,
}

/// All that a pod's usage depends on. Pods of one template share it, and it is worked out once for
/// them all.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct Shape {
    spec: Shared<SharedSpec>,
    state: Shared<ResourceState>,
}

/// How the number of pods of one shape changes.
#[derive(Default)]
struct Difference {
    pods: i64,
    not_ended: i64,
}

/// A sum from which any term can be taken again, without a trace in its value or its format.
#[derive(Debug, Clone, Default, PartialEq)]
struct Sum {
    pods: i64,
    amounts: BTreeMap<Column, Quantity>,
    /// How often each amount occurs that is so large that a sum of such could saturate.
    huge: BTreeMap<(Column, Quantity), i64>,
}

/// Amounts are summed by resource and by format.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Column {
    /// Where pods mix formats, the total has the one of the lowest rank.
    format_rank: u8,
    is_limit: bool,
    resource: Str,
}

#[cfg(test)]
thread_local! {
    /// How often a pod was added to sums or taken from them.
    pub(super) static SUMMED: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
}

impl PodSums {
    pub fn of(pods: &[Ref<Pod>], accounting: Accounting) -> Self {
        let mut sums = Self {
            accounting,
            groups: BTreeMap::new(),
        };
        sums.add(pods.iter().map(|pod| (pod, 1)));
        sums
    }

    pub fn apply(&mut self, changes: &[Change<Pod>]) {
        let old = changes.iter().flat_map(|change| &change.old);
        let new = changes.iter().flat_map(|change| &change.new);
        self.add(old.map(|pod| (pod, -1)).chain(new.map(|pod| (pod, 1))));
    }

    /// Each pod comes with 1 to add it, or with -1 to take it off.
    fn add<'a>(&mut self, pods: impl Iterator<Item = (&'a Ref<Pod>, i64)>) {
        let mut differences = HashMap::<Shape, Difference>::default();
        for (pod, sign) in pods {
            #[cfg(test)]
            SUMMED.set(SUMMED.get() + 1);
            let difference = differences.entry(Shape::of(pod)).or_default();
            difference.pods += sign;
            if pod.has_ended() {
                continue;
            }
            difference.not_ended += sign;
            if let Some(end) = pods::counts_until(pod) {
                let deleting = &mut self.groups.entry(Traits::of(pod)).or_default().deleting;
                let key = (end, pod.meta.name().clone());
                if sign > 0 {
                    deleting.insert(key, Shape::of(pod));
                } else {
                    deleting.remove(&key);
                }
            }
        }
        for (shape, difference) in &differences {
            let group = self.groups.entry(shape.traits()).or_default();
            group.pods += difference.pods;
            let held = &mut group.held;
            held.add_pods(shape, difference.not_ended, self.accounting);
        }
        self.groups.retain(|_, group| group.pods != 0);
    }

    /// What the pods that meet all `terms` use now, by the names of limits. The plan is woken when
    /// the next of them stops counting.
    pub fn usage(&self, terms: &[ScopeTerm], plan: &mut Plan) -> Amounts {
        let mut pods = 0;
        let mut held = Sum::default();
        let mut outstayed = HashMap::<&Shape, i64>::default();
        let groups = self.groups.iter();
        for (_, group) in groups.filter(|(traits, _)| traits.meet_all(terms)) {
            pods += group.pods;
            held.merge(&group.held);
            for ((end, _), shape) in &group.deleting {
                if plan.now() < *end {
                    plan.wake_at(*end);
                    break;
                }
                *outstayed.entry(shape).or_default() += 1;
            }
        }
        for (shape, number) in outstayed {
            held.add_pods(shape, -number, self.accounting);
        }
        let mut used = held.by_limit();
        for (limit, number) in [("count/pods", pods), ("pods", held.pods)] {
            used.insert(limit.into(), count(1) * number);
        }
        used
    }
}

impl Shape {
    fn of(pod: &Pod) -> Self {
        Self {
            spec: pod.shared_spec.clone(),
            state: pod.resource_state.clone(),
        }
    }

    fn traits(&self) -> Traits {
        Traits::new(&self.spec, &self.state)
    }
}

impl Sum {
    /// `number` may be negative.
    fn add_pods(&mut self, shape: &Shape, number: i64, accounting: Accounting) {
        if number == 0 {
            return;
        }
        self.pods += number;
        let Resources { requests, limits } =
            Resources::of_pod(&shape.spec, &shape.state, accounting);
        for (is_limit, amounts) in [(false, requests), (true, limits)] {
            for (resource, amount) in amounts {
                let column = Column {
                    format_rank: format_rank(amount),
                    is_limit,
                    resource,
                };
                if matches!(amount.value(), i64::MIN | i64::MAX) {
                    adjust(&mut self.huge, (column, amount), number);
                } else {
                    adjust(&mut self.amounts, column, amount * number);
                }
            }
        }
    }

    fn merge(&mut self, other: &Self) {
        self.pods += other.pods;
        for (column, amount) in &other.amounts {
            adjust(&mut self.amounts, column.clone(), *amount);
        }
        for (key, number) in &other.huge {
            adjust(&mut self.huge, key.clone(), *number);
        }
    }

    fn by_limit(&self) -> Amounts {
        let usual = self.amounts.iter().map(|(column, sum)| (column, *sum));
        let huge = self.huge.iter();
        let huge = huge.map(|((column, amount), number)| (column, *amount * *number));
        let mut used = Amounts::new();
        for (column, amount) in usual.chain(huge) {
            add(&mut used, column.limits().map(|limit| (limit, amount)));
        }
        used
    }
}

impl Column {
    /// The names of the limits that it counts toward.
    fn limits(&self) -> impl Iterator<Item = Str> {
        let side = if self.is_limit { "limits" } else { "requests" };
        let long = Str::from(format!("{side}.{}", self.resource));
        let has_short = !self.is_limit && pods::has_short_name(&self.resource);
        let short = has_short.then(|| self.resource.clone());
        short.into_iter().chain([long])
    }
}

fn format_rank(amount: Quantity) -> u8 {
    match amount.format() {
        Format::BinarySi => 0,
        Format::DecimalSi => 1,
        _ => 2,
    }
}

/// Adds to an entry, and drops it if that makes it zero.
fn adjust<K: Ord, T>(sums: &mut BTreeMap<K, T>, key: K, difference: T)
where
    T: Default + PartialEq + std::ops::Add<Output = T>,
{
    let sum = sums.remove(&key).unwrap_or_default() + difference;
    if sum != T::default() {
        sums.insert(key, sum);
    }
}
