//! Issues certificates.
//!
//! They are written as DER here, since rcgen holds one value per attribute and a user may be in
//! several groups.

use std::time::Duration;

use ring::rand::{SecureRandom, SystemRandom};
use rustls::{
    SignatureScheme,
    sign::{CertifiedKey, Signer},
};
use trimtab_api::Time;
use x509_parser::prelude::{FromDer, ParsedExtension, X509Certificate};
use yasna::{
    DERWriter, DERWriterSeq, Tag,
    models::{ObjectIdentifier, TaggedDerValue},
    tags::{TAG_GENERALIZEDTIME, TAG_UTCTIME},
};

use super::{
    request::{NameType, ParsedRequest},
    usages::Usages,
};
use crate::identity::ca_bundle;

/// Allows for clocks that are behind.
const BACKDATE: Duration = Duration::from_secs(300);
/// From this lifetime on, the backdating counts against it.
const LONG_LIFE: Duration = Duration::from_secs(8 * 3600);

const ALGORITHMS: [(SignatureScheme, &[u64]); 5] = [
    (
        SignatureScheme::RSA_PKCS1_SHA256,
        &[1, 2, 840, 113549, 1, 1, 11],
    ),
    (
        SignatureScheme::ECDSA_NISTP256_SHA256,
        &[1, 2, 840, 10045, 4, 3, 2],
    ),
    (
        SignatureScheme::ECDSA_NISTP384_SHA384,
        &[1, 2, 840, 10045, 4, 3, 3],
    ),
    (
        SignatureScheme::ECDSA_NISTP521_SHA512,
        &[1, 2, 840, 10045, 4, 3, 4],
    ),
    (SignatureScheme::ED25519, &[1, 3, 101, 112]),
];

// The extensions under 2.5.29, by the last number of their object identifier.
const KEY_USAGE: u64 = 15;
const SUBJECT_ALTERNATIVE_NAME: u64 = 17;
const BASIC_CONSTRAINTS: u64 = 19;
const AUTHORITY_KEY_IDENTIFIER: u64 = 35;
const EXTENDED_KEY_USAGE: u64 = 37;

/// A certificate that is yet to be signed.
#[derive(Debug)]
pub struct UnsignedCertificate {
    pub request: ParsedRequest,
    pub usages: Usages,
    pub now: Time,
    pub lifetime: Duration,
}

/// The CA's certificate. A file with several is refused, as it does not say which of them signs.
pub fn certificate_of(ca: &CertifiedKey) -> Result<X509Certificate<'_>, String> {
    let [der] = ca.cert.as_slice() else {
        return Err(format!("expected 1 certificate, found {}", ca.cert.len()));
    };
    X509Certificate::from_der(der)
        .map(|(_, certificate)| certificate)
        .map_err(|error| error.to_string())
}

