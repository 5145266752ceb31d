//! What the tests of workloads have in common.

use serde_json::Value;

use super::{Object, PodState, Test};

impl Test {
    /// Pods of the image `broken` never turn ready.
    pub fn break_the_broken_image(&self) {
        self.script(|pod| {
            if pod.image() == "broken" {
                PodState::Unready
            } else {
                PodState::Ready
            }
        });
    }

    /// Waits until the pods, in the order of their names, have exactly these images, and none is
    /// ending.
    #[track_caller]
    pub fn wait_images(&self, images: &[&str]) -> Vec<Value> {
        self.wait_list("pods", &format!("images {images:?}"), |pods| {
            pods.iter().all(Value::is_active)
                && pods.iter().map(Value::image).eq(images.iter().copied())
        })
    }

    /// Waits until the ControllerRevisions are exactly these numbers and images, and returns them
    /// in that order.
    #[track_caller]
    pub fn wait_history(&self, history: &[(i64, &str)]) -> Vec<Value> {
        self.until(&format!("the history is {history:?}"), || {
            let mut revisions = self.list("controllerrevisions");
            revisions.sort_by_key(|revision| revision.int("/revision"));
            let seen: Vec<_> = revisions
                .iter()
                .map(|it| (it.int("/revision"), it["data"].image()))
                .collect();
            if seen == history {
                Ok(revisions.clone())
            } else {
                Err(format!("{seen:?}"))
            }
        })
    }

    /// Waits until the owner has told of the creation of each pod in the namespace.
    #[track_caller]
    pub fn wait_creation_events(&self, owner: &str) {
        for pod in self.list("pods") {
            self.wait_event(owner, "SuccessfulCreate", pod.name());
        }
    }

    /// Asserts that looking at a settled object again costs no write. Events count, and may be sent
    /// late, so first wait for those that are still to come.
    #[track_caller]
    pub fn assert_settled(&self, target: &str) {
        self.barrier();
        let writes = self.writes().len();
        self.patch(
            target,
            serde_json::json!({"metadata": {"labels": {"touched": "yes"}}}),
        );
        self.barrier();
        assert_eq!(self.writes()[writes..], []);
    }
}
