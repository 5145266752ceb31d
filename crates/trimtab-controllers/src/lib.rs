//! The controllers of kube-controller-manager, built on trimtab-runtime.

pub mod options;
pub mod workloads;
