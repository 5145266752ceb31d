//! Objects of the other kinds that are stuck.

use super::{
    parts::*,
    situations::{Situation, beyond_view, stuck},
};
use crate::support::*;

pub const SITUATIONS: &[Situation] = &[
    beyond_view(
        "disk-full",
        "Node/disk-full",
        "node-pressure Node/disk-full",
    )
    .by(|t| {
        own_node(t);
        let status = json!({"status": condition("DiskPressure", "True", "Full")});
        t.patch_strategic("node/disk-full/status", status);
    }),
    beyond_view(
        "draining",
        "Node/draining",
        "budget-blocks-drain PodDisruptionBudget/web",
    )
    .by(|t| {
        ready(t, with_pod(web(), own_node(t)));
        t.create(budget("web", 2));
        cordon(t);
    }),
    beyond_view(
        "blocking",
        "PodDisruptionBudget/web",
        "budget-blocks-drain PodDisruptionBudget/web",
    )
    .by(|t| {
        ready(t, with_pod(web(), own_node(t)));
        t.create(budget("web", 2));
        cordon(t);
    }),
    beyond_view(
        "two-budgets",
        "Node/two-budgets",
        "budgets-overlap PodDisruptionBudget/",
    )
    .by(|t| {
        ready(t, with_pod(web(), own_node(t)));
        t.create(budget("a", 1));
        t.create(budget("b", 1));
        cordon(t);
    }),
    stuck(
        "refusing",
        "ResourceQuota/team",
        "quota-exceeded ResourceQuota/team",
    )
    .by(|t| {
        quota(t, json!({"pods": "1"}));
        t.create(stateful_set("db", 2));
    }),
    stuck(
        "no-target",
        "HorizontalPodAutoscaler/web",
        "target-missing Deployment/web",
    )
    .by(|t| {
        t.create(autoscaler());
    }),
    stuck(
        "no-metrics",
        "HorizontalPodAutoscaler/web",
        "metrics-unavailable APIService/v1beta1.metrics",
    )
    .by(|t| {
        ready(t, requesting(web(), "1"));
        t.create(autoscaler());
    }),
    stuck(
        "wrong-selector",
        "Service/web",
        "no-pods-selected Service/web",
    )
    .by(|t| {
        t.create(deployment("website", 1));
        t.create(service("web"));
    }),
    stuck("wrong-port", "Service/web", "port-not-found Service/web").by(|t| {
        t.create(web());
        let ports = json!({"ports": [{"port": 80, "targetPort": "http"}]});
        t.create(with_spec(service("web"), ports));
    }),
    stuck("backends-crash", "Service/web", "crash-loop Pod/web-").by(|t| {
        t.create(running(web(), "crash"));
        t.create(service("web"));
    }),
    stuck("balancer-refused", "Service/web", "no-address Service/web").by(|t| {
        ready(t, web());
        let service = t.create(with_spec(service("web"), json!({"type": "LoadBalancer"})));
        warn(t, &service, "SyncLoadBalancerFailed", "no subnet", 0);
    }),
    stuck("no-backend", "Ingress/web", "service-missing Service/web").by(|t| {
        t.create(ingress());
    }),
    beyond_view(
        "range",
        "ServiceCIDR/range",
        "addresses-in-use ServiceCIDR/range",
    )
    .by(|t| {
        let range = object("networking.k8s.io/v1", "ServiceCIDR", "range");
        t.create(with_spec(range, json!({"cidrs": ["10.201.0.0/24"]})));
        t.wait_status("servicecidr/range", condition("Ready", "True", ""));
        let pinned = with_spec(service("web"), json!({"clusterIP": "10.201.0.3"}));
        t.wait_until("it is in use", || t.try_create(pinned.clone()).is_ok());
        t.delete("servicecidr/range");
    }),
    stuck(
        "no-claim",
        "Deployment/web",
        "claim-missing PersistentVolumeClaim/data",
    )
    .by(|t| {
        t.create(using_claim(web()));
    }),
    stuck(
        "no-class",
        "StatefulSet/db",
        "storage-class-missing StorageClass/no-class",
    )
    .by(|t| {
        let claims = json!({"volumeClaimTemplates": [claim(t)]});
        t.create(with_spec(stateful_set("db", 2), claims));
    }),
    stuck(
        "classless",
        "PersistentVolumeClaim/data",
        "no-volume PersistentVolumeClaim/data",
    )
    .by(|t| {
        t.create(with_spec(claim(t), json!({"storageClassName": ""})));
    }),
    beyond_view(
        "no-volume",
        "PersistentVolumeClaim/data",
        "volume-missing PersistentVolume/gone",
    )
    .by(|t| {
        t.create(with_spec(claim(t), json!({"volumeName": "gone"})));
    }),
    beyond_view(
        "taken",
        "PersistentVolumeClaim/data",
        "volume-taken PersistentVolume/taken",
    )
    .by(|t| {
        let other = json!({"claimRef": {"namespace": "taken", "name": "other"}});
        t.create(with_spec(volume(t), other));
        t.create(with_spec(claim(t), json!({"volumeName": "taken"})));
    }),
    stuck(
        "no-disks",
        "PersistentVolumeClaim/data",
        "provisioning-failed PersistentVolumeClaim/data",
    )
    .by(|t| {
        t.create(class(t));
        let claim = t.create(claim(t));
        warn(t, &claim, "ProvisioningFailed", "no capacity", 0);
    }),
    stuck(
        "claim-in-use",
        "PersistentVolumeClaim/data",
        "in-use Pod/web",
    )
    .by(|t| {
        bind(t, volume(t));
        t.create(using_claim(pod("web", "web")));
        t.wait_ready_pods(1);
        t.delete("pvc/data");
    }),
    beyond_view(
        "in-use",
        "PersistentVolume/in-use",
        "in-use PersistentVolumeClaim/data",
    )
    .by(|t| {
        bind(t, volume(t));
        t.delete("pv/in-use");
    }),
    beyond_view(
        "no-deleter",
        "PersistentVolume/no-deleter",
        "reclaim-failed PersistentVolume/",
    )
    .by(|t| {
        let policy = json!({"persistentVolumeReclaimPolicy": "Delete"});
        bind(t, with_spec(volume(t), policy));
        t.delete("pvc/data");
    }),
    beyond_view(
        "cannot-attach",
        "Pod/web",
        "attach-failed VolumeAttachment/csi-",
    )
    .by(|t| {
        let error = json!({"message": "the disk is in another zone", "time": ago(60)});
        let status = json!({"status": {"attachError": error}});
        t.patch(&format!("{}/status", attaching(t)), status);
    }),
    beyond_view(
        "no-driver",
        "Pod/web",
        "device-class-missing DeviceClass/none",
    )
    .by(|t| {
        t.create(device_claim("none"));
        let claims = json!({"resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}]});
        t.create(with_pod(pod("web", "web"), claims));
    }),
    stuck(
        "no-template",
        "Pod/web",
        "claim-missing ResourceClaimTemplate/gpu",
    )
    .by(|t| {
        let claim = json!({"name": "gpu", "resourceClaimTemplateName": "gpu"});
        t.create(with_pod(
            pod("web", "web"),
            json!({"resourceClaims": [claim]}),
        ));
    }),
    beyond_view("widget-failed", "Widget/web", "condition Widget/web").by(|t| {
        t.create(widget(condition("Ready", "False", "ReconcileError")));
    }),
    beyond_view("widget-warned", "Widget/web", "warnings Widget/web").by(|t| {
        let widget = t.create(widget(json!(null)));
        warn(t, &widget, "ReconcileFailed", "no database", 0);
    }),
    beyond_view("widget-child", "Widget/web", "crash-loop Pod/web-").by(|t| {
        let widget = t.create(widget(condition("Ready", "True", "Done")));
        t.create(owned_by(running(web(), "crash"), &widget));
    }),
    beyond_view(
        "api-down",
        "Namespace/api-down",
        "api-unavailable APIService/v1.down",
    )
    .by(|t| {
        let api = object(
            "apiregistration.k8s.io/v1",
            "APIService",
            "v1.down.example.com",
        );
        t.create(api.with(json!({"spec": {
            "group": "down.example.com", "version": "v1",
            "groupPriorityMinimum": 100, "versionPriority": 100,
            "service": {"namespace": "default", "name": "none"},
        }})));
        t.delete("namespace/api-down");
    }),
];
