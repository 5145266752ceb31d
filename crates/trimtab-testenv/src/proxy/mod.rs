//! A proxy in front of the API server that fails on demand.

mod backend;
mod exchange;
mod listener;
mod stream;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::combinators::UnsyncBoxBody;
use kube::config::Kubeconfig;
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;
use trimtab_world::{Fault, RequestInfo};

use crate::error::Context;
use crate::{ControlPlane, Error, Result};

type Body = UnsyncBoxBody<Bytes, Error>;
type Script = Box<dyn FnMut(&RequestInfo) -> Option<Fault> + Send>;
type Observer = Box<dyn FnMut(&http::Request<Bytes>) + Send>;

/// A proxy on loopback in front of a [`ControlPlane`], which passes everything on until it is told
/// otherwise.
///
/// It speaks HTTP/2 and HTTP/1.1. Client certificates and tokens keep their identity, so RBAC
/// applies as it does without the proxy. It carries no upgraded connection, such as that of
/// `kubectl exec`. Dropping it closes everything.
///
/// ```no_run
/// use std::time::Duration;
/// use trimtab_testenv::{ControlPlane, Fault, FaultProxy};
///
/// # async fn test() -> trimtab_testenv::Result<()> {
/// let plane = ControlPlane::builder().start().await?;
/// let proxy = FaultProxy::start(&plane).await?;
/// let kubeconfig = proxy.kubeconfig(plane.kubeconfig())?; // for the operator under test
///
/// proxy.lag_watches("pods", Duration::from_secs(3));
/// proxy.script(|request| match (request.verb.as_str(), request.resource.as_str()) {
///     ("create", "pods") => Some(Fault::LoseReply),
///     _ => None,
/// });
/// // Check that the operator makes no pod twice.
/// proxy.heal();
/// # Ok(()) }
/// ```
pub struct FaultProxy {
    url: String,
    dir: PathBuf,
    shared: Arc<Shared>,
    _listener: JoinSet<()>,
}

struct Shared {
    server: backend::Server,
    script: Mutex<Option<Script>>,
    observer: Mutex<Option<Observer>>,
    /// How late watch events arrive, by resource. The key "" stands for all other resources.
    lags: watch::Sender<HashMap<String, Duration>>,
    cuts: watch::Sender<()>,
    silences: watch::Sender<()>,
}

impl std::fmt::Debug for FaultProxy {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("FaultProxy").field(&self.url).finish()
    }
}

impl FaultProxy {
    /// Starts a proxy on the current Tokio runtime. Give each program its own, to fail them one by
    /// one.
    pub async fn start(plane: &ControlPlane) -> Result<Self> {
        let socket = TcpListener::bind("127.0.0.1:0")
            .await
            .context("cannot listen on loopback")?;
        let url = format!(
            "https://{}",
            socket.local_addr().context("cannot listen on loopback")?
        );
        let shared = Arc::new(Shared {
            server: backend::Server::of(plane).await?,
            script: Mutex::default(),
            observer: Mutex::default(),
            lags: Default::default(),
            cuts: Default::default(),
            silences: Default::default(),
        });
        let mut tasks = JoinSet::new();
        tasks.spawn(listener::accept(
            socket,
            listener::tls(plane)?,
            shared.clone(),
        ));
        Ok(Self {
            url,
            dir: plane.dir().into(),
            shared,
            _listener: tasks,
        })
    }

    /// The proxy's address. Its certificate is signed by the cluster's CA.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Writes a copy of a kubeconfig that leads through this proxy.
    pub fn kubeconfig(&self, original: &Path) -> Result<PathBuf> {
        static SERIAL: AtomicUsize = AtomicUsize::new(1);
        let mut config = Kubeconfig::read_from(original)
            .context(format_args!("cannot read {}", original.display()))?;
        for named in &mut config.clusters {
            if let Some(cluster) = &mut named.cluster {
                cluster.server = Some(self.url.clone());
            }
        }
        let path = self.dir.join(format!(
            "proxied-{}.kubeconfig",
            SERIAL.fetch_add(1, Ordering::Relaxed)
        ));
        let text = serde_json::to_vec_pretty(&config).context("cannot write a kubeconfig")?;
        std::fs::write(&path, text).context(format_args!("cannot write {}", path.display()))?;
        Ok(path)
    }

    /// Chooses the fault for each request from now on, in place of any earlier script. The script
    /// must not call this proxy.
    pub fn script(&self, script: impl FnMut(&RequestInfo) -> Option<Fault> + Send + 'static) {
        *self.shared.script.lock() = Some(Box::new(script));
    }

    /// Shows each request from now on, with its headers, to the benchmark.
    #[doc(hidden)]
    pub fn observe(&self, observer: impl FnMut(&http::Request<Bytes>) + Send + 'static) {
        *self.shared.observer.lock() = Some(Box::new(observer));
    }

    /// Delivers the events of a resource's watches, open or future, this much later.
    /// `Duration::MAX` holds them back until the lag is changed, and nothing is lost. The resource
    /// `""` stands for all that have no lag of their own.
    pub fn lag_watches(&self, resource: &str, lag: Duration) {
        self.shared
            .lags
            .send_modify(|lags| _ = lags.insert(resource.into(), lag));
    }

    /// Breaks off every open watch. Events that were held back are lost.
    pub fn cut_watches(&self) {
        self.shared.cuts.send_replace(());
    }

    /// Lets every open connection go silent for good, without closing it. New connections work.
    pub fn silence_connections(&self) {
        self.shared.silences.send_replace(());
    }

    /// Removes the script and all lags.
    pub fn heal(&self) {
        *self.shared.script.lock() = None;
        self.shared.lags.send_modify(HashMap::clear);
    }
}
