//! What a PKCS #10 request asks for.
//!
//! The rules are checked on this, and the certificate is built from this alone, so nothing
//! unchecked is signed. The request's own signature is the API server's to verify: it stores no
//! request without a valid one, nor lets it change.

use trimtab_runtime::internal::pki::{attribute_text, pem};
use x509_parser::{
    asn1_rs::{Any, Class, Tag},
    oid_registry::{OID_PKCS9_EXTENSION_REQUEST, OID_X509_EXT_SUBJECT_ALT_NAME},
    prelude::{FromDer, SubjectPublicKeyInfo, X509Name},
};

const DAMAGED: &str = "the request is not valid PKCS #10";
/// Leaving such a value out could hide a group from the checks of an approver.
const NOT_TEXT: &str = "the subject has a value that is not text";

const OID: u8 = 0x06;
const SEQUENCE: u8 = 0x30;
const SET: u8 = 0x31;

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
    /// x509-parser's own reader of requests is not used. It refuses a whole request for an
    /// attribute that it cannot read, such as a challenge password, which no signer looks at.
    pub fn parse(text: &[u8]) -> Result<Self, String> {
        let der = pem::certificate_request(text)?;
        let Ok(([], request)) = Any::from_der(&der) else {
            return Err(DAMAGED.into());
        };
        let (_, info) = Any::from_der(request.data).map_err(|_| DAMAGED)?;
        let (rest, _version) = Any::from_der(info.data).map_err(|_| DAMAGED)?;
        let (rest, name) = X509Name::from_der(rest).map_err(|_| DAMAGED)?;
        let (rest, public_key) = SubjectPublicKeyInfo::from_der(rest).map_err(|_| DAMAGED)?;
        let (_, attributes) = Any::from_der(rest).map_err(|_| DAMAGED)?;

        let mut subject = Vec::new();
        for number in ATTRIBUTES {
            let attributes = name
                .iter_attributes()
                .filter(|it| it.attr_type().as_bytes() == [0x55, 4, number]);
            let mut values = attributes
                .map(|it| attribute_text(it).ok_or(NOT_TEXT))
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

        let mut alternative_names = alternative_names(&attributes).ok_or(DAMAGED)?;
        alternative_names.sort_by_key(|(kind, _)| *kind);
        Ok(Self {
            subject,
            public_key: public_key.raw.to_vec(),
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

/// The names of the types that are signed, from each extension that a request's attributes ask for.
///
/// The approver's reader passes over an attribute that is not strict DER. Names in one would be
/// signed unseen, so it gives `None`.
fn alternative_names(attributes: &Any<'_>) -> Option<Vec<(NameType, Vec<u8>)>> {
    let mut names = Vec::new();
    for attribute in children(attributes)? {
        let starts_with_the_id = Any::from_der(attribute.data)
            .is_ok_and(|(_, id)| id.data == OID_PKCS9_EXTENSION_REQUEST.as_bytes());
        if !starts_with_the_id {
            continue;
        }
        let [id, values] = <[_; 2]>::try_from(children(&attribute)?).ok()?;
        let tags = [&attribute, &id, &values].map(|it| it.header.raw_tag());
        if tags != [Some(&[SEQUENCE][..]), Some(&[OID]), Some(&[SET])] {
            return None;
        }
        if let Some(extensions) = children(&values)?.first() {
            for extension in children(extensions)? {
                names.extend(names_in(&extension)?);
            }
        }
    }
    Some(names)
}

/// It is empty unless this is the extension for alternative names.
fn names_in(extension: &Any<'_>) -> Option<Vec<(NameType, Vec<u8>)>> {
    let fields = children(extension)?;
    let (id, rest) = fields.split_first()?;
    if id.data != OID_X509_EXT_SUBJECT_ALT_NAME.as_bytes() {
        return Some(Vec::new());
    }
    // An extension may say before its value whether it is critical.
    let value = rest.iter().find(|field| field.tag() != Tag::Boolean)?;
    let (_, list) = Any::from_der(value.data).ok()?;
    let names = children(&list)?
        .into_iter()
        .filter(|name| name.class() == Class::ContextSpecific && name.header.is_primitive())
        .filter_map(|name| match name.tag() {
            Tag(1) => Some((NameType::Email, name.data.to_vec())),
            Tag(2) => Some((NameType::Dns, name.data.to_vec())),
            Tag(6) => Some((NameType::Uri, name.data.to_vec())),
            Tag(7) => Some((NameType::Ip, shortest(name.data))),
            _ => None,
        });
    Some(names.collect())
}

/// The elements inside one, if each has a tag of one byte and its length in the shortest form.
fn children<'a>(parent: &Any<'a>) -> Option<Vec<Any<'a>>> {
    let mut children = Vec::new();
    let mut rest = parent.data;
    while !rest.is_empty() {
        let (after, child) = Any::from_der(rest).ok()?;
        let length = child.data.len();
        let further_length_bytes = match length {
            0..128 => 0,
            _ => length.ilog(256) as usize + 1,
        };
        if rest.len() - after.len() != 2 + further_length_bytes + length {
            return None;
        }
        children.push(child);
        rest = after;
    }
    Some(children)
}

/// An IPv4 address in its IPv6 form is signed as four bytes.
fn shortest(address: &[u8]) -> Vec<u8> {
    let mapped = <[u8; 16]>::try_from(address)
        .ok()
        .and_then(|bytes| std::net::Ipv6Addr::from(bytes).to_ipv4_mapped());
    mapped.map_or_else(|| address.to_vec(), |address| address.octets().to_vec())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn element(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
        let contents = parts.concat();
        [&[tag, contents.len() as u8], &contents[..]].concat()
    }

    #[test]
    fn names_that_an_approver_would_not_see_are_never_read() {
        let list = element(SEQUENCE, &[&element(0x82, &[b"kubernetes"])]);
        let id = element(OID, &[OID_X509_EXT_SUBJECT_ALT_NAME.as_bytes()]);
        let extension = element(SEQUENCE, &[&id, &element(0x04, &[&list])]);
        let extensions = element(SEQUENCE, &[&extension]);
        let read = |values: &[u8]| {
            let id = element(OID, &[OID_PKCS9_EXTENSION_REQUEST.as_bytes()]);
            let attributes = element(0xa0, &[&element(SEQUENCE, &[&id, values])]);
            alternative_names(&Any::from_der(&attributes).unwrap().1)
        };

        let set = element(SET, &[&extensions]);
        assert_eq!(
            read(&set),
            Some(vec![(NameType::Dns, b"kubernetes".to_vec())])
        );
        for hidden in [
            element(SEQUENCE, &[&extensions]),
            element(SET, &[&extensions, &[0x04]]),
            [&[SET, 0x81], &set[1..]].concat(),
            [&[0x01, 1, 0xff], &set[..]].concat(),
        ] {
            assert_eq!(read(&hidden), None, "{hidden:x?}");
        }
    }
}
