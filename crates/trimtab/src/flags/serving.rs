//! The flags of the secure port.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use trimtab_controllers::options::KeyPair;

use super::parser::split_at_first;
use super::{FlagError, Values, invalid, require};

/// The secure port.
#[derive(Clone, Debug, PartialEq)]
pub struct Serving {
    /// `--bind-address` and `--secure-port`. An unspecified address means every interface of both
    /// IP families.
    pub address: SocketAddr,
    /// `--tls-cert-file` and `--tls-private-key-file`.
    pub certificate: Option<KeyPair>,
    /// `--cert-dir`, where a self-signed certificate is kept.
    pub cert_dir: Option<PathBuf>,
    /// `--tls-sni-cert-key`.
    pub sni_certificates: Vec<SniCertificate>,
    /// `--tls-min-version`.
    pub min_tls_version: TlsVersion,
    /// The TLS 1.2 suites of `--tls-cipher-suites` that rustls has, by its names for them. Empty
    /// means all.
    pub cipher_suites: Vec<&'static str>,
    /// The opposite of `--disable-http2-serving`.
    pub http2: bool,
    /// `--http2-max-streams-per-connection`.
    pub http2_max_streams: Option<u32>,
    /// `--permit-port-sharing`.
    pub reuse_port: bool,
    /// Who a caller is.
    pub authentication: Authentication,
    /// What a caller may read.
    pub authorization: Authorization,
}

/// A certificate served for certain names.
#[derive(Clone, Debug, PartialEq)]
pub struct SniCertificate {
    /// Its files.
    pub files: KeyPair,
    /// The names, perhaps with wildcards. If empty, those in the certificate.
    pub names: Vec<String>,
}

/// A version of TLS.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TlsVersion {
    /// TLS 1.2.
    Tls12,
    /// TLS 1.3.
    Tls13,
}

/// Delegated authentication.
#[derive(Clone, Debug, PartialEq)]
pub struct Authentication {
    /// `--authentication-kubeconfig`.
    pub kubeconfig: Option<PathBuf>,
    /// `--authentication-skip-lookup`.
    pub skip_lookup: bool,
    /// `--authentication-tolerate-lookup-failure`.
    pub tolerate_lookup_failure: bool,
    /// `--authentication-token-webhook-cache-ttl`.
    pub cache_ttl: Duration,
    /// `--client-ca-file`.
    pub client_ca_file: Option<PathBuf>,
    /// The `--requestheader-*` flags.
    pub request_header: RequestHeader,
}

/// Proxies that name the user in headers.
#[derive(Clone, Debug, PartialEq)]
pub struct RequestHeader {
    /// The CAs of their certificates.
    pub client_ca_file: Option<PathBuf>,
    /// Their common names. Empty allows any.
    pub allowed_names: Vec<String>,
    /// Headers with the user's name.
    pub username_headers: Vec<String>,
    /// Headers with the user's UID.
    pub uid_headers: Vec<String>,
    /// Headers with the user's groups.
    pub group_headers: Vec<String>,
    /// Prefixes of headers with further attributes.
    pub extra_header_prefixes: Vec<String>,
}

/// Delegated authorization.
#[derive(Clone, Debug, PartialEq)]
pub struct Authorization {
    /// `--authorization-kubeconfig`.
    pub kubeconfig: Option<PathBuf>,
    /// `--authorization-always-allow-paths`. A trailing `*` matches any rest.
    pub always_allow_paths: Vec<String>,
    /// `--authorization-webhook-cache-authorized-ttl`.
    pub allowed_ttl: Duration,
    /// `--authorization-webhook-cache-unauthorized-ttl`.
    pub denied_ttl: Duration,
}

const SUITES: [&str; 6] = [
    "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256",
    "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384",
    "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256",
    "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256",
    "TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384",
    "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256",
];
/// These are always on, as they are upstream.
const TLS13_SUITES: [&str; 3] = [
    "TLS_AES_128_GCM_SHA256",
    "TLS_AES_256_GCM_SHA384",
    "TLS_CHACHA20_POLY1305_SHA256",
];
/// The suites that upstream has and rustls does not.
const OLD_SUITES: &str = "\
    TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA \
    TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA TLS_ECDHE_RSA_WITH_AES_256_CBC_SHA \
    TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA256 TLS_ECDHE_ECDSA_WITH_RC4_128_SHA \
    TLS_ECDHE_RSA_WITH_3DES_EDE_CBC_SHA TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA256 \
    TLS_ECDHE_RSA_WITH_RC4_128_SHA TLS_RSA_WITH_3DES_EDE_CBC_SHA TLS_RSA_WITH_AES_128_CBC_SHA \
    TLS_RSA_WITH_AES_128_CBC_SHA256 TLS_RSA_WITH_AES_128_GCM_SHA256 TLS_RSA_WITH_AES_256_CBC_SHA \
    TLS_RSA_WITH_AES_256_GCM_SHA384 TLS_RSA_WITH_RC4_128_SHA";

