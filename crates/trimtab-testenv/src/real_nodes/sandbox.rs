//! New user, mount, pid and network namespaces, in which the nodes can do no harm.
//!
//! Root inside is an unused id outside, so the kernel refuses it all that belongs to the machine.
//! Mapping root to root would not do: a kubelet would then write the machine's sysctls.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::error::Context;
use crate::process::Scratch;
use crate::{Error, Process, Result};

/// The user and group id that root inside has outside.
const ROOT_OUTSIDE: u32 = 200_000;
const PATH: &str = "/usr/local/bin:/usr/bin:/usr/sbin:/bin:/sbin";
/// Functions that every script may call.
const LIBRARY: &str = include_str!("scripts/library.sh");

/// When the first process of a pid namespace ends, the kernel kills all others in it. That process
/// is in the group of a [`Process`], so nothing inside outlives this value, even after SIGKILL.
#[derive(Debug)]
pub struct Sandbox {
    /// `unshare`, the parent of the first process. It is in all the new namespaces but that of pids.
    unshare: Process,
    _logs: Scratch,
}

impl Sandbox {
    pub fn start() -> Result<Self> {
        if !rustix::process::geteuid().is_root() {
            let reason = "only root may give a user namespace a range of ids";
            return Err(Error::Other(reason.into()));
        }
        let logs = Scratch::in_memory_if_possible()?;

        let mut command = Command::new("unshare");
        command.args(["--user", "sh", "-c", "echo ready; exec sleep infinity"]);
        let holder = start_until_ready(&mut command, &logs.path().join("unshare"))?;
        for map in ["uid_map", "gid_map"] {
            let path = format!("/proc/{}/{map}", holder.id());
            fs::write(&path, format!("0 {ROOT_OUTSIDE} 65536"))
                .context(format_args!("cannot write {path}"))?;
        }

        // Entering a user namespace, nsenter takes the ids of its root.
        let mut command = nsenter(holder.id());
        command
            .args(["--user", "unshare", "--mount", "--pid", "--net", "--uts"])
            .args(["--ipc", "--fork", "--kill-child", "--mount-proc"])
            .args(bash(include_str!("scripts/sandbox.sh")));
        Ok(Self {
            unshare: start_until_ready(&mut command, &logs.path().join("sandbox"))?,
            _logs: logs,
        })
    }

    /// A command that runs inside. Its arguments are still to be added, the program first.
    pub fn enter(&self) -> Command {
        let id = self.unshare.id();
        let mut command = nsenter(id);
        command
            .args(["--user", "--mount", "--net", "--uts", "--ipc"])
            .arg(format!("--pid=/proc/{id}/ns/pid_for_children"))
            .stdin(Stdio::null())
            // Out of reach of Ctrl-C: it ends with the sandbox, and nsenter is there to reap it.
            .process_group(0);
        command
    }

    /// The path at which we can read a file of the sandbox.
    pub fn path(&self, inside: &str) -> PathBuf {
        format!("/proc/{}/root{inside}", self.unshare.id()).into()
    }

    /// Copies a file in, through a pipe: root inside may not be allowed into its folder.
    pub fn copy_in(&self, from: &Path, to: &str) -> Result<()> {
        let file = fs::File::open(from).context(format_args!("cannot read {}", from.display()))?;
        let script = r#"mkdir -p "${1%/*}"; cat >"$1"; chmod +x "$1""#;
        output_of(self.enter().args(bash(script)).arg(to).stdin(file)).map(drop)
    }
}

/// Nothing of our environment gets in: no proxy, and no kubeconfig.
fn nsenter(target: u32) -> Command {
    let mut command = Command::new("nsenter");
    command
        .arg(format!("--target={target}"))
        .env_clear()
        .env("PATH", PATH)
        .current_dir("/");
    command
}

