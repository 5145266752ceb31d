//! Kubeconfigs as people and tools write them.

use super::{
    oracle::{Case, USUAL, case, check, refusal},
    *,
};

const YAML: &str = "\
# Ours.
current-context: x
preferences: {}
contexts:
- name: unused
  context: {user: nobody}
- name: x
  context: {cluster: c, user: u, namespace: ''}
clusters:
- name: c
  cluster:
    server: https://127.0.0.1:$PORT
    insecure-skip-tls-verify: yes
    certificate-authority: ''
    certificate-authority-data: null
    tls-server-name: ''
users:
- name: u
  user:
    token: earlier
    token: usual
    tokenFile: ''
    as: ''
";

fn yaml(name: &str, encode: fn(String) -> Vec<u8>) -> Case {
    case(name, USUAL).saved(|_| YAML.into()).encoded(encode)
}

/// As `base64` prints it.
fn wrapped(text: String) -> String {
    let text = encoded(text);
    let lines = text.as_bytes().chunks(76);
    lines.map(|it| String::from_utf8_lossy(it) + "\n").collect()
}

#[test]
fn a_kubeconfig_is_read_as_kubectl_reads_it() {
    let authority =
        |data: String| json!({"certificate-authority": null, "certificate-authority-data": data});
    let pair = wrapped(text_of("p256"));
    check([
        case("JSON", USUAL),
        yaml("YAML with empty and repeated fields", String::into_bytes),
        yaml("a byte order mark and CRLF", |text| {
            format!("\u{feff}{}", text.replace('\n', "\r\n")).into()
        }),
        yaml("UTF-16", |text| {
            let text = format!("\u{feff}{text}");
            text.encode_utf16().flat_map(u16::to_le_bytes).collect()
        }),
        refusal("UTF-16 that is cut off", "cannot use the kubeconfig")
            .encoded(|_| b"\xff\xfea\0:".into()),
        case("wrapped base64", "/version CN=p256-ca")
            .cluster(authority(wrapped(text_of("p256-ca"))))
            .user(json!({"client-certificate-data": pair, "client-key-data": pair})),
        refusal("no base64", "is not base64").cluster(authority("hunter2!".into())),
        refusal("no PEM", "no PEM certificate").cluster(authority(encoded("text"))),
        case("relative paths", "/version CN=p256-ca")
            .cluster(json!({"certificate-authority": "../ca"}))
            .user(json!({"client-certificate": "pki/ann", "client-key": "./pki/ann"}))
            .file("ca", text_of("p256-ca").replace('\n', "\r\n\r\n"))
            .file("kube/pki/ann", text_of("p256")),
        refusal("a missing CA", "cannot read certificate-authority").trusting("missing"),
        refusal("a CA twice", "both set")
            .cluster(json!({"certificate-authority-data": encoded(text_of("p256-ca"))})),
        refusal("a CA that is not to be used", "insecure-skip-tls-verify")
            .cluster(json!({"insecure-skip-tls-verify": true})),
        refusal("an unknown context", "no context \"y\"")
            .saved(|config| config.with(json!({"current-context": "y"})).to_string()),
        case("a path", "/k8s/c-1/version Bearer usual").server("https://127.0.0.1:$PORT/k8s/c-1/"),
        case("no scheme", "/version")
            .server("127.0.0.1:$PORT")
            .serving(None),
        case("no TLS", "/version user=bob")
            .server("http://127.0.0.1:$PORT")
            .user(json!({"token": "usual", "as": "bob"}))
            .serving(None),
    ]);
}

#[test]
fn kubeconfigs_are_found_and_merged_as_by_kubectl() {
    let user =
        |fields: Value| json!({"current-context": "", "users": [{"name": "u", "user": fields}]});
    let cluster = json!({"server": "https://127.0.0.1:$PORT", "insecure-skip-tls-verify": true});
    let at_home = kubeconfig(cluster, json!({"token": "home"}));
    check([
        case("missing and empty files", USUAL)
            .env("KUBECONFIG", "missing::empty:kube/config:kube/config")
            .file("empty", ""),
        case("the first entry wins whole", "/version Bearer first")
            .env("KUBECONFIG", "other/config:kube/config")
            .user(json!({"token": "usual", "as": "bob"}))
            .file("other/config", user(json!({"tokenFile": "token"})))
            .file("other/token", "first"),
        case("the first current context wins", USUAL)
            .env("KUBECONFIG", "kube/config:later")
            .file("later", "current-context: other"),
        refusal("a broken file", "the kubeconfig later")
            .env("KUBECONFIG", "kube/config:later")
            .file("later", "users: [{user: {token: hunter2}"),
        case("the home folder", "/version Bearer home")
            .env("KUBECONFIG", "")
            .file(".kube/config", at_home),
    ]);
}

