//! Verifies P-521, ECDSA with SHA-512, and RSA below 2048 bits and above 8192.

use std::{ops::RangeInclusive, sync::OnceLock};

use p521::ecdsa::signature::hazmat::PrehashVerifier;
use rsa::{
    BoxedUint,
    pkcs1::{RsaPublicKeyRef, der::Decode},
    sha2::{Digest, Sha256, Sha384, Sha512},
};
use rustls::{
    SignatureScheme,
    crypto::{CryptoProvider, WebPkiSupportedAlgorithms},
    pki_types::{AlgorithmIdentifier, InvalidSignature, SignatureVerificationAlgorithm, alg_id},
};

type Algorithm = &'static dyn SignatureVerificationAlgorithm;

/// Upstream has the same lower limit. The upper one bounds the work that a peer can cause.
const RSA_BITS: RangeInclusive<usize> = 1024..=16384;
/// What every crypto provider verifies.
const USUAL_RSA_BITS: RangeInclusive<u32> = 2048..=8192;

/// Each with the scheme of TLS under which it may come. TLS 1.3 takes only the first algorithm of a
/// scheme, and in TLS 1.2 a scheme does not fix the curve.
static ECDSA: [(SignatureScheme, Ecdsa); 5] = {
    use SignatureScheme::{ECDSA_NISTP256_SHA256, ECDSA_NISTP384_SHA384, ECDSA_NISTP521_SHA512};
    [
        (ECDSA_NISTP521_SHA512, Ecdsa(Curve::P521, Hash::Sha512)),
        (ECDSA_NISTP521_SHA512, Ecdsa(Curve::P384, Hash::Sha512)),
        (ECDSA_NISTP521_SHA512, Ecdsa(Curve::P256, Hash::Sha512)),
        (ECDSA_NISTP384_SHA384, Ecdsa(Curve::P521, Hash::Sha384)),
        (ECDSA_NISTP256_SHA256, Ecdsa(Curve::P521, Hash::Sha256)),
    ]
};

/// The same provider, with the rare algorithms after its own.
pub fn extend(mut provider: CryptoProvider) -> CryptoProvider {
    // rustls wants lists that live for ever, so they are made once.
    static EXTENDED: OnceLock<WebPkiSupportedAlgorithms> = OnceLock::new();
    let algorithms = &mut provider.signature_verification_algorithms;
    *algorithms = *EXTENDED.get_or_init(|| extended(algorithms));
    provider
}

fn extended(usual: &WebPkiSupportedAlgorithms) -> WebPkiSupportedAlgorithms {
    let mut all = with_any_rsa_size(usual.all);
    let mut mapping: Vec<_> = usual
        .mapping
        .iter()
        .map(|(scheme, algorithms)| (*scheme, with_any_rsa_size(algorithms)))
        .collect();
    for (scheme, algorithm) in &ECDSA {
        all.push(algorithm);
        match mapping.iter_mut().find(|(known, _)| known == scheme) {
            Some((_, algorithms)) => algorithms.push(algorithm),
            None => mapping.push((*scheme, vec![algorithm as Algorithm])),
        }
    }
    let mapping: Vec<_> = mapping
        .into_iter()
        .map(|(scheme, algorithms)| (scheme, &*algorithms.leak()))
        .collect();
    WebPkiSupportedAlgorithms {
        all: all.leak(),
        mapping: mapping.leak(),
    }
}

fn with_any_rsa_size(algorithms: &[Algorithm]) -> Vec<Algorithm> {
    let widen = |usual: &Algorithm| -> Algorithm {
        if usual.public_key_alg_id() == alg_id::RSA_ENCRYPTION {
            Box::leak(Box::new(AnyRsaSize(*usual)))
        } else {
            *usual
        }
    };
    algorithms.iter().map(widen).collect()
}

#[derive(Debug)]
enum Curve {
    P256,
    P384,
    P521,
}

#[derive(Debug)]
enum Hash {
    Sha256,
    Sha384,
    Sha512,
}

#[derive(Debug)]
struct Ecdsa(Curve, Hash);

impl SignatureVerificationAlgorithm for Ecdsa {
    fn verify_signature(
        &self,
        key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), InvalidSignature> {
        let digest = match self.1 {
            Hash::Sha256 => Sha256::digest(message).to_vec(),
            Hash::Sha384 => Sha384::digest(message).to_vec(),
            Hash::Sha512 => Sha512::digest(message).to_vec(),
        };
        macro_rules! verify_on {
            ($curve:ident) => {
                $curve::ecdsa::Signature::from_der(signature).and_then(|signature| {
                    let key = $curve::ecdsa::VerifyingKey::from_sec1_bytes(key)?;
                    key.verify_prehash(&digest, &signature)
                })
            };
        }
        let verified = match self.0 {
            Curve::P256 => verify_on!(p256),
            Curve::P384 => verify_on!(p384),
            Curve::P521 => verify_on!(p521),
        };
        verified.map_err(|_| InvalidSignature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        match self.0 {
            Curve::P256 => alg_id::ECDSA_P256,
            Curve::P384 => alg_id::ECDSA_P384,
            Curve::P521 => alg_id::ECDSA_P521,
        }
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        match self.1 {
            Hash::Sha256 => alg_id::ECDSA_SHA256,
            Hash::Sha384 => alg_id::ECDSA_SHA384,
            Hash::Sha512 => alg_id::ECDSA_SHA512,
        }
    }
}

/// One of the provider's RSA algorithms, for keys of unusual sizes too.
#[derive(Debug)]
struct AnyRsaSize(Algorithm);

impl SignatureVerificationAlgorithm for AnyRsaSize {
    fn verify_signature(
        &self,
        key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), InvalidSignature> {
        let parts = RsaPublicKeyRef::from_der(key).map_err(|_| InvalidSignature)?;
        let modulus = BoxedUint::from_be_slice_vartime(parts.modulus.as_bytes());
        if USUAL_RSA_BITS.contains(&modulus.bit_width_vartime()) {
            return self.0.verify_signature(key, message, signature);
        }
        let exponent = BoxedUint::from_be_slice_vartime(parts.public_exponent.as_bytes());
        let key = rsa::PublicKey::new_with_size_limits(modulus, exponent, RSA_BITS)
            .map_err(|_| InvalidSignature)?;
        // An identifier may lack the empty parameters at its end.
        let is = |id: AlgorithmIdentifier| id.starts_with(&self.signature_alg_id());
        let verified = if is(alg_id::RSA_PKCS1_SHA256) {
            key.pkcs1v15_verify::<Sha256>(message, signature)
        } else if is(alg_id::RSA_PKCS1_SHA384) {
            key.pkcs1v15_verify::<Sha384>(message, signature)
        } else if is(alg_id::RSA_PKCS1_SHA512) {
            key.pkcs1v15_verify::<Sha512>(message, signature)
        } else if is(alg_id::RSA_PSS_SHA256) {
            key.pss_verify::<Sha256>(message, signature)
        } else if is(alg_id::RSA_PSS_SHA384) {
            key.pss_verify::<Sha384>(message, signature)
        } else if is(alg_id::RSA_PSS_SHA512) {
            key.pss_verify::<Sha512>(message, signature)
        } else {
            return Err(InvalidSignature);
        };
        verified.map_err(|_| InvalidSignature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        self.0.public_key_alg_id()
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.0.signature_alg_id()
    }
}
