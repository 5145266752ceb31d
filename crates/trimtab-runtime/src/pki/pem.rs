//! The one reader of PEM.
//!
//! It takes what upstream takes: text between blocks, headers and empty lines inside them, and any
//! length of line. It also takes what editors leave behind: a byte order mark, indentation, any
//! line ending, and blocks that were joined without a line break.

use rustls::pki_types::{
    CertificateDer, PrivateKeyDer,
    pem::{self, PemObject, SectionKind},
};

const BEGIN: &str = "-----BEGIN ";
const BEGIN_REQUEST: &str = "-----BEGIN CERTIFICATE REQUEST-----";
const BYTE_ORDER_MARK: char = '\u{feff}';

/// A block's kind and its contents in DER, or why it cannot be read.
type Block = Result<(SectionKind, Vec<u8>), String>;

/// Every certificate. A damaged block is an error.
pub fn certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, String> {
    let blocks: Result<Vec<_>, _> = blocks(pem).into_iter().collect();
    certificates_among(blocks?)
}

/// Every certificate, but for damaged blocks, which upstream also passes over in a bundle.
pub fn intact_certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, String> {
    certificates_among(blocks(pem).into_iter().flatten()).or_else(|_| certificates(pem))
}

/// The first private key.
pub fn private_key(pem: &[u8]) -> Result<PrivateKeyDer<'static>, String> {
    let key_kinds = [
        SectionKind::PrivateKey,
        SectionKind::RsaPrivateKey,
        SectionKind::EcPrivateKey,
    ];
    let mut intact = blocks(pem).into_iter().flatten();
    // The contents say which format a key has. Its label is sometimes wrong.
    let key = intact
        .find(|(kind, _)| key_kinds.contains(kind))
        .map(|(_, der)| PrivateKeyDer::try_from(der));
    match key {
        Some(Ok(key)) => Ok(key),
        _ if String::from_utf8_lossy(pem).contains("ENCRYPTED") => {
            Err("the private key is encrypted; save it without a passphrase".into())
        }
        Some(Err(_)) => Err("the private key is damaged".into()),
        None => Err("there is no PEM private key".into()),
    }
}

/// The certificate request, in DER.
///
/// The API server and the approver have read the same text with another reader, and the request
/// that is signed must be the one that they judged. So nothing is repaired here, and a text is
/// refused if a block's bounds are in doubt or if it has several different requests.
pub fn certificate_request(pem: &[u8]) -> Result<Vec<u8>, String> {
    const AMBIGUOUS: &str = "the PEM text may hold more than one certificate request";
    let text = String::from_utf8_lossy(pem);
    let lines: Vec<_> = text.split('\n').map(str::trim_ascii_end).collect();
    if lines.iter().any(|line| is_doubtful_boundary(line)) {
        return Err(AMBIGUOUS.into());
    }
    let mut requests = Vec::new();
    for block in lines.chunk_by(|_, next| !next.starts_with(BEGIN)) {
        let [BEGIN_REQUEST, rest @ ..] = block else {
            continue;
        };
        let body = rest.iter().skip_while(|line| is_header(line));
        let text: Vec<_> = [&BEGIN_REQUEST].into_iter().chain(body).copied().collect();
        requests.extend(decode(&text.join("\n")).transpose()?.map(|(_, der)| der));
    }
    requests.dedup();
    match <[_; 1]>::try_from(requests) {
        Ok([request]) => Ok(request),
        Err(none) if none.is_empty() => Err("PEM block type must be CERTIFICATE REQUEST".into()),
        Err(_) => Err(AMBIGUOUS.into()),
    }
}

/// Whether a line has a BEGIN or END marker, and is not just that.
fn is_doubtful_boundary(line: &str) -> bool {
    let has_marker = line.contains("-----BEGIN") || line.contains("-----END");
    let label = line.strip_prefix(BEGIN).or(line.strip_prefix("-----END "));
    let label = label.and_then(|label| label.strip_suffix("-----"));
    let is_plain = |label: &str| label.chars().all(|c| c.is_ascii_alphanumeric() || c == ' ');
    has_marker && !label.is_some_and(is_plain)
}

fn certificates_among(
    blocks: impl IntoIterator<Item = (SectionKind, Vec<u8>)>,
) -> Result<Vec<CertificateDer<'static>>, String> {
    let certificates: Vec<_> = blocks
        .into_iter()
        .filter_map(|(kind, der)| CertificateDer::from_pem(kind, der))
        .collect();
    if certificates.is_empty() {
        return Err(format!(
            "there is no PEM certificate; save it as UTF-8 text with a \
             {BEGIN}CERTIFICATE----- line"
        ));
    }
    Ok(certificates)
}

/// Each block of a known kind. They are decoded one by one, so that a damaged one hides no other.
fn blocks(pem: &[u8]) -> Vec<Block> {
    let text = String::from_utf8_lossy(pem)
        .replace("----------BEGIN ", "-----\n-----BEGIN ")
        .replace("-----\u{feff}", "-----\n");
    let lines: Vec<_> = text
        .split(['\n', '\r'])
        .filter(|line| !is_header(line))
        .map(|line| line.trim_start_matches(BYTE_ORDER_MARK).trim())
        .collect();
    lines
        .chunk_by(|_, next| !next.starts_with(BEGIN))
        .filter_map(|lines| decode(&lines.join("\n")))
        .collect()
}

