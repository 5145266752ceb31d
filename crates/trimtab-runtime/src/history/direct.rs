use trimtab_api::Selector;

use super::{Current, Draft, KIND, Revision, planned};
use crate::{
    Client, Error, Result,
    plan::{Delete, Plan, carry_out, claim},
    view::{Object, Ref, Typed},
};

/// The revisions of one parent, for an `async fn reconcile`. It reads live and needs no cache.
///
/// ```no_run
/// use trimtab_runtime::{
///     Client, Result,
///     api::{Map, Selector},
///     history::History,
///     view::{Object, Typed},
/// };
///
/// async fn remember(
///     client: &Client,
///     parent: &Object<impl Typed>,
///     spec: &serde_json::Value,
/// ) -> Result<()> {
///     let selector = Selector::from(Map::from_iter([("app", parent.meta.name())]));
///     let history = History::new(client, parent, &selector);
///     let current = history.record(&history.draft(spec), None).await?;
///     history.truncate(10, |revision| *revision.meta.name() == current.name).await
/// }
/// ```
pub struct History<'a, P> {
    client: &'a Client,
    parent: &'a Object<P>,
    selector: &'a Selector,
}

impl<'a, P: Typed> History<'a, P> {
    /// The history of `parent`, which must be namespaced. `selector` takes all of its revisions.
    pub fn new(client: &'a Client, parent: &'a Object<P>, selector: &'a Selector) -> Self {
        Self {
            client,
            parent,
            selector,
        }
    }

    /// See [`Draft::new`].
    pub fn draft(&self, data: &serde_json::Value) -> Draft {
        Draft::new(self.parent, self.selector, data)
    }

    /// The revisions that the parent controls, oldest first.
    pub async fn list(&self) -> Result<Vec<Ref<Revision>>> {
        let mut revisions = self.selected().await?;
        revisions.retain(|revision| revision.meta.is_controlled_by(&self.parent.meta));
        Ok(revisions)
    }

    /// Adopts the revisions that the selector takes and nobody controls, unless the parent is gone
    /// or being deleted.
    pub async fn adopt_orphans(&self) -> Result<()> {
        let selected = self.selected().await?;
        self.perform(|plan| drop(claim(plan, self.parent, &selected, |_| true)))
            .await
    }

    /// Gives up a revision, which stays.
    pub async fn release(&self, revision: &Ref<Revision>) -> Result<()> {
        self.perform(|plan| {
            drop(claim(
                plan,
                self.parent,
                std::slice::from_ref(revision),
                |_| false,
            ))
        })
        .await
    }

    /// Makes `draft` the latest revision: a new one, or an earlier one of the same state under a
    /// new number.
    pub async fn record(&self, draft: &Draft, collision_count: Option<i32>) -> Result<Current> {
        carry_out(self.client, |plan| {
            planned::record(plan, draft, collision_count)
        })
        .await?
        .ok_or(Error::Stale)
    }

    /// Gives a revision another number, trying again on a conflict.
    pub async fn renumber(&self, revision: &Object<Revision>, number: i64) -> Result<()> {
        carry_out(self.client, |plan| {
            let Some(answer) = plan.read(planned::read_one(revision.meta.key())) else {
                return Ok(());
            };
            let live = answer
                .object()
                .map_err(Error::clone)?
                .filter(|live| live.meta.uid() == revision.meta.uid());
            let gone = || {
                Error::invalid(format!(
                    "ControllerRevision {} is gone",
                    revision.meta.key()
                ))
            };
            plan.write(planned::renumber(live.ok_or_else(gone)?, number));
            Ok(())
        })
        .await
    }

    /// Deletes a revision. One that is gone already is no error.
    pub async fn delete(&self, revision: &Object<Revision>) -> Result<()> {
        self.perform(|plan| {
            plan.write(Delete::of(KIND, &revision.meta).because("its parent has no use for it"))
        })
        .await
    }

    /// Deletes the oldest revisions until `keep` are left, not counting the latest and those that
    /// are `live`.
    pub async fn truncate(
        &self,
        keep: usize,
        live: impl Fn(&Object<Revision>) -> bool + Sync,
    ) -> Result<()> {
        let mut unused = self.list().await?;
        unused.pop();
        unused.retain(|revision| !live(revision));
        self.perform(|plan| {
            planned::truncate(plan, unused.iter().map(|it| (&it.meta, it.number)), keep)
        })
        .await
    }

    async fn selected(&self) -> Result<Vec<Ref<Revision>>> {
        let found = planned::read_all(&self.parent.meta, self.selector)
            .perform(self.client)
            .await?;
        let mut revisions = found
            .iter()
            .map(|live| live.view::<Revision>())
            .collect::<Result<Vec<_>, _>>()?;
        revisions.sort_by_key(|revision| {
            (
                revision.number,
                revision.meta.created(),
                revision.meta.name().clone(),
            )
        });
        Ok(revisions)
    }

    async fn perform(&self, decide: impl Fn(&mut Plan) + Send + Sync) -> Result<()> {
        carry_out(self.client, |plan| {
            decide(plan);
            Ok(())
        })
        .await
    }
}

impl<P> std::fmt::Debug for History<'_, P> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "History({})", self.parent.meta.key())
    }
}
