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

    /// Asserts that trimtab would write nothing, on a cluster that no manager is changing.
    #[track_caller]
    pub fn assert_no_write_is_planned(&self, flags: &[&str]) {
        let output = self
            .plan(flags)
            .arg("--output=json")
            .output()
            .expect("trimtab runs");
        let report: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
        assert_eq!(
            report["writes"],
            json!([]),
            "{report:#}{}",
            String::from_utf8_lossy(&output.stderr)
        );
    }
}
