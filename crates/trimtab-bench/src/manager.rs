//! The two managers, as processes.

use std::fmt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use trimtab_testenv::{ControlPlane, Process};

use crate::usage::{self, Usage};

/// Longer than any one step takes, even at 50,000 pods on two cores.
const PATIENCE: Duration = Duration::from_secs(3 * 3600);

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Which {
    Upstream,
    Trimtab,
}

impl fmt::Display for Which {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Upstream => "upstream",
            Self::Trimtab => "trimtab",
        })
    }
}

pub struct Contender {
    pub which: Which,
    program: Option<PathBuf>,
    flags: Vec<String>,
}

impl Contender {
    pub fn new(which: Which, trimtab: Option<PathBuf>, flags: Vec<String>) -> Result<Self> {
        let program = match which {
            Which::Upstream => None,
            Which::Trimtab => Some(trimtab.map_or_else(build, Ok)?),
        };
        if let Some(program) = &program {
            ensure!(
                program.is_file(),
                "there is no trimtab program at {}",
                program.display()
            );
        }
        Ok(Self {
            which,
            program,
            flags,
        })
    }

    pub async fn start(&self, plane: &ControlPlane, extra: &[&str]) -> Result<Manager> {
        let flags: Vec<_> = self
            .flags
            .iter()
            .map(String::as_str)
            .chain(extra.iter().copied())
            .collect();
        Ok(Manager {
            which: self.which,
            process: plane.start_manager(self.program.as_deref(), &flags).await?,
        })
    }
}

pub fn build() -> Result<PathBuf> {
    let output = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()))
        .args([
            "build",
            "--release",
            "--workspace",
            "--bin=trimtab",
            "--message-format=json-render-diagnostics",
        ])
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .stderr(Stdio::inherit())
        .output()
        .context("cannot run cargo: name a built program with --trimtab")?;
    ensure!(output.status.success(), "trimtab did not build");
    let messages = serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter::<Value>()
        .flatten();
    let program = messages
        .filter_map(|message| message["executable"].as_str().map(PathBuf::from))
        .last();
    program.context("cargo named no program")
}

pub struct Manager {
    pub which: Which,
    pub process: Process,
}

impl Manager {
    pub fn usage(&self) -> Result<Usage> {
        usage::of(self.process.id())
    }

    /// Awaits something that this manager has to bring about, and fails if the manager ends first.
    pub async fn achieve<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            outcome = work => outcome,
            status = self.process.wait(PATIENCE) => {
                let log = self.process.log_tail(15);
                bail!("{} ended ({}). Its log ends:\n{log}", self.which, status?)
            }
        }
    }

    /// Waits for a second in which it uses next to no CPU: a standby has then filled its caches, if
    /// it keeps any.
    pub async fn idle(&self) -> Result<()> {
        self.achieve(async {
            loop {
                let before = self.usage()?.cpu;
                tokio::time::sleep(Duration::from_secs(1)).await;
                if self.usage()?.cpu - before < 0.05 {
                    return Ok(());
                }
            }
        })
        .await
    }
}
