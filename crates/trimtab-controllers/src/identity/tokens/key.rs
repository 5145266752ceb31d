//! Signs the long-lived tokens that are kept in Secrets.

use std::path::Path;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use ring::digest;
use rustls::{SignatureScheme, sign::Signer};
use serde_json::json;
use trimtab_api::{Meta, gojson};
use trimtab_runtime::{Error, Result, internal::pki};

/// Each scheme with its name in a JWT, and for ECDSA the size of each half of a signature.
const ALGORITHMS: [(SignatureScheme, &str, Option<usize>); 4] = [
    (SignatureScheme::RSA_PKCS1_SHA256, "RS256", None),
    (SignatureScheme::ECDSA_NISTP256_SHA256, "ES256", Some(32)),
    (SignatureScheme::ECDSA_NISTP384_SHA384, "ES384", Some(48)),
    (SignatureScheme::ECDSA_NISTP521_SHA512, "ES512", Some(66)),
];

pub struct TokenKey {
    signer: Box<dyn Signer>,
    header: String,
    /// For ECDSA, the size of each half of a signature.
    half: Option<usize>,
}

impl TokenKey {
    pub fn load(path: &Path) -> Result<Self> {
        let key = std::fs::read(path)
            .map_err(|error| error.to_string())
            .and_then(|pem| Self::parse(&pem));
        key.map_err(|cause| {
            Error::config(format!(
                "--service-account-private-key-file {}: {cause}",
                path.display()
            ))
        })
    }

    pub fn parse(pem: &[u8]) -> Result<Self, String> {
        const UNSUPPORTED: &str = "the key must be RSA or ECDSA";
        let key = pki::signing_key(pem)?;
        let usable = |(scheme, name, half)| Some((key.choose_scheme(&[scheme])?, name, half));
        let (signer, algorithm, half) =
            ALGORITHMS.into_iter().find_map(usable).ok_or(UNSUPPORTED)?;
        let id = BASE64_URL_SAFE_NO_PAD.encode(digest::digest(
            &digest::SHA256,
            &key.public_key().ok_or(UNSUPPORTED)?,
        ));
        let header =
            BASE64_URL_SAFE_NO_PAD.encode(json!({"alg": algorithm, "kid": id}).to_string());
        Ok(Self {
            signer,
            header,
            half,
        })
    }

    /// The token of `account` that is valid while `secret` holds it.
    pub fn issue(&self, account: &Meta, secret: &str) -> Result<String> {
        let claims = json!({
            "iss": "kubernetes/serviceaccount",
            "kubernetes.io/serviceaccount/namespace": account.namespace(),
            "kubernetes.io/serviceaccount/secret.name": secret,
            "kubernetes.io/serviceaccount/service-account.name": account.name(),
            "kubernetes.io/serviceaccount/service-account.uid": account.uid(),
            "sub": format!("system:serviceaccount:{}:{}", account.namespace(), account.name()),
        });
        let signed = format!(
            "{}.{}",
            self.header,
            BASE64_URL_SAFE_NO_PAD.encode(gojson::to_vec(&claims))
        );
        let signature = self
            .signer
            .sign(signed.as_bytes())
            .ok()
            .and_then(|signature| match self.half {
                Some(half) => to_fixed_width(&signature, half),
                None => Some(signature),
            });
        let signature =
            signature.ok_or_else(|| Error::Config("the service account key cannot sign".into()))?;
        Ok(format!(
            "{signed}.{}",
            BASE64_URL_SAFE_NO_PAD.encode(signature)
        ))
    }
}

/// The two numbers of an ECDSA signature at a fixed width, as a JWT has them, in place of DER.
fn to_fixed_width(der: &[u8], half: usize) -> Option<Vec<u8>> {
    let numbers = yasna::parse_der(der, |reader| {
        reader.collect_sequence_of(|reader| reader.read_bigint_bytes())
    })
    .ok()?;
    // A number in DER may have a leading zero or be short, so it is padded and cut to `half` bytes.
    let padded = |(number, _): &(Vec<u8>, bool)| {
        [&vec![0; half][..], number]
            .concat()
            .split_off(number.len())
    };
    Some(numbers.iter().flat_map(padded).collect())
}

#[cfg(test)]
mod tests {
    use ring::signature::{ECDSA_P256_SHA256_FIXED, ECDSA_P384_SHA384_FIXED, UnparsedPublicKey};

    use super::*;
    use crate::testing::TestObject;

    #[test]
    fn ecdsa_tokens_verify_whatever_the_size_of_their_numbers() {
        for (algorithm, verifier) in [
            (&rcgen::PKCS_ECDSA_P256_SHA256, &ECDSA_P256_SHA256_FIXED),
            (&rcgen::PKCS_ECDSA_P384_SHA384, &ECDSA_P384_SHA384_FIXED),
        ] {
            let pair = rcgen::KeyPair::generate_for(algorithm).unwrap();
            let token = TokenKey::parse(pair.serialize_pem().as_bytes())
                .unwrap()
                .issue(&TestObject::new("a").meta(), "b");
            let token = token.unwrap();
            let (signed, signature) = token.rsplit_once('.').unwrap();
            let public = UnparsedPublicKey::new(verifier, pair.public_key_raw());
            public
                .verify(
                    signed.as_bytes(),
                    &BASE64_URL_SAFE_NO_PAD.decode(signature).unwrap(),
                )
                .unwrap();
        }
        assert_eq!(
            to_fixed_width(&[0x30, 8, 2, 1, 5, 2, 3, 0, 0x80, 1], 2),
            Some(vec![0, 5, 0x80, 1])
        );
    }

    #[test]
    fn a_key_that_cannot_sign_tokens_is_refused() {
        let edwards = rcgen::KeyPair::generate_for(&rcgen::PKCS_ED25519)
            .unwrap()
            .serialize_pem();
        assert!(
            TokenKey::parse(edwards.as_bytes())
                .err()
                .unwrap()
                .contains("must be RSA")
        );
        assert_eq!(
            TokenKey::parse(b"text").err().as_deref(),
            Some("there is no PEM private key")
        );
    }
}
