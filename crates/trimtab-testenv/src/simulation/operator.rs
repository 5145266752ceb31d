//! The operator under test: its starts and crashes, and its way to the server.

use std::{cell::RefCell, rc::Rc, sync::Arc, time::Duration};

use bytes::Bytes;
use futures::TryStreamExt;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::{
    sync::mpsc,
    time::{Instant, sleep},
};
use trimtab_api::transport::{self, Body, Exchange, Request, Response, Transport};
use trimtab_runtime::{
    Config, Failure, Manager,
    manager::{Monitor, Options},
};
use trimtab_world::{Connection, Fault, RequestInfo, Server};

use super::{
    faults::{Plan, Trouble},
    record::{OPERATOR, Record, is_routine},
};
use crate::reconciles::Reconciles;

/// In this time the tasks of a killed manager have ended.
const SHORTEST_DOWNTIME: Duration = Duration::from_millis(10);
/// By then a manager has failed for a cache that does not fill, unless it may run without it.
const LONGEST_START: Duration = Duration::from_secs(130);

type SetUp = Rc<dyn Fn(&mut Manager) -> Result<(), Failure>>;

#[derive(Clone)]
pub struct Operator {
    set_up: SetUp,
    pub options: Options,
}

impl Operator {
    pub fn new(set_up: impl Fn(&mut Manager) -> Result<(), Failure> + 'static) -> Self {
        Self {
            set_up: Rc::new(set_up),
            options: Options::default(),
        }
    }

    pub fn process(&self, plan: Plan, record: Record) -> Process {
        Process {
            operator: self.clone(),
            plan: Arc::new(Mutex::new(plan)),
            record,
            reconciles: Reconciles::default(),
            current: RefCell::new(None),
        }
    }
}

/// The operator in one run.
pub struct Process {
    operator: Operator,
    plan: Arc<Mutex<Plan>>,
    record: Record,
    pub reconciles: Reconciles,
    current: RefCell<Option<Life>>,
}

/// From a start to a crash.
struct Life {
    began: Instant,
    monitor: Monitor,
    link: Link,
}

impl Process {
    /// Starts the operator, and again after each crash. Returns why it has ended for good.
    pub async fn keep_running(&self, server: &Server) -> String {
        loop {
            let (crashes, mut crashed) = mpsc::unbounded_channel();
            let manager = match self.start(server, crashes) {
                Ok(manager) => manager,
                Err(failure) => return format!("the operator cannot start: {failure}"),
            };
            let downtime = tokio::select! {
                biased;
                Some(downtime) = crashed.recv() => downtime,
                ended = Box::pin(manager.run_until(std::future::pending())) => {
                    let cause = ended.err().map(|error| error.to_string());
                    return format!("the operator has ended: {}", cause.unwrap_or_default());
                }
            };
            self.current.take();
            sleep(downtime.max(SHORTEST_DOWNTIME)).await;
            self.reconciles.forget_keys();
        }
    }

    fn start(
        &self,
        server: &Server,
        crashes: mpsc::UnboundedSender<Duration>,
    ) -> Result<Manager, Failure> {
        let link = Link {
            connection: server.connect(OPERATOR),
            plan: self.plan.clone(),
            record: self.record.clone(),
            crashes,
        };
        link.fail_requests_as_planned();
        let config = Config::from_transport(link.clone());
        let mut manager = Manager::new(config, self.operator.options.clone())?;
        let record = self.record.clone();
        self.reconciles
            .follow(&manager, move |line| record.note_error(line));
        (self.operator.set_up)(&mut manager)?;
        self.current.replace(Some(Life {
            began: Instant::now(),
            monitor: manager.monitor(),
            link,
        }));
        Ok(manager)
    }

    /// Whether it leads, and has filled its caches.
    pub fn is_up(&self) -> bool {
        self.current.borrow().as_ref().is_some_and(|life| {
            let informers = life.monitor.cluster().cache().informers();
            let has_synced = informers.iter().all(|informer| informer.has_synced());
            let leads = self.operator.options.election.is_none() || life.monitor.is_leading();
            leads && (has_synced || life.began.elapsed() > LONGEST_START)
        })
    }

    /// Kills it, unless it is down. It starts again at once.
    pub fn restart(&self) {
        if let Some(life) = self.current.take() {
            self.record.note("the operator is restarted");
            life.link.crash(Duration::ZERO);
        }
    }

