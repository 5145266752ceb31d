//! Waiting for conditions. A wait that fails prints what it saw last.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::{Object, Test, deployment, object};

/// Generous, since only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// Calls `check` until it succeeds. Its error describes what it saw instead.
#[track_caller]
pub fn poll(what: &str, limit: Duration, check: &mut dyn FnMut() -> Result<(), String>) {
    let start = Instant::now();
    let mut pause = Duration::from_millis(20);
    while let Err(seen) = check() {
        assert!(
            start.elapsed() < limit,
            "still not true after {limit:?}: {what}\nlast seen: {seen}"
        );
        std::thread::sleep(pause);
        pause = (pause * 3 / 2).min(Duration::from_millis(250));
    }
}

/// One line per object, without the noise.
pub(super) fn show<'a>(objects: impl IntoIterator<Item = &'a Value>) -> String {
    let line = |object: &Value| {
        let mut object = object
            .clone()
            .with(json!({"metadata": {"managedFields": null}}));
        if object["kind"] == "Secret" {
            object = object.with(json!({"data": null}));
        } else if object["spec"]["containers"].is_array() {
            let image = object.image().to_owned();
            let ready = object.is_ready();
            object["spec"] = json!({"nodeName": object["spec"]["nodeName"], "image": image});
            object["status"] = json!({"phase": object["status"]["phase"], "ready": ready});
        }
        format!("\n  {object}")
    };
    let lines: Vec<_> = objects.into_iter().map(line).collect();
    format!(
        "{} object(s){}",
        lines.len(),
        lines[..lines.len().min(30)].concat()
    )
}

impl Test {
    /// Waits until `check` returns a value. Its error describes what it saw instead.
    #[track_caller]
    pub fn until<T>(&self, what: &str, mut check: impl FnMut() -> Result<T, String>) -> T {
        let mut found = None;
        self.poll(what, &mut || {
            found = Some(check()?);
            Ok(())
        });
        found.expect("the check succeeded")
    }

    /// Waits until `holds`, where there is nothing useful to print if it never does.
    #[track_caller]
    pub fn wait_until(&self, what: &str, mut holds: impl FnMut() -> bool) {
        self.poll(what, &mut || {
            if holds() { Ok(()) } else { Err("false".into()) }
        });
    }

    #[track_caller]
    fn poll(&self, what: &str, check: &mut dyn FnMut() -> Result<(), String>) {
        poll(what, PATIENCE, &mut || {
            assert!(
                !self.cluster.is_shared() || self.manager().is_running(),
                "the shared manager has exited"
            );
            check()
        });
    }

    /// Waits until the object exists and satisfies `holds`.
    #[track_caller]
    pub fn wait(&self, target: &str, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        self.wait_dyn(target, what, &holds)
    }

    #[track_caller]
    fn wait_dyn(&self, target: &str, what: &str, holds: &dyn Fn(&Value) -> bool) -> Value {
        self.until(&format!("{target}: {what}"), || {
            let object = self.try_get(target).map_err(|error| error.to_string())?;
            if holds(&object) {
                Ok(object)
            } else {
                Err(format!("{}\nstatus: {}", show([&object]), object["status"]))
            }
        })
    }

    /// Waits until the object exists and [has](Object::has) the pattern.
    #[track_caller]
    pub fn wait_for(&self, target: &str, pattern: Value) -> Value {
        self.wait_dyn(target, &pattern.to_string(), &|object| object.has(&pattern))
    }

    /// Waits until the status has the pattern and, where the kind says so, describes the current
    /// generation.
    #[track_caller]
    pub fn wait_status(&self, target: &str, pattern: Value) -> Value {
        self.wait_dyn(target, &format!("status {pattern}"), &|object| {
            let observed = &object["status"]["observedGeneration"];
            let expected = matches!(
                object.text("/kind"),
                "Deployment"
                    | "ReplicaSet"
                    | "ReplicationController"
                    | "StatefulSet"
                    | "DaemonSet"
                    | "PodDisruptionBudget"
            );
            object["status"].has(&pattern)
                && (!expected || *observed == object["metadata"]["generation"])
        })
    }

    /// Waits for a condition's status and reason, and returns the condition.
    #[track_caller]
    pub fn wait_condition(&self, target: &str, kind: &str, status: &str, reason: &str) -> Value {
        let pattern = json!({"conditions": [{"type": kind, "status": status, "reason": reason}]});
        self.wait_status(target, pattern).condition(kind).clone()
    }

