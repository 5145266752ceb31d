//! The way of an event from its source, through the predicates, to its handler.

use std::sync::Arc;

use tokio::sync::{Mutex, mpsc};
use trimtab_api::Str;

use super::Feed;
use crate::{
    cache::{
        AnyInformer,
        event::{Event, Subscription},
        shard::EventCause,
        table::Item,
    },
    handler::Handler,
    predicate::Predicate,
    queue::{HandledEvent, Priority, Queue, QueueKey},
    view::{Metadata, Ref},
};

pub(super) struct Delivery<V, K> {
    pub predicates: Vec<Predicate<V>>,
    pub handler: Arc<dyn Handler<V, K>>,
}

/// Where the events of one source go during one term.
struct Recipient<K> {
    queue: Queue<K>,
    /// The predicates of the whole controller.
    filters: Vec<Predicate<Metadata>>,
    /// What the journal calls the source.
    source: Str,
}

impl<V: Send + Sync + 'static, K: QueueKey> Delivery<V, K> {
    pub fn of_informer(
        self: Arc<Self>,
        informer: AnyInformer,
        to_view: fn(Item) -> Option<Ref<V>>,
    ) -> Feed<K> {
        let subscribed = informer.clone();
        let subscribe = move |queue, filters, existing| {
            let delivery = self.clone();
            let source = Str::new(informer.kind().name());
            let recipient = Recipient {
                queue,
                filters,
                source,
            };
            Subscription::new(&informer, existing, to_view, move |event, cause| {
                delivery.deliver(event, cause, &recipient);
            })
        };
        Feed::Informer(subscribed, Box::new(subscribe))
    }

    pub fn of_channel(self: Arc<Self>, receiver: Arc<Mutex<mpsc::Receiver<Ref<V>>>>) -> Feed<K> {
        Feed::Task(Box::new(move |queue, filters| {
            let delivery = self.clone();
            let receiver = receiver.clone();
            let recipient = Recipient {
                queue,
                filters,
                source: "channel".into(),
            };
            Box::pin(async move {
                while let Some(object) = receiver.lock().await.recv().await {
                    delivery.deliver(&Event::Generic(object), EventCause::Change, &recipient);
                }
            })
        }))
    }

    fn deliver(&self, event: &Event<V>, cause: EventCause, to: &Recipient<K>) {
        if !self.predicates.iter().all(|it| it.allows(event)) {
            return;
        }
        if !to.filters.is_empty() {
            let event = event.to_metadata();
            if !to.filters.iter().all(|filter| filter.allows(&event)) {
                return;
            }
        }
        let (priority, change) = match (cause, event) {
            (EventCause::Replay, _) => (Priority::Low, "listed"),
            (_, Event::Create(_)) => (Priority::Normal, "created"),
            (_, Event::Update { .. }) => (Priority::Normal, "updated"),
            (_, Event::Delete(_)) => (Priority::Normal, "deleted"),
            (_, Event::Generic(_)) => (Priority::Normal, "signalled"),
        };
        let handled = HandledEvent {
            kind: to.source.clone(),
            object: event.object().clone(),
            change,
        };
        self.handler.handle(event, &to.queue.on(priority, handled));
    }
}
