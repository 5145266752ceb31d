//! The built-in controllers, inside a test.

use std::path::PathBuf;

use trimtab_controllers::{
    features::{ServerVersion, Wanted},
    options::Options,
    registry::Selection,
};
use trimtab_runtime::{Config, Manager, client::RateLimit, manager};

use crate::error::Context;
use crate::{Result, Running};

/// Runs the default controllers of the server's release.
pub async fn start(config: Config, root_ca_file: Option<PathBuf>) -> Result<Running> {
    let mut options = manager::Options::default();
    let mut flags = Options::default();
    options.cluster.rate_limit = RateLimit::None;
    options.cluster.suppress_warnings = true;
    flags.root_ca_file = root_ca_file;
    let build = async {
        let mut manager = Manager::new(config, options)?;
        let server = ServerVersion::of(manager.cluster()).await?;
        let features = Wanted::default().features_on(server.release);
        Selection::parse(&["*"])?
            .install(&mut manager, &flags, features, false)
            .map(|()| manager)
    };
    let manager = build.await.context("cannot start the controllers")?;
    Ok(Running::unjudged(manager))
}
