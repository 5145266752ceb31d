//! The CA bundle that pods are given, in a form that their PEM readers accept.
//!
//! Those readers silently pass over a block that is indented or follows a byte order mark. Ours
//! reads such blocks, so a file that it accepts may have to be encoded anew before it is published.

use std::path::Path;

use pem::{EncodeConfig, LineEnding, Pem};
use trimtab_runtime::{Error, Result, internal::pki};
use x509_parser::prelude::{FromDer, X509Certificate};

use crate::setup::Setup;

const LABEL: &str = "CERTIFICATE";

/// The CAs by which pods should trust the API server, in PEM: `--root-ca-file`, or else those that
/// the manager itself trusts.
pub fn load(setup: &Setup<'_>) -> Result<String> {
    match &setup.options.root_ca_file {
        Some(path) => read(path),
        None => Ok(encode(setup.manager.cluster().config().root_certificates())),
    }
}

/// The text to publish for `--root-ca-file`.
fn read(path: &Path) -> Result<String> {
    let refuse =
        |cause: String| Error::config(format!("--root-ca-file {}: {cause}", path.display()));
    let file = std::fs::read(path).map_err(|error| refuse(error.to_string()))?;
    let bundle = publishable(&file).map_err(refuse)?;
    if bundle.as_bytes() != file {
        tracing::warn!(
            file = %path.display(),
            "The root CA file is not plain PEM; publishing it encoded anew"
        );
    }
    Ok(bundle)
}

/// Certificates in DER, as plain PEM.
pub(super) fn encode(certificates: &[Vec<u8>]) -> String {
    let config = EncodeConfig::new().set_line_ending(LineEnding::LF);
    certificates
        .iter()
        .map(|der| pem::encode_config(&Pem::new(LABEL, der.clone()), config))
        .collect()
}

/// The file as it is, comments included, if it holds each certificate in its plain form. Otherwise
/// just those forms.
fn publishable(file: &[u8]) -> Result<String, String> {
    let certificates = certificates(file)?;
    let is_plain = |text: &str| {
        certificates
            .chunks(1)
            .all(|one| has_lines(text, &encode(one)))
    };
    match str::from_utf8(file) {
        Ok(text) if is_plain(text) => Ok(text.to_owned()),
        _ => Ok(encode(&certificates)),
    }
}

fn certificates(file: &[u8]) -> Result<Vec<Vec<u8>>, String> {
    let certificates = pki::pem::certificates(file)?;
    for (number, der) in (1..).zip(&certificates) {
        X509Certificate::from_der(der)
            .map_err(|error| format!("certificate {number} is damaged: {error}"))?;
    }
    Ok(certificates.iter().map(|der| der.to_vec()).collect())
}

fn has_lines(text: &str, block: &str) -> bool {
    let wanted: Vec<_> = block.lines().collect();
    Vec::from_iter(text.lines())
        .windows(wanted.len())
        .any(|lines| lines == wanted)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn certificate() -> String {
        encode(&[rcgen::generate_simple_self_signed(["ca".into()])
            .unwrap()
            .cert
            .der()
            .to_vec()])
    }

    #[test]
    fn a_file_that_clients_can_read_is_published_byte_for_byte() {
        let both = certificate() + &certificate();
        for file in [
            both.clone(),
            both.replace('\n', "\r\n"),
            both.trim_end().into(),
            format!("# Zoë's\n{both}\n\n"),
        ] {
            assert_eq!(publishable(file.as_bytes()), Ok(file));
        }
    }

    #[test]
    fn a_file_of_which_clients_would_miss_a_certificate_is_encoded_anew() {
        let first = certificate();
        let second = certificate();
        let both = format!("{first}{second}");
        let indented = |text: &str| {
            text.lines()
                .map(|line| format!("  {line}\n"))
                .collect::<String>()
        };
        for file in [
            format!("\u{feff}{both}"),
            format!("{first}\u{feff}{second}"),
            indented(&both),
            format!("{first}{}", indented(&second)),
            format!("{}{second}", first.trim_end()),
            both.replace('\n', "\r"),
        ] {
            assert_eq!(publishable(file.as_bytes()).as_ref(), Ok(&both), "{file:?}");
        }
    }

    #[test]
    fn a_file_without_sound_certificates_is_refused_with_the_cause() {
        let utf_16: Vec<_> = certificate()
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
        for (file, cause) in [
            (utf_16, "save it as UTF-8"),
            (
                (certificate() + &encode(&[b"junk".to_vec()])).into_bytes(),
                "certificate 2 is damaged",
            ),
            (
                certificate().replacen("MII", "M!I", 1).into_bytes(),
                "a PEM block is damaged",
            ),
        ] {
            assert!(
                publishable(&file).is_err_and(|error| error.contains(cause)),
                "{cause}"
            );
        }
    }
}
