//! The way through a proxy.
//!
//! The name `api.corp.example` is only ever given to the stub. The exceptions in `NO_PROXY` are
//! tried on `0.0.0.0`, which leads to this machine and yet does not count as loopback.

use super::{
    oracle::{Case, USUAL, case, check, refusal},
    *,
};

const PROXY: &str = "http://127.0.0.1:$PROXY";

fn through(proxy: &str, seen_as: &str) -> Case {
    case(proxy, &format!("{seen_as} api.corp.example:6443 > {USUAL}"))
        .server("https://api.corp.example:6443")
        .env("HTTPS_PROXY", proxy)
}

fn excepting(no_proxy: &str, expected: &str) -> Case {
    case(no_proxy, expected)
        .server("https://0.0.0.0:$PORT")
        .env("https_proxy", PROXY)
        .env("NO_PROXY", no_proxy)
}

#[test]
fn a_proxy_is_chosen_and_spoken_to_as_by_kubectl() {
    let proxied = format!("http[] 0.0.0.0:$PORT > {USUAL}");
    let mut cases = vec![
        through("127.0.0.1:$PROXY", "http[]"),
        through("http://ann:p%40ss@127.0.0.1:$PROXY/", "http[ann:p@ss]"),
        through("https://ann@127.0.0.1:$PROXY", "https[ann:]"),
        through("socks5://127.0.0.1:$PROXY", "socks5[]"),
        through("socks5h://ann:p%40ss@127.0.0.1:$PROXY", "socks5[ann:p@ss]"),
        through(PROXY, "http[]").env("NO_PROXY", "orp.example,.api.corp.example,corp.example:443"),
        refusal("a proxy that is not trusted", "through the proxy")
            .server("https://api.corp.example:6443")
            .env("HTTPS_PROXY", "https://ann:hunter2@127.0.0.1:$PROXY")
            .trusting("v1-ca"),
        case("loopback", USUAL).env("HTTPS_PROXY", "socks5://127.0.0.1:$PROXY"),
        excepting("0.0.0.0:1,0.0.0.1,1.0.0.0/8", &proxied),
        excepting("*", &proxied).cluster(json!({"proxy-url": PROXY})),
        case("proxy-url", &format!("socks5[] 127.0.0.1:$PORT > {USUAL}"))
            .cluster(json!({"proxy-url": "socks5://127.0.0.1:$PROXY"})),
        refusal("an unknown scheme", "must be http, https or socks5")
            .cluster(json!({"proxy-url": "ftp://127.0.0.1:$PROXY"})),
        case("only HTTP_PROXY", USUAL)
            .server("https://0.0.0.0:$PORT")
            .env("HTTP_PROXY", PROXY)
            .env("ALL_PROXY", PROXY),
        case("no TLS", "http[a:b] http://api.corp.example/version")
            .server("http://api.corp.example")
            .env("HTTP_PROXY", "http://a:b@127.0.0.1:$PROXY"),
    ];
    let exceptions = ["*", "a, 0.0.0.0,", "0.0.0.0:$PORT", "0.0.0.0/8"];
    cases.extend(exceptions.map(|no_proxy| excepting(no_proxy, USUAL)));
    check(cases);
}
