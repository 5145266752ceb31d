//! Operators built on `trimtab-runtime`. The smaller ones are in `src/bin`.

pub mod website;

/// Has the tutorial's code compiled and run as doc tests.
#[cfg(doctest)]
#[doc = include_str!("../../docs/tutorial.md")]
struct Tutorial;

#[cfg(doctest)]
#[doc = include_str!("../../docs/guide/indexes.md")]
struct Indexes;

#[cfg(doctest)]
#[doc = include_str!("../../docs/guide/writes.md")]
struct Writes;

#[cfg(doctest)]
#[doc = include_str!("../../docs/guide/manifests.md")]
struct Manifests;

#[cfg(doctest)]
#[doc = include_str!("../../docs/guide/views.md")]
struct Views;

#[cfg(doctest)]
#[doc = include_str!("../../docs/guide/flags.md")]
struct Flags;

#[cfg(doctest)]
#[doc = include_str!("../../docs/guide/webhooks.md")]
struct Webhooks;

#[cfg(doctest)]
#[doc = include_str!("../../docs/guide/clusters.md")]
struct Clusters;

#[cfg(doctest)]
#[doc = include_str!("../../docs/guide/metrics.md")]
struct Metrics;

#[cfg(doctest)]
#[doc = include_str!("../../docs/guide/testing.md")]
struct Testing;
