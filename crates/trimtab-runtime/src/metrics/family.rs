//! The series of one metric: the process's own, and those of each member cluster.

use std::{collections::BTreeMap, fmt, sync::OnceLock};

use hashbrown::HashTable;
use parking_lot::Mutex;
use prometheus_client::{
    encoding::{DescriptorEncoder, EncodeMetric},
    metrics::{MetricType, counter::ConstCounter, gauge::ConstGauge, histogram::Histogram},
};
use trimtab_api::{Str, collections::process_hash};

use super::{
    definition::{Definition, Type},
    filter::Limits,
};
use crate::scope::Scope;

/// The label that the series of a member cluster get.
const CLUSTER: &str = "cluster";

pub(super) struct Family {
    pub definition: Definition,
    limits: Limits,
    /// Why it is not exposed and cannot be used.
    mistake: OnceLock<Box<str>>,
    tables: Mutex<Tables>,
}

#[derive(Default)]
struct Tables {
    own: HashTable<Series>,
    of_members: BTreeMap<Str, HashTable<Series>>,
}

struct Series {
    labels: Box<[Box<str>]>,
    value: Value,
}

pub(super) enum Value {
    Counter(u64),
    Gauge(f64),
    Histogram(Histogram),
}

impl Series {
    fn labels(&self) -> impl Iterator<Item = &str> {
        self.labels.iter().map(AsRef::as_ref)
    }

    fn has(&self, labels: &[&str]) -> bool {
        self.labels().eq(labels.iter().copied())
    }
}

impl Family {
    pub fn new(definition: Definition) -> Self {
        Self {
            limits: Limits::of(&definition.name),
            definition,
            mistake: OnceLock::new(),
            tables: Mutex::default(),
        }
    }

    pub fn is_disabled(&self) -> bool {
        self.limits.is_disabled
    }

    /// Makes each use fail. To fail here would poison the `LazyLock` that it is being made in, and
    /// all later uses would tell of the poison and not of the metric.
    pub fn reject(&self, cause: &str) {
        let name = &self.definition.name;
        let mistake = format!("the metric {name:?} cannot be used: {cause}");
        tracing::error!("Leaving a metric out: {mistake}");
        self.mistake.get_or_init(|| mistake.into());
    }

    /// Changes one series, which begins at zero.
    pub fn update(&self, labels: &mut [&str], change: &dyn Fn(&mut Value)) {
        self.limits.restrict(&self.definition.labels, labels);
        let hash = hash_of(labels.iter().copied());
        self.with_table(&|table| {
            let rehash = |series: &Series| hash_of(series.labels());
            let entry = table.entry(hash, |series| series.has(labels), rehash);
            let mut entry = entry.or_insert_with(|| Series {
                labels: labels.iter().copied().map(Into::into).collect(),
                value: self.zero(),
            });
            change(&mut entry.get_mut().value);
        });
    }

    pub fn remove(&self, labels: &mut [&str]) {
        self.limits.restrict(&self.definition.labels, labels);
        let hash = hash_of(labels.iter().copied());
        self.with_table(&|table| {
            if let Ok(entry) = table.find_entry(hash, |series| series.has(labels)) {
                entry.remove();
            }
        });
    }

    pub fn clear(&self) {
        self.with_table(&HashTable::clear);
    }

    pub fn forget_member(&self, name: &Str) {
        self.tables.lock().of_members.remove(name);
    }

    /// Hands over the series of the running task's cluster.
    fn with_table(&self, change: &dyn Fn(&mut HashTable<Series>)) {
        if let Some(mistake) = self.mistake.get() {
            panic!("{mistake}");
        }
        if self.is_disabled() {
            return;
        }
        let scope = Scope::current();
        let is_labelled_by_hand = || self.definition.labels.contains(&CLUSTER);
        let mut tables = self.tables.lock();
        match scope.name().filter(|_| !is_labelled_by_hand()) {
            None => change(&mut tables.own),
            // Asked under the lock, so that a task's last steps cannot bring a series back.
            Some(_) if scope.is_closed() => {}
            Some(member) => change(tables.of_members.entry(member.clone()).or_default()),
        }
    }

    fn zero(&self) -> Value {
        match &self.definition.r#type {
            Type::Counter => Value::Counter(0),
            Type::Gauge => Value::Gauge(0.0),
            Type::Histogram(bounds) => Value::Histogram(Histogram::new(bounds.iter().copied())),
        }
    }

    /// Writes nothing if it has no series.
    pub fn encode(&self, encoder: &mut DescriptorEncoder) -> fmt::Result {
        let tables = self.tables.lock();
        let own = tables.own.iter().map(|series| (None, series));
        let of_members = tables.of_members.iter().flat_map(|(member, table)| {
            let label = Some((CLUSTER, member.as_str()));
            table.iter().map(move |series| (label, series))
        });
        let mut all = own.chain(of_members).peekable();
        if all.peek().is_none() {
            return Ok(());
        }
        let definition = &self.definition;
        let r#type = match definition.r#type {
            Type::Counter => MetricType::Counter,
            Type::Gauge => MetricType::Gauge,
            Type::Histogram(_) => MetricType::Histogram,
        };
        let mut encoder =
            encoder.encode_descriptor(definition.stem(), &definition.help, None, r#type)?;
        for (cluster, series) in all {
            let declared = definition.labels.iter().copied().zip(series.labels());
            let labels: Vec<_> = cluster.into_iter().chain(declared).collect();
            let encoder = encoder.encode_family(&labels)?;
            match &series.value {
                Value::Counter(count) => ConstCounter::new(*count).encode(encoder)?,
                Value::Gauge(value) => ConstGauge::new(*value).encode(encoder)?,
                Value::Histogram(histogram) => histogram.encode(encoder)?,
            }
        }
        Ok(())
    }
}

fn hash_of<'a>(labels: impl Iterator<Item = &'a str>) -> u64 {
    labels.fold(0, |hash, label| process_hash((hash, label)))
}
