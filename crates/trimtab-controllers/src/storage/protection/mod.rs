//! Finalizers that keep a claim, a volume or an attributes class for as long as it is in use.

pub mod attributes_class;
pub mod claim;
mod unused;
pub mod volume;

use trimtab_api::Meta;
use trimtab_runtime::{
    plan::Plan,
    view::{Editable, Ref},
};

use super::edit::{add_finalizer, remove_finalizer};

/// Whether the finalizer is to be added, or perhaps to be removed.
fn needs_attention(meta: &Meta, finalizer: &str) -> bool {
    meta.is_deleting() == meta.has_finalizer(finalizer)
}

/// Adds or removes the finalizer of an object that [`needs_attention`]. If `is_unused` returns
/// false, it has to say what the object waits for.
fn protect<V: Editable>(
    object: &Ref<V>,
    finalizer: &str,
    plan: &mut Plan,
    is_unused: impl FnOnce(&mut Plan) -> bool,
) {
    if !object.meta.is_deleting() {
        plan.write(
            add_finalizer(object, finalizer).because("it must not vanish while it is in use"),
        );
    } else if is_unused(plan) {
        plan.write(
            remove_finalizer(object, finalizer).because("it is being deleted and nothing uses it"),
        );
    }
}
