//! Services, their endpoints, and Ingresses.

use serde::Deserialize;
use serde_json::Value;
use trimtab_api::{Map, Selector};

use super::{BRIEF, Gap, Judge, Judged, LONG, assessment::Assessment, missing, refusals::held_up};
use crate::{
    diagnosis::{
        code::Code,
        facts::Term,
        finding::{Cause, Verdict},
        kinds,
        object::Object,
    },
    json::{items, text},
    text::{excerpt, shell_word},
};

const SERVICE_NAME: &str = "kubernetes.io/service-name";

pub fn service(judge: &Judge<'_>, service: &Object) -> Judged {
    if service.text("/spec/type") == "ExternalName" {
        return Ok(Assessment::fine("it is only a name in DNS"));
    }
    if (service.namespace(), service.name()) == ("default", "kubernetes") {
        return Ok(Assessment::fine("it is the API server, which answers"));
    }
    let labels = Map::deserialize(service.field("/spec/selector")).unwrap_or_default();
    let mut assessment = if labels.is_empty() {
        without_selector(judge, service)?
    } else {
        with_selector(judge, service, &labels)?
    };
    if let Some(cause) = no_address(judge, service) {
        assessment.causes.push(cause);
        assessment.is_routine = false;
    }
    Ok(assessment)
}

/// Its slices, and whether they have a ready endpoint.
fn slices<'a>(judge: &Judge<'a>, service: &Object) -> Result<(Vec<&'a Object>, bool), Gap> {
    let meta = &service.meta;
    let term = Term::Label(
        meta.namespace().clone(),
        SERVICE_NAME.into(),
        meta.name().clone(),
    );
    let slices = judge.find(kinds::SLICE, service.namespace(), &term)?;
    let mut endpoints = slices.iter().flat_map(|slice| slice.items("/endpoints"));
    let has_ready = endpoints.any(|endpoint| endpoint["conditions"]["ready"] != false);
    Ok((slices, has_ready))
}

fn without_selector(judge: &Judge<'_>, service: &Object) -> Judged {
    let (_, has_ready) = slices(judge, service)?;
    if has_ready {
        return Ok(Assessment::fine("it has ready endpoints"));
    }
    let cause = service.cause(Code::NoEndpoints, "has no selector, and no ready endpoints");
    let cause = cause.next("give it a selector, or check whatever writes its EndpointSlices");
    // Many such Services are mere placeholders.
    Ok(Assessment::from(judge.wait(cause, service.edited(), BRIEF)).routine_if(true))
}

fn with_selector(judge: &Judge<'_>, service: &Object, labels: &Map) -> Judged {
    let slices = slices(judge, service);
    let selector = Selector::from(labels.clone());
    let mut pods = judge.selected_pods(service.namespace(), &selector)?;
    pods.retain(|pod| pod.is_active());
    if pods.is_empty() {
        return no_pods(judge, service, labels);
    }
    let ready = pods.iter().filter(|pod| pod.is_ready()).count();
    let summary = format!("{ready} of its {} pods are ready", pods.len());
    if let Some(port) = unknown_port(service, &pods) {
        let what = format!(
            "sends traffic to the port {}, which its pods lack",
            excerpt(port)
        );
        let cause = service.cause(Code::PortNotFound, what).kubectl("edit");
        let cause = cause.next("correct targetPort, or name that port in the pods");
        return Ok(Assessment::new(
            summary,
            [judge.fault(cause, service.edited())],
        ));
    }
    let (slices, has_ready) = slices?;
    if has_ready && (ready > 0 || service.field("/spec/publishNotReadyAddresses") == true) {
        return Ok(Assessment::fine(summary));
    }
    let mut causes = Vec::new();
    if ready == 0 {
        causes = judge.causes_of(pods.iter().copied());
    }
    if causes.is_empty() {
        pods.extend(slices);
        causes.push(held_up(judge, service, &pods, "publish its endpoints"));
    }
    Ok(Assessment::new(summary, causes))
}

/// A target port's name, if the pods have none of the Service's ports.
fn unknown_port<'s>(service: &'s Object, pods: &[&Object]) -> Option<&'s str> {
    let is_known = |name: &str| {
        let containers = pods
            .iter()
            .filter_map(|it| it.pod())
            .flat_map(|it| it.containers());
        containers
            .flat_map(|it| &it.ports)
            .any(|port| port.name == name)
    };
    let unknown = |port: &'s Value| port["targetPort"].as_str().filter(|name| !is_known(name));
    let ports = service.items("/spec/ports").iter();
    let names: Option<Vec<_>> = ports.map(unknown).collect();
    names?.first().copied()
}