#[test]
fn a_user_shows_the_credentials_that_kubectl_would() {
    let from_file = |name| case(name, "/version Bearer filed").file("kube/token", "filed\r\n");
    check([
        from_file("a token file").user(json!({"tokenFile": "token"})),
        from_file("a token and a file").user(json!({"token": "usual", "tokenFile": "token"})),
        case("a token and a missing file", USUAL).user(json!({"token": "usual", "tokenFile": "a"})),
        refusal("a missing token file", "tokenFile").user(json!({"tokenFile": "token"})),
        refusal("two lines of token", "one line")
            .user(json!({"tokenFile": "token"}))
            .file("kube/token", "hunter2\nhunter2\n"),
        case("a password", "/version Basic YTpi").user(json!({"username": "a", "password": "b"})),
        refusal("a token and a password", "together")
            .user(json!({"token": "hunter2", "username": "a", "password": "hunter2"})),
        case(
            "a token and a certificate",
            "/version CN=p256-ca Bearer usual",
        )
        .user(user_with("p256").with(json!({"token": "usual"}))),
        case("a key alone", USUAL).user(json!({"token": "usual", "client-key": fixture("p256")})),
        refusal("a certificate alone", "client-key")
            .user(json!({"client-certificate": fixture("p256")})),
        refusal("another's key", "does not belong")
            .user(user_with("p256").with(json!({"client-key": fixture("p256-ca")}))),
        case(
            "impersonation",
            "/version Bearer usual extra-a%2fb=c group=crew group=pilots uid=7 user=zoë",
        )
        .user(json!({
            "token": "usual",
            "as": "zoë",
            "as-uid": "7",
            "as-groups": ["pilots", "crew"],
            "as-user-extra": {"a/b": ["c"]},
        })),
        refusal("groups without a user", "need a user")
            .user(json!({"token": "usual", "as-groups": ["pilots"]})),
    ]);
}

#[test]
fn an_exec_plugin_is_run_as_kubectl_runs_it() {
    const V1: &str = "client.authentication.k8s.io/v1";
    // Its token is its argument, a variable, and whether it was told the cluster's address.
    const SCRIPT: &str = r#"#!/bin/sh
        told=$(echo "$KUBERNETES_EXEC_INFO" | grep -c "127.0.0.1:$PORT")
        sed "s/TOKEN/$1-$WORD-$told/" kube/answer"#;
    let plugin = |case: Case, user: Value, status: Value| {
        let exec = json!({
            "apiVersion": V1,
            "command": "./plugin",
            "args": ["a"],
            "env": [{"name": "WORD", "value": "b"}],
            "interactiveMode": "IfAvailable",
        });
        let answer = json!({"apiVersion": V1, "kind": "ExecCredential", "status": status});
        case.user(json!({"exec": exec}).with(user))
            .file("kube/plugin", SCRIPT)
            .file("kube/answer", answer)
    };
    let with_token = |case, user| plugin(case, user, json!({"token": "TOKEN"}));
    let with_exec = |case, exec: Value| with_token(case, json!({"exec": exec}));
    let pair = json!({"clientCertificateData": text_of("v1"), "clientKeyData": text_of("v1")});
    check([
        with_exec(case("a token", "/version Bearer a-b-0"), json!({})),
        with_exec(
            case("cluster info", "/version Bearer a-b-1"),
            json!({"provideClusterInfo": true}),
        ),
        plugin(
            case(
                "a token and a certificate",
                "/version CN=v1-ca Bearer a-b-0",
            ),
            json!({}),
            pair.with(json!({"token": "TOKEN", "expirationTimestamp": null})),
        ),
        with_token(case("its own token", USUAL), json!({"token": "usual"})),
        with_token(
            case("its own certificate", "/version CN=p256-ca"),
            user_with("p256"),
        ),
        plugin(refusal("nothing", "neither"), json!({}), json!({})),
        with_exec(
            refusal("another version", "apiVersion"),
            json!({"apiVersion": format!("{V1}beta1")}),
        ),
        with_exec(
            refusal("no terminal", "needs a terminal"),
            json!({"interactiveMode": "Always"}),
        ),
        with_exec(
            refusal("not installed", "Ask Ann"),
            json!({"command": "./missing", "installHint": "Ask Ann"}),
        ),
    ]);
}
