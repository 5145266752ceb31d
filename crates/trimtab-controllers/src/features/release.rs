//! A release of Kubernetes.

use std::{fmt, str::FromStr};

/// A release of Kubernetes 1. It is shown without its patch number, which seldom matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release {
    pub minor: u16,
    patch: u16,
}

impl Release {
    /// The oldest release that trimtab can behave as.
    pub const OLDEST: Self = Self::latest_of(33);
    /// The newest release that trimtab can behave as.
    pub const NEWEST: Self = Self::latest_of(37);

    pub const fn new(minor: u16, patch: u16) -> Self {
        Self { minor, patch }
    }

    /// The last patch of `1.minor`.
    pub const fn latest_of(minor: u16) -> Self {
        Self::new(minor, u16::MAX)
    }

    /// Every release that trimtab can behave as, oldest first.
    pub fn all() -> impl Iterator<Item = Self> {
        (Self::OLDEST.minor..=Self::NEWEST.minor).map(Self::latest_of)
    }

    pub fn is_supported(self) -> bool {
        (Self::OLDEST.minor..=Self::NEWEST.minor).contains(&self.minor)
    }

    /// This release if trimtab can behave as it, and otherwise the nearest one that it can.
    pub fn nearest_supported(self) -> Self {
        if self.is_supported() {
            return self;
        }
        self.clamp(Self::OLDEST, Self::NEWEST)
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "1.{}", self.minor)
    }
}

/// Text that is no version of Kubernetes 1.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a version such as 1.35")]
pub struct NotARelease(String);

impl FromStr for Release {
    type Err = NotARelease;

    /// Reads `1.35`, `v1.35.2`, and a distribution's version such as `v1.35.2-eks-1`.
    fn from_str(text: &str) -> Result<Self, NotARelease> {
        let version = text.trim().trim_start_matches('v');
        let numbers = version.split(['-', '+']).next().unwrap_or_default();
        let numbers: Result<Vec<u16>, _> = numbers.split('.').map(str::parse).collect();
        match numbers.as_deref() {
            Ok(&[1, minor]) => Ok(Self::latest_of(minor)),
            Ok(&[1, minor, patch]) => Ok(Self::new(minor, patch)),
            _ => Err(NotARelease(text.to_owned())),
        }
    }
}