fn no_pods(judge: &Judge<'_>, service: &Object, labels: &Map) -> Judged {
    // Each list is asked for before any gap is passed on, so that all are read at once.
    let lists = kinds::WORKLOADS.map(|kind| judge.list(kind, service.namespace()));
    let mut workloads = Vec::new();
    for list in lists {
        workloads.extend(list?);
    }
    workloads.retain(|it| {
        it.template_labels()
            .is_some_and(|it| it.contains_all(labels))
    });
    // A Deployment speaks for its ReplicaSets.
    workloads.retain(|it| it.kind != kinds::REPLICA_SET || it.meta.controller().is_none());
    if let Some(workload) = workloads.first() {
        let summary = format!("it has no pods, as {} runs none", workload.reference);
        return Ok(Assessment::new(summary, judge.causes_of(workloads)));
    }
    let selector = Selector::from(labels.clone());
    let what = format!(
        "selects {}, and no running pod has that",
        excerpt(&selector.to_string())
    );
    let namespace = shell_word(service.namespace());
    let cause = service
        .cause(Code::NoPodsSelected, what)
        .next("compare its selector with the pods' labels")
        .command(format!("kubectl get pods --show-labels -n {namespace}"));
    let assessment = Assessment::from(judge.fault(cause, service.edited()));
    Ok(assessment.routine_if(may_be_empty(judge, service)))
}

/// Whether healthy clusters have such a Service without pods.
fn may_be_empty(judge: &Judge<'_>, service: &Object) -> bool {
    let Some(owner) = service.meta.controller() else {
        // Monitoring makes these for the control plane, whose pods a managed cluster hides.
        return service.namespace() == "kube-system" && service.text("/spec/clusterIP") == "None";
    };
    // An operator makes one for each role, such as that of a standby which was not asked for.
    let owner = Term::Owner(owner.uid.clone());
    let siblings = judge.find(kinds::SERVICE, service.namespace(), &owner);
    let serves = |sibling: &Object| slices(judge, sibling).is_ok_and(|(_, has_ready)| has_ready);
    siblings.unwrap_or_default().into_iter().any(serves)
}

fn has_address(object: &Object) -> bool {
    !object.items("/status/loadBalancer/ingress").is_empty()
}

fn no_address(judge: &Judge<'_>, service: &Object) -> Option<Cause> {
    if service.text("/spec/type") != "LoadBalancer" || has_address(service) {
        return None;
    }
    let cause = service.cause(Code::NoAddress, "is a LoadBalancer without an address");
    let cause = cause.kubectl("describe");
    let warnings = judge.warnings(service).unwrap_or_default();
    let failure = warnings.iter().find(|it| !it.reason.contains("Endpoint"));
    Some(
        if let Some(failure) = failure.filter(|it| it.goes_on(judge.now, LONG)) {
            let cause = cause
                .detail(failure.message)
                .next("correct what the message names");
            judge.wait(cause, failure.first, BRIEF)
        } else if service.meta.finalizers().is_empty() {
            // A cloud's controller adds a finalizer first, and the others answer at once.
            let cause = cause.detail("No load balancer controller has taken it up.");
            let cause = cause.next("install such a controller, or use the type NodePort");
            judge.wait(cause, service.edited(), BRIEF)
        } else {
            let cause = cause.next("read the log of the cloud's controller");
            judge.wait(cause, service.edited(), LONG)
        },
    )
}

/// An EndpointSlice or an Endpoints object fares as its Service does.
pub fn endpoints(judge: &Judge<'_>, object: &Object) -> Judged {
    let name = match object.kind.as_str() {
        kinds::SLICE => object.label(SERVICE_NAME).unwrap_or_default(),
        _ => object.name(),
    };
    Ok(match judge.get(kinds::SERVICE, object.namespace(), name)? {
        Some(service) => {
            let mut causes = judge.causes_of([service]);
            causes.retain(|cause| cause.code != Code::NoAddress);
            Assessment::new(format!("it belongs to the Service {name}"), causes).routine_if(true)
        }
        None => Assessment::fine("it belongs to no Service"),
    })
}

pub fn ingress(judge: &Judge<'_>, ingress: &Object) -> Judged {
    let rules = ingress.items("/spec/rules").iter();
    let paths = rules.flat_map(|rule| items(rule, "/http/paths"));
    let backends = paths.map(|path| &path["backend"]);
    let mut causes = Vec::new();
    for backend in backends.chain([ingress.field("/spec/defaultBackend")]) {
        let name = text(backend, "/service/name");
        // The AWS controller's name for an action that is no Service.
        if name.is_empty() || text(backend, "/service/port/name") == "use-annotation" {
            continue;
        }
        match judge.get(kinds::SERVICE, ingress.namespace(), name)? {
            Some(service) => causes.extend(judge.causes_of([service])),
            None => {
                let cause = missing(
                    Code::ServiceMissing,
                    kinds::SERVICE,
                    ingress.namespace(),
                    name,
                );
                let cause = cause.next("create it, or correct the Ingress's backend");
                causes.push(judge.fault(cause, ingress.edited()));
            }
        }
    }
    if has_address(ingress) {
        return Ok(Assessment::new("it has an address", causes));
    }
    if causes.is_empty() {
        let what = "has no address, but not every ingress controller reports one";
        let cause = ingress
            .cause(Code::NoEvidence, what)
            .verdict(Verdict::Unknown)
            .since(ingress.meta.created());
        causes.push(
            cause
                .next("check its class, and that controller's log")
                .kubectl("describe"),
        );
    }
    Ok(Assessment::new("", causes))
}
