//! Keys, requests and plugins in a manager that runs on a real API server.

use std::{io::Write, process::Output};

use trimtab_testenv::Port;

use super::*;

const ONE_IDENTITY: &str = "--use-service-account-credentials=false";

/// The fixtures of one manager: its own certificate, that of its secure port, and their CA, whose
/// key also signs requests and tokens.
const MANAGERS: [[&str; 3]; 4] = [
    ["v1", "of-v1", "v1-ca"],
    ["p521-sha512", "p521-sha512", "p521-sha512-ca"],
    ["rsa1024", "rsa1024", "rsa1024-ca"],
    ["rsa2560-sha384", "rsa2560-sha384", "rsa2560-sha384-ca"],
];

#[test]
#[ignore = "long: starts a control plane"]
fn long_rare_keys_work_in_every_role_and_a_plugin_renews_a_refused_token() {
    let mut cluster = Test::own_cluster().nodes(0);
    for [.., authority] in MANAGERS {
        cluster = cluster.api_server_flag(&flag("service-account-key-file", authority));
    }
    let t = cluster.start();
    // The API server rereads its client CAs.
    let path = t.plane().dir().join("ca.crt");
    let mut bundle = std::fs::File::options().append(true).open(path).unwrap();
    for [.., authority] in MANAGERS {
        write!(bundle, "{}", block_of(authority, "CERTIFICATE")).unwrap();
    }
    t.kubectl("create clusterrolebinding pilots --clusterrole=cluster-admin --group=pilots");
    t.create(object("v1", "ServiceAccount", "robot"));

    for fixtures in MANAGERS {
        works_in_every_role(&t, fixtures);
    }
    a_plugin_runs_once_and_again_after_a_refusal(&t);
}

fn flag(name: &str, fixture_name: &str) -> String {
    format!("--{name}={}", fixture(fixture_name).display())
}

fn api_server(t: &Test) -> Value {
    json!({"server": t.plane().url(), "certificate-authority": t.plane().dir().join("ca.crt")})
}

/// The flags that give a manager this user in all three of its kubeconfigs.
fn kubeconfig_flags(t: &Test, user: Value) -> Vec<String> {
    let path = t.plane().dir().join("own.conf");
    std::fs::write(&path, kubeconfig(api_server(t), user).to_string()).expect("it is written");
    let flags = ["", "authentication-", "authorization-"];
    Vec::from(flags.map(|it| format!("--{it}kubeconfig={}", path.display())))
}

fn start(t: &Test, flags: &[String]) -> Manager {
    t.start_manager(&Vec::from_iter(flags.iter().map(String::as_str)))
}

/// kubectl's output, or else its errors.
fn kubectl(t: &Test, cluster: Value, user: Value, args: &[&str]) -> Result<String, String> {
    let file = tempfile::NamedTempFile::new().expect("a file");
    std::fs::write(&file, kubeconfig(cluster, user).to_string()).expect("it is written");
    let mut command = block_on(t.plane().kubectl()).expect("kubectl is installed");
    command.env("KUBECONFIG", file.path()).args(args);
    let output: Output = command.output().expect("kubectl runs");
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    if output.status.success() {
        Ok(text(&output.stdout))
    } else {
        Err(text(&output.stderr))
    }
}

fn name_of(t: &Test, user: Value) -> Result<String, String> {
    let args = ["auth", "whoami", "-ojsonpath={.status.userInfo.username}"];
    kubectl(t, api_server(t), user, &args)
}

fn works_in_every_role(t: &Test, [client, server, authority]: [&str; 3]) {
    t.until("the CA is trusted", || name_of(t, user_with(client)));
    let port = Port::reserve().expect("a free port");
    let mut flags = kubeconfig_flags(t, user_with(client));
    flags.extend([
        ONE_IDENTITY.into(),
        "--controllers=csrsigning,serviceaccount-token".into(),
        format!("--secure-port={port}"),
        flag("tls-cert-file", server),
        flag("tls-private-key-file", server),
        flag("client-ca-file", authority),
        flag("cluster-signing-cert-file", authority),
        flag("cluster-signing-key-file", authority),
        flag("service-account-private-key-file", authority),
    ]);
    let manager = start(t, &flags);

    let certificate = sign(t, client, &block_of(client, "CERTIFICATE REQUEST"));
    let issued = json!({"client-certificate-data": certificate, "client-key": fixture(client)});
    assert_eq!(name_of(t, issued).as_deref(), Ok("ann"), "{client}");

    t.create(object("v1", "Secret", client).with(json!({
        "type": "kubernetes.io/service-account-token",
        "metadata": {"annotations": {"kubernetes.io/service-account.name": "robot"}},
    })));
    let has_token = |secret: &Value| secret["data"]["token"].is_string();
    let secret = t.wait(&format!("secret/{client}"), "a token", has_token);
    let token = BASE64_STANDARD
        .decode(secret.text("/data/token"))
        .expect("base64");
    let robot = name_of(t, json!({"token": String::from_utf8(token).expect("text")}));
    assert!(
        robot.expect("the token is accepted").ends_with(":robot"),
        "{client}"
    );

    let secure_port = json!({
        "server": format!("https://127.0.0.1:{port}"),
        "certificate-authority": fixture(authority),
    });
    let scrape = |name| {
        let args = ["get", "--raw=/metrics"];
        kubectl(t, secure_port.clone(), user_with(name), &args)
    };
    t.until("the port serves", || scrape(client));
    assert!(scrape("v1-of-v1").is_err(), "{client}");
    manager.stop();
}