/// A signer for the CA's key, and the identifier of its algorithm in DER.
fn signer_of(ca: &CertifiedKey) -> Result<(Box<dyn Signer>, Vec<u8>), String> {
    let signer =
        |(scheme, oid): &(_, &'static [u64])| Some((ca.key.choose_scheme(&[*scheme])?, *oid));
    let (signer, oid) = ALGORITHMS
        .iter()
        .find_map(signer)
        .ok_or("the CA's key is of an unknown type")?;
    let algorithm = yasna::construct_der(|writer| {
        writer.write_sequence(|writer| {
            writer.next().write_oid(&ObjectIdentifier::from_slice(oid));
            if signer.scheme() == SignatureScheme::RSA_PKCS1_SHA256 {
                writer.next().write_null();
            }
        });
    });
    Ok((signer, algorithm))
}

fn subject_key_id<'a>(certificate: &'a X509Certificate<'_>) -> Option<&'a [u8]> {
    for extension in certificate.extensions() {
        if let ParsedExtension::SubjectKeyIdentifier(id) = extension.parsed_extension() {
            return Some(id.0);
        }
    }
    None
}

impl UnsignedCertificate {
    /// The certificate in PEM. It is never a CA, and never outlives the CA that signs it.
    pub fn sign(&self, ca: &CertifiedKey) -> Result<String, String> {
        let issuer = certificate_of(ca)?;
        let ca_ends = Time::from_unix(issuer.validity().not_after.timestamp());
        if ca_ends <= self.now {
            return Err(format!("the signer's CA expired at {ca_ends}"));
        }
        let not_before = self.now - BACKDATE;
        let life_begins = if self.lifetime < LONG_LIFE {
            self.now
        } else {
            not_before
        };
        let not_after = ca_ends.min(life_begins + self.lifetime);

        let (signer, algorithm) = signer_of(ca)?;
        let mut serial = [0; 16];
        SystemRandom::new()
            .fill(&mut serial)
            .map_err(|_| "the system gives no random numbers")?;

        let subject = yasna::construct_der(|writer| self.write_subject(writer));
        let issuer_key = if subject == issuer.subject().as_raw() {
            None
        } else {
            subject_key_id(&issuer)
        };
        let body = yasna::construct_der(|writer| {
            writer.write_sequence(|writer| {
                writer
                    .next()
                    .write_tagged(Tag::context(0), |writer| writer.write_u8(2));
                writer.next().write_bigint_bytes(&serial, true);
                writer.next().write_der(&algorithm);
                writer.next().write_der(issuer.subject().as_raw());
                writer.next().write_sequence(|writer| {
                    for time in [not_before, not_after] {
                        write_time(writer.next(), time);
                    }
                });
                writer.next().write_der(&subject);
                writer.next().write_der(&self.request.public_key);
                writer.next().write_tagged(Tag::context(3), |writer| {
                    writer.write_sequence(|writer| self.write_extensions(writer, issuer_key));
                });
            });
        });
        let signature = signer.sign(&body).map_err(|error| error.to_string())?;
        let certificate = yasna::construct_der(|writer| {
            writer.write_sequence(|writer| {
                writer.next().write_der(&body);
                writer.next().write_der(&algorithm);
                writer
                    .next()
                    .write_bitvec_bytes(&signature, signature.len() * 8);
            });
        });
        Ok(ca_bundle::encode(&[certificate]))
    }

    fn write_subject(&self, writer: DERWriter<'_>) {
        let printable = |text: &str| {
            text.bytes()
                .all(|it| it.is_ascii_alphanumeric() || b" '()+,-./:=?".contains(&it))
        };
        writer.write_sequence(|writer| {
            for (number, values) in &self.request.subject {
                let oid = ObjectIdentifier::from_slice(&[2, 5, 4, (*number).into()]);
                writer.next().write_set_of(|writer| {
                    for value in values {
                        writer.next().write_sequence(|writer| {
                            writer.next().write_oid(&oid);
                            if printable(value) {
                                writer.next().write_printable_string(value)
                            } else {
                                writer.next().write_utf8_string(value)
                            }
                        });
                    }
                });
            }
        });
    }

    fn write_extensions(&self, writer: &mut DERWriterSeq<'_>, issuer_key: Option<&[u8]>) {
        let mut extension = |number: u64, critical: bool, write: &dyn Fn(DERWriter<'_>)| {
            writer.next().write_sequence(|writer| {
                writer
                    .next()
                    .write_oid(&ObjectIdentifier::from_slice(&[2, 5, 29, number]));
                if critical {
                    writer.next().write_bool(true);
                }
                writer.next().write_bytes(&yasna::construct_der(write));
            });
        };
        let tagged = |writer: DERWriter<'_>, tag, bytes: &[u8]| {
            writer.write_tagged_implicit(Tag::context(tag), |writer| writer.write_bytes(bytes));
        };
        let Usages { bits, purposes } = &self.usages;
        let names = &self.request.alternative_names;
        if *bits != 0 {
            let length = 16 - bits.trailing_zeros() as usize;
            extension(KEY_USAGE, true, &|writer| {
                writer.write_bitvec_bytes(&bits.to_be_bytes()[..length.div_ceil(8)], length)
            });
        }
        if !purposes.is_empty() {
            extension(EXTENDED_KEY_USAGE, false, &|writer| {
                writer.write_sequence(|writer| {
                    for oid in purposes {
                        writer.next().write_oid(&ObjectIdentifier::from_slice(oid));
                    }
                });
            });
        }
        // Empty basic constraints say that it is no CA.
        extension(BASIC_CONSTRAINTS, true, &|writer| {
            writer.write_sequence(|_| {})
        });
        if let Some(key) = issuer_key {
            extension(AUTHORITY_KEY_IDENTIFIER, false, &|writer| {
                writer.write_sequence(|writer| tagged(writer.next(), 0, key))
            });
        }
        if !names.is_empty() {
            let critical = self.request.subject.is_empty();
            extension(SUBJECT_ALTERNATIVE_NAME, critical, &|writer| {
                writer.write_sequence(|writer| {
                    for (kind, name) in names {
                        tagged(writer.next(), tag_of(*kind), name);
                    }
                });
            });
        }
    }
}

fn tag_of(kind: NameType) -> u64 {
    match kind {
        NameType::Email => 1,
        NameType::Dns => 2,
        NameType::Uri => 6,
        NameType::Ip => 7,
    }
}

/// RFC 5280 asks for two digits of the year until 2049.
fn write_time(writer: DERWriter<'_>, time: Time) {
    let text = time.timestamp().strftime("%Y%m%d%H%M%SZ").to_string();
    let (tag, text) = if text.as_str() < "2050" {
        (TAG_UTCTIME, &text[2..])
    } else {
        (TAG_GENERALIZEDTIME, &text[..])
    };
    writer.write_tagged_der(&TaggedDerValue::from_tag_and_bytes(tag, text.into()));
}
