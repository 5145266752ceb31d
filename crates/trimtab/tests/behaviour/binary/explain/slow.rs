//! Objects that are merely slow. Most count as stuck once their time is up.

use super::{
    parts::*,
    situations::{Situation, slow, timed},
};
use crate::support::*;

pub const SITUATIONS: &[Situation] = &[
    timed("starting", "Deployment/web", "starting Pod/web-").by(|t| {
        t.create(running(web(), "pending"));
    }),
    timed("warming-up", "Deployment/web", "not-ready Pod/web-").by(|t| {
        ready(t, web());
        t.set_image("deploy/web", "unready");
    }),
    timed("ordered-start", "StatefulSet/db", "not-ready Pod/db-0").by(|t| {
        t.create(running(stateful_set("db", 3), "unready"));
    }),
    timed("daemons-updating", "DaemonSet/agent", "starting Pod/agent-").by(|t| {
        t.create(daemon_set("agent"));
        t.wait_status("ds/agent", json!({"numberAvailable": 3}));
        t.set_image("ds/agent", "pending");
    }),
    slow("first-crash", "Deployment/web", "crash-loop Pod/web-").by(|t| {
        t.create(running(web(), "crash-once"));
    }),
    slow(
        "min-ready",
        "Deployment/web",
        "min-ready-seconds ReplicaSet/web-",
    )
    .by(|t| {
        t.create(with_spec(web(), json!({"minReadySeconds": 500})));
    }),
    slow("recreating", "Deployment/web", "terminating Pod/web-").by(|t| {
        t.script_shutdown(|_| Shutdown::Hold);
        let patient = with_pod(web(), json!({"terminationGracePeriodSeconds": 3600}));
        ready(
            t,
            with_spec(patient, json!({"strategy": {"type": "Recreate"}})),
        );
        t.set_image("deploy/web", "app:2");
    }),
    timed("gated", "Pod/web", "scheduling-gated Pod/web").by(|t| {
        let gates = json!({"schedulingGates": [{"name": "example.com/queue"}]});
        t.create(with_pod(pod("web", "web"), gates));
    }),
    timed("other-scheduler", "Pod/web", "awaits-scheduler Pod/web").by(|t| {
        t.create(with_pod(
            pod("web", "web"),
            json!({"schedulerName": "other"}),
        ));
    }),
    timed("no-network", "Pod/web", "sandbox-failed Pod/web").by(|t| {
        let pod = waiting(t, "ContainerCreating", "");
        warn(t, &pod, "FailedCreatePodSandBox", "no addresses left", 0);
    }),
    timed("balancer", "Service/web", "no-address Service/web").by(|t| {
        ready(t, web());
        t.create(with_spec(service("web"), json!({"type": "LoadBalancer"})));
    }),
    timed(
        "provisioning",
        "Deployment/web",
        "awaits-provisioner PersistentVolumeClaim/data",
    )
    .by(|t| {
        t.create(class(t));
        t.create(claim(t));
        t.create(using_claim(web()));
    }),
    timed(
        "growing",
        "PersistentVolumeClaim/data",
        "resizing PersistentVolumeClaim/data",
    )
    .by(|t| {
        t.create(class(t).with(json!({"allowVolumeExpansion": true})));
        bind(t, volume(t));
        t.enlarge_claim("pvc/data");
    }),
    timed(
        "attaching",
        "Pod/web",
        "awaits-attacher VolumeAttachment/csi-",
    )
    .by(|t| {
        attaching(t);
    }),
    timed("finalizing", "ConfigMap/held", "finalizer ConfigMap/held").by(|t| {
        t.create(held(object("v1", "ConfigMap", "held")));
        t.delete("configmap/held");
    }),
    timed("emptying", "Namespace/emptying", "finalizer Secret/held").by(|t| {
        t.create(held(object("v1", "Secret", "held")));
        t.delete("namespace/emptying");
    }),
    timed(
        "unapproved",
        "CertificateSigningRequest/unapproved",
        "awaits-approval CertificateSigningRequest/",
    )
    .by(|t| {
        certificate_request(t, "example.com/signer", None);
    }),
    timed(
        "unsigned",
        "CertificateSigningRequest/unsigned",
        "awaits-signer CertificateSigningRequest/",
    )
    .by(|t| {
        certificate_request(t, "example.com/signer", Some("Approved"));
    }),
    timed("widget-creating", "Widget/web", "condition Widget/web").by(|t| {
        t.create(widget(condition("Ready", "False", "Creating")));
    }),
    timed("widget-edited", "Widget/web", "awaits-operator Widget/web").by(|t| {
        t.create(widget(json!({"observedGeneration": 1})));
        t.patch("widget/web", json!({"spec": {"size": 2}}));
    }),
];
