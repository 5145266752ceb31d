//! A value whose changes tasks can wait for.
//!
//! Tokio's `watch` channel wakes its receivers in random order, which no simulation could replay.

use parking_lot::{RwLock, RwLockReadGuard};
use tokio::sync::Notify;

/// A value that wakes those who wait for it, in the order in which they came.
#[derive(Debug, Default)]
pub struct Observable<T> {
    value: RwLock<T>,
    changed: Notify,
}

impl<T> Observable<T> {
    /// The value. Do not hold it across an `await`.
    pub fn read(&self) -> RwLockReadGuard<'_, T> {
        self.value.read_recursive()
    }

    /// Changes the value.
    pub fn update(&self, change: impl FnOnce(&mut T)) {
        change(&mut self.value.write());
        self.changed.notify_waiters();
    }

    /// Waits until `pick` finds something in the value, which may be at once.
    pub async fn wait_for<R>(&self, mut pick: impl FnMut(&T) -> Option<R>) -> R {
        loop {
            // Made before the look, so that no change can fall between the two.
            let changed = self.changed.notified();
            if let Some(found) = pick(&self.read()) {
                return found;
            }
            changed.await;
        }
    }

    /// Waits until the value meets a condition, which may be at once.
    pub async fn wait_until(&self, condition: impl Fn(&T) -> bool) {
        self.wait_for(|value| condition(value).then_some(())).await;
    }
}