fn is_header(line: &str) -> bool {
    line.contains(':')
}

fn decode(block: &str) -> Option<Block> {
    // The library's errors are not passed on, since they may quote a key.
    let fault = match PemObject::from_pem_slice(block.as_bytes()) {
        Ok(block) => return Some(Ok(block)),
        Err(pem::Error::NoItemsFound) => return None,
        Err(pem::Error::MissingSectionEnd { .. }) => "it has no END line",
        Err(pem::Error::IllegalSectionStart { .. }) => "its BEGIN line must end in five dashes",
        Err(_) => "its contents are not base64",
    };
    Some(Err(format!("a PEM block is damaged: {fault}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn block(label: &str, base64: &str) -> String {
        format!("-----BEGIN {label}-----\n{base64}\n-----END {label}-----\n")
    }

    #[test]
    fn a_bundle_reads_the_same_however_it_was_saved() {
        let first = block("CERTIFICATE", "AQID\nBA==");
        let second = block("CERTIFICATE", "BQYH");
        let both = format!("{first}{second}");
        let commented_out = block("CERTIFICATE", "CAkK").replace("-----BEGIN", "# -----BEGIN");
        for text in [
            both.clone(),
            both.trim_end().into(),
            both.replace('\n', "\r\n"),
            both.replace('\n', "\r"),
            format!("Comment: ours\r{}", both.replace('\n', "\r")),
            both.replace('\n', "\n\n"),
            both.replace('\n', " \t\n  "),
            both.replace("AQID\n", "Comment: ours\n\nAQ ID"),
            format!("\u{feff}{first}\u{feff}{second}"),
            format!("{}{second}", first.trim_end()),
            format!("{}\u{feff}{second}", first.trim_end()),
            format!("subject=CN = Zoë\n{first}{commented_out}{second}the end"),
            format!("{}{both}", block("EC PARAMETERS", "BggqhkjOPQMBBw==")),
        ] {
            let expected = vec![vec![1, 2, 3, 4].into(), vec![5, 6, 7].into()];
            assert_eq!(certificates(text.as_bytes()), Ok(expected), "{text:?}");
        }
    }

    #[test]
    fn a_damaged_block_is_named_or_passed_over() {
        let intact = block("CERTIFICATE", "BQYH");
        for (damaged, cause) in [
            (block("CERTIFICATE", "B!YH"), "not base64"),
            (intact.replace("-----END", "END"), "no END line"),
            (intact.replacen("E-----", "E---", 1), "five dashes"),
        ] {
            let both = format!("{damaged}{intact}");
            assert!(certificates(both.as_bytes()).unwrap_err().contains(cause));
            assert_eq!(intact_certificates(both.as_bytes()).unwrap().len(), 1);
            let alone = intact_certificates(damaged.as_bytes());
            assert!(alone.unwrap_err().contains(cause));
        }
    }

    #[test]
    fn a_key_is_found_beside_other_blocks_and_under_a_wrong_label() {
        let key = rcgen::KeyPair::generate().unwrap();
        let mislabelled = key.serialize_pem().replace(" PRIVATE", " RSA PRIVATE");
        let text = block("CERTIFICATE", "BQYH") + &mislabelled;
        let expected = PrivateKeyDer::Pkcs8(key.serialize_der().into());
        assert_eq!(private_key(text.as_bytes()), Ok(expected));

        for encrypted in [
            block("ENCRYPTED PRIVATE KEY", "BQYH"),
            block("RSA PRIVATE KEY", "Proc-Type: 4,ENCRYPTED\n\nBQYH"),
        ] {
            let error = private_key(encrypted.as_bytes()).unwrap_err();
            assert!(error.contains("passphrase"), "{error}");
        }
    }

    #[test]
    fn a_request_that_two_readers_could_read_differently_is_refused() {
        let judged = block("CERTIFICATE REQUEST", "AQID");
        let other = block("CERTIFICATE REQUEST", "BQYH");
        for text in [
            judged.repeat(2),
            judged.clone() + &block("PRIVATE KEY", "BQYH"),
            judged.replace("AQID", "Note: x\rBQYH\nAQID"),
            judged.replace("AQID", "Note: -----\u{feff}BQYH\nAQID"),
            judged.replace("AQID", "\nAQ\n\nID").replace('\n', "\r\n"),
        ] {
            assert_eq!(certificate_request(text.as_bytes()), Ok(vec![1, 2, 3]));
        }
        for text in [
            format!(" {other}{judged}"),
            format!(" {other}-----END {judged}"),
            format!("{judged}{other}"),
            judged.replace(
                "AQID",
                "X: ----------BEGIN CERTIFICATE REQUEST-- ---\rBQYH\nAQID",
            ),
        ] {
            let error = certificate_request(text.as_bytes()).unwrap_err();
            assert!(error.contains("more than one"), "{text:?}");
        }
    }
}
