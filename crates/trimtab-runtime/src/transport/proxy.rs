//! Which proxy carries the connections to a server, by client-go's rules.
//!
//! The matchers of hyper and kube follow curl's, which differ on ports, leading dots and loopback.

use std::net::{IpAddr, SocketAddr};

use http::Uri;
use ipnet::IpNet;

/// The proxy that the process's environment names for `server`.
pub(super) fn from_environment(server: &Uri) -> Option<Uri> {
    choose(server, &|name| std::env::var(name).ok())
}

fn choose(server: &Uri, environment: &dyn Fn(&str) -> Option<String>) -> Option<Uri> {
    let variable = |name: &str| {
        let spellings = [name.to_owned(), name.to_lowercase()];
        let mut values = spellings.iter().filter_map(|name| environment(name));
        values.find(|value| !value.is_empty())
    };
    let (name, default_port) = match server.scheme_str()? {
        "https" => ("HTTPS_PROXY", 443),
        _ => ("HTTP_PROXY", 80),
    };
    let proxy = variable(name)?;
    let host = Host::parse(server.host()?);
    let port = server.port_u16().unwrap_or(default_port);
    let exceptions = variable("NO_PROXY").unwrap_or_default();
    let mut exceptions = exceptions.split(',').map(str::trim);
    if host.is_loopback() || exceptions.any(|exception| covers(exception, &host, port)) {
        return None;
    }
    let url = parse_url(&proxy, "http");
    if url.is_none() {
        // The value is left out, since it may hold a password.
        tracing::warn!("Using no proxy, since {name} is not a URL");
    }
    url
}

/// A URL with a host. One without a scheme gets `default_scheme`.
pub(super) fn parse_url(text: &str, default_scheme: &str) -> Option<Uri> {
    let url: Uri = if text.contains("://") {
        text.parse().ok()?
    } else {
        format!("{default_scheme}://{text}").parse().ok()?
    };
    // `Uri` takes a port that is no number for no port at all.
    let address = url.authority()?.as_str().rsplit('@').next()?;
    let host = url.host().filter(|host| !host.is_empty())?;
    let is_sound = url.port().is_some() || address.trim_end_matches(':') == host;
    is_sound.then_some(url)
}

enum Host {
    Address(IpAddr),
    /// In lower case.
    Name(String),
}

impl Host {
    fn parse(text: &str) -> Self {
        match text.trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(address) => Self::Address(address.to_canonical()),
            Err(_) => Self::Name(text.to_lowercase()),
        }
    }

    fn is_loopback(&self) -> bool {
        match self {
            Self::Address(address) => address.is_loopback(),
            Self::Name(name) => name == "localhost",
        }
    }
}

/// Whether an entry of `NO_PROXY` covers a server.
fn covers(entry: &str, host: &Host, port: u16) -> bool {
    if entry == "*" {
        return true;
    }
    if let Ok(network) = entry.parse::<IpNet>() {
        return matches!(host, Host::Address(address) if network.contains(address));
    }
    let is_bare_ipv6 = entry.matches(':').count() > 1 && entry.parse::<SocketAddr>().is_err();
    let (entry_host, entry_port) = match entry.rsplit_once(':') {
        Some(parts) if !is_bare_ipv6 => parts,
        _ => (entry, ""),
    };
    if !entry_port.is_empty() && entry_port != port.to_string() {
        return false;
    }
    match (Host::parse(entry_host), host) {
        (Host::Address(listed), Host::Address(address)) => listed == *address,
        (Host::Name(domain), Host::Name(name)) => is_in_domain(name, &domain),
        _ => false,
    }
}

/// `corp.example` covers itself and all below it. With `.` or `*.` before it, only what is below.
fn is_in_domain(name: &str, domain: &str) -> bool {
    match domain.strip_prefix("*.").or(domain.strip_prefix('.')) {
        Some(parent) => name.ends_with(&format!(".{parent}")),
        None => !domain.is_empty() && (name == domain || name.ends_with(&format!(".{domain}"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(server: &str, variables: &[(&str, &str)]) -> Option<String> {
        let environment = |wanted: &str| {
            let found = variables.iter().find(|(name, _)| *name == wanted);
            found.map(|(_, value)| value.to_string())
        };
        choose(&server.parse().unwrap(), &environment).map(|proxy| proxy.to_string())
    }

    #[test]
    fn no_proxy_covers_domains_ports_and_networks_and_loopback_is_never_proxied() {
        for (server, no_proxy, is_direct) in [
            ("api.corp.example", "", false),
            ("api.corp.example", "corp.example", true),
            ("API.corp.example", "other, CORP.example ,", true),
            ("corp.example", "corp.example", true),
            ("notcorp.example", "corp.example", false),
            ("api.corp.example", ".corp.example", true),
            ("api.corp.example", "*.corp.example", true),
            ("corp.example", ".corp.example", false),
            ("corp.example", "*.corp.example", false),
            ("api.corp.example:6443", "corp.example:6443", true),
            ("api.corp.example:6443", "corp.example:443", false),
            ("api.corp.example", "corp.example:443", true),
            ("api.corp.example.", ",:443", false),
            ("api.corp.example", "a,*", true),
            ("api.corp.example", "192.0.2.0/24", false),
            ("192.0.2.7:6443", "192.0.2.7", true),
            ("192.0.2.7:6443", "192.0.2.7:6443", true),
            ("192.0.2.7:6443", "192.0.2.7:443", false),
            ("192.0.2.7:6443", "192.0.2.1/24", true),
            ("192.0.2.7:6443", "192.0.2.0/30,2.7,10.0.0.0/99", false),
            ("[2001:db8::7]:6443", "2001:db8:0::7", true),
            ("[2001:db8::7]:6443", "[2001:db8::7]:6443", true),
            ("[2001:db8::7]:6443", "[2001:db8::7]:443", false),
            ("[2001:db8::7]:6443", "2001:db8::/32", true),
            ("localhost:6443", "", true),
            ("127.0.0.2:6443", "", true),
            ("[::1]:6443", "", true),
            ("[::ffff:127.0.0.1]:6443", "", true),
        ] {
            let variables = [("HTTPS_PROXY", "proxy.example"), ("no_proxy", no_proxy)];
            let proxy = chosen(&format!("https://{server}"), &variables);
            assert_eq!(proxy.is_none(), is_direct, "{server} with {no_proxy:?}");
        }
    }

    #[test]
    fn each_scheme_has_its_own_variable_and_upper_case_comes_first() {
        let upper = ("HTTPS_PROXY", "upper:3128");
        let lower = ("https_proxy", "socks5://a:b@lower");
        let plain = ("HTTP_PROXY", "https://plain");
        for (scheme, variables, expected) in [
            ("https", [upper, lower], Some("http://upper:3128/")),
            (
                "https",
                [("HTTPS_PROXY", ""), lower],
                Some("socks5://a:b@lower/"),
            ),
            ("https", [("ALL_PROXY", "all"), plain], None),
            ("https", [("HTTPS_PROXY", "no url"), plain], None),
            ("https", [("HTTPS_PROXY", "proxy:port"), plain], None),
            ("http", [upper, plain], Some("https://plain/")),
            ("http", [upper, lower], None),
        ] {
            let proxy = chosen(&format!("{scheme}://api.example"), &variables);
            assert_eq!(proxy.as_deref(), expected, "{scheme} with {variables:?}");
        }
    }
}
