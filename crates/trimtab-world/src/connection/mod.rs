//! One program's way to the server, with latency and with faults.

mod exchange;
mod link;
mod node_client;
mod stream;
#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;
use trimtab_api::transport::{Exchange, Request, Transport};

use self::link::Link;
use crate::{Fault, RequestInfo, Server};

/// How long HTTP/2's pings take to notice a connection that has gone silent.
const PING_TIMEOUT: Duration = Duration::from_secs(20);

/// One program's way to a [`Server`]. It has the faults of `trimtab_testenv::FaultProxy`, and none
/// until it is told. Clones are the same connection.
///
/// A request and its answer each take a millisecond or two.
#[derive(Clone)]
pub struct Connection(Arc<Link>);

impl Server {
    /// A new connection. Its name is the author of its [commits](crate::Commit).
    pub fn connect(&self, name: &str) -> Connection {
        Connection(Arc::new(Link::new(self.clone(), name)))
    }
}

impl Connection {
    /// Decides the fate of each request from now on, in place of any earlier script. It must not
    /// call back into this connection.
    pub fn script(&self, script: impl FnMut(&RequestInfo) -> Option<Fault> + Send + 'static) {
        self.0
            .change(|faults| faults.script = Some(Box::new(script)));
    }

    /// Delivers the events of a resource's watches, open or future, this much later.
    /// `Duration::MAX` holds them back until the lag is changed, and nothing is lost. The resource
    /// `""` stands for all that have no lag of their own.
    pub fn lag_watches(&self, resource: &str, lag: Duration) {
        self.0.change(|faults| {
            faults.lags.insert(resource.into(), lag);
        });
    }

    /// Breaks off every open watch. Events that were held back are lost.
    pub fn cut_watches(&self) {
        self.0.change(|faults| faults.cuts += 1);
    }

    /// Lets the open connections go silent. For the 20 s that it takes to notice that, nothing
    /// passes. Then all that was waiting fails, and new connections work.
    pub fn silence_connections(&self) {
        self.0.change(|faults| {
            faults.cuts += 1;
            faults.silent_until = Some(Instant::now() + PING_TIMEOUT);
        });
    }

    /// Removes the script and all lags.
    pub fn heal(&self) {
        self.0.change(|faults| {
            faults.script = None;
            faults.lags.clear();
        });
    }

    /// Lets nothing pass ever again, as if the program had been killed. Writes that it has sent
    /// still land. Its tasks wait for good, so they cannot disturb the rest of a simulation.
    pub fn kill(&self) {
        self.0.change(|faults| faults.is_killed = true);
    }
}

impl Transport for Connection {
    fn send<'a>(
        &'a self,
        request: Request,
        may_send: &'a (dyn Fn() -> bool + Sync),
    ) -> Exchange<'a> {
        Box::pin(exchange::send(&self.0, request, may_send))
    }
}

impl std::fmt::Debug for Connection {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Connection").field(&self.0.name).finish()
    }
}