fn start_until_ready(command: &mut Command, log: &Path) -> Result<Process> {
    let process = Process::spawn(command, log)?;
    let start = Instant::now();
    while process.log_tail(1) != "ready" {
        if process.exit_status().is_some() || start.elapsed() > Duration::from_secs(60) {
            return Err(process.failure("did not start"));
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    Ok(process)
}

/// The words that run a script, which stops at its first error. Its arguments may follow.
pub fn bash(script: &str) -> [String; 4] {
    ["bash", "-c", &format!("{LIBRARY}\n{script}"), "script"].map(String::from)
}

/// The standard output of a command that must succeed.
pub fn output_of(command: &mut Command) -> Result<String> {
    let output = command.output().context("cannot run nsenter")?;
    let text = String::from_utf8_lossy(&output.stdout);
    if output.status.success() {
        return Ok(text.into());
    }
    let errors = String::from_utf8_lossy(&output.stderr);
    Err(Error::Other(format!("{}\n{text}{errors}", output.status)))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::MetadataExt;

    use super::*;
    use crate::{Signal, eventually};

    fn run(sandbox: &Sandbox, script: &str) -> String {
        output_of(sandbox.enter().args(bash(script))).unwrap()
    }

    #[test]
    #[ignore = "slow: needs root"]
    fn slow_the_sandbox_shares_nothing_that_a_node_changes() {
        let sandbox = Sandbox::start().unwrap();

        run(&sandbox, "touch /etc/made-inside");
        let made = fs::metadata(sandbox.path("/etc/made-inside")).unwrap();
        assert_eq!((made.uid(), made.gid()), (ROOT_OUTSIDE, ROOT_OUTSIDE));
        assert!(!Path::new("/etc/made-inside").exists());

        for kind in ["user", "mnt", "pid", "net", "uts", "ipc"] {
            let path = format!("/proc/self/ns/{kind}");
            let inside = run(&sandbox, &format!("readlink {path}"));
            assert_ne!(Path::new(inside.trim()), fs::read_link(path).unwrap());
        }
        let writable = "find /proc/sys /sys/fs/cgroup -maxdepth 3 -writable ! -type l || true";
        assert_eq!(run(&sandbox, writable), "");
        assert_eq!(run(&sandbox, "ip route show"), "");
    }

    /// How many processes are in a network namespace, such as `net:[4026532000]`.
    fn processes_in(namespace: &str) -> usize {
        let processes = fs::read_dir("/proc").unwrap().flatten();
        let namespaces = processes.flat_map(|it| fs::read_link(it.path().join("ns/net")));
        namespaces.filter(|it| it == Path::new(namespace)).count()
    }

    /// The test runs itself a second time, as the parent that gets killed.
    #[tokio::test]
    #[ignore = "slow: needs root"]
    async fn slow_a_daemon_inside_ends_with_a_test_that_is_killed() {
        if let Some(report) = std::env::var_os("TRIMTAB_TEST_REPORT_TO") {
            let sandbox = Sandbox::start().unwrap();
            run(&sandbox, "daemon sleeper setsid sleep 600");
            fs::write(report, sandbox.unshare.id().to_string() + "\n").unwrap();
            tokio::time::sleep(Duration::from_secs(600)).await;
            return;
        }
        let scratch = Scratch::in_memory_if_possible().unwrap();
        let report = scratch.path().join("report");
        let mut command = Command::new(std::env::current_exe().unwrap());
        command
            .args(["--ignored", "slow_a_daemon_inside_ends"])
            .env("TRIMTAB_TEST_REPORT_TO", &report);
        let parent = Process::spawn(&mut command, scratch.path().join("log")).unwrap();
        let read = || tokio::fs::read_to_string(&report);
        let id = eventually("the sandbox runs")
            .until(read, |text| text.ends_with('\n'))
            .await;
        let path = format!("/proc/{}/ns/net", id.trim());
        // While it is open, no later namespace can get the same number.
        let _pinned = fs::File::open(&path).unwrap();
        let namespace = fs::read_link(path).unwrap().display().to_string();
        assert!(processes_in(&namespace) >= 3);

        parent.signal(Signal::Kill);

        let count = || async { Ok::<_, String>(processes_in(&namespace)) };
        eventually("no process is left inside")
            .until(count, |left| *left == 0)
            .await;
    }
}
