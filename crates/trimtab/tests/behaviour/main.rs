//! What users see of the manager, on a real etcd and kube-apiserver. docs/testing.md says how to run and write these.

mod support;

mod deployment;
#[cfg(feature = "dev")]
mod dev;
mod network;
mod ownership;
mod replicaset;
mod replication_controller;
mod service_account;
mod storage;
mod testenv;
