//! The options of the controllers that publish a Service's endpoints.

use std::time::Duration;

/// The Endpoints controller.
#[derive(Clone, Debug, PartialEq)]
pub struct Endpoints {
    /// `--concurrent-endpoint-syncs`: how many are worked on at once.
    pub workers: usize,
    /// `--endpoint-updates-batch-period`: how long a pod's change waits for others.
    pub batch_period: Duration,
}

impl Default for Endpoints {
    fn default() -> Self {
        Self {
            workers: 5,
            batch_period: Duration::ZERO,
        }
    }
}

/// The EndpointSlice controller.
#[derive(Clone, Debug, PartialEq)]
pub struct EndpointSlice {
    /// `--concurrent-service-endpoint-syncs`: how many are worked on at once.
    pub workers: usize,
    /// `--endpointslice-updates-batch-period`: how long a pod's change waits for others.
    pub batch_period: Duration,
    /// `--max-endpoints-per-slice`, from 1 to 1000.
    pub max_endpoints_per_slice: usize,
}

impl Default for EndpointSlice {
    fn default() -> Self {
        Self {
            workers: 5,
            batch_period: Duration::ZERO,
            max_endpoints_per_slice: 100,
        }
    }
}

/// The EndpointSlice mirroring controller.
#[derive(Clone, Debug, PartialEq)]
pub struct Mirroring {
    /// `--mirroring-concurrent-service-endpoint-syncs`: how many are worked on at once.
    pub workers: usize,
    /// `--mirroring-endpointslice-updates-batch-period`: how long a change waits for others.
    pub batch_period: Duration,
    /// `--mirroring-max-endpoints-per-subset`, from 1 to 1000.
    pub max_endpoints_per_subset: usize,
}

impl Default for Mirroring {
    fn default() -> Self {
        Self {
            workers: 5,
            batch_period: Duration::ZERO,
            max_endpoints_per_subset: 1000,
        }
    }
}
