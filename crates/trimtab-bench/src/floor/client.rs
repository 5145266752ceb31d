//! The floor's own process. On one thread, it sends what it is told to, and drops the answers.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use bytes::Bytes;
use h2::{RecvStream, client::SendRequest};
use http::{Method, Response, StatusCode, header};
use kube::client::ConfigExt;
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpStream, UnixStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsConnector;
use trimtab_api::{Encoding, frames::ListSplitter};

use super::order::{List, Order, Request, Tally, with_parameter};

/// The server allows a connection 100 streams.
const STREAMS: usize = 90;
/// The flow control and the size of a read are trimtab's.
const WINDOW: u32 = 1 << 20;
const READ_SIZE: usize = 64 << 10;

/// Follows the orders from `socket` until that closes, on the cluster of `KUBECONFIG`.
pub fn run(socket: &Path) -> Result<()> {
    trimtab_runtime::frugal_runtime()?.block_on(follow_orders(socket))
}

async fn follow_orders(socket: &Path) -> Result<()> {
    let (orders, mut answers) = UnixStream::connect(socket).await?.into_split();
    let mut orders = BufReader::new(orders).lines();
    let config = kube::Config::infer().await?;
    let tally = Arc::new(Mutex::new(Tally::default()));
    let requests = Connection::open(&config, &tally).await?;
    let mut watches = Connection::open(&config, &tally).await?;
    let mut open_watches = 0;
    let mut bodies = HashMap::new();
    let mut in_flight = JoinSet::new();
    while let Some(line) = orders.next_line().await? {
        while in_flight.try_join_next().is_some() {}
        match serde_json::from_str(&line)? {
            Order::List(list) => {
                let is_watched = list.watch.is_some();
                if is_watched && open_watches == STREAMS {
                    watches = Connection::open(&config, &tally).await?;
                    open_watches = 0;
                }
                open_watches += usize::from(is_watched);
                let connection = if is_watched { &watches } else { &requests }.clone();
                in_flight.spawn(async move {
                    let outcome = connection.list_and_watch(&list).await;
                    connection.note(&list.uri, outcome);
                });
            }
            Order::Send(request) => {
                let body = match &request.body {
                    Some(body) => read_once(&mut bodies, &body.file)?,
                    None => Bytes::new(),
                };
                let connection = requests.clone();
                in_flight.spawn(async move {
                    let outcome = connection.exchange(&request, body).await;
                    connection.note(&request.uri, outcome);
                });
            }
            Order::Report => {
                while in_flight.join_next().await.is_some() {}
                let line = serde_json::to_string(&*tally.lock())? + "\n";
                answers.write_all(line.as_bytes()).await?;
            }
        }
    }
    Ok(())
}

fn read_once(known: &mut HashMap<PathBuf, Bytes>, file: &Path) -> Result<Bytes> {
    if let Some(bytes) = known.get(file) {
        return Ok(bytes.clone());
    }
    let bytes = Bytes::from(std::fs::read(file)?);
    known.insert(file.into(), bytes.clone());
    Ok(bytes)
}

#[derive(Clone)]
struct Connection {
    sender: SendRequest<Bytes>,
    origin: Arc<str>,
    tally: Arc<Mutex<Tally>>,
}

impl Connection {
    async fn open(config: &kube::Config, tally: &Arc<Mutex<Tally>>) -> Result<Self> {
        let server = config.cluster_url.authority();
        let server = server.context("the kubeconfig names no server")?;
        let tcp = TcpStream::connect(server.as_str()).await?;
        tcp.set_nodelay(true)?;
        let mut tls = config.rustls_client_config()?;
        tls.alpn_protocols = vec![b"h2".to_vec()];
        let name = server.host().to_owned().try_into()?;
        let stream = TlsConnector::from(Arc::new(tls))
            .connect(name, BufReader::with_capacity(READ_SIZE, tcp))
            .await?;
        let (sender, connection) = h2::client::Builder::new()
            .initial_window_size(WINDOW / 2)
            .initial_connection_window_size(WINDOW)
            .initial_max_send_streams(STREAMS)
            .handshake::<_, Bytes>(stream)
            .await?;
        tokio::spawn(connection);
        Ok(Self {
            sender,
            origin: format!("https://{server}").into(),
            tally: tally.clone(),
        })
    }