    pub fn writes(&self) -> usize {
        self.plan.lock().writes
    }
}

/// The operator's connection. It brings the planned troubles about, and notes refusals.
#[derive(Clone)]
struct Link {
    connection: Connection,
    plan: Arc<Mutex<Plan>>,
    record: Record,
    crashes: mpsc::UnboundedSender<Duration>,
}

fn describe(request: &RequestInfo) -> String {
    let target = [&request.resource, &request.name, &request.subresource];
    let target: Vec<_> = target
        .into_iter()
        .filter(|it| !it.is_empty())
        .cloned()
        .collect();
    format!("{} {}", request.verb, target.join("/"))
}

impl Link {
    /// The Lease is spared, since an operator that loses it is meant to exit.
    fn fail_requests_as_planned(&self) {
        let (plan, record) = (self.plan.clone(), self.record.clone());
        self.connection.script(move |request| {
            if is_routine(&request.resource) {
                return None;
            }
            let fault = plan.lock().strike(request)?;
            let duration = match fault {
                Fault::Delay(delay) | Fault::LandLate(delay) => delay,
                _ => Duration::ZERO,
            };
            record.note_fault(
                format!("{fault:.3?} strikes {}", describe(request)),
                duration,
            );
            Some(fault)
        });
    }

    fn crash(&self, downtime: Duration) {
        self.connection.kill();
        self.record.disturb(downtime);
        let _ = self.crashes.send(downtime);
    }

    fn hold_watches(&self, resource: &str, duration: Duration, ends_in_break: bool) {
        let held = if resource.is_empty() { "all" } else { resource };
        let end = if ends_in_break { "break" } else { "go on" };
        let text = format!("watches of {held} lag for {duration:.3?}, and then {end}");
        self.record.note_fault(text, duration);
        let (connection, resource) = (self.connection.clone(), resource.to_owned());
        connection.lag_watches(&resource, Duration::MAX);
        tokio::spawn(async move {
            sleep(duration).await;
            if ends_in_break {
                connection.cut_watches();
            }
            connection.lag_watches(&resource, Duration::ZERO);
        });
    }

    async fn exchange(
        &self,
        request: Request,
        may_send: &(dyn Fn() -> bool + Sync),
    ) -> Result<Response, transport::Error> {
        let info = RequestInfo::of(request.http.method(), request.http.uri());
        let counts = info.is_write() && !is_routine(&info.resource);
        let trouble = counts.then(|| self.plan.lock().next_write()).flatten();
        if let Some(Trouble::HoldWatches {
            duration,
            holds_all,
            ends_in_break,
        }) = trouble
        {
            let resource = if holds_all { "" } else { &info.resource };
            self.hold_watches(resource, duration, ends_in_break);
        }
        let answer = self.connection.send(request, may_send).await;
        if let Some(Trouble::Crash { downtime }) = trouble {
            let write = describe(&info);
            let text =
                format!("the operator crashes after {write}, and is down for {downtime:.3?}");
            self.record.note_fault(text, downtime);
            self.crash(downtime);
            return std::future::pending().await;
        }
        match answer? {
            success if success.status().is_success() => Ok(success),
            refusal => self.note_refusal(&info, refusal).await,
        }
    }

    async fn note_refusal(
        &self,
        request: &RequestInfo,
        refusal: Response,
    ) -> Result<Response, transport::Error> {
        let (head, body) = refusal.into_parts();
        let body = Bytes::from(body.try_collect::<Vec<_>>().await?.concat());
        let status: Value = serde_json::from_slice(&body).unwrap_or_default();
        let is_usual = request.verb == "get" && status["reason"] == "NotFound";
        if let Some(message) = status["message"].as_str().filter(|_| !is_usual) {
            self.record
                .note(format!("{} is refused: {message}", describe(request)));
        }
        let body: Body = Box::pin(futures::stream::iter([Ok(body)]));
        Ok(Response::from_parts(head, body))
    }
}

impl Transport for Link {
    fn send<'a>(
        &'a self,
        request: Request,
        may_send: &'a (dyn Fn() -> bool + Sync),
    ) -> Exchange<'a> {
        Box::pin(self.exchange(request, may_send))
    }
}
