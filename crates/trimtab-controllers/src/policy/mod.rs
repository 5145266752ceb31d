//! The controllers that apply what administrators have laid down.

pub mod disruption;

use crate::registry::Start;

pub(crate) const CONTROLLERS: &[(&str, Start)] = &[("disruption-controller", disruption::start)];