    fn note(&self, uri: &str, outcome: Result<()>) {
        if let Err(error) = outcome {
            self.tally.lock().failures.push(format!("{uri}: {error:#}"));
        }
    }

    fn head(&self, method: &str, uri: &str, accept: &str) -> http::request::Builder {
        http::Request::builder()
            .method(method)
            .uri(format!("{}{uri}", self.origin))
            .header(header::USER_AGENT, "trimtab-bench/floor")
            .header(header::ACCEPT, accept)
    }

    async fn send(&self, head: http::Request<()>, body: Bytes) -> Result<Response<RecvStream>> {
        self.tally.lock().requests += 1;
        let mut sender = self.sender.clone().ready().await?;
        let (response, mut stream) = sender.send_request(head, body.is_empty())?;
        if !body.is_empty() {
            stream.send_data(body, true)?;
        }
        Ok(response.await?)
    }

    async fn get(&self, uri: &str, accept: &str) -> Result<Response<RecvStream>> {
        let head = self.head("GET", uri, accept).body(())?;
        self.unless_refused(self.send(head, Bytes::new()).await?)
            .await
    }

    async fn unless_refused(&self, response: Response<RecvStream>) -> Result<Response<RecvStream>> {
        let code = response.status();
        if code.is_success() {
            return Ok(response);
        }
        let mut body = Vec::new();
        let keep = |chunk: &[u8]| {
            body.extend_from_slice(chunk);
            Ok(())
        };
        self.read(response, keep).await?;
        // The message is text within protobuf.
        body.retain(|byte| byte.is_ascii_graphic() || *byte == b' ');
        bail!("{code}: {}", String::from_utf8_lossy(&body))
    }

    async fn read(
        &self,
        response: Response<RecvStream>,
        mut take: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut body = response.into_body();
        while let Some(chunk) = body.data().await {
            let chunk = chunk?;
            body.flow_control().release_capacity(chunk.len())?;
            self.tally.lock().bytes += chunk.len();
            take(&chunk)?;
        }
        Ok(())
    }

    async fn exchange(&self, request: &Request, body: Bytes) -> Result<()> {
        let mut head = self.head(&request.method, &request.uri, &request.accept);
        if let Some(body) = &request.body {
            head = head.header(header::CONTENT_TYPE, &body.media_type);
        }
        let mut response = self.send(head.body(())?, body).await?;
        // What trimtab read may have gone since, or never been there.
        let is_absent =
            request.method == Method::GET.as_str() && response.status() == StatusCode::NOT_FOUND;
        if !is_absent {
            response = self.unless_refused(response).await?;
        }
        self.read(response, |_| Ok(())).await
    }

    /// Returns once the watch, if there is one, is open.
    async fn list_and_watch(&self, list: &List) -> Result<()> {
        let version = self.list(list).await?;
        let Some(watch) = &list.watch else {
            return Ok(());
        };
        let uri = with_parameter(&watch.uri, "resourceVersion", version);
        let response = self.get(&uri, &watch.accept).await?;
        let this = self.clone();
        tokio::spawn(async move {
            let outcome = this.read(response, |_| Ok(())).await;
            this.note(&uri, outcome.and(Err(anyhow!("the watch ended"))));
        });
        Ok(())
    }

    /// Gives the list's resource version.
    async fn list(&self, list: &List) -> Result<String> {
        let mut limits = list.limits.iter().copied().peekable();
        let mut limit = 0;
        let mut uri = list.uri.clone();
        loop {
            limit = limits.next().unwrap_or(limit);
            if limit > 0 {
                uri = with_parameter(&uri, "limit", limit);
            }
            let response = self.get(&uri, &list.accept).await?;
            let media_type = response.headers().get(header::CONTENT_TYPE);
            let media_type = media_type.and_then(|value| value.to_str().ok());
            let mut page = ListSplitter::new(Encoding::of(media_type.unwrap_or_default()));
            self.read(response, |chunk| Ok(page.feed(chunk, &mut |_| {})?))
                .await?;
            let meta = page.finish()?;
            if meta.is_last_page() || (list.watch.is_none() && limits.peek().is_none()) {
                return Ok(meta.resource_version.to_string());
            }
            uri = with_parameter(&list.uri, "continue", meta.next);
        }
    }
}
