mod admission;
mod aggregation;
mod autoscaler;
mod handover;
mod metrics_api;
mod quota;
