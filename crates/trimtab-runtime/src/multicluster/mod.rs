//! Clusters that come and go while the manager runs.
//!
//! A [`Provider`] says which *member* clusters there are. Each gets a [`Manager`] of its own, which
//! your function sets up. The cluster of the outer manager is the *management* cluster.
//!
//! ```no_run
//! use k8s_openapi::api::core::v1::ConfigMap;
//! use trimtab_runtime::{Action, Client, Failure, Request, kind, launch, multicluster::Secrets};
//!
//! async fn reconcile(request: Request, client: Client) -> Result<Action, Failure> {
//!     println!("{request} in {}", client.cluster_name());
//!     Ok(Action::Done)
//! }
//!
//! fn main() -> std::process::ExitCode {
//!     launch(Default::default(), |manager| {
//!         manager.add_provider(Secrets::new("fleet"), Default::default(), |member| {
//!             member.controller("greeter").for_(kind::<ConfigMap>()).reconcile(reconcile);
//!             Ok(())
//!         });
//!         Ok(())
//!     })
//! }
//! ```

mod fleet;
mod folder;
mod leases;
mod member;
mod provider;
mod restart;
mod secrets;
mod shares;
mod sharing;
mod status;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use self::{fleet::Fleet, member::Blueprint, status::Statuses};
use crate::{Failure, Manager, cluster, controller::Registrar};

pub use folder::Folder;
pub use provider::{Clusters, Provider};
pub use secrets::Secrets;

impl Manager {
    /// Runs a manager for each cluster that `provider` gives, with these `options`. A manager can
    /// have one provider.
    ///
    /// `set_up` adds a member's controllers. It is called whenever a member starts: when it is
    /// added, taken over, given new credentials, or restarted after a failure. It must not block.
    ///
    /// With an [election](crate::manager::Options::election), each member has a Lease beside the
    /// manager's own, and all replicas share the members out. Without one, this process runs them
    /// all, which is safe only with a single replica.
    pub fn add_provider(
        &mut self,
        provider: impl Provider,
        options: cluster::Options,
        set_up: impl Fn(&mut Manager) -> Result<(), Failure> + Send + Sync + 'static,
    ) {
        let management = self.cluster().clone();
        if let Err(error) = options.check_dry_run(management.gate()) {
            return self.reject(error.to_string());
        }
        if !management.name().is_empty() {
            return self.reject("a member cluster cannot have a provider of its own".into());
        }
        let clusters = Clusters::new(management.clone());
        let statuses = Arc::new(Statuses::new(clusters.clone()));
        if !self.monitor().set_members(statuses.clone()) {
            return self.reject("a manager can have only one provider".into());
        }

        let mut member_options = self.options().clone();
        member_options.cluster = options;
        let election = member_options.election.take();
        let blueprint = Blueprint {
            clusters: clusters.clone(),
            statuses,
            options: member_options,
            set_up: Box::new(set_up),
        };
        self.add_readiness_check("cluster-provider", move || clusters.readiness());
        let fleet = Fleet::new(provider, blueprint, election, self.ending.clone());
        self.add("clusters", fleet);
    }
}
