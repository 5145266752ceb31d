//! Volumes that need one of upstream's in-tree volume plugins. They are reported, and otherwise
//! left alone.

use std::sync::LazyLock;

use trimtab_api::{Key, Str};
use trimtab_runtime::{
    cache::Informer,
    controller::Builder,
    metrics::Gauges,
    plan::{Plan, Planner},
    predicate,
    record::{Notice, Subject},
    view::{Object, Ref, Typed},
};

use super::gauges;
use crate::views::{
    pod::Pod,
    pod_claims::Source,
    volume::{MIGRATED_TO, PROVISIONED_BY, Plugin, ReclaimPolicy, Volume},
};

/// How the names of upstream's own plugins begin.
pub const PREFIX: &str = "kubernetes.io/";
const WAY_OUT: &str = "Leave the storage controllers with kube-controller-manager: start trimtab \
    with --controllers=*,-persistentvolume-binder,-attachdetach,-persistentvolume-expander and \
    kube-controller-manager with \
    --controllers=persistentvolume-binder,attachdetach,persistentvolume-expander and a \
    --leader-elect-resource-name and a --secure-port of its own; docs/compatibility.md has the \
    details";

pub static UNSUPPORTED: LazyLock<Gauges<3>> = LazyLock::new(|| {
    let help = "Objects that need an in-tree volume plugin";
    Gauges::new(
        "trimtab_unsupported_volumes",
        help,
        ["kind", "plugin", "needs"],
    )
});

/// A part of an in-tree plugin that an object needs, and trimtab lacks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PluginNeed {
    pub plugin: Plugin,
    part: &'static str,
}

/// Reports what `needs` finds in the objects of one kind.
pub struct Unsupported<V> {
    objects: Informer<V>,
    needs: fn(&Object<V>) -> Option<PluginNeed>,
}

impl PluginNeed {
    fn new(plugin: Plugin, part: &'static str) -> Self {
        Self { plugin, part }
    }

    fn migration(plugin: Plugin) -> Option<Self> {
        plugin
            .is_migrated()
            .then_some(Self::new(plugin, "CSI migration"))
    }

    fn attaching(plugin: Plugin) -> Option<Self> {
        let attacher = plugin
            .has_attacher()
            .then_some(Self::new(plugin, "attacher"));
        Self::migration(plugin).or(attacher)
    }

    pub fn to_provision(provisioner: &str) -> Option<Self> {
        let plugin = Plugin::parse(provisioner);
        let provisioner = (plugin == Plugin::HostPath).then_some(Self::new(plugin, "provisioner"));
        Self::migration(plugin).or(provisioner)
    }

    pub fn to_attach(volume: &Object<Volume>) -> Option<Self> {
        Self::attaching(volume.plugin)
    }

    pub fn to_attach_inline(pod: &Object<Pod>) -> Option<Self> {
        if pod.has_ended() {
            return None;
        }
        pod.volumes().iter().find_map(|volume| match volume.source {
            Source::InTree(plugin) => Self::attaching(plugin),
            _ => None,
        })
    }

    pub fn to_expand(volume: &Object<Volume>) -> Option<Self> {
        let plugin = volume.plugin;
        let expander = (plugin == Plugin::Flex).then_some(Self::new(plugin, "expander"));
        Self::migration(plugin).or(expander)
    }

    /// What reclaiming the volume needs, now or once its claim goes.
    pub fn to_reclaim(volume: &Object<Volume>) -> Option<Self> {
        let plugin = volume.plugin;
        match (volume.spec.reclaim, plugin) {
            (ReclaimPolicy::Recycle, Plugin::Nfs | Plugin::HostPath) => {
                Some(Self::new(plugin, "recycler"))
            }
            (ReclaimPolicy::Delete, _) if has_external_deleter(volume) => None,
            (ReclaimPolicy::Delete, Plugin::HostPath) => Some(Self::new(plugin, "deleter")),
            (ReclaimPolicy::Delete, _) => Self::migration(plugin),
            _ => None,
        }
    }

    pub fn labels<V: Typed>(self) -> [Str; 3] {
        [V::kind().name(), self.plugin.as_str(), self.part].map(Str::new)
    }

    pub fn report(self, plan: &mut Plan, subject: impl Into<Subject>) {
        let lack = format!(
            "the {} of the in-tree volume plugin {}. {WAY_OUT}",
            self.part,
            self.plugin.as_str()
        );
        plan.notice(Notice::warning(
            subject,
            "UnsupportedVolumePlugin",
            format!("trimtab lacks {lack}"),
        ));
        plan.wait(format!("{}{lack}", crate::LACKING), []);
    }
}

/// Whether a program outside the manager deletes the volume once it is released.
pub fn has_external_deleter(volume: &Object<Volume>) -> bool {
    let annotation = |key| {
        volume
            .meta
            .annotations()
            .get(key)
            .filter(|value| !value.is_empty())
    };
    volume.csi.is_some()
        || annotation(MIGRATED_TO).is_some()
        || annotation(PROVISIONED_BY).is_some_and(|provisioner| !provisioner.starts_with(PREFIX))
}

impl<V: Typed> Unsupported<V> {
    pub fn start(
        controller: Builder<'_>,
        objects: &Informer<V>,
        needs: fn(&Object<V>) -> Option<PluginNeed>,
    ) {
        let has_need = predicate::on_object(move |object| needs(object).is_some());
        let changed = predicate::on_update(move |old, new| needs(old) != needs(new));
        controller
            .for_(objects.when(has_need.and(changed)))
            .feeds(gauges::count(objects, &UNSUPPORTED, move |object| {
                needs(object).map(PluginNeed::labels::<V>)
            }))
            .plan(Self {
                objects: objects.clone(),
                needs,
            });
    }
}

impl<V: Typed> Planner for Unsupported<V> {
    type Key = Key;
    type Snapshot = (Ref<V>, PluginNeed);
    type Memory = ();

    fn observe(&self, key: &Key) -> Option<(Ref<V>, PluginNeed)> {
        let object = self.objects.get(key)?;
        (self.needs)(&object).map(|need| (object, need))
    }

    fn plan(&self, (object, need): &(Ref<V>, PluginNeed), (): &mut (), plan: &mut Plan) {
        need.report(plan, object);
        // The server drops an event after an hour.
        plan.wake_in(std::time::Duration::from_secs(1800));
    }
}
