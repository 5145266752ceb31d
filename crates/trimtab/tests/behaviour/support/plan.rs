//! `trimtab plan`, to see what trimtab would write without letting it.

use std::process::Command;

use serde_json::{Value, json};

use super::{Test, manager::trimtab_binary};

impl Test {
    /// `trimtab plan` with the manager's usual flags, and then these.
    pub fn plan(&self, flags: &[&str]) -> Command {
        let mut command = Command::new(trimtab_binary());
        command
            .arg("plan")
            .args(self.plane().manager_flags())
            .args(flags);
        command
    }

    /// Waits until the running manager has left trimtab nothing to write. Silence does not show
    /// that: upstream backs off for seconds when it finds its own cache stale.
    #[track_caller]
    pub fn wait_no_write_is_planned(&self, flags: &[&str]) {
        self.until("trimtab would write nothing", || self.empty_plan(flags));
    }

    /// Asserts that trimtab would write nothing, on a cluster that no manager is changing.
    #[track_caller]
    pub fn assert_no_write_is_planned(&self, flags: &[&str]) {
        if let Err(report) = self.empty_plan(flags) {
            panic!("trimtab would write: {report}");
        }
    }

    fn empty_plan(&self, flags: &[&str]) -> Result<(), String> {
        let output = self.plan(flags).arg("--output=json").output();
        let output = output.expect("trimtab runs");
        let report: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
        if report["writes"] == json!([]) {
            return Ok(());
        }
        let errors = String::from_utf8_lossy(&output.stderr);
        Err(format!("{report:#}{errors}"))
    }
}
