//! The controllers that give out identities and credentials.

pub mod service_account;

use crate::registry::Start;

pub(crate) const CONTROLLERS: &[(&str, Start)] = &[("serviceaccount-controller", service_account::start)];
