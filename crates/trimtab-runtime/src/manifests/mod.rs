//! What a cluster needs to run an operator, as YAML for `kubectl apply`.

mod crd;
#[cfg(feature = "flags")]
mod operator;
#[cfg(all(test, feature = "flags", feature = "webhooks"))]
mod tests;
#[cfg(feature = "flags")]
mod workload;

pub use crd::complete_crd;
#[cfg(feature = "flags")]
pub use operator::Manifests;

use crate::{Error, Result};

/// One YAML document for each object. A string that kubectl would take for something else, such as
/// `on` or `0755`, is quoted.
pub fn to_yaml(objects: &[impl serde::Serialize]) -> Result<String> {
    // kubectl cannot read a block that begins with a tab.
    let options = serde_saphyr::ser_options! { prefer_block_scalars: false };
    serde_saphyr::to_string_multiple_with_options(objects, options)
        .map_err(|error| Error::invalid_from("cannot write YAML", error))
}
