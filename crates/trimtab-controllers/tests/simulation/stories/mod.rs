//! Timers and faults, one rule to a test. Time is free here, so the flags are at their defaults and
//! the times are exact. Each controller has its proof on a real server among the behaviour tests.

mod availability;
mod cold_start;
mod failing_pods;
mod faults;
mod hand_written_endpoints;
mod large_jobs;
mod large_quotas;
mod large_services;
mod large_stateful_sets;
mod manifests;
mod namespaces;
mod newer_apis;
mod nodes;
mod pacing;
mod probes;
mod quota_charges;
mod releases;
mod retries;
mod scenario;
mod volumes_by_hand;
