//! Writes one client's events, one at a time, so that they never crowd out its other requests.

use std::{sync::Arc, time::Duration};

use http::Method;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::Instant;
use tokio_util::task::TaskTracker;
use trimtab_api::{Key, Kind, NewMeta, Str, Time, message, wire::Message};

use super::{
    Notice, Subject,
    correlator::{Correlator, Occurrence},
    events_api,
    outbox::{Outbox, Queued, Waiting},
};
use crate::{
    Error, Result,
    gate::Gate,
    transport::{
        call::{Call, collection_path, object_path},
        session::Session,
    },
    view::Format,
};

const EVENTS: Kind = Kind::namespaced("v1", "Event", "events");
const ATTEMPTS: u32 = 12;
const RETRY_PAUSE: Duration = Duration::from_secs(5);

message! {
    struct Event {
        1 => metadata: NewMeta,
        2 => involved_object: Subject,
        3 => reason: Str,
        4 => message: String,
        5 => source: Source,
        6 => first_timestamp: Time,
        7 => last_timestamp: Time,
        8 => count: i32,
        9 => r#type: Str,
        14 => reporting_component: Str,
    }

    struct Source {
        1 => component: Str,
    }
}

/// Takes events in place of the server.
pub(crate) type EventSink = Box<dyn Fn(Notice) + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Recorder(Arc<Inner>);

struct Inner {
    component: Str,
    session: Session,
    gate: Arc<Gate>,
    tasks: TaskTracker,
    sink: Option<EventSink>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    correlator: Correlator,
    outbox: Outbox<Body>,
    sending: bool,
}

#[allow(
    clippy::large_enum_variant,
    reason = "most events are of the core group"
)]
enum Body {
    Core(Event),
    EventsApi(Value),
}

impl Body {
    fn kind(&self) -> Kind {
        match self {
            Self::Core(_) => EVENTS,
            Self::EventsApi(_) => events_api::EVENTS,
        }
    }

    /// The merge patch that raises the count, if this is a repeat.
    fn repeat(&self) -> Option<Value> {
        match self {
            Self::Core(event) => (event.count > 1).then(|| {
                json!({
                    "count": event.count,
                    "lastTimestamp": event.last_timestamp,
                    "message": event.message,
                })
            }),
            Self::EventsApi(event) => {
                let series = &event["series"];
                series.is_object().then(|| json!({"series": series}))
            }
        }
    }
}

impl Recorder {
    pub fn new(
        component: &str,
        session: Session,
        gate: Arc<Gate>,
        tasks: TaskTracker,
        sink: Option<EventSink>,
    ) -> Self {
        Self(Arc::new(Inner {
            component: component.into(),
            session,
            gate,
            tasks,
            sink,
            state: Mutex::default(),
        }))
    }

    pub fn component(&self) -> &str {
        &self.0.component
    }

    pub fn record(&self, notice: Notice, needs_leadership: bool) {
        let object = notice.subject.key();
        let reason = notice.reason.as_str();
        tracing::debug!(
            %object,
            kind = %notice.subject.kind,
            reason,
            text = notice.message,
            "Event"
        );
        if let Some(sink) = &self.0.sink {
            return sink(notice);
        }
        if self.0.gate.dry_run {
            return;
        }
        let time = Time::now();
        let mut state = self.0.state.lock();
        let state = &mut *state;
        let admit = |notice: &Notice| state.correlator.admit(notice, Instant::now());
        let Some(notice) = state.outbox.batch(notice, time, needs_leadership, admit) else {
            return;
        };
        let Some(occurrence) = state.correlator.correlate(&notice, time, Instant::now()) else {
            return;
        };
        let (key, event) = self.event(notice, occurrence, time);
        state.outbox.push(Queued {
            key,
            event,
            needs_leadership,
        });
        if !state.sending {
            state.sending = true;
            let scope = self.0.session.scope();
            self.0.tasks.spawn(scope.own(self.clone().drain()));
        }
    }

