//! A way to the in-memory server that notes each request, and leaves the server's own allocations
//! out of the count.

use std::{sync::Arc, time::Duration};

use allocation_counter::opt_out;
use futures::stream;
use parking_lot::Mutex;
use trimtab_api::transport::{Body, Error, Exchange, Request, Transport};
use trimtab_world::{Connection, RequestInfo, Server};

const LATENCY: Duration = Duration::from_millis(1);

#[derive(Clone)]
pub struct Link {
    server: Server,
    /// For watches alone: it answers on tasks of its own, whose allocations would count.
    connection: Connection,
    requests: Arc<Mutex<Vec<RequestInfo>>>,
}

impl Link {
    pub fn to(server: &Server) -> Self {
        Self {
            server: server.clone(),
            connection: server.connect("manager"),
            requests: Arc::default(),
        }
    }

    /// The requests since this was last called.
    pub fn take_requests(&self) -> Vec<RequestInfo> {
        std::mem::take(&mut self.requests.lock())
    }
}

impl Transport for Link {
    fn send<'a>(
        &'a self,
        request: Request,
        may_send: &'a (dyn Fn() -> bool + Sync),
    ) -> Exchange<'a> {
        let is_watch = uncounted(|| {
            let info = RequestInfo::of(request.http.method(), request.http.uri());
            let is_watch = info.verb == "watch";
            self.requests.lock().push(info);
            is_watch
        });
        Box::pin(async move {
            if is_watch {
                let response = self.connection.send(request, may_send).await?;
                return Ok(response.map(uncounted_body));
            }
            if !may_send() {
                return Err(Error::Withdrawn);
            }
            tokio::time::sleep(LATENCY).await;
            let response = uncounted(|| self.server.handle(&request.http));
            tokio::time::sleep(LATENCY).await;
            Ok(response.map(|body| -> Body { Box::pin(stream::iter([Ok(body)])) }))
        })
    }
}

fn uncounted_body(mut body: Body) -> Body {
    Box::pin(stream::poll_fn(move |context| {
        uncounted(|| body.as_mut().poll_next(context))
    }))
}

fn uncounted<T>(work: impl FnOnce() -> T) -> T {
    let mut result = None;
    opt_out(|| result = Some(work()));
    result.expect("the work has been done")
}