    #[track_caller]
    pub fn wait_gone(&self, target: &str) {
        self.until(&format!("{target} is gone"), || {
            match self.try_get(target) {
                Err(error) if error.code() == Some(404) => Ok(()),
                Err(error) => Err(error.to_string()),
                Ok(object) => Err(show([&object])),
            }
        });
    }

    /// Waits until the objects of a kind, which may end in a query, satisfy `holds`.
    #[track_caller]
    pub fn wait_list(
        &self,
        kind: &str,
        what: &str,
        holds: impl Fn(&[Value]) -> bool,
    ) -> Vec<Value> {
        self.wait_list_dyn(kind, what, &holds)
    }

    #[track_caller]
    fn wait_list_dyn(
        &self,
        kind: &str,
        what: &str,
        holds: &dyn Fn(&[Value]) -> bool,
    ) -> Vec<Value> {
        self.until(&format!("{kind}: {what}"), || {
            let objects = self.try_list(kind).map_err(|error| error.to_string())?;
            if holds(&objects) {
                Ok(objects)
            } else {
                Err(show(&objects))
            }
        })
    }

    /// Waits until there are exactly this many objects of a kind.
    #[track_caller]
    pub fn wait_count(&self, kind: &str, count: usize) -> Vec<Value> {
        self.wait_list_dyn(kind, &format!("exactly {count}"), &|objects| {
            objects.len() == count
        })
    }

    /// Waits until the namespace has exactly this many pods, all ready and none terminating.
    #[track_caller]
    pub fn wait_ready_pods(&self, count: usize) -> Vec<Value> {
        self.wait_list_dyn("pods", &format!("exactly {count}, all ready"), &|pods| {
            pods.len() == count
                && pods
                    .iter()
                    .all(|pod| pod.is_ready() && !pod.is_terminating())
        })
    }

    /// Waits for an event about the object with this reason, whose message contains `text`.
    #[track_caller]
    pub fn wait_event(&self, target: &str, reason: &str, text: &str) -> Value {
        self.until(&format!("{target} has the event {reason} {text:?}"), || {
            let events = self.events(target);
            let found = events
                .iter()
                .find(|event| event["reason"] == reason && event.text("/message").contains(text));
            let line = |event: &Value| format!("\n  {} {}", event["reason"], event["message"]);
            found
                .cloned()
                .ok_or_else(|| events.iter().map(line).collect())
        })
    }

    /// Comes before a check that nothing happened. It sends a Deployment through the manager, in
    /// another namespace, which shows that its watches of Deployments, ReplicaSets and pods are
    /// past this moment; then it waits for silence.
    #[track_caller]
    pub fn barrier(&self) {
        static SERIAL: AtomicUsize = AtomicUsize::new(0);
        let name = format!("barrier-{}", SERIAL.fetch_add(1, Ordering::Relaxed));
        let elsewhere = self.in_namespace("kube-public");
        elsewhere.apply(object("v1", "ServiceAccount", "default"));
        // Gated, so that it leaves no trace on any node.
        let gated =
            json!({"spec": {"template": {"spec": {"schedulingGates": [{"name": "barrier"}]}}}});
        let marker = elsewhere.create(deployment(&name, 1).with(gated)).target();
        elsewhere.wait_status(&marker, json!({"replicas": 1}));
        self.wait_quiet();
    }

    /// Waits until no manager has written in this namespace (on a test's own cluster: anywhere,
    /// Leases aside) for a moment. To rule out that a controller is merely late, first see it act
    /// on some later change, as `barrier` does.
    #[track_caller]
    pub fn wait_quiet(&self) {
        let mut seen = None;
        let mut since = Instant::now();
        self.until("the manager stops writing", || {
            let shared = self.cluster.is_shared();
            let writes = self.writes_where(&|write| {
                if shared {
                    write.namespace == self.namespace
                } else {
                    write.resource != "leases"
                }
            });
            if seen != Some(writes.len()) {
                seen = Some(writes.len());
                since = Instant::now();
            }
            let quiet = since.elapsed() > Duration::from_millis(700);
            if quiet {
                Ok(())
            } else {
                Err({
                    format!(
                        "{} writes, the last being {:?}",
                        writes.len(),
                        writes.last()
                    )
                })
            }
        });
    }
}
