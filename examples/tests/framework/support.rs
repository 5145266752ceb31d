use std::sync::{
    Arc, LazyLock, Mutex,
    atomic::{AtomicUsize, Ordering},
};

pub use k8s_openapi::api::core::v1::ConfigMap;
pub use serde_json::{Value, json};
use tokio::{runtime::Runtime, sync::OnceCell};
pub use trimtab_runtime::{
    Action, Client, Error, Failure, Key, Manager, Request, kind, manager::Options, view::Typed,
};
use trimtab_runtime::{cache::Selection, client::RateLimit};
use trimtab_testenv::Nodes;
pub use trimtab_testenv::{ControlPlane, Patch, Running, eventually};

/// A namespace on the cluster that all tests share, which has nodes and the built-in controllers.
pub struct Test {
    pub plane: &'static ControlPlane,
    pub namespace: String,
}

/// Connections belong to the runtime that made them, so all tests run on one.
pub fn test(body: impl AsyncFnOnce(Test)) {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
    static CLUSTER: OnceCell<(ControlPlane, Nodes, Running)> = OnceCell::const_new();
    static SERIAL: AtomicUsize = AtomicUsize::new(1);
    let start = || async {
        let plane = ControlPlane::builder()
            .api_server_flag("--enable-admission-plugins=OwnerReferencesPermissionEnforcement")
            .audit();
        let plane = plane.start().await.unwrap();
        let nodes = Nodes::builder().start(plane.client()).await.unwrap();
        let controllers = plane.start_controllers().await.unwrap();
        (plane, nodes, controllers)
    };
    RUNTIME.block_on(async {
        let (plane, ..) = CLUSTER.get_or_init(start).await;
        let namespace = format!("test-{}", SERIAL.fetch_add(1, Ordering::Relaxed));
        let object =
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}});
        plane.client().apply(&object).await.unwrap();
        body(Test { plane, namespace }).await;
    });
}

impl Test {
    /// Options for a manager that sees this namespace alone.
    pub fn options(&self) -> Options {
        let mut options = Options::default();
        options.cluster.rate_limit = RateLimit::None;
        options.cluster.cache = options
            .cluster
            .cache
            .select_by_default(Selection::all().namespaces([&*self.namespace]));
        options
    }

    pub async fn manager(&self) -> Manager {
        self.manager_with(self.options()).await
    }

    pub async fn manager_with(&self, options: Options) -> Manager {
        Manager::new(self.plane.config().await.unwrap(), options).unwrap()
    }

    pub fn key(&self, name: &str) -> Key {
        Key::new(&*self.namespace, name)
    }

    pub fn map(&self, name: &str, value: &str) -> ConfigMap {
        let metadata = json!({"namespace": self.namespace, "name": name});
        serde_json::from_value(json!({"metadata": metadata, "data": {"value": value}})).unwrap()
    }

    /// Applies an object in this namespace, as somebody else.
    pub async fn apply(&self, object: impl serde::Serialize) -> Value {
        let mut object = json!(object);
        object["metadata"]["namespace"] = self.namespace.as_str().into();
        self.plane.client().apply(&object).await.unwrap()
    }

    /// The path of `kind/name` in this namespace.
    pub async fn path(&self, target: &str) -> String {
        let (kind, name) = target.split_once('/').unwrap();
        self.plane
            .client()
            .resource(kind)
            .await
            .unwrap()
            .object(&self.namespace, name)
    }

    pub async fn get(&self, target: &str) -> trimtab_testenv::Result<Value> {
        self.plane.client().get(&self.path(target).await).await
    }

    pub async fn patch(&self, target: &str, patch: Value) -> Value {
        self.plane
            .client()
            .patch(&self.path(target).await, Patch::Merge, &patch)
            .await
            .unwrap()
    }

    pub async fn delete(&self, target: &str) {
        self.plane
            .client()
            .delete(&self.path(target).await, &json!({}))
            .await
            .unwrap();
    }

    pub async fn wait(&self, target: &str, holds: impl Fn(&Value) -> bool) -> Value {
        eventually(format!("{target} is as expected"))
            .until(|| self.get(target), holds)
            .await
    }

    pub async fn wait_gone(&self, target: &str) {
        let code = || async {
            Ok::<_, String>(self.get(target).await.err().and_then(|error| error.code()))
        };
        eventually(format!("{target} is gone"))
            .until(code, |code| *code == Some(404))
            .await;
    }

    pub async fn wait_event(&self, reason: &str) -> Value {
        let path = format!(
            "/api/v1/namespaces/{}/events?fieldSelector=reason={reason}",
            self.namespace
        );
        eventually(reason)
            .until(
                || self.plane.client().list(&path),
                |events| !events.is_empty(),
            )
            .await
            .remove(0)
    }
}

pub async fn until<T: serde::Serialize>(
    what: &str,
    read: impl Fn() -> T,
    holds: impl Fn(&T) -> bool,
) -> T {
    eventually(what)
        .until(|| std::future::ready(Ok::<_, String>(read())), holds)
        .await
}

/// What has happened, in order.
#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    /// Gives how often this has happened now.
    pub fn add(&self, line: impl ToString) -> usize {
        self.0.lock().unwrap().push(line.to_string());
        self.count(&line.to_string())
    }

    pub fn lines(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }

    pub fn count(&self, line: &str) -> usize {
        self.lines().iter().filter(|known| *known == line).count()
    }

    pub async fn wait(&self, line: &str, times: usize) {
        until(
            &format!("{line:?} {times} times"),
            || self.lines(),
            |_| self.count(line) >= times,
        )
        .await;
    }

    /// A reconciler that notes each name.
    pub fn reconciler(&self) -> impl trimtab_runtime::controller::Reconciler + use<> {
        let log = self.clone();
        move |request: Request, _| {
            log.add(request.name);
            std::future::ready(Ok(Action::Done))
        }
    }
}
