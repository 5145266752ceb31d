//! Certificate authorities, and the certificates and keys that they issue.

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, IsCa, KeyPair, KeyUsagePurpose,
};

use crate::Result;
use crate::error::Context;

const FAILED: &str = "cannot make a certificate";

/// How many groups fit in a client certificate. Each is an Organization attribute. rcgen keeps one
/// value per attribute type, and has just two ways to name that type.
pub const MAX_GROUPS: usize = 2;

/// A certificate and its key, in PEM.
pub struct Identity {
    pub cert: String,
    pub key: String,
}

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub fn new(name: &str) -> Result<Self> {
        let mut params = subject(name, &[], &[])?;
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages.push(KeyUsagePurpose::KeyCertSign);
        CertifiedIssuer::self_signed(params, KeyPair::generate().context(FAILED)?)
            .map(Self)
            .context(FAILED)
    }

    pub fn identity(&self) -> Identity {
        Identity {
            cert: self.0.pem(),
            key: self.0.key().serialize_pem(),
        }
    }

    pub fn client(&self, user: &str, groups: &[&str]) -> Result<Identity> {
        self.issue(
            subject(user, groups, &[])?,
            ExtendedKeyUsagePurpose::ClientAuth,
        )
    }

    pub fn server(&self, hosts: &[&str]) -> Result<Identity> {
        let hosts = [&["localhost", "127.0.0.1"], hosts].concat();
        self.issue(
            subject("localhost", &[], &hosts)?,
            ExtendedKeyUsagePurpose::ServerAuth,
        )
    }

    fn issue(
        &self,
        mut params: CertificateParams,
        usage: ExtendedKeyUsagePurpose,
    ) -> Result<Identity> {
        params.extended_key_usages.push(usage);
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate().context(FAILED)?;
        Ok(Identity {
            cert: params.signed_by(&key, &self.0).context(FAILED)?.pem(),
            key: key.serialize_pem(),
        })
    }
}

fn subject(name: &str, groups: &[&str], hosts: &[&str]) -> Result<CertificateParams> {
    let hosts: Vec<_> = hosts.iter().map(|host| host.to_string()).collect();
    let mut params = CertificateParams::new(hosts).context(FAILED)?;
    params.key_usages.push(KeyUsagePurpose::DigitalSignature);
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    let organization: [_; MAX_GROUPS] = [
        DnType::OrganizationName,
        DnType::CustomDnType(vec![2, 5, 4, 10]),
    ];
    for (attribute, group) in organization.into_iter().zip(groups) {
        params.distinguished_name.push(attribute, *group);
    }
    Ok(params)
}

/// The private and the public key that sign and check service accounts' tokens.
pub fn token_keys() -> Result<(String, String)> {
    let key = KeyPair::generate().context(FAILED)?;
    Ok((key.serialize_pem(), key.public_key_pem()))
}