impl Serving {
    pub(super) fn new(values: &Values, notes: &mut Vec<String>) -> Result<Option<Self>, FlagError> {
        let port = values.int_in("secure-port", 0..=65535)?;
        if port == 0 {
            return Ok(None);
        }
        let ip: IpAddr = values
            .text("bind-address")
            .parse()
            .map_err(|_| invalid("bind-address", "not an address"))?;
        let mut min_tls_version = min_tls_version(values, notes)?;
        let cipher_suites = cipher_suites(values, notes)?;
        let names_suites = !values.list("tls-cipher-suites").is_empty();
        if names_suites && cipher_suites.is_empty() && min_tls_version == TlsVersion::Tls12 {
            let note = "--tls-cipher-suites leaves no suite for TLS 1.2, so only TLS 1.3 is served";
            notes.push(note.to_owned());
            min_tls_version = TlsVersion::Tls13;
        }
        let streams = values.int("http2-max-streams-per-connection");
        let streams = u32::try_from(streams.max(0)).unwrap_or(u32::MAX);
        Ok(Some(Self {
            address: SocketAddr::new(ip, port),
            certificate: values.key_pair("tls-cert-file", "tls-private-key-file")?,
            cert_dir: values.path("cert-dir"),
            sni_certificates: values
                .list("tls-sni-cert-key")
                .iter()
                .map(|text| sni(text))
                .collect::<Result<_, _>>()?,
            min_tls_version,
            cipher_suites,
            http2: !values.bool("disable-http2-serving"),
            http2_max_streams: Some(streams).filter(|streams| *streams > 0),
            reuse_port: values.bool("permit-port-sharing"),
            authentication: authentication(values)?,
            authorization: authorization(values)?,
        }))
    }
}

fn min_tls_version(values: &Values, notes: &mut Vec<String>) -> Result<TlsVersion, FlagError> {
    match values.text("tls-min-version") {
        "" | "VersionTLS12" => Ok(TlsVersion::Tls12),
        "VersionTLS13" => Ok(TlsVersion::Tls13),
        "VersionTLS10" | "VersionTLS11" => {
            notes.push(
                "--tls-min-version below VersionTLS12 has no effect: nothing older is served"
                    .to_owned(),
            );
            Ok(TlsVersion::Tls12)
        }
        other => Err(invalid(
            "tls-min-version",
            format!("{other:?} is not VersionTLS12 or VersionTLS13"),
        )),
    }
}

fn cipher_suites(values: &Values, notes: &mut Vec<String>) -> Result<Vec<&'static str>, FlagError> {
    let flag = "tls-cipher-suites";
    let mut suites = Vec::new();
    for name in values.list(flag) {
        let full_name = name
            .strip_suffix("POLY1305")
            .map_or(name.clone(), |start| format!("{start}POLY1305_SHA256"));
        if let Some(suite) = SUITES.iter().find(|suite| **suite == full_name) {
            suites.push(*suite);
        } else if OLD_SUITES.split(' ').any(|old| old == name) {
            notes.push(format!(
                "--{flag}: {name} has no effect: only ECDHE with GCM or ChaCha20 is served"
            ));
        } else if !TLS13_SUITES.contains(&name.as_str()) {
            return Err(invalid(flag, format!("unknown suite {name:?}")));
        }
    }
    Ok(suites)
}

fn sni(text: &str) -> Result<SniCertificate, FlagError> {
    let (files, names) = split_at_first(text, ':');
    let names: Vec<_> = match names {
        Some(names) => names
            .split(',')
            .map(|name| name.trim().to_owned())
            .collect(),
        None => Vec::new(),
    };
    match files.split(',').map(str::trim).collect::<Vec<_>>()[..] {
        [cert, key] if !names.iter().any(String::is_empty) => Ok(SniCertificate {
            files: KeyPair {
                cert_file: cert.into(),
                key_file: key.into(),
            },
            names,
        }),
        _ => Err(invalid(
            "tls-sni-cert-key",
            format!("{text:?} is not CERT,KEY or CERT,KEY:NAME,NAME"),
        )),
    }
}

fn authentication(values: &Values) -> Result<Authentication, FlagError> {
    let items = |flag| {
        let items = values.list(flag);
        if items.iter().any(|item| item.trim().is_empty()) {
            return Err(invalid(flag, "has an empty item"));
        }
        Ok(items.to_vec())
    };
    let uid_headers = items("requestheader-uid-headers")?;
    let standard = uid_headers.is_empty()
        || uid_headers
            .iter()
            .any(|name| name.eq_ignore_ascii_case("X-Remote-Uid"));
    require(
        standard,
        "requestheader-uid-headers",
        "must include X-Remote-Uid",
    )?;
    Ok(Authentication {
        kubeconfig: values.path("authentication-kubeconfig"),
        skip_lookup: values.bool("authentication-skip-lookup"),
        tolerate_lookup_failure: values.bool("authentication-tolerate-lookup-failure"),
        cache_ttl: values.duration("authentication-token-webhook-cache-ttl")?,
        client_ca_file: values.path("client-ca-file"),
        request_header: RequestHeader {
            client_ca_file: values.path("requestheader-client-ca-file"),
            allowed_names: items("requestheader-allowed-names")?,
            username_headers: items("requestheader-username-headers")?,
            uid_headers,
            group_headers: items("requestheader-group-headers")?,
            extra_header_prefixes: items("requestheader-extra-headers-prefix")?,
        },
    })
}

fn authorization(values: &Values) -> Result<Authorization, FlagError> {
    let flag = "authorization-always-allow-paths";
    let paths = values.list(flag);
    let inner_star = paths
        .iter()
        .any(|path| path.strip_suffix('*').unwrap_or(path).contains('*'));
    require(!inner_star, flag, "* may only end a path")?;
    Ok(Authorization {
        kubeconfig: values.path("authorization-kubeconfig"),
        always_allow_paths: paths.to_vec(),
        allowed_ttl: values.duration("authorization-webhook-cache-authorized-ttl")?,
        denied_ttl: values.duration("authorization-webhook-cache-unauthorized-ttl")?,
    })
}
