//! What users see of the manager, on a real etcd and kube-apiserver. docs/testing.md says how to
//! run and write these.

mod support;

mod binary;
mod credentials;
mod cronjob;
mod daemonset;
mod deployment;
#[cfg(feature = "dev")]
mod dev;
mod differential;
mod disruption;
mod faults;
mod gated;
mod handover;
mod history;
mod identity;
mod ignored;
mod job;
mod layers;
mod network;
mod nodes;
mod ownership;
mod policy;
#[cfg(target_os = "linux")]
mod real_nodes;
mod replicaset;
mod replication_controller;
mod root_ca;
mod service_account;
mod statefulset;
mod storage;
mod testenv;
mod workloads;
