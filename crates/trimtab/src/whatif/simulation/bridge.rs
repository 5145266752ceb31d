//! Lets the simulation ask the real server. Its thread waits for the answer, so no simulated time
//! passes.

use tokio::runtime::Handle;

use crate::whatif::remote::Remote;

#[derive(Clone)]
pub struct Bridge {
    remote: Remote,
    /// The runtime that has the real clock and the connections.
    runtime: Handle,
}

impl Bridge {
    pub fn new(remote: &Remote) -> Self {
        Self {
            remote: remote.clone(),
            runtime: Handle::current(),
        }
    }

    pub fn remote(&self) -> &Remote {
        &self.remote
    }

    /// `None` if the program is ending.
    pub fn ask<F>(&self, question: impl FnOnce(Remote) -> F) -> Option<F::Output>
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let (sender, receiver) = std::sync::mpsc::channel();
        let answer = question(self.remote.clone());
        self.runtime.spawn(async move {
            let _ = sender.send(answer.await);
        });
        receiver.recv().ok()
    }
}