/// The certificate for an approved request, in base64.
fn sign(t: &Test, name: &str, pem: &str) -> String {
    let spec = json!({
        "request": encoded(pem),
        "signerName": "kubernetes.io/kube-apiserver-client",
        "usages": ["client auth"],
    });
    let name = t.unique(name);
    let request = object("certificates.k8s.io/v1", "CertificateSigningRequest", &name);
    let target = t.create(request.with(json!({"spec": spec}))).target();
    let approval = json!({"status": {"conditions": [{"type": "Approved", "status": "True"}]}});
    t.patch(&format!("{target}/approval"), approval);
    let is_issued = |request: &Value| request["status"]["certificate"].is_string();
    let issued = t.wait(&target, "a certificate", is_issued);
    issued.text("/status/certificate").into()
}

fn a_plugin_runs_once_and_again_after_a_refusal(t: &Test) {
    const VERSION: &str = "client.authentication.k8s.io/v1beta1";
    let folder = t.plane().dir();
    let answer = |token: &str| {
        let status = json!({"token": token});
        let answer = json!({"apiVersion": VERSION, "kind": "ExecCredential", "status": status});
        std::fs::write(folder.join("next"), answer.to_string()).expect("it is written");
    };
    answer(t.kubectl("create token robot").trim());
    std::fs::rename(folder.join("next"), folder.join("later")).expect("it is moved");
    answer("revoked");
    t.kubectl(&format!(
        "create clusterrolebinding robot --clusterrole=cluster-admin --serviceaccount={}:robot",
        t.namespace
    ));
    let script = "cd \"$0\"; echo >>runs; cat next; cp later next";
    let exec = json!({
        "apiVersion": VERSION,
        "command": "sh",
        "args": ["-c", script, folder],
        "interactiveMode": "Never",
    });
    let port = Port::reserve().expect("a free port");
    let mut flags = kubeconfig_flags(t, json!({"exec": exec}));
    flags.extend([
        ONE_IDENTITY.into(),
        "--controllers=replicaset".into(),
        // Upstream would end if its first request, for the client CAs, were refused.
        "--authentication-tolerate-lookup-failure".into(),
        format!("--secure-port={port}"),
    ]);
    start(t, &flags);

    t.create(object("v1", "ServiceAccount", "own"));
    let pod = json!({"spec": {"template": {"spec": {"serviceAccountName": "own"}}}});
    t.create(replica_set("web", 2).with(pod));
    t.wait_count("pods", 2);
    let runs = std::fs::read_to_string(folder.join("runs")).expect("the plugin has run");
    assert_eq!(runs.lines().count(), 2);
}

#[test]
fn a_request_is_signed_however_its_pem_and_its_attributes_are_written() {
    let t = Test::new();
    let plain = block_of("p521-sha512", "CERTIFICATE REQUEST");
    for (name, pem) in [
        ("empty-lines", plain.replace('\n', "\n\n")),
        ("crlf", plain.replace('\n', " \r\n")),
        ("header", plain.replacen('\n', "\nComment: Ann's\n\n", 1)),
        ("text", format!("Subject: ann\n{plain}the end")),
        ("rsa8192", block_of("rsa8192", "CERTIFICATE REQUEST")),
    ] {
        let certificate = BASE64_STANDARD.decode(sign(&t, name, &pem)).unwrap();
        assert_eq!(pki::pem::certificates(&certificate).unwrap().len(), 1);
    }

    let certificate = sign(&t, "teletex", &text_of("teletex-password"));
    let chain = pki::pem::certificates(&BASE64_STANDARD.decode(certificate).unwrap()).unwrap();
    let (_, certificate) = x509_parser::parse_x509_certificate(&chain[0]).unwrap();
    let names = certificate.subject_alternative_name().unwrap().unwrap();
    let names = format!("{:?}", names.value.general_names);
    assert_eq!(names, r#"[DNSName("ann.example")]"#);
}
