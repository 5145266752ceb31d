//! FlexVolume, the one volume plugin of upstream's that trimtab lacks. Its volumes are reported,
//! and otherwise left alone.

use std::{sync::LazyLock, time::Duration};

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
    volume::{Plugin, Volume},
};

const WAY_OUT: &str = "Leave the storage controllers with kube-controller-manager: start trimtab \
    with --controllers=*,-persistentvolume-binder,-attachdetach,-persistentvolume-expander and \
    kube-controller-manager with \
    --controllers=persistentvolume-binder,attachdetach,persistentvolume-expander and a \
    --leader-elect-resource-name and a --secure-port of its own; docs/compatibility.md has the \
    details";
const ATTACHER: &str = "attacher";
/// The server drops an event after an hour.
const REPEAT: Duration = Duration::from_secs(1800);

static UNSUPPORTED: LazyLock<Gauges<3>> = LazyLock::new(|| {
    Gauges::new(
        "trimtab_unsupported_volumes",
        "Objects that need the FlexVolume plugin",
        ["kind", "plugin", "needs"],
    )
});

pub fn is_flex(volume: &Object<Volume>) -> bool {
    volume.plugin == Plugin::Flex
}

pub fn is_in_pod(pod: &Object<Pod>) -> bool {
    let mut volumes = pod.volumes().iter();
    !pod.has_ended() && volumes.any(|it| matches!(it.source, Source::InTree(Plugin::Flex, _)))
}

/// Warns `subject` that it needs this `part` of the plugin, which also makes it a blocker in
/// `trimtab plan`.
pub fn report(part: &str, subject: impl Into<Subject>, plan: &mut Plan) {
    let plugin = Plugin::Flex.as_str();
    let lack = format!("the {part} of the in-tree volume plugin {plugin}. {WAY_OUT}");
    plan.notice(Notice::warning(
        subject,
        "UnsupportedVolumePlugin",
        format!("trimtab lacks {lack}"),
    ));
    plan.wait(format!("{}{lack}", crate::LACKING), []);
}

/// Reports and counts the objects of one kind that may need the plugin's attacher.
pub struct Unattachable<V> {
    objects: Informer<V>,
    uses_flex: fn(&Object<V>) -> bool,
}

impl<V: Typed> Unattachable<V> {
    pub fn start(
        controller: Builder<'_>,
        objects: &Informer<V>,
        uses_flex: fn(&Object<V>) -> bool,
    ) {
        let changed = predicate::on_update(move |old, new| uses_flex(old) != uses_flex(new));
        let labels = || [V::kind().name(), Plugin::Flex.as_str(), ATTACHER].map(Str::new);
        controller
            .for_(objects.when(predicate::on_object(uses_flex).and(changed)))
            .feeds(gauges::count(objects, &UNSUPPORTED, move |object| {
                uses_flex(object).then(labels)
            }))
            .plan(Self {
                objects: objects.clone(),
                uses_flex,
            });
    }
}

impl<V: Typed> Planner for Unattachable<V> {
    type Key = Key;
    type Snapshot = Ref<V>;
    type Memory = ();

    fn observe(&self, key: &Key) -> Option<Ref<V>> {
        self.objects.get(key).filter(|it| (self.uses_flex)(it))
    }

    fn plan(&self, object: &Ref<V>, (): &mut (), plan: &mut Plan) {
        report(ATTACHER, object, plan);
        plan.wake_in(REPEAT);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        registry::Selection,
        testing::{NOW, TestObject, warnings},
    };

    #[test]
    fn a_flex_volume_is_a_blocker_that_names_the_way_out() {
        let mut plan = Plan::at(NOW);
        report(ATTACHER, &TestObject::new("v").view::<Volume>(), &mut plan);
        let reason = &plan.waits()[0].reason;
        assert!(reason.starts_with("support that trimtab lacks: the attacher of"));
        assert_eq!(warnings(&plan), ["UnsupportedVolumePlugin"]);

        let lists: Vec<_> = reason
            .split(' ')
            .filter_map(|word| word.strip_prefix("--controllers="))
            .collect();
        let [ours, theirs] = [lists[0], lists[1]].map(|list| {
            Selection::parse(&list.split(',').collect::<Vec<_>>())
                .unwrap()
                .enabled
        });
        assert!(
            theirs.len() == 3 && theirs.iter().all(|name| !ours.contains(name)),
            "{theirs:?}"
        );
    }
}
