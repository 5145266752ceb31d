//! The three metrics APIs, served on loopback behind the API server's aggregator.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use trimtab_runtime::manager::{Runnable, Stop};
use trimtab_runtime::serve::{self, Certificate, Request, Response, Server, StatusCode};

use crate::support::*;

struct Api {
    group: &'static str,
    version: &'static str,
    kind: &'static str,
}

const APIS: [Api; 3] = [
    Api {
        group: "metrics.k8s.io",
        version: "v1beta1",
        kind: "PodMetricsList",
    },
    Api {
        group: "custom.metrics.k8s.io",
        version: "v1beta2",
        kind: "MetricValueList",
    },
    Api {
        group: "external.metrics.k8s.io",
        version: "v1beta1",
        kind: "ExternalMetricValueList",
    },
];

/// The items to answer with, by the path from the namespace on and the sorted query.
#[derive(Clone, Default)]
pub struct MetricsApi(Arc<Mutex<HashMap<String, Vec<Value>>>>);

impl MetricsApi {
    /// It needs a cluster of the test's own.
    pub fn start(t: &Test) -> Self {
        let (chain, key) = t.plane().serving_certificate(&[]).expect("a certificate");
        let server = Server::bind("127.0.0.1:0")
            .and_then(|server| server.tls(Certificate::from_files(chain, key)?));
        let api = Self::default();
        let server = server.expect("the server listens");
        let port = server.address().port();
        let answers = api.clone();
        let server = server.route("/", move |request| {
            std::future::ready(answers.answer(&request))
        });
        runtime().spawn(async move { server.run(Stop::default()).await.is_ok() });

        let loopback = json!({"spec": {"type": "ExternalName", "externalName": "localhost"}});
        t.in_namespace("default")
            .create(object("v1", "Service", "metrics").with(loopback));
        let registered = APIS.map(|Api { group, version, .. }| {
            t.create(
                object(
                    "apiregistration.k8s.io/v1",
                    "APIService",
                    &format!("{version}.{group}"),
                )
                .with(json!({"spec": {
                    "group": group,
                    "version": version,
                    "groupPriorityMinimum": 100,
                    "versionPriority": 100,
                    "service": {"namespace": "default", "name": "metrics", "port": port},
                    "insecureSkipTLSVerify": true,
                }})),
            )
        });
        for service in &registered {
            t.wait_condition(&service.target(), "Available", "True", "Passed");
        }
        api
    }

    fn answer(&self, request: &Request) -> Response {
        let path: String = form_urlencoded::parse(request.uri().path().as_bytes())
            .map(|(text, _)| text)
            .collect();
        let api = APIS.iter().find_map(|api| {
            Some((
                api,
                path.strip_prefix(&format!("/apis/{}/{}", api.group, api.version))?,
            ))
        });
        let Some((
            Api {
                group,
                version,
                kind,
            },
            rest,
        )) = api
        else {
            return serve::text(StatusCode::NOT_FOUND, "");
        };
        let api_version = format!("{group}/{version}");
        let Some(rest) = rest.strip_prefix("/namespaces/") else {
            let resources =
                [json!({"name": "pods", "kind": "Metric", "namespaced": true, "verbs": ["get"]})];
            let list = json!({
                "apiVersion": "v1",
                "kind": "APIResourceList",
                "groupVersion": api_version,
                "resources": resources,
            });
            return serve::json(StatusCode::OK, &list);
        };
        let query = form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
        let query = query
            .filter(|(name, _)| name.ends_with("Selector"))
            .map(|(name, value)| format!(" {name}={value}"));
        let wanted = format!(
            "{rest}{}",
            String::from_iter(query.collect::<std::collections::BTreeSet<_>>())
        );
        match self.0.lock().expect("no panic").get(&wanted) {
            Some(items) => serve::json(
                StatusCode::OK,
                &json!({"apiVersion": api_version, "kind": kind, "metadata": {}, "items": items}),
            ),
            None => serve::text(StatusCode::NOT_FOUND, "no such metric"),
        }
    }

    /// `request` is such as `pods labelSelector=app=web`.
    pub fn set(&self, t: &Test, request: &str, items: Vec<Value>) {
        self.0
            .lock()
            .expect("no panic")
            .insert(format!("{}/{request}", t.namespace), items);
    }

    /// What the containers of these pods of `app=web` use. The samples are later than any pod's
    /// start.
    pub fn set_usage(&self, t: &Test, pods: &[Value], containers: &Value) {
        let usage = |pod: &Value| {
            json!({
                "metadata": {"name": pod.name()},
                "timestamp": "2100-01-01T00:00:00Z",
                "window": "15s",
                "containers": containers,
            })
        };
        self.set(
            t,
            "pods labelSelector=app=web",
            pods.iter().map(usage).collect(),
        );
    }
}

/// An item of the custom or the external API.
pub fn reading(object: &str, value: &str) -> Value {
    json!({
        "describedObject": {"name": object},
        "metric": {"name": "any"},
        "metricName": "any",
        "value": value,
    })
}
