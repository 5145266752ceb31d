//! Children and folders that do not outlive this process.
//!
//! Each has a watchdog: a shell that reads a pipe whose other end only we hold. However we die, the
//! kernel closes that end and the shell cleans up.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::process::{self as os, Pid};

use crate::error::Context;
use crate::{Error, Result};

#[derive(Debug)]
struct Watchdog(Child);

impl Watchdog {
    fn start(clean_up: &str, argument: &OsStr) -> Result<Self> {
        Command::new("/bin/sh")
            .args([
                "-c",
                &format!("trap '' HUP INT TERM; read line; {clean_up}"),
                "trimtab-watchdog",
            ])
            .arg(argument)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .map(Self)
            .context("cannot start /bin/sh")
    }

    fn group(&self) -> Pid {
        Pid::from_child(&self.0)
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        // The group's id cannot have been reused: its leader is our child, and not yet reaped.
        let _ = os::kill_process_group(self.group(), os::Signal::KILL);
        let _ = self.0.wait();
    }
}

/// A signal for a [`Process`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Signal {
    /// SIGINT, as from Ctrl-C.
    Interrupt,
    /// SIGTERM: asks for a graceful stop.
    Terminate,
    /// SIGKILL: a crash.
    Kill,
    /// SIGSTOP: freezes the process.
    Stop,
    /// SIGCONT: wakes a frozen process.
    Continue,
}

/// A child process whose output goes to a log file. It is killed when this value is dropped or its
/// parent dies.
#[derive(Debug)]
pub struct Process {
    child: Mutex<Child>,
    log: PathBuf,
    _watchdog: Watchdog,
}

impl Process {
    /// Starts `command`, with its output and errors in the file `log`.
    pub fn spawn(command: &mut Command, log: impl Into<PathBuf>) -> Result<Self> {
        let log = log.into();
        let output = File::create(&log).context(format_args!("cannot create {}", log.display()))?;
        // The child is born into the watchdog's group, so there is no moment at which it is
        // unwatched.
        let watchdog = Watchdog::start("kill -s KILL 0", command.get_program())?;
        let child = command
            .stdin(Stdio::null())
            .stdout(output.try_clone().context("cannot share the log file")?)
            .stderr(output)
            .process_group(watchdog.group().as_raw_pid())
            .spawn()
            .context(format_args!(
                "cannot start {}",
                command.get_program().display()
            ))?;
        Ok(Self {
            child: Mutex::new(child),
            log,
            _watchdog: watchdog,
        })
    }

    /// The process id.
    pub fn id(&self) -> u32 {
        self.child.lock().id()
    }

    /// Sends a signal, unless the process has ended.
    pub fn signal(&self, signal: Signal) {
        let signal = match signal {
            Signal::Interrupt => os::Signal::INT,
            Signal::Terminate => os::Signal::TERM,
            Signal::Kill => os::Signal::KILL,
            Signal::Stop => os::Signal::STOP,
            Signal::Continue => os::Signal::CONT,
        };
        let mut child = self.child.lock();
        if matches!(child.try_wait(), Ok(None)) {
            let _ = os::kill_process(Pid::from_child(&child), signal);
        }
    }

    /// How the process ended, or `None` while it runs.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.child.lock().try_wait().ok().flatten()
    }

    /// Waits for the process to end, for at most `limit`.
    pub async fn wait(&self, limit: Duration) -> Result<ExitStatus> {
        let start = Instant::now();
        loop {
            match self.exit_status() {
                Some(status) => return Ok(status),
                None if start.elapsed() > limit => {
                    return Err(self.failure(&format!("still running after {limit:?}")));
                }
                None => tokio::time::sleep(Duration::from_millis(10)).await,
            }
        }
    }

    /// The file that holds the process's output.
    pub fn log_path(&self) -> &Path {
        &self.log
    }

    /// The last lines of the process's output, out of its last 256 KiB.
    pub fn log_tail(&self, lines: usize) -> String {
        let mut bytes = Vec::new();
        let read = File::open(&self.log).and_then(|mut file| {
            let start = file.metadata()?.len().saturating_sub(256 << 10);
            file.seek(SeekFrom::Start(start))?;
            file.read_to_end(&mut bytes)
        });
        if let Err(error) = read {
            return format!("cannot read {}: {error}", self.log.display());
        }
        let text = String::from_utf8_lossy(&bytes);
        let all: Vec<_> = text.lines().collect();
        all[all.len().saturating_sub(lines)..].join("\n")
    }

    pub(crate) fn failure(&self, what: &str) -> Error {
        let name = self.log.file_stem().unwrap_or_default().display();
        Error::Other(format!(
            "{name}: {what}. Its log ends:\n{}",
            self.log_tail(15)
        ))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let child = self.child.get_mut();
        let _ = child.kill();
        let _ = child.wait();
    }
}

