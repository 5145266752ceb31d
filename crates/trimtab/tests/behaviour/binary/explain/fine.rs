//! Objects that a survey must leave alone, though many look odd.

use super::{
    parts::*,
    situations::{Situation, fine},
};
use crate::support::*;

pub const SITUATIONS: &[Situation] = &[
    fine("ready", "Deployment/web").by(|t| {
        t.create(web());
    }),
    fine("rolled-out", "Deployment/web").by(|t| {
        ready(t, web());
        t.set_image("deploy/web", "app:2");
    }),
    fine("mended", "Deployment/web").by(|t| {
        t.create(running(web(), "crash"));
        t.wait_count("pods", 2);
        t.set_image("deploy/web", "app:2");
    }),
    fine("no-replicas", "Deployment/web").by(|t| {
        t.create(deployment("web", 0));
    }),
    fine("paused-at-rest", "Deployment/web").by(|t| {
        ready(t, web());
        t.patch("deploy/web", json!({"spec": {"paused": true}}));
    }),
    fine("quota-raised", "Deployment/web").by(|t| {
        quota(t, json!({"pods": "1"}));
        t.create(web());
        t.wait_condition("deploy/web", "ReplicaFailure", "True", "FailedCreate");
        t.patch("quota/team", json!({"spec": {"hard": {"pods": "9"}}}));
    }),
    fine("evicted-and-replaced", "ReplicaSet/web").by(|t| {
        ready(t, replica_set("web", 2));
        let status = json!({"status": {"phase": "Failed", "reason": "Evicted"}});
        t.patch(&format!("pod/{}/status", t.list("pods")[0].name()), status);
    }),
    fine("ordered-set", "StatefulSet/db").by(|t| {
        t.create(stateful_set("db", 2));
    }),
    fine("partitioned", "StatefulSet/db").by(|t| {
        let strategy = json!({"updateStrategy": {"rollingUpdate": {"partition": 1}}});
        ready(t, with_spec(stateful_set("db", 2), strategy));
        t.set_image("sts/db", "app:2");
    }),
    fine("updated-on-delete", "StatefulSet/db").by(|t| {
        let strategy = json!({"updateStrategy": {"type": "OnDelete"}});
        ready(t, with_spec(stateful_set("db", 2), strategy));
        t.set_image("sts/db", "app:2");
    }),
    fine("ordinals-from-five", "StatefulSet/db").by(|t| {
        let ordinals = json!({"ordinals": {"start": 5}});
        t.create(with_spec(stateful_set("db", 2), ordinals));
    }),
    fine("daemons", "DaemonSet/agent").by(|t| {
        t.create(daemon_set("agent"));
    }),
    fine("daemons-for-no-node", "DaemonSet/agent").by(|t| {
        let windows = json!({"nodeSelector": {"kubernetes.io/os": "windows"}});
        t.create(with_pod(daemon_set("agent"), windows));
    }),
    fine("job-done", "Job/once").by(|t| {
        t.create(running(job("once"), "succeed"));
    }),
    fine("job-running", "Job/once").by(|t| {
        t.create(running(job("once"), "unready"));
    }),
    fine("job-suspended", "Job/once").by(|t| {
        t.create(with_spec(job("once"), json!({"suspend": true})));
    }),
    fine("yearly", "CronJob/nightly").by(|t| {
        t.create(cron_job("nightly", "0 0 29 2 *"));
    }),
    fine("cron-suspended", "CronJob/nightly").by(|t| {
        let cron_job = cron_job("nightly", "@every 1s");
        t.create(with_spec(cron_job, json!({"suspend": true})));
    }),
    fine("cron-overlapping", "CronJob/nightly").by(|t| {
        let cron_job = cron_job("nightly", "@every 2s");
        t.create(with_spec(cron_job, json!({"concurrencyPolicy": "Forbid"})));
        t.wait_ready_pods(1);
    }),
    fine("pod-done", "Pod/web").by(|t| {
        let pod = running(pod("web", "web"), "succeed");
        t.create(with_pod(pod, json!({"restartPolicy": "Never"})));
    }),
    fine("pod-recovered", "Pod/web").by(|t| {
        let pod = t.create(pod("web", "web"));
        warn(t, &pod, "FailedMount", "secret \"tls\" not found", 0);
    }),
    fine("autoscaler-off", "HorizontalPodAutoscaler/web").by(|t| {
        t.create(deployment("web", 0));
        t.create(autoscaler());
    }),
    fine("budget-with-room", "PodDisruptionBudget/web").by(|t| {
        t.create(web());
        t.create(budget("web", 1));
    }),
    fine("budget-without-drain", "PodDisruptionBudget/web").by(|t| {
        t.create(web());
        t.create(budget("web", 2));
    }),
    fine("budget-without-pods", "PodDisruptionBudget/web").by(|t| {
        t.create(budget("web", 1));
    }),
    fine("cordoned", "Node/cordoned").by(|t| {
        ready(t, with_pod(web(), own_node(t)));
        t.create(budget("web", 1));
        t.wait_status("pdb/web", json!({"disruptionsAllowed": 1}));
        cordon(t);
    }),
    fine("quota-just-full", "ResourceQuota/team").by(|t| {
        quota(t, json!({"pods": "2"}));
        t.create(web());
    }),
    fine("service", "Service/web").by(|t| {
        t.create(web());
        t.create(service("web"));
    }),
    fine("service-scaled-to-zero", "Service/web").by(|t| {
        t.create(deployment("web", 0));
        t.create(service("web"));
    }),
    fine("external-name", "Service/web").by(|t| {
        let alias = json!({"type": "ExternalName", "externalName": "db.invalid"});
        t.create(with_spec(object("v1", "Service", "web"), alias));
    }),
    fine("balancer-with-address", "Service/web").by(|t| {
        t.create(web());
        t.create(with_spec(service("web"), json!({"type": "LoadBalancer"})));
        let address = json!({"loadBalancer": {"ingress": [{"hostname": "lb.invalid"}]}});
        t.patch("service/web/status", json!({"status": address}));
    }),
    fine("claim-bound", "PersistentVolumeClaim/data").by(|t| {
        bind(t, volume(t));
    }),
    fine("claim-without-consumer", "PersistentVolumeClaim/data").by(|t| {
        t.create(class(t).with(json!({"volumeBindingMode": "WaitForFirstConsumer"})));
        t.create(claim(t));
    }),
    fine("retained", "PersistentVolume/retained").by(|t| {
        bind(t, volume(t));
        t.delete("pvc/data");
        t.wait_status("pv/retained", json!({"phase": "Released"}));
    }),
    fine("devices-unused", "ResourceClaim/gpu").by(|t| {
        t.create(with_spec(
            object("resource.k8s.io/v1", "DeviceClass", "gpu"),
            json!({}),
        ));
        t.create(device_claim("gpu"));
    }),
    fine("signed", "CertificateSigningRequest/signed").by(|t| {
        certificate_request(t, "kubernetes.io/kube-apiserver-client", Some("Approved"));
    }),
    fine("denied", "CertificateSigningRequest/denied").by(|t| {
        certificate_request(t, "example.com/signer", Some("Denied"));
    }),
    fine("widget-ready", "Widget/web").by(|t| {
        t.create(widget(condition("Ready", "True", "Done")));
    }),
    fine("widget-recovered", "Widget/web").by(|t| {
        let widget = t.create(widget(condition("Ready", "True", "Done")));
        warn(t, &widget, "ReconcileFailed", "no database", 20);
    }),
    fine("widget-with-children", "Widget/web").by(|t| {
        let widget = t.create(widget(json!(null)));
        t.create(owned_by(web(), &widget));
    }),
];
