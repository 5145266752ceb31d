//! The transport of a manager that has no cluster.

use trimtab_api::transport::{Error, Exchange, Request, Transport};

pub(super) struct Offline;

impl Transport for Offline {
    fn send<'a>(&'a self, _: Request, _: &'a (dyn Fn() -> bool + Sync)) -> Exchange<'a> {
        let error = Error::Config("this manager is offline, and has no cluster".into());
        Box::pin(std::future::ready(Err(error)))
    }
}
