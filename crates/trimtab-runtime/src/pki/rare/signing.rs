//! Signs with P-521, with RSA of any size, and with an ECDSA key that lacks its public half.

use std::sync::Arc;

use p521::{ecdsa::signature::Signer as _, pkcs8::EncodePublicKey};
use rsa::{pkcs1::DecodeRsaPrivateKey, pkcs8::DecodePrivateKey, sha2::Sha256};
use rustls::{
    Error, SignatureAlgorithm, SignatureScheme,
    pki_types::{PrivateKeyDer, SubjectPublicKeyInfoDer},
    sign::{Signer, SigningKey},
};

/// `None` if the key is of no type that upstream takes.
pub fn signing_key(der: &PrivateKeyDer<'_>) -> Option<Arc<dyn SigningKey>> {
    let secret = Secret::parse(der.secret_der())?;
    let public = match &secret {
        Secret::P256(key) => key.verifying_key().to_public_key_der(),
        Secret::P384(key) => key.verifying_key().to_public_key_der(),
        Secret::P521(key) => key.verifying_key().to_public_key_der(),
        Secret::Rsa(key) => key.to_public_key().to_public_key_der(),
    };
    Some(Arc::new(RareKey {
        public: public.ok()?.into_vec(),
        secret: Arc::new(secret),
    }))
}

enum Secret {
    P256(p256::ecdsa::SigningKey),
    P384(p384::ecdsa::SigningKey),
    P521(p521::ecdsa::SigningKey),
    Rsa(rsa::PrivateKey),
}

impl Secret {
    fn parse(der: &[u8]) -> Option<Self> {
        if let Ok(key) = p256::SecretKey::from_der(der) {
            return Some(Self::P256(key.into()));
        }
        if let Ok(key) = p384::SecretKey::from_der(der) {
            return Some(Self::P384(key.into()));
        }
        if let Ok(key) = p521::SecretKey::from_der(der) {
            return Some(Self::P521(key.into()));
        }
        let key = rsa::PrivateKey::from_pkcs1_der(der).ok();
        key.or_else(|| rsa::PrivateKey::from_pkcs8_der(der).ok())
            .map(Self::Rsa)
    }

    /// The preferred one comes first.
    fn schemes(&self) -> &'static [SignatureScheme] {
        match self {
            Self::P256(_) => &[SignatureScheme::ECDSA_NISTP256_SHA256],
            Self::P384(_) => &[SignatureScheme::ECDSA_NISTP384_SHA384],
            Self::P521(_) => &[SignatureScheme::ECDSA_NISTP521_SHA512],
            // Every peer has SHA-256, and PSS with SHA-512 does not fit into 1024 bits.
            Self::Rsa(_) => &[
                SignatureScheme::RSA_PSS_SHA256,
                SignatureScheme::RSA_PKCS1_SHA256,
            ],
        }
    }
}

impl std::fmt::Debug for Secret {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Secret").field(&self.schemes()).finish()
    }
}

#[derive(Debug)]
struct RareKey {
    secret: Arc<Secret>,
    /// The SubjectPublicKeyInfo, in DER.
    public: Vec<u8>,
}

impl SigningKey for RareKey {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        let mut schemes = self.secret.schemes().iter();
        Some(Box::new(RareSigner {
            scheme: *schemes.find(|scheme| offered.contains(scheme))?,
            secret: self.secret.clone(),
        }))
    }

    fn public_key(&self) -> Option<SubjectPublicKeyInfoDer<'_>> {
        Some(self.public.as_slice().into())
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        match *self.secret {
            Secret::Rsa(_) => SignatureAlgorithm::RSA,
            _ => SignatureAlgorithm::ECDSA,
        }
    }
}

#[derive(Debug)]
struct RareSigner {
    secret: Arc<Secret>,
    scheme: SignatureScheme,
}

impl Signer for RareSigner {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, Error> {
        macro_rules! sign_on {
            ($curve:ident, $key:ident) => {{
                let signature: Option<$curve::ecdsa::DerSignature> = $key.try_sign(message).ok();
                signature.map(|signature| signature.as_bytes().to_vec())
            }};
        }
        let signature = match &*self.secret {
            Secret::P256(key) => sign_on!(p256, key),
            Secret::P384(key) => sign_on!(p384, key),
            Secret::P521(key) => sign_on!(p521, key),
            Secret::Rsa(key) if self.scheme == SignatureScheme::RSA_PSS_SHA256 => {
                key.pss_sign::<Sha256>(message).ok()
            }
            Secret::Rsa(key) => key.pkcs1v15_sign::<Sha256>(message).ok(),
        };
        signature.ok_or_else(|| Error::General("the key cannot sign".into()))
    }

    fn scheme(&self) -> SignatureScheme {
        self.scheme
    }
}
