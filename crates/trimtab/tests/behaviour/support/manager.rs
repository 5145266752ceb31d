//! trimtab or the upstream kube-controller-manager, as a process.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::Arc;

use trimtab_testenv::{Process, Signal};

use super::cluster::{Cluster, block_on, lock, test_name};
use super::{PATIENCE, poll};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Which {
    Trimtab,
    Upstream,
}

impl Which {
    /// trimtab, unless `TRIMTAB_TEST_MANAGER` is `upstream`.
    pub fn under_test() -> Self {
        match std::env::var("TRIMTAB_TEST_MANAGER")
            .unwrap_or_default()
            .as_str()
        {
            "" | "trimtab" => Self::Trimtab,
            "upstream" => Self::Upstream,
            other => panic!("TRIMTAB_TEST_MANAGER is {other:?}, but must be trimtab or upstream"),
        }
    }
}

/// A busy machine must not cost a leader its Lease.
pub const PATIENT_LEADER: [&str; 3] = [
    "--leader-elect=true",
    "--leader-elect-lease-duration=120s",
    "--leader-elect-renew-deadline=100s",
];

/// The one that Cargo built, unless `TRIMTAB_TEST_BINARY` names another, such as an earlier
/// release.
pub fn trimtab_binary() -> PathBuf {
    std::env::var_os("TRIMTAB_TEST_BINARY")
        .map_or_else(|| env!("CARGO_BIN_EXE_trimtab").into(), PathBuf::from)
}

/// Marks a deliberate difference, which docs/compatibility.md must list: `if
/// upstream_differs("how") { return; }`. `TRIMTAB_TEST_DIFFERENCES=run` runs such tests on upstream
/// all the same, to see them fail.
#[must_use]
pub fn upstream_differs(how: &str) -> bool {
    let skip = Which::under_test() == Which::Upstream
        && std::env::var_os("TRIMTAB_TEST_DIFFERENCES").is_none();
    if skip {
        // Not eprintln, which the test harness would hold back for a test that passes.
        let _ = writeln!(
            std::io::stderr(),
            "{}: skipped in whole or part for upstream: {how}",
            test_name()
        );
    }
    skip
}

/// A manager. It runs until it is stopped or its cluster ends, whether or not this handle is kept.
#[derive(Clone)]
pub struct Manager {
    pub which: Which,
    pub process: Arc<Process>,
}

impl Manager {
    pub(super) fn start(
        cluster: &Cluster,
        which: Which,
        flags: &[&str],
    ) -> trimtab_testenv::Result<Self> {
        let name = |flag: &str| flag.split('=').next().map(str::to_owned);
        let usual = ["--kube-api-qps=1000", "--kube-api-burst=1000"];
        let usual = usual
            .into_iter()
            .filter(|usual| flags.iter().all(|flag| name(flag) != name(usual)));
        let flags: Vec<_> = usual.chain(flags.iter().copied()).collect();
        let program = (which == Which::Trimtab).then(trimtab_binary);
        let process = block_on(
            cluster
                .local()
                .plane
                .start_manager(program.as_deref(), &flags),
        )?;
        let manager = Self {
            which,
            process: Arc::new(process),
        };
        lock(&cluster.managers).push(manager.clone());
        Ok(manager)
    }

    pub fn signal(&self, signal: Signal) {
        self.process.signal(signal);
    }

    /// Sends SIGTERM and waits for the exit.
    #[track_caller]
    pub fn stop(&self) -> ExitStatus {
        self.signal(Signal::Terminate);
        self.wait_exit()
    }

    /// Sends SIGKILL and waits for the exit.
    #[track_caller]
    pub fn kill(&self) {
        self.signal(Signal::Kill);
        self.wait_exit();
    }

    #[track_caller]
    pub fn wait_exit(&self) -> ExitStatus {
        block_on(self.process.wait(PATIENCE)).expect("the manager exits")
    }

    pub fn is_running(&self) -> bool {
        self.process.exit_status().is_none()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.process.log_path()).unwrap_or_default()).into()
    }

    #[track_caller]
    pub fn wait_log(&self, text: &str) {
        poll(&format!("the log says {text:?}"), PATIENCE, &mut || {
            if self.log().contains(text) {
                Ok(())
            } else {
                Err(self.process.log_tail(20))
            }
        });
    }

    /// The end of the log, and before it the last lines that mention `topic`.
    pub(super) fn print_log(&self, topic: &str) {
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        let (earlier, end) = lines.split_at(lines.len().saturating_sub(10));
        let relevant: Vec<_> = earlier.iter().filter(|line| line.contains(topic)).collect();
        let state = self
            .process
            .exit_status()
            .map_or("running".into(), |status| status.to_string());
        eprintln!(
            "--- log of {:?} ({state}): lines on {topic}, then its end",
            self.which
        );
        for line in relevant[relevant.len().saturating_sub(30)..]
            .iter()
            .copied()
            .chain(end)
        {
            eprintln!("{line:.600}");
        }
    }
}
