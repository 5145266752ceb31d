//! What a cluster needs to run an operator, as YAML for `kubectl apply`.

mod crd;

pub use crd::complete_crd;

use crate::{Error, Result};

/// One YAML document for each object. A string that kubectl would take for something else, such as
/// `on` or `0755`, is quoted.
pub fn to_yaml(objects: &[impl serde::Serialize]) -> Result<String> {
    serde_saphyr::to_string_multiple(objects)
        .map_err(|error| Error::Invalid(format!("cannot write YAML: {error}")))
}
