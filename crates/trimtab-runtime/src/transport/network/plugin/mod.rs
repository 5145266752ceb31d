//! A kubeconfig's exec plugin: when it runs, and who shares its answer.

mod process;
#[cfg(test)]
mod tests;

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use http::HeaderValue;
use kube::config::ExecConfig;
use parking_lot::Mutex;
use rustls::sign::CertifiedKey;
use serde_json::{Value, json};
use tokio::time::Instant;
use trimtab_api::{ErrorMessage, Time};

/// A plugin that takes longer is killed. The limit doubles each time, so that one that is only slow
/// gets through in the end.
const FIRST_TIME_LIMIT: Duration = Duration::from_secs(30);
const LAST_TIME_LIMIT: Duration = Duration::from_secs(480);
/// A failure is the answer for this long, or every watch would start the plugin in turn.
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// The plugins in use, by their settings. They belong to the process and not to a manager, since
/// several flags may name one kubeconfig, and a plugin may ask its user to log in.
static PLUGINS: Mutex<Vec<(Value, Weak<Plugin>)>> = Mutex::new(Vec::new());

/// What a request shows to the server.
#[derive(Debug, Default)]
pub(super) struct Credential {
    /// The value of `Authorization`.
    pub header: Option<HeaderValue>,
    pub key_pair: Option<Arc<CertifiedKey>>,
    expires: Option<Time>,
}

impl Credential {
    pub fn of_header(header: Option<HeaderValue>) -> Arc<Self> {
        Arc::new(Self {
            header,
            ..Self::default()
        })
    }
}

type Outcome = Result<Arc<Credential>, ErrorMessage>;
type Run = Shared<BoxFuture<'static, Outcome>>;

pub(super) struct Plugin {
    config: ExecConfig,
    state: Mutex<State>,
    time_limit: Mutex<Duration>,
}

enum State {
    Idle,
    Running(Run),
    Ended(Outcome, Instant),
}

impl Plugin {
    pub fn shared(config: &ExecConfig) -> Arc<Self> {
        let key = json!([config, config.cluster, config.drop_env]);
        let mut plugins = PLUGINS.lock();
        plugins.retain(|(_, plugin)| plugin.strong_count() > 0);
        let known = plugins.iter().find(|(known, _)| *known == key);
        if let Some(plugin) = known.and_then(|(_, plugin)| plugin.upgrade()) {
            return plugin;
        }
        let plugin = Arc::new(Self {
            config: config.clone(),
            state: Mutex::new(State::Idle),
            time_limit: Mutex::new(FIRST_TIME_LIMIT),
        });
        plugins.push((key, Arc::downgrade(&plugin)));
        plugin
    }

    /// The last credential while it holds, or else that of a new run, which all callers share.
    pub async fn credential(self: &Arc<Self>) -> Outcome {
        let run = {
            let mut state = self.state.lock();
            match &*state {
                State::Ended(outcome, ended) if holds(outcome, *ended) => return outcome.clone(),
                // A run whose runtime has ended never reports back.
                State::Running(run) if run.peek().is_none() => run.clone(),
                _ => {
                    let run = self.start();
                    *state = State::Running(run.clone());
                    run
                }
            }
        };
        run.await
    }

    /// Forgets a credential that the server refused, unless it has been replaced already.
    pub fn reject(&self, refused: &Arc<Credential>) {
        let mut state = self.state.lock();
        if matches!(&*state, State::Ended(Ok(current), _) if Arc::ptr_eq(current, refused)) {
            *state = State::Idle;
        }
    }

    /// A run is a task of its own, so that it outlives a request that gives up on it.
    fn start(self: &Arc<Self>) -> Run {
        let plugin = self.clone();
        let task = tokio::spawn(async move {
            let outcome = plugin.run().await;
            *plugin.state.lock() = State::Ended(outcome.clone(), Instant::now());
            outcome
        });
        let outcome = task.map(|ended| ended.unwrap_or_else(|error| Err(ErrorMessage::of(error))));
        outcome.boxed().shared()
    }

    async fn run(&self) -> Outcome {
        let command = self.config.command.as_deref().unwrap_or_default();
        let failed =
            |cause: ErrorMessage| cause.map_text(|it| format!("the exec plugin {command} {it}"));
        let is_interactive = process::is_interactive(&self.config).map_err(failed)?;
        let run = process::run(&self.config, is_interactive);
        // A person who is asked to log in may take their time, and can interrupt.
        if is_interactive {
            return run.await.map(Arc::new).map_err(failed);
        }
        let limit = *self.time_limit.lock();
        let outcome = tokio::time::timeout(limit, run).await.unwrap_or_else(|_| {
            *self.time_limit.lock() = LAST_TIME_LIMIT.min(limit * 2);
            Err(format!("gave no answer within {} s", limit.as_secs()).into())
        });
        outcome.map(Arc::new).map_err(failed)
    }
}

fn holds(outcome: &Outcome, ended: Instant) -> bool {
    match outcome {
        Ok(credential) => credential.expires.is_none_or(|end| Time::now() < end),
        Err(_) => ended.elapsed() < RETRY_AFTER,
    }
}
