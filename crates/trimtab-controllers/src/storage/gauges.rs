//! Gauges that follow the objects of the cluster.

use std::sync::{Arc, LazyLock};

use futures::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use trimtab_api::{Str, collections::HashMap};
use trimtab_runtime::{
    cache::Informer,
    metrics::Gauges,
    queue::Queue,
    source::Event,
    view::{Object, View},
};

/// A feed that adds no key. While the controller leads, it counts each object under the labels that
/// `labels` gives.
pub fn count<V: View, K, F, const N: usize>(
    informer: &Informer<V>,
    gauges: &'static LazyLock<Gauges<N>>,
    labels: F,
) -> impl Fn(Queue<K>) -> BoxFuture<'static, ()> + Send + Sync + use<V, K, F, N>
where
    F: Fn(&Object<V>) -> Option<[Str; N]> + Copy + Send + Sync + 'static,
{
    let informer = informer.clone();
    move |_| {
        let counts = ObjectCounts {
            gauges,
            counts: Mutex::default(),
        };
        let subscription = informer.subscribe(move |event| {
            let change = if matches!(event, Event::Delete(_)) {
                -1
            } else {
                1
            };
            if let Some(labels) = labels(event.object()) {
                counts.add(labels, change);
            }
            if let Some(labels) = event.old().and_then(|old| labels(old)) {
                counts.add(labels, -1);
            }
        });
        // The subscription lasts until the feed is dropped.
        std::future::pending()
            .map(move |()| drop(subscription))
            .boxed()
    }
}

struct ObjectCounts<const N: usize> {
    gauges: &'static LazyLock<Gauges<N>>,
    counts: Mutex<HashMap<[Str; N], i32>>,
}

impl<const N: usize> ObjectCounts<N> {
    fn add(&self, labels: [Str; N], change: i32) {
        let mut counts = self.counts.lock();
        let count = counts.remove(&labels).unwrap_or(0) + change;
        if count == 0 {
            self.gauges.remove(labels.each_ref().map(Str::as_str));
            return;
        }
        self.gauges
            .set(labels.each_ref().map(Str::as_str), count.into());
        counts.insert(labels, count);
    }
}

impl<const N: usize> Drop for ObjectCounts<N> {
    fn drop(&mut self) {
        for labels in self.counts.get_mut().keys() {
            self.gauges.remove(labels.each_ref().map(Str::as_str));
        }
    }
}

/// A gauge whose series are 1 while somebody holds them, and are otherwise absent.
pub struct Presence<const N: usize> {
    gauges: &'static LazyLock<Gauges<N>>,
    holders: Arc<Mutex<HashMap<[Str; N], usize>>>,
}

/// Keeps one series of a [`Presence`] until it is dropped.
pub struct Series<const N: usize> {
    of: Presence<N>,
    labels: [Str; N],
}

impl<const N: usize> Presence<N> {
    pub fn new(gauges: &'static LazyLock<Gauges<N>>) -> Self {
        Self {
            gauges,
            holders: Arc::default(),
        }
    }

    pub fn show(&self, labels: [Str; N]) -> Series<N> {
        *self.holders.lock().entry(labels.clone()).or_default() += 1;
        self.gauges.set(labels.each_ref().map(Str::as_str), 1.0);
        let of = Self {
            gauges: self.gauges,
            holders: self.holders.clone(),
        };
        Series { of, labels }
    }
}

impl<const N: usize> PartialEq for Series<N> {
    fn eq(&self, other: &Self) -> bool {
        self.labels == other.labels
    }
}

impl<const N: usize> Drop for Series<N> {
    fn drop(&mut self) {
        let mut holders = self.of.holders.lock();
        match holders.get_mut(&self.labels) {
            Some(count) if *count > 1 => *count -= 1,
            _ => {
                holders.remove(&self.labels);
                let labels = self.labels.each_ref().map(Str::as_str);
                self.of.gauges.remove(labels);
            }
        }
    }
}
