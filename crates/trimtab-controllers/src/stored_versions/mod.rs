//! The controllers that look after the versions in which objects are stored in etcd.

pub mod collector;
pub mod migrator;

use crate::setup::Start;

pub(crate) const CONTROLLERS: &[(&str, Start)] = &[
    ("storage-version-migrator-controller", migrator::start),
    (
        "storageversion-garbage-collector-controller",
        collector::start,
    ),
];
