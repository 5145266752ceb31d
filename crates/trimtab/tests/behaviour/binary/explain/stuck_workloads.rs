//! Pods and workloads that are stuck.

use super::{
    parts::*,
    situations::{Situation, beyond_view, stuck},
};
use crate::support::*;

pub const SITUATIONS: &[Situation] = &[
    stuck("dead", "Deployment/web", "node-not-ready Node/dead").by(|t| {
        // Its pods outlast the test, however slow the machine.
        let tolerations = json!({"tolerations": [
            {"key": "pool", "operator": "Exists"},
            {"key": "node.kubernetes.io/unreachable", "operator": "Exists",
             "effect": "NoExecute", "tolerationSeconds": 3600},
        ]});
        ready(t, with_pod(web(), own_node(t).with(tolerations)));
        t.nodes().silence("dead").expect("it is simulated");
    }),
    stuck("crashing", "Deployment/web", "crash-loop Pod/web-").by(|t| {
        t.create(running(web(), "crash"));
    }),
    stuck("bad-rollout", "Deployment/web", "crash-loop Pod/web-").by(|t| {
        ready(t, web());
        t.set_image("deploy/web", "crash");
    }),
    stuck(
        "daemons-crashing",
        "DaemonSet/agent",
        "crash-loop Pod/agent-",
    )
    .by(|t| {
        t.create(running(daemon_set("agent"), "crash"));
    }),
    stuck("out-of-memory", "Pod/web", "out-of-memory Pod/web").by(|t| {
        let state = json!({"waiting": {"reason": "CrashLoopBackOff"}});
        let last = json!({"terminated": {"exitCode": 137, "reason": "OOMKilled"}});
        let statuses = container(state, last, 3);
        reported(
            t,
            json!({"phase": "Running", "containerStatuses": statuses}),
        );
    }),
    stuck("bad-image", "Pod/web", "image-pull Pod/web").by(|t| {
        waiting(t, "ImagePullBackOff", "Back-off pulling image");
    }),
    stuck(
        "no-config-map",
        "Pod/web",
        "config-missing ConfigMap/settings",
    )
    .by(|t| {
        let message = "configmap \"settings\" not found";
        waiting(t, "CreateContainerConfigError", message);
    }),
    stuck("no-key", "Pod/web", "config-missing Secret/db").by(|t| {
        let message = "couldn't find key password in Secret no-key/db";
        waiting(t, "CreateContainerConfigError", message);
    }),
    stuck("no-secret", "Pod/web", "config-missing Secret/tls").by(|t| {
        let pod = waiting(t, "ContainerCreating", "");
        let message = "MountVolume.SetUp failed for volume \"a\" : secret \"tls\" not found";
        warn(t, &pod, "FailedMount", message, 0);
    }),
    stuck("bad-command", "Pod/web", "container-error Pod/web").by(|t| {
        waiting(t, "CreateContainerError", "no command specified");
    }),
    stuck("pod-failed", "Pod/web", "pod-failed Pod/web").by(|t| {
        let pod = running(pod("web", "web"), "fail");
        t.create(with_pod(pod, json!({"restartPolicy": "Never"})));
    }),
    stuck("evicted", "Pod/web", "evicted Pod/web").by(|t| {
        reported(t, json!({"phase": "Failed", "reason": "Evicted"}));
    }),
    beyond_view(
        "no-such-node",
        "Deployment/web",
        "no-matching-node Pod/web-",
    )
    .by(|t| {
        t.create(with_pod(web(), json!({"nodeSelector": {"disk": "ssd"}})));
    }),
    beyond_view("tainted", "Deployment/web", "untolerated-taint Pod/web-").by(|t| {
        let intolerant = own_node(t).with(json!({"tolerations": null}));
        t.create(with_pod(web(), intolerant));
    }),
    beyond_view(
        "only-node-cordoned",
        "Deployment/web",
        "node-cordoned Node/only-node-cordoned",
    )
    .by(|t| {
        let spec = own_node(t);
        cordon(t);
        t.create(with_pod(web(), spec));
    }),
    stuck(
        "too-large",
        "Deployment/web",
        "insufficient-resources Pod/web-",
    )
    .by(|t| {
        t.create(requesting(web(), "1000"));
    }),
    stuck("port-taken", "Deployment/web", "unschedulable Pod/web-").by(|t| {
        let ports = json!([{"containerPort": 80, "hostPort": 80}]);
        let containers = json!([{"name": "app", "image": "app:1", "ports": ports}]);
        t.create(with_pod(
            deployment("web", 4),
            json!({"containers": containers}),
        ));
    }),
    stuck(
        "over-quota",
        "Deployment/web",
        "quota-exceeded ResourceQuota/team",
    )
    .by(|t| {
        quota(t, json!({"pods": "1"}));
        t.create(web());
    }),
    stuck(
        "job-over-quota",
        "Job/once",
        "quota-exceeded ResourceQuota/team",
    )
    .by(|t| {
        quota(t, json!({"requests.cpu": "1"}));
        t.create(requesting(job("once"), "2"));
    }),
    stuck(
        "no-requests",
        "Deployment/web",
        "requests-missing ResourceQuota/team",
    )
    .by(|t| {
        quota(t, json!({"requests.cpu": "1"}));
        t.create(web());
    }),
    stuck(
        "out-of-range",
        "Deployment/web",
        "limit-range ReplicaSet/web-",
    )
    .by(|t| {
        let limits = json!({"limits": [{"type": "Container", "min": {"cpu": "2"}}]});
        t.create(with_spec(object("v1", "LimitRange", "range"), limits));
        t.create(requesting(web(), "1"));
    }),
    stuck(
        "insecure",
        "DaemonSet/agent",
        "pod-security Namespace/insecure",
    )
    .by(|t| {
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        t.patch(
            "namespace/insecure",
            json!({"metadata": {"labels": labels}}),
        );
        t.wait_until("pods are refused", || {
            let path = t.collection("pods?dryRun=All");
            block_on(t.client().create(&path, &pod("a", "a"))).is_err()
        });
        t.create(daemon_set("agent"));
    }),
    stuck(
        "no-account",
        "Deployment/web",
        "service-account-missing ServiceAccount/app",
    )
    .by(|t| {
        t.create(with_pod(web(), json!({"serviceAccountName": "app"})));
    }),
    stuck(
        "no-priority",
        "ReplicationController/web",
        "class-missing PriorityClass/high",
    )
    .by(|t| {
        let spec = json!({"template": template("web")});
        let controller = with_spec(object("v1", "ReplicationController", "web"), spec);
        t.create(with_pod(controller, json!({"priorityClassName": "high"})));
    }),
    stuck(
        "webhook-down",
        "Deployment/web",
        "webhook-down Webhook/dead-webhook",
    )
    .by(|t| {
        t.set_dead_webhook(Operation::Create, "pods", true);
        t.create(web());
    }),
    stuck(
        "policy",
        "StatefulSet/db",
        "admission-denied ValidatingAdmissionPolicy/refusal",
    )
    .by(|t| {
        t.set_refused(Operation::Create, "pods", true);
        t.create(stateful_set("db", 2));
    }),
    stuck(
        "no-more-sets",
        "Deployment/web",
        "quota-exceeded ResourceQuota/team",
    )
    .by(|t| {
        quota(t, json!({"count/replicasets.apps": "0"}));
        t.create(web());
    }),
    stuck("paused", "Deployment/web", "paused Deployment/web").by(|t| {
        ready(t, web());
        t.patch("deploy/web", json!({"spec": {"paused": true}}));
        t.set_image("deploy/web", "app:2");
    }),
    stuck(
        "overdue",
        "Deployment/web",
        "progress-deadline Deployment/web",
    )
    .by(|t| {
        let hasty = with_spec(web(), json!({"progressDeadlineSeconds": 1}));
        // Its pods are not stuck themselves before the test ends.
        let probe = json!({"tcpSocket": {"port": 80}, "initialDelaySeconds": 3600});
        let container = json!({"name": "app", "image": "unready", "readinessProbe": probe});
        t.create(with_pod(hasty, json!({"containers": [container]})));
    }),
    stuck(
        "mended-too-late",
        "StatefulSet/db",
        "outdated-pod-blocks Pod/db-0",
    )
    .by(|t| {
        t.create(running(stateful_set("db", 2), "crash"));
        t.wait_status("pod/db-0", json!({"phase": "Running"}));
        t.set_image("sts/db", "app:2");
    }),
    stuck("name-taken", "StatefulSet/db", "name-taken Pod/db-0").by(|t| {
        t.create(pod("db-0", "other"));
        t.create(stateful_set("db", 1));
    }),
    stuck("job-failed", "Job/once", "job-failed Job/once").by(|t| {
        let job = with_spec(job("once"), json!({"backoffLimit": 0}));
        t.create(running(job, "fail"));
    }),
    stuck("job-too-long", "Job/once", "job-failed Job/once").by(|t| {
        t.create(with_spec(job("once"), json!({"activeDeadlineSeconds": 1})));
    }),
    stuck(
        "cron-misses",
        "CronJob/nightly",
        "runs-missed CronJob/nightly",
    )
    .by(|t| {
        let cron_job = cron_job("nightly", "* * * * *");
        t.create(with_spec(cron_job, json!({"startingDeadlineSeconds": 0})));
    }),
    stuck(
        "cron-never",
        "CronJob/nightly",
        "invalid-schedule CronJob/nightly",
    )
    .by(|t| {
        t.create(cron_job("nightly", "0 0 30 2 *"));
    }),
    stuck(
        "cron-refused",
        "CronJob/nightly",
        "quota-exceeded ResourceQuota/team",
    )
    .by(|t| {
        quota(t, json!({"count/jobs.batch": "0"}));
        t.create(cron_job("nightly", "@every 2s"));
    }),
    stuck("cron-hangs", "CronJob/nightly", "crash-loop Pod/nightly-").by(|t| {
        let cron_job = running(cron_job("nightly", "@every 2s"), "crash");
        t.create(with_spec(cron_job, json!({"concurrencyPolicy": "Forbid"})));
    }),
];
