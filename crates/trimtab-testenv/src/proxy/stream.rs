//! A watch's bytes on their way to the client.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use tokio::sync::watch;
use tokio::time::Instant;

use super::Body;
use crate::{Error, Result};

type Lags = watch::Receiver<HashMap<String, Duration>>;

struct Relay {
    /// `None` once the server has ended the watch.
    backend: Option<Incoming>,
    /// What has arrived and when. The end of the stream, `None`, is held back like a frame.
    held: VecDeque<(Instant, Option<Result<Frame<Bytes>>>)>,
    resource: String,
    lags: Lags,
    cuts: watch::Receiver<()>,
}

pub(super) fn relay(
    backend: Incoming,
    resource: String,
    lags: Lags,
    cuts: watch::Receiver<()>,
) -> Body {
    let relay = Relay {
        backend: Some(backend),
        held: VecDeque::new(),
        resource,
        lags,
        cuts,
    };
    let frames = futures::stream::unfold(relay, |mut relay| async {
        Some((relay.next().await?, relay))
    });
    StreamBody::new(frames).boxed_unsync()
}

impl Relay {
    fn lag(&mut self) -> Duration {
        let lags = self.lags.borrow_and_update();
        let lag = lags.get(&self.resource).or(lags.get(""));
        lag.copied().unwrap_or_default()
    }

    fn hold(&mut self, frame: Option<hyper::Result<Frame<Bytes>>>) {
        if !matches!(frame, Some(Ok(_))) {
            self.backend = None;
        }
        let frame = frame.map(|frame| frame.map_err(|error| Error::Other(error.to_string())));
        self.held.push_back((Instant::now(), frame));
    }

    async fn next(&mut self) -> Option<Result<Frame<Bytes>>> {
        loop {
            let lag = self.lag();
            let wait = self
                .held
                .front()
                .map(|(arrived, _)| lag.saturating_sub(arrived.elapsed()));
            if wait == Some(Duration::ZERO) {
                return self.held.pop_front()?.1;
            }
            let open = self.backend.is_some();
            tokio::select! {
                biased;
                _ = self.cuts.changed() => {
                    return Some(Err(Error::Other("the watch is cut".into())));
                }
                Ok(()) = self.lags.changed() => {}
                () = tokio::time::sleep(wait.unwrap_or_default()), if wait.is_some() => {}
                frame = async { self.backend.as_mut()?.frame().await }, if open => self.hold(frame),
            }
        }
    }
}