    fn event(&self, notice: Notice, occurrence: Occurrence, time: Time) -> (Key, Body) {
        let Subject {
            namespace, name, ..
        } = &notice.subject;
        let legal =
            |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || matches!(c, '-' | '.');
        let stem: String = name
            .chars()
            .map(|c| if legal(c) { c } else { '-' })
            .take(236)
            .collect();
        let key = Key::new(
            if namespace.is_empty() {
                "default"
            } else {
                namespace
            },
            format!("{}.{:x}", stem.trim_matches(['-', '.']), occurrence.serial),
        );
        if notice.needs_events_api() {
            let event = events_api::event(&key, self.component(), &notice, &occurrence, time);
            return (key, Body::EventsApi(event));
        }
        let event = Event {
            metadata: NewMeta {
                name: key.name.clone(),
                namespace: key.namespace.clone(),
                ..NewMeta::default()
            },
            involved_object: notice.subject,
            reason: notice.reason,
            message: occurrence.message,
            source: Source {
                component: self.0.component.clone(),
            },
            first_timestamp: occurrence.first,
            last_timestamp: time,
            count: occurrence.count,
            r#type: if notice.warning { "Warning" } else { "Normal" }.into(),
            reporting_component: self.0.component.clone(),
        };
        (key, Body::Core(event))
    }

    fn next(&self) -> Option<Queued<Body>> {
        let mut state = self.0.state.lock();
        while let Some(waiting) = state.outbox.pop() {
            let (batch, needs_leadership) = match waiting {
                Waiting::Ready(queued) => return Some(queued),
                Waiting::Batch {
                    batch,
                    needs_leadership,
                } => (batch, needs_leadership),
            };
            let correlator = &mut state.correlator;
            let occurrence = correlator.count(&batch.notice, batch.first, Instant::now());
            // The other occurrences may be later than the batch.
            let is_repeat = occurrence.count > 1;
            let time = if is_repeat { Time::now() } else { batch.last };
            let (key, event) = self.event(batch.notice, occurrence, time);
            let queued = Queued {
                key,
                event,
                needs_leadership,
            };
            // Sent now, it would be overwritten by the lower count that still waits.
            if let Some(queued) = state.outbox.replace(queued) {
                return Some(queued);
            }
        }
        state.sending = false;
        None
    }

    async fn drain(self) {
        while let Some(queued) = self.next() {
            for attempt in 1..=ATTEMPTS {
                match self.send(&queued).await {
                    Err(Error::Unreachable { .. } | Error::NoAnswer(_)) if attempt < ATTEMPTS => {
                        tokio::time::sleep(RETRY_PAUSE).await;
                        continue;
                    }
                    Err(error) if !is_expected(&error) => {
                        tracing::warn!(err = %error, "Cannot record an event")
                    }
                    _ => {}
                }
                break;
            }
        }
    }

    async fn send(&self, queued: &Queued<Body>) -> Result<()> {
        let Queued { key, event, .. } = queued;
        let kind = event.kind();
        if let Some(patch) = event.repeat() {
            let call = Call::write(Method::PATCH, object_path(&kind, key, "")?)
                .body("application/merge-patch+json", patch.to_string());
            match self.request(queued, call).await {
                // The Event has expired, or its create was dropped.
                Err(error) if error.is_not_found() => {}
                other => return other,
            }
        }
        let call = Call::write(Method::POST, collection_path(&kind, &key.namespace)?);
        let call = match event {
            Body::Core(event) => call.protobuf(&kind, &event.encode()),
            Body::EventsApi(event) => call.json(event),
        };
        self.request(queued, call).await
    }

    async fn request(&self, queued: &Queued<Body>, call: Call) -> Result<()> {
        let check = || {
            if queued.needs_leadership {
                self.0.gate.check()
            } else {
                Ok(())
            }
        };
        check()?;
        let call = call.accept(Format::Protobuf);
        let _permit = self.0.session.admit(&call.method).await;
        let response = self.0.session.open(&call, &check).await?;
        response.collect().await?;
        Ok(())
    }
}

fn is_expected(error: &Error) -> bool {
    matches!(error, Error::NotLeader)
        || error.is_already_exists()
        || error.is_namespace_terminating()
        || error.is_not_found()
}
