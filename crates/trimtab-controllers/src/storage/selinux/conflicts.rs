//! Which of the pods that share a volume could not run on one node.

use std::collections::BTreeMap;

use trimtab_api::Str;
use trimtab_runtime::{
    record::Notice,
    view::{Object, Ref},
};

use crate::views::selinux_pod::{ChangePolicy, Label, SelinuxPod};

/// How a pod's kubelet would label a volume whose plugin can mount it with a label.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Labelling {
    policy: ChangePolicy,
    /// The label in the mount option.
    label: Label,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Property {
    ChangePolicy,
    Label,
}

/// A conflict as one of its two pods is told of it.
pub struct Conflict<'a> {
    property: Property,
    pub pod: &'a Ref<SelinuxPod>,
    value: Str,
    pub other: &'a Ref<SelinuxPod>,
    other_value: Str,
}

impl Labelling {
    /// `label` is that of the pod's containers that mount the volume.
    pub fn new(
        pod: &Object<SelinuxPod>,
        label: Option<&Label>,
        unlabelled_is_recursive: bool,
    ) -> Self {
        let label = label.cloned().unwrap_or_default();
        let is_recursive = pod.change_policy == ChangePolicy::Recursive
            || (unlabelled_is_recursive && label == Label::default());
        if is_recursive {
            // The container runtime relabels each file, so the mount has no label.
            return Self {
                policy: ChangePolicy::Recursive,
                label: Label::default(),
            };
        }
        Self {
            policy: ChangePolicy::MountOption,
            label,
        }
    }

    fn conflicts_in(&self, property: Property, other: &Self) -> bool {
        // A node fills in all parts but the level, so an empty one may turn out to be anything.
        let differ = |a: &Str, b: &Str| a != b && !a.is_empty() && !b.is_empty();
        let ours = &self.label;
        let theirs = &other.label;
        match property {
            Property::ChangePolicy => self.policy != other.policy,
            Property::Label => {
                ours.level != theirs.level
                    || differ(&ours.user, &theirs.user)
                    || differ(&ours.role, &theirs.role)
                    || differ(&ours.kind, &theirs.kind)
            }
        }
    }

    fn value(&self, property: Property) -> Str {
        let Label {
            user,
            role,
            kind,
            level,
        } = &self.label;
        match property {
            Property::ChangePolicy => self.policy.as_str().into(),
            Property::Label if self.label == Label::default() => Str::default(),
            Property::Label => format!("{user}:{role}:{kind}:{level}").into(),
        }
    }
}

/// Each conflict among the users of one volume, once for either pod.
pub fn among(users: &[(Ref<SelinuxPod>, Labelling)]) -> Vec<Conflict<'_>> {
    // Most pods of a volume agree, so groups are compared and not pods.
    let mut groups = BTreeMap::<&Labelling, Vec<&Ref<SelinuxPod>>>::new();
    for (pod, labelling) in users {
        groups.entry(labelling).or_default().push(pod);
    }
    let mut conflicts = Vec::new();
    for (pod, ours) in users {
        for (theirs, others) in &groups {
            for property in [Property::ChangePolicy, Property::Label] {
                if !ours.conflicts_in(property, theirs) {
                    continue;
                }
                let others = others.iter().filter(|it| it.meta.uid() != pod.meta.uid());
                conflicts.extend(others.map(|other| Conflict {
                    property,
                    pod,
                    value: ours.value(property),
                    other,
                    other_value: theirs.value(property),
                }));
            }
        }
    }
    conflicts
}

impl Conflict<'_> {
    fn property(&self) -> &'static str {
        match self.property {
            Property::ChangePolicy => "SELinuxChangePolicy",
            Property::Label => "SELinuxLabel",
        }
    }

    /// The labels of its series in the metric.
    pub fn labels(&self) -> [Str; 7] {
        [
            self.property().into(),
            self.pod.meta.namespace().clone(),
            self.pod.meta.name().clone(),
            self.value.clone(),
            self.other.meta.namespace().clone(),
            self.other.meta.name().clone(),
            self.other_value.clone(),
        ]
    }

    /// The event. It tells nothing of a pod in another namespace.
    pub fn notice(&self) -> Notice {
        let Self {
            value, other_value, ..
        } = self;
        let property = self.property();
        let uses = "that uses the same volume as this pod with";
        let conflict = if self.pod.meta.namespace() == self.other.meta.namespace() {
            let other = self.other.meta.name();
            format!(
                "{property} \"{value}\" conflicts with pod {other} {uses} {property} \
                 \"{other_value}\""
            )
        } else {
            format!(
                "{property}\"{value}\" conflicts with another pod {uses} a different {property}"
            )
        };
        let message = format!(
            "{conflict}. If both pods land on the same node, only one of them may access the volume."
        );
        Notice::normal(self.pod, &format!("{property}Conflict"), message)
    }
}
