//! Gauges that count objects, kept up to date from events.

use std::sync::LazyLock;

use futures::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use trimtab_api::Str;
use trimtab_api::collections::HashMap;
use trimtab_runtime::{
    cache::Informer,
    metrics::Gauges,
    queue::Queue,
    source::Event,
    view::{Object, View},
};

/// A feed that adds no key. While the controller leads, it counts each object under the labels that `labels` gives.
pub fn of<V: View, K, F, const N: usize>(
    informer: &Informer<V>,
    gauges: &'static LazyLock<Gauges<N>>,
    labels: F,
) -> impl Fn(Queue<K>) -> BoxFuture<'static, ()> + Send + Sync + use<V, K, F, N>
where
    F: Fn(&Object<V>) -> Option<[Str; N]> + Copy + Send + Sync + 'static,
{
    let informer = informer.clone();
    move |_| {
        let tally = Tally {
            gauges,
            counts: Mutex::default(),
        };
        let subscription = informer.subscribe(move |event| {
            let change = if matches!(event, Event::Delete(_)) {
                -1
            } else {
                1
            };
            for labels in labels(event.object()) {
                tally.add(labels, change);
            }
            for labels in event.old().into_iter().flat_map(|old| labels(old)) {
                tally.add(labels, -1);
            }
        });
        std::future::pending()
            .map(move |()| drop(subscription))
            .boxed()
    }
}

struct Tally<const N: usize> {
    gauges: &'static LazyLock<Gauges<N>>,
    counts: Mutex<HashMap<[Str; N], i32>>,
}

impl<const N: usize> Tally<N> {
    fn add(&self, labels: [Str; N], change: i32) {
        let mut counts = self.counts.lock();
        let count = counts.remove(&labels).unwrap_or(0) + change;
        if count == 0 {
            return self.gauges.remove(labels.each_ref().map(Str::as_str));
        }
        self.gauges
            .set(labels.each_ref().map(Str::as_str), count.into());
        counts.insert(labels, count);
    }
}

impl<const N: usize> Drop for Tally<N> {
    fn drop(&mut self) {
        for labels in self.counts.get_mut().keys() {
            self.gauges.remove(labels.each_ref().map(Str::as_str));
        }
    }
}
