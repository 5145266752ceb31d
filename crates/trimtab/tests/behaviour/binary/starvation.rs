//! One log reader or client must not take the process down.

use std::net::TcpStream;
use std::process::{Child, Stdio};

use trimtab_testenv::Port;

use super::caller::Caller;
use super::*;

struct KillOnDrop(Child);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
#[ignore = "slow: starts a control plane"]
fn slow_a_full_log_pipe_and_idle_connections_stop_neither_work_nor_probes_nor_the_exit() {
    if upstream_differs("a full log pipe blocks it") {
        return;
    }
    trimtab_runtime::internal::raise_descriptor_limit();
    let t = Test::own_cluster().nodes(0).start();
    let port = Port::reserve().unwrap();
    // Nobody reads the pipe. It is filled first, and the manager starts under a usual soft limit on
    // descriptors.
    let script = r#"ulimit -S -n 1024; head -c 1000000 /dev/zero >&2 & exec "$0" "$@""#;
    let mut command = Command::new("sh");
    command
        .args(["-c", script, env!("CARGO_BIN_EXE_trimtab")])
        .args(t.plane().manager_flags());
    command.args([
        "--leader-elect=true",
        "--controllers=replicaset",
        "--v=5",
        &format!("--secure-port={port}"),
    ]);
    let mut manager = KillOnDrop(command.stderr(Stdio::piped()).spawn().unwrap());

    t.create(replica_set("web", 3));
    t.wait_status("rs/web", json!({"replicas": 3}));
    let limits = std::fs::read_to_string(format!("/proc/{}/limits", manager.0.id())).unwrap();
    let files: Vec<_> = limits
        .lines()
        .find(|line| line.contains("open files"))
        .unwrap()
        .split_whitespace()
        .collect();
    assert_eq!(
        files[3], files[4],
        "the soft limit on descriptors is raised to the hard one"
    );

    let idle: Vec<_> = (0..1100)
        .map(|_| TcpStream::connect(("127.0.0.1", port.number())).unwrap())
        .collect();
    let began = std::time::Instant::now();
    assert_eq!(
        Caller::anonymous(&port).get("/healthz"),
        Ok((200, "ok".into()))
    );
    assert!(
        began.elapsed() < Duration::from_secs(15),
        "the probe waited for the idle connections' 30 s to run out"
    );
    drop(idle);

    assert!(
        Command::new("sh")
            .args(["-c", &format!("kill {}", manager.0.id())])
            .status()
            .unwrap()
            .success()
    );
    let status = t.until("the manager exits", || {
        manager.0.try_wait().unwrap().ok_or_else(String::new)
    });
    assert!(status.success() && holder(&t).is_empty(), "{status}");
}
