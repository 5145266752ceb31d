mod endpoints;
mod handover;
mod mirroring;
mod service_cidr;
mod slices;
mod topology;

use crate::support::*;

const TRIGGER_TIME: &str = "endpoints.kubernetes.io/last-change-trigger-time";
const HEADLESS: &str = "service.kubernetes.io/headless";

fn slices_of(service: &str) -> String {
    format!("endpointslices?labelSelector=kubernetes.io/service-name={service}")
}

fn endpoints_in(slices: &[Value]) -> Vec<&Value> {
    slices
        .iter()
        .flat_map(|slice| slice.items("/endpoints"))
        .collect()
}

/// Waits until the Service's slices hold exactly one endpoint for each pattern, and returns the
/// slices.
#[track_caller]
fn wait_slices(t: &Test, service: &str, patterns: Value) -> Vec<Value> {
    t.wait_list(&slices_of(service), &patterns.to_string(), |slices| {
        let endpoints = endpoints_in(slices);
        !slices.is_empty()
            && endpoints.len() == patterns.items("").len()
            && json!(endpoints).has(&patterns)
    })
}

const READY: &str = "ready";
const SERVING: &str = "serving";
const TERMINATING: &str = "terminating";

/// The pattern of a pod's endpoint in which these conditions are true, and the others false.
fn endpoint(pod: &str, conditions: &[&str]) -> Value {
    let all = [READY, SERVING, TERMINATING].map(|name| (name, conditions.contains(&name)));
    json!({"targetRef": {"name": pod}, "conditions": Value::from_iter(all)})
}

/// Waits until the Endpoints have exactly these ready and unready pods, and returns them.
#[track_caller]
fn wait_addresses(t: &Test, service: &str, ready: &[&str], unready: &[&str]) -> Value {
    t.wait(
        &format!("endpoints/{service}"),
        &format!("ready {ready:?}, unready {unready:?}"),
        |endpoints| {
            [("/addresses", ready), ("/notReadyAddresses", unready)]
                .into_iter()
                .all(|(list, expected)| {
                    let addresses = endpoints
                        .items("/subsets")
                        .iter()
                        .flat_map(|subset| subset.items(list));
                    let mut pods: Vec<_> = addresses
                        .map(|address| address.text("/targetRef/name"))
                        .collect();
                    pods.sort_unstable();
                    pods == expected
                })
        },
    )
}

/// Waits until the manager has had two creates of a slice refused, and so has finished a whole try.
#[track_caller]
fn wait_refused_creates(t: &Test) {
    t.until("creates are refused", || {
        let refused = t
            .writes()
            .iter()
            .filter(|write| write.resource == "endpointslices" && write.code == 403)
            .count();
        if refused >= 2 {
            Ok(())
        } else {
            Err(refused.to_string())
        }
    });
}

fn service_with(name: &str, spec: Value) -> Value {
    service(name)
        .with(json!({"spec": {"selector": {"app": "web"}}}))
        .with(json!({"spec": spec}))
}

/// A pod with the label `app: web` and a port named `web`.
fn pod_with_port(name: &str, port: i64, protocol: &str) -> Value {
    let ports = json!([{"name": "web", "containerPort": port, "protocol": protocol}]);
    pod(name, "web")
        .with(json!({"spec": {"containers": [{"name": "app", "image": "app:1", "ports": ports}]}}))
}

fn pod_on(name: &str, node: &str) -> Value {
    pod(name, "web").with(json!({"spec": {"nodeName": node}}))
}
