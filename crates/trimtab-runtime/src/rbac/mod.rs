//! The rights that an operator needs, taken from its code.
//!
//! What a manager watches, its Lease and its events need no declaration. What a controller writes,
//! or reads past the cache, is a [`Rule`]:
//!
//! ```
//! use k8s_openapi::api::{apps::v1::Deployment, core::v1::Service};
//! use trimtab_runtime::{Action, Failure, Key, Manager, kind};
//! use trimtab_runtime::rbac::{self, Rule, Verb};
//!
//! let mut manager = Manager::offline(Default::default())?;
//! manager
//!     .controller("expose")
//!     .for_(kind::<Deployment>())
//!     .owns(kind::<Service>())
//!     .rbac(Rule::on::<Service>([Verb::Create, Verb::Patch]))
//!     .reconcile(|_, _| async { Ok::<_, Failure>(Action::Done) });
//!
//! let objects = rbac::roles(&manager.permissions()?, &Key::new("expose-system", "expose"));
//! assert_eq!(objects[0]["kind"], "ClusterRole");
//! # Ok::<_, trimtab_runtime::Error>(())
//! ```

pub(crate) mod denial;
mod permission;
mod roles;
mod rule;

pub use permission::Permission;
pub use roles::roles;
pub(crate) use rule::Namespaces;
pub use rule::{Rule, Verb};
