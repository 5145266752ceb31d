//! Requests as an administrator. A target is `kind/name` or `kind/name/subresource`, and a kind any
//! name that kubectl takes (`rs`, `deployment`, `widgets.example.com`). Namespaced kinds are looked
//! for in the test's namespace.

use serde_json::{Value, json};
use trimtab_testenv::{Patch, Resource, Result};

use super::{Object, Test, block_on};

#[track_caller]
fn must<T>(outcome: Result<T>, verb: &str, target: &str) -> T {
    match outcome {
        Ok(value) => value,
        Err(error) => panic!("cannot {verb} {target}: {error}"),
    }
}

impl Test {
    /// Waits for the kind, since a new CRD takes a moment to be served.
    #[track_caller]
    pub fn resource(&self, kind: &str) -> Resource {
        self.until(kind, || {
            block_on(self.client().resource(kind)).map_err(|error| error.to_string())
        })
    }

    #[track_caller]
    fn resource_of(&self, object: &Value) -> Resource {
        let version = object.text("/apiVersion");
        let kind = object.text("/kind");
        assert!(
            !version.is_empty() && !kind.is_empty(),
            "apiVersion or kind is missing from {object}"
        );
        self.until(kind, || {
            block_on(self.client().resource_of(version, kind)).map_err(|error| error.to_string())
        })
    }

    #[track_caller]
    pub(super) fn resolve<'a>(&self, target: &'a str) -> (Resource, &'a str) {
        let (kind, name) = target
            .split_once('/')
            .expect("a target has the form kind/name");
        (self.resource(kind), name)
    }

    /// The API path of a target, for use with `client()`.
    #[track_caller]
    pub fn path(&self, target: &str) -> String {
        let (resource, name) = self.resolve(target);
        match name.split_once('/') {
            Some((name, subresource)) => {
                format!("{}/{subresource}", resource.object(&self.namespace, name))
            }
            None => resource.object(&self.namespace, name),
        }
    }

    /// The API path of a kind, which may end in a query: `pods?labelSelector=app=web`.
    #[track_caller]
    pub fn collection(&self, kind: &str) -> String {
        let (kind, query) = kind.split_at(kind.find('?').unwrap_or(kind.len()));
        self.resource(kind).collection(Some(&self.namespace)) + query
    }

    #[track_caller]
    pub fn try_create(&self, object: Value) -> Result<Value> {
        block_on(self.client().create(
            &self.resource_of(&object).collection(Some(&self.namespace)),
            &object,
        ))
    }

    #[track_caller]
    pub fn create(&self, object: Value) -> Value {
        let target = object.target();
        must(self.try_create(object), "create", &target)
    }

    /// A server-side apply.
    #[track_caller]
    pub fn apply(&self, object: Value) -> Value {
        let path = self
            .resource_of(&object)
            .object(&self.namespace, object.name());
        must(
            block_on(self.client().patch(&path, Patch::Apply, &object)),
            "apply",
            &path,
        )
    }

    /// Posts to a subresource, such as `pod/web/eviction` or `serviceaccount/default/token`.
    #[track_caller]
    pub fn try_post(&self, target: &str, body: Value) -> Result<Value> {
        block_on(self.client().create(&self.path(target), &body))
    }

    #[track_caller]
    pub fn try_get(&self, target: &str) -> Result<Value> {
        block_on(self.client().get(&self.path(target)))
    }

    #[track_caller]
    pub fn get(&self, target: &str) -> Value {
        must(self.try_get(target), "get", target)
    }

    #[track_caller]
    pub fn exists(&self, target: &str) -> bool {
        match self.try_get(target) {
            Err(error) if error.code() == Some(404) => false,
            outcome => must(outcome.map(|_| true), "get", target),
        }
    }

    #[track_caller]
    pub fn try_list(&self, kind: &str) -> Result<Vec<Value>> {
        let resource = self.resource(kind.split('?').next().unwrap_or(kind));
        let items = block_on(self.client().list(&self.collection(kind)))?;
        // Items of a list come without these.
        Ok(items
            .into_iter()
            .map(|it| it.with(json!({"apiVersion": resource.api_version, "kind": resource.kind})))
            .collect())
    }

    /// Sorted by name. The kind may end in a query: `pods?labelSelector=app=web`.
    #[track_caller]
    pub fn list(&self, kind: &str) -> Vec<Value> {
        must(self.try_list(kind), "list", kind)
    }

    #[track_caller]
    pub fn try_patch(&self, target: &str, kind: Patch, patch: Value) -> Result<Value> {
        block_on(self.client().patch(&self.path(target), kind, &patch))
    }

    /// A JSON merge patch: lists are replaced, and `null` removes. A status takes the target
    /// `pod/web/status`.
    #[track_caller]
    pub fn patch(&self, target: &str, patch: Value) -> Value {
        must(self.try_patch(target, Patch::Merge, patch), "patch", target)
    }

    /// A strategic merge patch: containers, conditions and the like are merged by key.
    #[track_caller]
    pub fn patch_strategic(&self, target: &str, patch: Value) -> Value {
        must(
            self.try_patch(target, Patch::Strategic, patch),
            "patch",
            target,
        )
    }

    #[track_caller]
    pub fn scale(&self, target: &str, replicas: i64) -> Value {
        self.patch(target, json!({"spec": {"replicas": replicas}}))
    }

    /// Changes the image of the first container in a workload's template.
    #[track_caller]
    pub fn set_image(&self, target: &str, image: &str) -> Value {
        let patch = json!([{
            "op": "replace",
            "path": "/spec/template/spec/containers/0/image",
            "value": image,
        }]);
        must(self.try_patch(target, Patch::Json, patch), "patch", target)
    }

    /// Deletes as kubectl does, with dependents collected in the background, but without waiting.
    #[track_caller]
    pub fn delete(&self, target: &str) {
        self.delete_with(target, json!({"propagationPolicy": "Background"}));
    }

    /// `options` are DeleteOptions, such as `{"propagationPolicy": "Orphan"}` or
    /// `{"gracePeriodSeconds": 0}`.
    #[track_caller]
    pub fn delete_with(&self, target: &str, options: Value) {
        must(
            block_on(self.client().delete(&self.path(target), &options)),
            "delete",
            target,
        );
    }
}
