//! Gives each case to kubectl and to trimtab, and compares what the stubs see of them.

use std::{
    os::unix::fs::PermissionsExt,
    process::{Command, Stdio},
};

use rustls::ServerConfig;
use trimtab_testenv::{Binaries, Program};

use super::{
    stubs::{Stubs, key_pair, tls},
    *,
};

/// What the server sees of a client with the usual kubeconfig.
pub const USUAL: &str = "/version Bearer usual";
/// The client has sent no request.
pub const REFUSED: &str = "";

/// In its files, its variables and what is expected, `$PORT` and `$PROXY` stand for the stubs'
/// ports.
pub struct Case {
    name: String,
    expected: String,
    /// For a refusal, what trimtab's message says.
    cause: &'static str,
    tls: Option<ServerConfig>,
    cluster: Value,
    user: Value,
    save: fn(Value) -> String,
    encode: fn(String) -> Vec<u8>,
    files: Vec<(&'static str, String)>,
    variables: Vec<(&'static str, String)>,
}

/// The usual kubeconfig, as `kube/config`, and a server that it trusts.
pub fn case(name: &str, expected: &str) -> Case {
    Case {
        name: name.into(),
        expected: expected.into(),
        cause: "",
        tls: Some(tls(key_pair("p256"))),
        cluster: json!({
            "server": "https://127.0.0.1:$PORT",
            "certificate-authority": fixture("p256-ca"),
        }),
        user: json!({"token": "usual"}),
        save: |config| format!("{config:#}"),
        encode: String::into_bytes,
        files: Vec::new(),
        variables: vec![("KUBECONFIG", "kube/config".into())],
    }
}

pub fn refusal(name: &str, cause: &'static str) -> Case {
    Case {
        cause,
        ..case(name, REFUSED)
    }
}

impl Case {
    pub fn serving(self, tls: impl Into<Option<ServerConfig>>) -> Self {
        let tls = tls.into();
        Self { tls, ..self }
    }

    /// A merge patch for the cluster.
    pub fn cluster(self, patch: Value) -> Self {
        let cluster = self.cluster.with(patch);
        Self { cluster, ..self }
    }

    pub fn server(self, url: &str) -> Self {
        self.cluster(json!({"server": url}))
    }

    pub fn trusting(self, name: &str) -> Self {
        self.cluster(json!({"certificate-authority": fixture(name)}))
    }

    pub fn user(self, user: Value) -> Self {
        Self { user, ..self }
    }

    pub fn saved(self, save: fn(Value) -> String) -> Self {
        Self { save, ..self }
    }

    pub fn encoded(self, encode: fn(String) -> Vec<u8>) -> Self {
        Self { encode, ..self }
    }

    pub fn file(mut self, path: &'static str, text: impl ToString) -> Self {
        self.files.push((path, text.to_string()));
        self
    }

    pub fn env(mut self, name: &'static str, value: &str) -> Self {
        self.variables.push((name, value.into()));
        self
    }

    /// What the stubs saw of `command`, and its errors.
    fn run(&self, mut command: Command) -> (String, String) {
        let stubs = block_on(Stubs::start(self.tls.clone()));
        let port = stubs.server_port.to_string();
        let proxy_port = stubs.proxy_port.to_string();
        let fill = |text: &str| text.replace("$PORT", &port).replace("$PROXY", &proxy_port);
        let folder = tempfile::tempdir().expect("a folder");
        let write = |path: &str, contents: Vec<u8>| {
            let path = folder.path().join(path);
            std::fs::create_dir_all(path.parent().expect("a folder")).expect("a folder");
            std::fs::write(&path, contents).expect("it is written");
            std::fs::set_permissions(&path, PermissionsExt::from_mode(0o700)).expect("it is ours");
        };
        let config = (self.save)(kubeconfig(self.cluster.clone(), self.user.clone()));
        write("kube/config", (self.encode)(fill(&config)));
        for (path, text) in &self.files {
            write(path, fill(text).into_bytes());
        }

        command
            .env_clear()
            .current_dir(&folder)
            .stdin(Stdio::null());
        command
            .env("HOME", folder.path())
            .env("PATH", "/usr/bin:/bin");
        // Where kubectl goes if it finds no server, in place of port 8080.
        command.env("KUBERNETES_MASTER", fill("http://127.0.0.1:$PORT/nowhere"));
        command.envs(self.variables.iter().map(|(name, it)| (name, fill(it))));
        let output = command.output().expect("the program runs");
        let errors = String::from_utf8_lossy(&output.stderr).into_owned();
        assert_eq!(output.status.code(), Some(1), "{}: {errors}", self.name);
        let seen = stubs.seen().replace(&format!(":{port}"), ":$PORT");
        (seen, errors)
    }
}

/// Both programs begin by asking for `/version`, and end at the stub's 404.
pub fn check(cases: impl IntoIterator<Item = Case>) {
    let kubectl =
        block_on(Binaries::default().path(Program::Kubectl)).expect("kubectl is installed");
    let trimtab = trimtab_binary();
    let mut faults = Vec::new();
    for case in cases {
        for (program, args, cause) in [
            (&*kubectl, &["version"][..], ""),
            (&*trimtab, &["explain", "pod/a"][..], case.cause),
        ] {
            let mut command = Command::new(program);
            command.args(args);
            let (seen, errors) = case.run(command);
            if seen != case.expected || !errors.contains(cause) || errors.contains("hunter2") {
                faults.push(format!(
                    "{}: {} showed {seen:?} for {:?}, and said: {errors}",
                    case.name,
                    program.display(),
                    case.expected
                ));
            }
        }
    }
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}
