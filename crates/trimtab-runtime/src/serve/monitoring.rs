//! The routes that show how a manager is doing.

use std::future::ready;

use http::StatusCode;
use trimtab_api::Key;

use super::{Request, Response, Server, json, respond, text};
use crate::{
    manager::{Checked, Member, MemberState, Monitor},
    metrics::slis,
    transport::route::parameter,
};

const NO_SUCH_MEMBER: &str = "this replica runs no such cluster\n";

impl Server {
    /// Adds `/healthz`, `/livez` and `/readyz`, in Kubernetes' form: `?verbose`, `?exclude=NAME`
    /// and `/healthz/NAME`. As they are meant to be open, the reason of a failure goes to the log
    /// and not into the answer.
    ///
    /// `/readyz/clusters/NAME` tells of one [member cluster](crate::multicluster), on the replica
    /// that has it.
    pub fn health(mut self, monitor: &Monitor) -> Self {
        for probe in ["healthz", "livez", "readyz"] {
            for path in [format!("/{probe}"), format!("/{probe}/")] {
                let monitor = monitor.clone();
                self = self.route(&path, move |request| {
                    ready(answer_probe(probe, &request, &monitor))
                });
            }
        }
        self
    }

    /// Adds `/metrics`, and `/metrics/slis` with the results of the health checks.
    pub fn metrics(self, monitor: &Monitor) -> Self {
        let monitor = monitor.clone();
        self.route("/metrics", move |_| ready(exposition(monitor.metrics())))
            .route("/metrics/slis", |_| ready(exposition(slis::render())))
    }

    /// Adds `/debug/journal`: the [journal](crate::journal) as a JSON list, or with
    /// `?namespace=…&name=…` one object's. `?cluster=…` chooses a member cluster's.
    pub fn journal(self, monitor: &Monitor) -> Self {
        let monitor = monitor.clone();
        self.route("/debug/journal", move |request| {
            let uri = request.uri().to_string();
            let journal = match parameter(&uri, "cluster") {
                Some(name) => member(&monitor, &name).and_then(|member| member.journal),
                None => Some(monitor.cluster().journal().clone()),
            };
            let Some(journal) = journal else {
                return ready(text(StatusCode::NOT_FOUND, NO_SUCH_MEMBER));
            };
            let entries = match parameter(&uri, "name") {
                Some(name) => journal.entries_about(&Key::new(
                    parameter(&uri, "namespace").unwrap_or_default(),
                    name,
                )),
                None => journal.entries(),
            };
            ready(json(StatusCode::OK, &serde_json::json!(entries)))
        })
    }
}

fn exposition(metrics: String) -> Response {
    let media_type = "text/plain; version=0.0.4; charset=utf-8";
    respond(StatusCode::OK, media_type, metrics)
}

fn member(monitor: &Monitor, name: &str) -> Option<Member> {
    let mut members = monitor.members().into_iter();
    members.find(|member| member.name == name)
}

fn answer_probe(probe: &str, request: &Request, monitor: &Monitor) -> Response {
    if probe != "readyz" {
        return report(probe, request, monitor.health());
    }
    let Some(name) = request.uri().path().strip_prefix("/readyz/clusters/") else {
        return report(probe, request, monitor.readiness());
    };
    match member(monitor, name).map(|member| member.state) {
        Some(MemberState::Ready) => text(StatusCode::OK, "ok"),
        Some(MemberState::NotReady(reason)) => {
            tracing::info!(cluster = name, reason, "/readyz fails for a cluster");
            text(
                StatusCode::INTERNAL_SERVER_ERROR,
                "not ready: reason withheld\n",
            )
        }
        _ => text(StatusCode::NOT_FOUND, NO_SUCH_MEMBER),
    }
}

fn report(probe: &str, request: &Request, mut checks: Vec<Checked>) -> Response {
    checks.insert(
        0,
        Checked {
            name: "ping".into(),
            failure: None,
        },
    );
    let query: Vec<_> =
        form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes()).collect();
    checks.retain(|check| {
        !query
            .iter()
            .any(|(key, value)| key == "exclude" && *value == check.name)
    });
    if let Some(name) = request
        .uri()
        .path()
        .splitn(3, '/')
        .nth(2)
        .filter(|name| !name.is_empty())
    {
        checks.retain(|check| check.name == name);
        if checks.is_empty() {
            return text(StatusCode::NOT_FOUND, "404 page not found\n");
        }
    }
    for Checked { name, failure } in &checks {
        slis::checked(probe, name, failure.is_none());
    }
    let line = |Checked { name, failure }: &Checked| match failure {
        Some(reason) => {
            tracing::info!(check = name, reason, "/{probe} fails");
            format!("[-]{name} failed: reason withheld\n")
        }
        None => format!("[+]{name} ok\n"),
    };
    let lines: String = checks.iter().map(line).collect();
    if checks.iter().any(|check| check.failure.is_some()) {
        let body = format!("{lines}{probe} check failed\n");
        text(StatusCode::INTERNAL_SERVER_ERROR, body)
    } else if query.iter().any(|(key, _)| key == "verbose") {
        text(StatusCode::OK, format!("{lines}{probe} check passed\n"))
    } else {
        text(StatusCode::OK, "ok")
    }
}
