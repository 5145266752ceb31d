use std::sync::Arc;

use futures::{FutureExt, future::BoxFuture};

use super::Work;
use crate::{
    plan::{Executor, Plan, Planner},
    reconcile::{ReconcileContext, ReconcileResult},
};

impl<P: Planner> Work<P::Key> for Executor<P> {
    fn run(
        self: Arc<Self>,
        key: P::Key,
        context: Arc<ReconcileContext>,
    ) -> BoxFuture<'static, ReconcileResult> {
        async move { self.reconcile(key, &context).await }.boxed()
    }

    fn preview(
        self: Arc<Self>,
        key: P::Key,
        context: Arc<ReconcileContext>,
    ) -> BoxFuture<'static, Result<Option<Plan>, String>> {
        async move { Executor::preview(&*self, key, &context).await }.boxed()
    }

    fn forget(&self) {
        self.forget_all();
    }
}