/// A private folder that is removed when this value is dropped or the process dies.
#[derive(Debug)]
pub(crate) struct Scratch {
    dir: tempfile::TempDir,
    _watchdog: Watchdog,
}

impl Scratch {
    /// In memory where there is room, since etcd syncs its files on every write. A container's
    /// /dev/shm is often tiny.
    pub fn in_memory_if_possible() -> Result<Self> {
        let shared_memory = Path::new("/dev/shm");
        let has_room = rustix::fs::statvfs(shared_memory)
            .is_ok_and(|fs| fs.f_bavail.saturating_mul(fs.f_frsize) > 4 << 30);
        if has_room && let Ok(scratch) = Self::inside(shared_memory) {
            return Ok(scratch);
        }
        Self::inside(&std::env::temp_dir())
    }

    pub fn inside(parent: &Path) -> Result<Self> {
        let dir = tempfile::Builder::new()
            .prefix("trimtab-")
            .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
            .tempdir_in(parent)
            .context(format_args!(
                "cannot create a folder in {}",
                parent.display()
            ))?;
        // The folder is removed twice, because a dying child may write one more file.
        let watchdog = Watchdog::start(
            r#"rm -rf -- "$1"; sleep 1; rm -rf -- "$1""#,
            dir.path().as_os_str(),
        )?;
        Ok(Self {
            dir,
            _watchdog: watchdog,
        })
    }

    pub fn path(&self) -> &Path {
        self.dir.path()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::eventually;

    fn is_running(pid: &str) -> bool {
        // An orphan stays a zombie where the init process reaps nothing, as in many containers.
        let state = Command::new("ps")
            .args(["-o", "stat=", "-p", pid])
            .output()
            .expect("ps runs")
            .stdout;
        state
            .trim_ascii()
            .first()
            .is_some_and(|state| *state != b'Z')
    }

    /// The test runs itself a second time, as the parent that gets killed.
    #[tokio::test]
    async fn nothing_outlives_a_parent_that_is_killed() {
        if let Some(report) = std::env::var_os("TRIMTAB_TEST_REPORT_TO") {
            let scratch = Scratch::in_memory_if_possible().unwrap();
            let child =
                Process::spawn(Command::new("sleep").arg("600"), scratch.path().join("log"))
                    .unwrap();
            std::fs::write(
                report,
                format!("{} {}\n", child.id(), scratch.path().display()),
            )
            .unwrap();
            child.wait(Duration::from_secs(600)).await.unwrap();
            return;
        }
        let scratch = Scratch::in_memory_if_possible().unwrap();
        let report = scratch.path().join("report");
        let mut command = Command::new(std::env::current_exe().unwrap());
        command
            .arg("nothing_outlives_a_parent_that_is_killed")
            .env("TRIMTAB_TEST_REPORT_TO", &report);
        let parent = Process::spawn(&mut command, scratch.path().join("log")).unwrap();
        let read = || tokio::fs::read_to_string(&report);
        let report = eventually("the child runs")
            .until(read, |text| text.ends_with('\n'))
            .await;
        let (pid, dir) = report.trim().split_once(' ').unwrap();
        let look = || async { Ok::<_, String>((is_running(pid), Path::new(dir).exists())) };
        assert_eq!(look().await, Ok((true, true)));

        parent.signal(Signal::Kill);

        eventually("the child and its folder are gone")
            .until(look, |left| *left == (false, false))
            .await;
    }

    #[tokio::test]
    async fn a_dropped_process_is_gone_even_if_frozen() {
        let scratch = Scratch::in_memory_if_possible().unwrap();
        let child =
            Process::spawn(Command::new("sleep").arg("600"), scratch.path().join("log")).unwrap();
        let pid = child.id().to_string();
        child.signal(Signal::Stop);
        drop(child);
        assert!(!is_running(&pid));
    }
}
