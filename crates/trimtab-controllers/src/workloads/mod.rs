//! The controllers that run pods.

pub mod cronjob;
