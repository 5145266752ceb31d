//! Mistakes that stop the start, each with one line.

use trimtab_testenv::Port;

use super::*;

#[test]
fn a_bad_start_gets_one_clear_line() {
    let folder = tempfile::tempdir().unwrap();
    let closed = Port::reserve().unwrap();
    let broken = folder.path().join("broken.conf");
    std::fs::write(&broken, "users:\n- user: {token: hunter2\n").unwrap();
    let broken = flag("kubeconfig", broken);
    let master = format!("--master=https://127.0.0.1:{closed}");
    let quiet = ["--leader-elect=false", "--secure-port=0"];
    for (args, text) in [
        (
            &["--kubeconfig=/no/such/file"][..],
            "cannot use the kubeconfig /no/such/file",
        ),
        (&[&broken], "cannot use the kubeconfig"),
        (&["--leader-elct"], "did you mean --leader-elect?"),
        (
            &["--controllers=*,-deploymnet"],
            "\"deploymnet\" is not a known controller",
        ),
        (&["check", "/no/pod.yaml"], "cannot read /no/pod.yaml"),
        (
            &[
                &master,
                "--tls-cert-file=/no/crt",
                "--tls-private-key-file=/no/key",
            ],
            "cannot read /no/crt",
        ),
        (
            &[&master, quiet[0], quiet[1]],
            "cannot reach the API server at https://127.0.0.1",
        ),
        (&["plan", &master], "cannot reach the API server"),
        (&["plan", "-o", "yaml"], "\"yaml\" is not text or json"),
        (&["explain", "deploy/"], "is not KIND/NAME"),
    ] {
        let ran = run(program().args(args));
        ran.assert(1, &[text]);
        assert!(
            ran.err
                .lines()
                .filter(|line| !line.starts_with('I'))
                .count()
                == 1
                && !ran.err.contains("hunter2"),
            "{ran:?}"
        );
    }
}
