use trimtab_runtime::view::Object;

use super::conflicts::{Labelling, among};
use crate::{
    features::Features,
    testing::TestObject,
    views::selinux_pod::{
        ChangePolicy::{self, MountOption, Recursive, Unset},
        Label, SelinuxPod,
    },
};

/// The reasons of the first pod's events. A label is `type/level`.
fn reasons(pods: [(ChangePolicy, &str); 2], minor: u16) -> Vec<String> {
    let user = |(name, (change_policy, label)): (&str, (ChangePolicy, &str))| {
        let view = SelinuxPod {
            change_policy,
            ..SelinuxPod::default()
        };
        let pod = Object::new(TestObject::new(name).meta(), view);
        let label = label.split_once('/').map(|(kind, level)| Label {
            kind: kind.into(),
            level: level.into(),
            ..Label::default()
        });
        let labelling = Labelling::new(
            &pod,
            label.as_ref(),
            Features::of(minor).unlabelled_is_recursive,
        );
        (pod, labelling)
    };
    let users: Vec<_> = ["a", "b"].into_iter().zip(pods).map(user).collect();
    let conflicts = among(&users);
    let of_first: Vec<_> = conflicts
        .iter()
        .filter(|conflict| conflict.pod.meta.name() == "a")
        .map(|conflict| conflict.notice().reason.to_string())
        .collect();
    assert_eq!(conflicts.len(), 2 * of_first.len(), "both pods are told");
    of_first
}

#[test]
fn pods_conflict_if_their_kubelet_would_mount_the_volume_differently() {
    let label = &["SELinuxLabelConflict"][..];
    let both = &["SELinuxChangePolicyConflict", "SELinuxLabelConflict"][..];
    for (pods, expected) in [
        ([(Unset, "/c1"), (MountOption, "/c1")], &[][..]),
        ([(Unset, "/c1"), (Unset, "web_t/c1")], &[]),
        ([(Unset, ""), (Recursive, "/c1")], &[]),
        ([(Unset, ""), (Unset, "/")], &[]),
        ([(Recursive, "/c1"), (Recursive, "/c2")], &[]),
        ([(Unset, "/c1"), (Unset, "/c2")], label),
        ([(Unset, "db_t/c1"), (Unset, "web_t/c1")], label),
        ([(Unset, "web_t/"), (Unset, "web_t/c1")], label),
        ([(Unset, "/c1"), (Recursive, "/c1")], both),
        ([(Unset, "/c1"), (Unset, "")], both),
    ] {
        assert_eq!(reasons(pods, 37), expected, "{pods:?}");
    }
}

#[test]
fn before_1_37_a_pod_without_a_label_keeps_its_policy() {
    assert_eq!(
        reasons([(Unset, "/c1"), (Unset, "")], 36),
        ["SELinuxLabelConflict"]
    );
    assert_eq!(
        reasons([(Recursive, "/c1"), (Unset, "")], 36),
        ["SELinuxChangePolicyConflict"]
    );
}
