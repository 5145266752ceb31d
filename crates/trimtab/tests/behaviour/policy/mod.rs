mod admission;
mod admission_corpus;
mod aggregation;
mod autoscaler;
mod handover;
pub mod metrics_api;
mod quota;
mod releases;
