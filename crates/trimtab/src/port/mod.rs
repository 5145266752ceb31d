//! The secure port: health, metrics, the pages on flags and status, and the journal, behind
//! delegated authentication and authorization.

mod accept;
mod authentication;
mod authorization;
mod client_ca;
mod review_cache;
mod tls;
mod user;
mod zpages;

use std::{
    future::ready,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener},
    path::Path,
    sync::Arc,
};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use socket2::{Domain, Socket, Type};
use tokio::task::JoinSet;
use trimtab_controllers::features::Release;
use trimtab_runtime::{
    Client, Cluster, Config, Kind,
    client::RateLimit,
    cluster,
    internal::{ReadExt, with_causes},
    manager::{Monitor, Runnable, Stop},
    plan::Read,
    serve::{self, Request, Response, Server, StatusCode},
    view::Dynamic,
};

use self::{authentication::Authenticator, authorization::Authorizer};
use crate::flags::{Serving, Settings};

/// The secure port, which is served until this is dropped.
///
/// One manager follows another when the controllers are restarted, and all use the same socket. So
/// no probe finds the port closed, and no other process can take it in between.
#[derive(Default)]
pub struct SecurePort {
    listener: Option<TcpListener>,
    server: JoinSet<()>,
}

impl SecurePort {
    /// Answers for this monitor's manager from now on. `release` is the one in force.
    pub async fn serve(
        &mut self,
        settings: &Settings,
        serving: &Serving,
        monitor: &Monitor,
        release: Release,
    ) -> Result<SocketAddr> {
        let listener = self.listener(serving);
        let listener = listener.with_context(|| format!("cannot listen on {}", serving.address))?;
        let server = server(listener, settings, serving, monitor, release).await?;
        let address = server.address();
        self.server.shutdown().await;
        self.server.spawn(async move {
            if let Err(failure) = server.run(Stop::default()).await {
                tracing::error!(err = %failure, "The secure port has closed");
            }
        });
        Ok(address)
    }

    fn listener(&mut self, serving: &Serving) -> std::io::Result<TcpListener> {
        match &self.listener {
            Some(listener) => listener.try_clone(),
            None => self.listener.insert(listen(serving)?).try_clone(),
        }
    }
}

async fn server(
    listener: TcpListener,
    settings: &Settings,
    serving: &Serving,
    monitor: &Monitor,
    release: Release,
) -> Result<Server> {
    let tls = tls::config(serving)?;
    let access = Arc::new(AccessControl::new(serving).await?);
    let configz = settings.configz();
    let mut server = zpages::add(Server::on(listener)?, settings, release)
        .tls_config(tls)
        .health(monitor)
        .metrics(monitor)
        .journal(monitor)
        .route("/configz", move |_| {
            ready(serve::json(StatusCode::OK, &configz))
        })
        .guard(move |request| {
            let access = access.clone();
            async move { access.refusal(&request).await }
        });
    if let Some(streams) = serving.http2_max_streams {
        server = server.max_streams(streams);
    }
    Ok(server)
}

fn listen(serving: &Serving) -> std::io::Result<TcpListener> {
    let open = |address: SocketAddr| {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        if address.is_ipv6() {
            socket.set_only_v6(false)?;
        }
        socket.set_reuse_address(true)?;
        socket.set_reuse_port(serving.reuse_port)?;
        socket.bind(&address.into())?;
        socket.listen(128)?;
        Ok(socket.into())
    };
    if !serving.address.ip().is_unspecified() {
        return open(serving.address);
    }
    // An IPv6 socket serves both families, but a machine may have IPv6 turned off.
    let port = serving.address.port();
    open((Ipv6Addr::UNSPECIFIED, port).into())
        .or_else(|_| open((Ipv4Addr::UNSPECIFIED, port).into()))
}

/// The cluster that answers reviews: that of the kubeconfig, or the one that this pod runs in.
async fn delegate(purpose: &str, kubeconfig: Option<&Path>) -> Result<Option<Cluster>> {
    let config = match kubeconfig {
        Some(path) => Config::from_kubeconfig(path)
            .await
            .with_context(|| format!("--{purpose}-kubeconfig"))?,
        None => match Config::in_cluster() {
            Ok(config) => config,
            Err(_) => return Ok(None),
        },
    };
    let mut options = cluster::Options::default();
    options.user_agent = Some(crate::version::user_agent());
    options.rate_limit = RateLimit::Fixed {
        qps: 200.0,
        burst: 400,
    };
    Ok(Some(Cluster::new(config, options)?))
}

/// Posts a review, and gives its status.
async fn review(client: &Client, kind: Kind, spec: &Value) -> Result<Value> {
    let answer = client.direct().read::<Dynamic>(Read::review(kind, spec));
    let answer = tokio::time::timeout(std::time::Duration::from_secs(10), answer)
        .await
        .context("no answer")??;
    Ok(answer.first().context("an empty answer")?.0["status"].clone())
}

struct AccessControl {
    authenticator: Authenticator,
    authorizer: Authorizer,
}

impl AccessControl {
    async fn new(serving: &Serving) -> Result<Self> {
        let authentication = &serving.authentication;
        let authorization = &serving.authorization;
        let for_tokens = delegate("authentication", authentication.kubeconfig.as_deref()).await?;
        let for_access = if authorization.kubeconfig == authentication.kubeconfig {
            for_tokens.clone()
        } else {
            delegate("authorization", authorization.kubeconfig.as_deref()).await?
        };
        if for_access.is_none() {
            tracing::warn!(
                "Without --authorization-kubeconfig, \
                 only system:masters may read the secure port's closed paths"
            );
        }
        let authenticator = Authenticator::new(authentication, for_tokens.as_ref()).await?;
        let client = for_access.map(|cluster| cluster.client("authorization"));
        Ok(Self {
            authenticator,
            authorizer: Authorizer::new(authorization, client),
        })
    }

    /// The answer to a request that may not pass.
    async fn refusal(&self, request: &Request) -> Option<Response> {
        let user = match self.authenticator.identify(request).await {
            Ok(user) => user,
            Err(error) => {
                tracing::info!(
                    err = with_causes(error.as_ref()),
                    "Cannot authenticate a request"
                );
                return Some(failure(StatusCode::UNAUTHORIZED, "Unauthorized".into()));
            }
        };
        let verb = request.method().as_str().to_lowercase();
        let path = request.uri().path();
        match self.authorizer.allows(&user, &verb, path).await {
            Ok(true) => None,
            Ok(false) => {
                let message = format!(
                    "forbidden: User {:?} cannot {verb} path {path:?}",
                    user.name
                );
                Some(failure(StatusCode::FORBIDDEN, message))
            }
            Err(error) => {
                tracing::error!(
                    err = with_causes(error.as_ref()),
                    "Cannot authorize a request"
                );
                Some(failure(
                    StatusCode::INTERNAL_SERVER_ERROR,
                    "the authorization check failed".into(),
                ))
            }
        }
    }
}

fn failure(code: StatusCode, message: String) -> Response {
    let reason = match code {
        StatusCode::INTERNAL_SERVER_ERROR => "InternalError",
        _ => code.canonical_reason().unwrap_or_default(),
    };
    let status = json!({
        "kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure",
        "message": message, "reason": reason, "code": code.as_u16(),
    });
    serve::json(code, &status)
}
