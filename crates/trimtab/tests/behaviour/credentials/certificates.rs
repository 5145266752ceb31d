//! Which servers a client believes, and which certificates it can show.

use super::{
    oracle::{Case, USUAL, case, check, refusal},
    stubs::{key_pair, tls, tls12},
    *,
};

fn believed(server: &str, trusted: &str) -> Case {
    case(&format!("{server} under {trusted}"), USUAL)
        .serving(tls(key_pair(server)))
        .trusting(trusted)
}

fn doubted(server: &str, trusted: &str, cause: &'static str) -> Case {
    refusal(&format!("{server} under {trusted}"), cause)
        .serving(tls(key_pair(server)))
        .trusting(trusted)
}

fn misnamed(server: &str, trusted: &str) -> Case {
    doubted(server, trusted, "not valid for name")
        .cluster(json!({"tls-server-name": "other.example"}))
}

#[test]
#[ignore = "slow: signs with large keys"]
fn slow_each_type_of_key_serves_and_logs_in_and_none_can_be_forged() {
    let mut cases = Vec::new();
    for kind in KINDS {
        let authority = format!("{kind}-ca");
        let mut forgery = key_pair(kind);
        forgery.cert[0] = forged(&forgery.cert[0]);
        let mut thief = key_pair(&authority);
        thief.cert = chain_of(kind);
        let bad_signature = || doubted(kind, &authority, "BadSignature");
        cases.extend([
            case(kind, &format!("/version CN={authority}"))
                .serving(tls(key_pair(kind)))
                .trusting(&authority)
                .user(user_with(kind)),
            believed(kind, &authority).serving(tls12(key_pair(kind))),
            bad_signature().serving(tls(forgery)),
            bad_signature().serving(tls(thief.clone())),
            bad_signature().serving(tls12(thief)),
        ]);
    }
    check(cases);
}

#[test]
fn a_server_is_believed_exactly_if_kubectl_believes_it() {
    let no_authority = json!({"certificate-authority": null});
    let mut thief = key_pair("p256");
    thief.cert = chain_of("self-signed");
    check([
        believed("self-signed", "self-signed"),
        believed("p256", "p256"),
        believed("ca-leaf", "p256-ca"),
        believed("any-purpose", "p256-ca"),
        believed("leaf-below", "p256-ca"),
        believed("ca-leaf-below", "p256-ca"),
        believed("of-v1", "v1-ca"),
        believed("p256", "p256-ca").cluster(json!({"tls-server-name": "api.corp.example"})),
        believed("p256", "p256-ca")
            .cluster(no_authority.clone())
            .env("SSL_CERT_FILE", &fixture("p256-ca").to_string_lossy()),
        believed("v1", "v1-ca")
            .cluster(no_authority.clone())
            .cluster(json!({"insecure-skip-tls-verify": true})),
        doubted("p256", "p256-ca", "UnknownIssuer").cluster(no_authority),
        doubted("self-signed", "p256-ca", "UnknownIssuer"),
        doubted("self-signed", "self-signed", "BadSignature").serving(tls(thief)),
        doubted("self-signed", "self-signed-expired", "invalid peer"),
        doubted("v1", "v1-ca", "invalid peer"),
        misnamed("p256", "p256-ca"),
        misnamed("p256", "p256"),
        misnamed("self-signed", "self-signed"),
        misnamed("ca-leaf", "p256-ca"),
        doubted("expired", "p256-ca", "expired"),
        doubted("expired", "expired", "expired"),
        doubted("self-signed-expired", "self-signed-expired", "expired"),
        doubted("of-expired", "expired-ca", "CaIsNotValid"),
        doubted("ca-leaf-of-expired", "expired-ca", "CaIsNotValid"),
        doubted("other-purpose", "p256-ca", "Purpose"),
        doubted("critical", "p256-ca", "CriticalExtension"),
        doubted("too-low", "p256-ca", "ChainIsTooLong"),
        doubted("of-leaf", "p256", "IssuerIsNoCa"),
        doubted("ca-leaf-of-leaf", "p256", "IssuerIsNoCa"),
        doubted("ca-leaf-of-leaf", "p256-ca", "UnknownIssuer"),
        doubted("of-not-for-signing", "not-for-signing-ca", "IssuerIsNoCa"),
        doubted("of-constrained", "constrained-ca", "NameConstraint"),
        doubted("ca-leaf-of-constrained", "constrained-ca", "NameConstraint"),
    ]);
}

#[test]
fn a_client_shows_any_certificate_that_kubectl_shows() {
    check([
        case("X.509 v1", "/version CN=v1-ca").user(user_with("v1")),
        case("a bare key", "/version CN=p256-ca").user(user_with("p256-without-public-half")),
    ]);
}
