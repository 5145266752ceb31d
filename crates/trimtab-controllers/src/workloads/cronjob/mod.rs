//! CronJobs.

pub mod schedule;
