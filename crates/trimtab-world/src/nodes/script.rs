//! What a test can have a simulated node do with a pod.

use jiff::Timestamp;

/// What a simulated node makes of a pod. One that has exited stays so.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[non_exhaustive]
pub enum PodState {
    /// Left as it is: not bound, and its status not written. A deletion is still carried out.
    Untouched,
    /// Bound, with its containers being created.
    Pending,
    /// Running but not ready.
    Unready,
    /// Running and ready.
    #[default]
    Ready,
    /// Running, with its containers in CrashLoopBackOff after this many restarts.
    Crashing(u32),
    /// Its containers have exited with this code: `Succeeded` for 0, otherwise `Failed`.
    Exited(i32),
    /// As `Exited`, with the containers' `finishedAt`. A time in the past cuts a Job's backoff
    /// short.
    ExitedAt(i32, Timestamp),
}

/// What a simulated node does with a pod that is being deleted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Shutdown {
    /// Reports that its containers exited with this code, and then removes it, as a kubelet does.
    Exit(i32),
    /// Leaves it terminating. Its [`PodState`] can still change.
    Hold,
}

impl Default for Shutdown {
    /// The exit code of a process that SIGTERM ends.
    fn default() -> Self {
        Self::Exit(143)
    }
}
