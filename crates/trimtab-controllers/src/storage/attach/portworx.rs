//! Up to 1.35 a kubelet may still serve Portworx volumes with the in-tree plugin, which attaches
//! nothing. Its CSINode says whether it has gone over to the driver.

use trimtab_api::{Key, Str};
use trimtab_runtime::{
    cache::Informer,
    view::{Object, Ref},
};

use crate::{
    setup::Setup,
    views::{
        storage::{CsiNode, MIGRATED_PLUGINS},
        volume::Plugin,
    },
};

/// The cache of CSINodes, if it matters what they say.
pub fn csi_nodes(setup: &Setup<'_>) -> Option<Informer<CsiNode>> {
    let features = &setup.features;
    let is_always_migrated = features.portworx_always_migrates || features.portworx_unregistered;
    (!is_always_migrated).then(|| setup.informer())
}

pub fn is_migrated(node: &Object<CsiNode>) -> bool {
    let plugins = node.meta.annotations().get(MIGRATED_PLUGINS);
    plugins.is_some_and(|all| all.split(',').any(|it| it == Plugin::Portworx.as_str()))
}

pub fn is_migrated_on(csi_nodes: Option<&Informer<CsiNode>>, node: &Str) -> bool {
    let says_so = |node: Ref<CsiNode>| is_migrated(&node);
    csi_nodes.is_none_or(|nodes| nodes.get(&Key::cluster(node)).is_some_and(says_so))
}
