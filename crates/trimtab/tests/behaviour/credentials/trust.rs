//! Each way to trust a certificate checks its dates and its signatures.

use rustls::pki_types::{CertificateDer, UnixTime};
use x509_parser::prelude::X509Version;

use super::*;

/// The certificates of the fixtures hold from 2021 to 2119, and their CAs a year longer each way.
fn middle_of(year: u64) -> UnixTime {
    UnixTime::since_unix_epoch(Duration::from_secs((year - 1970) * 31_556_952 + 15_000_000))
}

fn verify(chain: &[CertificateDer<'_>], trusted: &str, year: u64) -> Result<(), String> {
    let trust = pki::Trust::new(chain_of(trusted)[..1].to_vec()).expect("a certificate");
    let verified = trust.verify_client(&chain[0], &chain[1..], middle_of(year));
    verified.map_err(|error| error.to_string())
}

#[test]
fn a_client_certificate_holds_only_within_its_dates_and_with_its_signatures() {
    let v1 = chain_of("v1");
    let (_, v1) = x509_parser::parse_x509_certificate(&v1[0]).unwrap();
    assert_eq!(v1.version(), X509Version::V1);

    let issued = KINDS.map(|kind| (kind, format!("{kind}-ca")));
    let unusual = [
        ("v1", "v1-ca"),
        ("v1", "v1"),
        ("of-v1", "v1-ca"),
        ("v1-below", "p256-ca"),
        ("v1-below", "middle-ca"),
        ("ca-leaf-below", "p256-ca"),
        ("any-purpose", "p256-ca"),
        ("self-signed", "self-signed"),
    ];
    let issued = issued.iter().map(|(name, trusted)| (*name, &**trusted));
    for (name, trusted) in issued.chain(unusual) {
        let chain = chain_of(name);
        assert_eq!(verify(&chain, trusted, 2030), Ok(()), "{name}");
        for (year, cause) in [(2020, "not valid yet"), (2119, "expired")] {
            let error = verify(&chain, trusted, year).unwrap_err();
            assert!(error.contains(cause), "{name} in {year}: {error}");
        }
        let needed = if trusted == "p256-ca" { chain.len() } else { 1 };
        for place in 0..needed {
            let mut chain = chain.clone();
            chain[place] = forged(&chain[place]);
            assert!(verify(&chain, trusted, 2030).is_err(), "{name}, {place}");
        }
    }
}

#[test]
fn a_client_cannot_issue_certificates_of_its_own() {
    for (name, trusted) in [
        ("v1-of-v1", "v1-ca"),
        ("of-leaf", "p256-ca"),
        ("ca-leaf-of-leaf", "p256-ca"),
        ("ca-leaf-of-not-for-signing", "not-for-signing-ca"),
        ("other-purpose", "p256-ca"),
        ("v1", "p256-ca"),
    ] {
        assert!(verify(&chain_of(name), trusted, 2030).is_err(), "{name}");
    }
}
