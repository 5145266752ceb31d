//! A watch on its way to the client: late, cut off, or ended by its time-out.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{HeaderValue, Uri, header};
use tokio::time::{Instant, sleep_until};
use trimtab_api::transport::{self, Body, Response};

use super::link::{Link, latency};
use crate::{
    query_parameter,
    server::{Frame, Watch},
};

const BOOKMARK_INTERVAL: Duration = Duration::from_secs(60);
const DEFAULT_TIMEOUT_SECONDS: u64 = 1800;

struct Relay {
    link: Arc<Link>,
    watch: Watch,
    resource: String,
    /// The connection's count of cuts when this watch was opened.
    cuts: u64,
    /// The frame that is on its way, and when it would arrive without a lag.
    arriving: Option<(Instant, Frame)>,
    next_bookmark: Option<Instant>,
    /// When the server will end the watch, unless it has.
    end: Option<Instant>,
    /// When the client gives up.
    deadline: Instant,
}

pub fn open(
    link: Arc<Link>,
    watch: Watch,
    resource: String,
    uri: &Uri,
    deadline: Instant,
) -> Response {
    let now = Instant::now();
    let seconds = query_parameter(uri, "timeoutSeconds").and_then(|text| text.parse().ok());
    let wants_bookmarks =
        query_parameter(uri, "allowWatchBookmarks").is_some_and(|it| it == "true");
    let media_type = HeaderValue::from_static(watch.encoding.media_type());
    let cuts = link.faults.lock().cuts;
    let relay = Relay {
        link,
        watch,
        resource,
        cuts,
        arriving: None,
        next_bookmark: wants_bookmarks.then_some(now + BOOKMARK_INTERVAL),
        end: now.checked_add(Duration::from_secs(
            seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS),
        )),
        deadline,
    };
    let body: Body = Box::pin(futures::stream::try_unfold(relay, |mut relay| async {
        Ok(relay.next().await?.map(|chunk| (chunk, relay)))
    }));
    let mut response = Response::new(body);
    response
        .headers_mut()
        .insert(header::CONTENT_TYPE, media_type);
    response
}

impl Relay {
    async fn next(&mut self) -> Result<Option<Bytes>, transport::Error> {
        let link = self.link.clone();
        loop {
            let faults_changed = link.faults_changed.notified();
            link.stop_if_killed().await;
            if link.faults.lock().cuts != self.cuts {
                link.outlast_silence().await;
                return Err(broken());
            }
            let now = Instant::now();
            if now >= self.deadline {
                return Err(transport::Error::timed_out());
            }
            self.run_server_timers(now);
            let arrival = self.arrival();
            match self
                .arriving
                .take_if(|_| arrival.is_some_and(|time| time <= now))
            {
                Some((_, Frame::Event(event))) => return Ok(Some(event)),
                Some((_, Frame::End)) => return Ok(None),
                None => {}
            }

            let timers = [arrival, self.next_bookmark, self.end]
                .into_iter()
                .flatten();
            tokio::select! {
                biased;
                () = faults_changed => {}
                frame = self.watch.frames.recv(), if self.arriving.is_none() => {
                    let (sent, frame) = frame.ok_or_else(broken)?;
                    self.arriving = Some((sent + latency(), frame));
                }
                () = sleep_until(timers.fold(self.deadline, Instant::min)) => {}
            }
        }
    }

    fn run_server_timers(&mut self, now: Instant) {
        if self.next_bookmark.is_some_and(|time| time <= now) {
            self.next_bookmark = Some(now + BOOKMARK_INTERVAL);
            self.link.server.bookmark(self.watch.id);
        }
        if self.end.take_if(|time| *time <= now).is_some() {
            self.link.server.end_watch(self.watch.id);
        }
    }

    /// When the next frame arrives, if there is one and it is not held back.
    fn arrival(&self) -> Option<Instant> {
        let (punctual, _) = self.arriving.as_ref()?;
        let faults = self.link.faults.lock();
        let lag = faults.lags.get(&self.resource).or(faults.lags.get(""));
        punctual.checked_add(lag.copied().unwrap_or_default())
    }
}

fn broken() -> transport::Error {
    transport::Error::NoAnswer("the watch was cut".into())
}
