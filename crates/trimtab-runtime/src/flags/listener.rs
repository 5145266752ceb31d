//! A server that opens its port only when the manager runs.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use crate::{
    Failure, Result,
    manager::{Runnable, Stop},
    serve::Server,
};

pub(super) struct Listener {
    purpose: &'static str,
    address: String,
    add_routes: Box<dyn Fn(Server) -> Result<Server> + Send + Sync>,
    pub is_listening: Arc<AtomicBool>,
}

impl Listener {
    pub fn new(
        purpose: &'static str,
        address: &str,
        add_routes: impl Fn(Server) -> Result<Server> + Send + Sync + 'static,
    ) -> Self {
        Self {
            purpose,
            address: address.into(),
            add_routes: Box::new(add_routes),
            is_listening: Arc::default(),
        }
    }
}

impl Runnable for Listener {
    async fn run(&self, stop: Stop) -> Result<(), Failure> {
        let server = (self.add_routes)(Server::bind(&self.address)?)?;
        tracing::info!(address = %server.address(), "Serving {}", self.purpose);
        self.is_listening.store(true, Ordering::Relaxed);
        server.run(stop).await
    }

    fn needs_leadership(&self) -> bool {
        false
    }
}
