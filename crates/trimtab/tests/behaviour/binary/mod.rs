//! The program around the controllers: its command line, port, election and subcommands.

pub mod caller;
mod check;
mod connection;
mod coordinated;
mod election;
mod explain;
mod image;
mod logs;
mod missing_apis;
mod monitoring;
mod pages;
mod peers;
mod plan;
mod port;
mod refusals;
mod releases;
mod scaffold;
mod starvation;
mod whatif;

use std::process::Command;

use crate::support::*;

/// What a run of `trimtab` that ends by itself left.
#[derive(Debug)]
struct Ran {
    code: Option<i32>,
    out: String,
    err: String,
}

fn program() -> Command {
    Command::new(env!("CARGO_BIN_EXE_trimtab"))
}

fn run(command: &mut Command) -> Ran {
    let output = command.output().expect("the program runs");
    let text = |bytes| String::from_utf8_lossy(bytes).into();
    Ran {
        code: output.status.code(),
        out: text(&output.stdout),
        err: text(&output.stderr),
    }
}

impl Ran {
    /// The exit code is `code`, and the output has these texts in this order.
    #[track_caller]
    fn assert(&self, code: i32, texts: &[&str]) {
        let all = format!("{}{}", self.out, self.err);
        let in_order = texts
            .iter()
            .try_fold(&*all, |rest, text| Some(rest.split_once(text)?.1))
            .is_some();
        assert!(
            self.code == Some(code) && in_order,
            "expected {code} and {texts:#?}, got {:?}:\n{all}",
            self.code
        );
    }
}

fn flag(name: &str, path: impl AsRef<std::path::Path>) -> String {
    format!("--{name}={}", path.as_ref().display())
}

/// The manager's Lease's holder, or nothing.
fn holder(t: &Test) -> String {
    let lease = t
        .in_namespace("kube-system")
        .try_get("lease/kube-controller-manager");
    lease
        .map(|lease| lease.text("/spec/holderIdentity").into())
        .unwrap_or_default()
}
