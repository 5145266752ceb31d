//! Owner references, by which events find an owner and the garbage collector its dependents.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use crate::{
    Error, Result,
    view::{Object, Typed},
};

/// Makes `owner` the controller of `child`. It fails if another one is, or if the reference would
/// cross namespaces.
pub fn set_controller<O: Typed>(child: &mut impl kube::Resource, owner: &Object<O>) -> Result<()> {
    let known = child
        .meta()
        .owner_references
        .iter()
        .flatten()
        .find(|known| known.controller == Some(true));
    if let Some(other) = known.filter(|known| known.uid != owner.meta.uid().to_string()) {
        let name = child.meta().name.as_deref().unwrap_or_default();
        return Err(Error::invalid(format!(
            "{name:?} is controlled by {} {:?} already",
            other.kind, other.name
        )));
    }
    set(child, owner, Some(true))
}

/// Makes `owner` one of the owners of `child`, which is collected once they are all gone.
pub fn add_owner<O: Typed>(child: &mut impl kube::Resource, owner: &Object<O>) -> Result<()> {
    set(child, owner, None)
}

/// Removes the reference to `owner`, and says whether there was one.
pub fn remove_owner<O>(child: &mut impl kube::Resource, owner: &Object<O>) -> bool {
    let Some(references) = &mut child.meta_mut().owner_references else {
        return false;
    };
    let uid = owner.meta.uid().to_string();
    let before = references.len();
    references.retain(|known| known.uid != uid);
    references.len() < before
}

fn set<O: Typed>(
    child: &mut impl kube::Resource,
    owner: &Object<O>,
    controller: Option<bool>,
) -> Result<()> {
    let kind = O::kind();
    let namespace = child.meta().namespace.as_deref().unwrap_or_default();
    if kind.is_namespaced() && owner.meta.namespace() != namespace {
        let owner = owner.meta.key();
        return Err(Error::invalid(format!(
            "{} {owner} cannot own an object outside its namespace",
            kind.name()
        )));
    }
    let reference = OwnerReference {
        api_version: kind.api_version().into(),
        kind: kind.name().into(),
        name: owner.meta.name().to_string(),
        uid: owner.meta.uid().to_string(),
        controller,
        block_owner_deletion: controller,
    };
    let references = child.meta_mut().owner_references.get_or_insert_default();
    match references
        .iter_mut()
        .find(|known| known.uid == reference.uid)
    {
        Some(known) if controller.is_some() => *known = reference,
        Some(_) => {}
        None => references.push(reference),
    }
    Ok(())
}
