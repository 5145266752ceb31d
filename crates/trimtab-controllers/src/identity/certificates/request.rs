//! What a PKCS #10 request asks for.
//!
//! The rules are checked on this, and the certificate is built from this alone, so nothing
//! unchecked is signed. The request's own signature is the API server's to verify: it stores no
//! request without a valid one, nor lets it change.

use x509_parser::{
    asn1_rs::{Any, Tag},
    prelude::{FromDer, GeneralName, ParsedExtension, X509CertificationRequest},
};

const COMMON_NAME: u8 = 3;
const SERIAL_NUMBER: u8 = 5;
const ORGANIZATION: u8 = 10;
/// The attributes under 2.5.4 that a subject keeps, in upstream's order: country, province,
/// locality, street, postal code, organization, unit, common name and serial number. Any other is
/// dropped, such as the one that claims a user's uid.
const ATTRIBUTES: [u8; 9] = [6, 8, 7, 9, 17, ORGANIZATION, 11, COMMON_NAME, SERIAL_NUMBER];

#[derive(Debug, Clone, Default, PartialEq)]
pub struct ParsedRequest {
    /// Each attribute that has values, by the last number of its object identifier.
    pub subject: Vec<(u8, Vec<String>)>,
    /// The SubjectPublicKeyInfo, in DER.
    pub public_key: Vec<u8>,
    /// In order of their type, and then as asked.
    pub alternative_names: Vec<(NameType, Vec<u8>)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum NameType {
    Dns,
    Email,
    Ip,
    Uri,
}

impl ParsedRequest {
    pub fn parse(pem: &[u8]) -> Result<Self, String> {
        let block = pem::parse(pem)
            .ok()
            .filter(|block| block.tag() == "CERTIFICATE REQUEST");
        let block = block.ok_or("PEM block type must be CERTIFICATE REQUEST")?;
        let (_, request) = X509CertificationRequest::from_der(block.contents())
            .map_err(|error| error.to_string())?;
        let info = &request.certification_request_info;

        let mut subject = Vec::new();
        for number in ATTRIBUTES {
            let attributes = info
                .subject
                .iter_attributes()
                .filter(|it| it.attr_type().as_bytes() == [0x55, 4, number]);
            let mut values = attributes
                .map(|it| text(it.attr_value()))
                .collect::<Result<Vec<_>, _>>()?;
            // These two have a single value, which is the last one given.
            if [COMMON_NAME, SERIAL_NUMBER].contains(&number) {
                values = values
                    .pop()
                    .filter(|last| !last.is_empty())
                    .into_iter()
                    .collect();
            }
            if !values.is_empty() {
                subject.push((number, values));
            }
        }

        let mut alternative_names = Vec::new();
        for extension in request.requested_extensions().into_iter().flatten() {
            let ParsedExtension::SubjectAlternativeName(names) = extension else {
                continue;
            };
            for name in &names.general_names {
                alternative_names.push(match name {
                    GeneralName::DNSName(name) => (NameType::Dns, name.as_bytes().to_vec()),
                    GeneralName::RFC822Name(name) => (NameType::Email, name.as_bytes().to_vec()),
                    GeneralName::URI(name) => (NameType::Uri, name.as_bytes().to_vec()),
                    GeneralName::IPAddress(address) => (NameType::Ip, shortest(address)),
                    _ => continue,
                });
            }
        }
        alternative_names.sort_by_key(|(kind, _)| *kind);
        Ok(Self {
            subject,
            public_key: info.subject_pki.raw.to_vec(),
            alternative_names,
        })
    }

    fn values(&self, attribute: u8) -> &[String] {
        self.subject
            .iter()
            .find(|(number, _)| *number == attribute)
            .map_or(&[], |(_, values)| values)
    }

    pub fn common_name(&self) -> &str {
        self.values(COMMON_NAME).first().map_or("", String::as_str)
    }

    pub fn organizations(&self) -> &[String] {
        self.values(ORGANIZATION)
    }

    pub fn has_name_of(&self, kind: NameType) -> bool {
        self.alternative_names
            .iter()
            .any(|(known, _)| *known == kind)
    }
}

/// An IPv4 address in its IPv6 form is signed as four bytes.
fn shortest(address: &[u8]) -> Vec<u8> {
    let mapped = <[u8; 16]>::try_from(address)
        .ok()
        .and_then(|bytes| std::net::Ipv6Addr::from(bytes).to_ipv4_mapped());
    mapped.map_or_else(|| address.to_vec(), |address| address.octets().to_vec())
}

/// A value that cannot be read is an error: leaving it out could hide a group from the checks of an
/// approver.
fn text(value: &Any<'_>) -> Result<String, String> {
    const NOT_TEXT: &str = "the subject has a value that is not text";
    let bytes = value.as_bytes();
    let text = match value.tag() {
        Tag::Utf8String | Tag::PrintableString | Tag::Ia5String | Tag::NumericString => {
            String::from_utf8(bytes.to_vec()).ok()
        }
        Tag::TeletexString => Some(bytes.iter().copied().map(char::from).collect()),
        Tag::BmpString => {
            let (units, rest) = bytes.as_chunks();
            if !rest.is_empty() {
                return Err(NOT_TEXT.into());
            }
            let units: Vec<_> = units.iter().copied().map(u16::from_be_bytes).collect();
            String::from_utf16(&units).ok()
        }
        _ => None,
    };
    text.ok_or_else(|| NOT_TEXT.into())
}
