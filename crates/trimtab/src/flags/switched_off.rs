//! Flags of parts that are switched off. Upstream never looks at most of their values, so no value
//! of theirs may stop the start.

use trimtab_controllers::registry::Selection;

use super::{Support, Values, table::SECTIONS};

/// A controller, and how the names of its flags begin.
#[rustfmt::skip]
const FLAGS_OF: &[(&str, &[&str])] = &[
    ("certificatesigningrequest-signing-controller", &["cluster-signing-"]),
    ("cronjob-controller", &["concurrent-cron-job-"]),
    ("daemonset-controller", &["concurrent-daemonset-"]),
    ("deployment-controller", &["concurrent-deployment-"]),
    ("device-taint-eviction-controller", &["concurrent-device-taint-"]),
    ("disruption-controller", &["concurrent-disruption-"]),
    ("endpoints-controller", &["concurrent-endpoint-", "endpoint-"]),
    ("endpointslice-controller",
        &["concurrent-service-endpoint-", "endpointslice-", "max-endpoints-per-slice"]),
    ("endpointslice-mirroring-controller", &["mirroring-"]),
    ("ephemeral-volume-controller", &["concurrent-ephemeralvolume-"]),
    ("garbage-collector-controller", &["concurrent-gc-", "enable-garbage-collector"]),
    ("horizontal-pod-autoscaler-controller", &["concurrent-horizontal-", "horizontal-"]),
    ("job-controller", &["concurrent-job-"]),
    ("legacy-serviceaccount-token-cleaner-controller", &["legacy-service-account-"]),
    ("namespace-controller", &["concurrent-namespace-", "namespace-"]),
    ("node-ipam-controller",
        &["allocate-node-cidrs", "cidr-", "cluster-cidr", "node-cidr-", "service-cluster-"]),
    ("node-lifecycle-controller", &["hold-pod-", "large-cluster-", "node-eviction-",
        "node-monitor-", "node-startup-", "secondary-node-", "unhealthy-zone-"]),
    ("persistentvolume-attach-detach-controller",
        &["attach-detach-", "disable-attach-", "disable-force-detach-"]),
    ("persistentvolume-binder-controller",
        &["enable-dynamic-", "enable-hostpath-", "pv-recycler-", "pvclaimbinder-"]),
    ("pod-garbage-collector-controller", &["terminated-pod-"]),
    ("replicaset-controller", &["concurrent-replicaset-"]),
    ("replicationcontroller-controller", &["concurrent-rc-"]),
    ("resourceclaim-controller", &["concurrent-resourceclaim-"]),
    ("resourcequota-controller", &["concurrent-resource-quota-", "resource-quota-"]),
    ("serviceaccount-token-controller", &["concurrent-serviceaccount-", "service-account-"]),
    ("statefulset-controller", &["concurrent-statefulset-", "statefulset-"]),
    ("ttl-after-finished-controller", &["concurrent-ttl-"]),
    ("validatingadmissionpolicy-status-controller", &["concurrent-validating-"]),
];

/// The kinds whose `--concurrent-KIND-syncs` upstream lets be zero. Their controllers then do
/// nothing, and Gardener turns some off that way.
const MAY_HAVE_NO_WORKER: [&str; 10] = [
    "deployment",
    "endpoint",
    "gc",
    "namespace",
    "rc",
    "replicaset",
    "resource-quota",
    "serviceaccount-token",
    "ttl-after-finished",
    "validating-admission-policy-status",
];

fn controller_of(flag: &str) -> Option<&'static str> {
    let mut rows = FLAGS_OF.iter();
    let row = rows.find(|(_, starts)| starts.iter().any(|start| flag.starts_with(start)));
    row.map(|(controller, _)| *controller)
}

/// Takes the controllers without workers out of `selection`. Returns the values that are left to
/// check, in which the flags of whatever is off have their defaults.
pub(super) fn in_force(
    values: &Values,
    selection: &mut Selection,
    notes: &mut Vec<String>,
) -> Values {
    let mut values = values.clone();
    for kind in MAY_HAVE_NO_WORKER {
        let flag = format!("concurrent-{kind}-syncs");
        if let Some(controller) = controller_of(&flag)
            && values.int(&flag) < 1
            && selection.enabled.contains(&controller)
        {
            notes.push(format!("--{flag} leaves no worker, so {controller} is off"));
            selection.enabled.retain(|name| *name != controller);
            values.forget(&flag);
        }
    }
    let has_port = values.int("secure-port") != 0;
    let has_election = values.bool("leader-elect");
    for (section, flags) in SECTIONS {
        let is_of_port = matches!(*section, "Serving" | "Authentication and authorization");
        for flag in *flags {
            let name = flag.name;
            if !values.is_given(name) || matches!(flag.support, Support::NoEffect(_)) {
                continue;
            }
            let is_of_election = name.starts_with("leader-elect-") || name.contains("migration");
            let off = match controller_of(name) {
                Some(controller) if !selection.enabled.contains(&controller) => controller,
                None if is_of_port && !has_port && name != "secure-port" => "the secure port",
                None if is_of_election && !has_election => "leader election",
                _ => continue,
            };
            notes.push(format!("--{name} has no effect: {off} is off"));
            values.forget(name);
        }
    }
    values
}

#[cfg(test)]
mod tests {
    use trimtab_controllers::{options::Options, registry::DESCRIPTORS};

    use super::*;
    use crate::flags::{FlagType, all, settings_of};

    #[test]
    fn every_row_names_a_controller_and_its_flags() {
        for (controller, starts) in FLAGS_OF {
            assert!(DESCRIPTORS.iter().any(|it| it.name == *controller));
            for start in *starts {
                let flag = all().find(|flag| flag.name.starts_with(start));
                assert_eq!(controller_of(flag.unwrap().name), Some(*controller));
            }
        }
    }

    #[test]
    fn any_value_for_a_controller_that_is_off_gives_one_note() {
        for flag in all() {
            let Some(controller) = controller_of(flag.name) else {
                continue;
            };
            let value = match flag.kind {
                FlagType::Bool => "true",
                FlagType::Duration => "-1s",
                _ => "-1",
            };
            let line = format!("--controllers=*,-{controller} --{}={value}", flag.name);
            let settings = settings_of(&line);
            assert_eq!(settings.options, Options::default(), "{line}");
            assert_eq!(settings.notes.len(), 1, "{line}");
        }
    }
}
