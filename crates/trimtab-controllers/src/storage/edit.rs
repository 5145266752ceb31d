//! Changes of metadata by update, since the storage roles allow no patch.

use trimtab_api::{
    DecodeError, Map,
    meta::{ANNOTATIONS, FINALIZERS},
};
use trimtab_runtime::{
    plan::Update,
    view::{Editable, Ref},
};

/// An update of the annotations. It starts from the stored ones, of which the view keeps only a
/// few.
pub fn annotate<V: Editable>(
    object: &Ref<V>,
    change: impl FnOnce(Map) -> Map,
) -> Result<Update, DecodeError> {
    let stored = object
        .stored()
        .ok_or_else(|| DecodeError::new("the view keeps no stored object"))?;
    let annotations = ANNOTATIONS.get(&stored.to_vec()?)?;
    Ok(Update::of(object).set(ANNOTATIONS, change(annotations)))
}

pub fn add_finalizer<V: Editable>(object: &Ref<V>, name: &str) -> Update {
    let present = object.meta.finalizers().iter().cloned();
    Update::of(object).set(FINALIZERS, present.chain([name.into()]).collect())
}

pub fn remove_finalizer<V: Editable>(object: &Ref<V>, name: &str) -> Update {
    let others = object.meta.finalizers().iter().filter(|it| *it != name);
    Update::of(object).set(FINALIZERS, others.cloned().collect())
}
