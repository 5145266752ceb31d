//! Signs the approved requests of the four built-in signers, and fails those that break their
//! signer's rules.

use std::{sync::Arc, time::Duration};

use rustls::sign::CertifiedKey;
use trimtab_api::{Key, collections::HashMap};
use trimtab_runtime::{
    Error, Result,
    cache::Informer,
    internal::ReadExt,
    plan::{Plan, Planner, Read, Update},
    serve::Certificate,
    view::Ref,
};

use super::{
    authority::{UnsignedCertificate, certificate_of},
    names,
    request::ParsedRequest,
    rules::SignerName,
    usages::Usages,
    with_condition,
};
use crate::{
    options::KeyPair,
    setup::Setup,
    views::certificate_request::{
        APPROVED, CERTIFICATE, CONDITIONS, CertificateRequest, DENIED, FAILED,
    },
};

const SHORTEST_LIFETIME: Duration = Duration::from_secs(600);

/// Gives a CA as its files hold it at the time.
pub(super) type CaSource = Arc<dyn Fn() -> Arc<CertifiedKey> + Send + Sync>;

pub(crate) fn start(setup: &mut Setup<'_>) -> Result<()> {
    let options = &setup.options.signing;
    let files = [
        (SignerName::KubeletServing, &options.kubelet_serving),
        (SignerName::KubeletClient, &options.kubelet_client),
        (SignerName::Client, &options.kube_apiserver_client),
        (SignerName::LegacyUnknown, &options.legacy_unknown),
    ];
    let mut authorities = HashMap::default();
    // As a rule all signers have one CA, whose files are then followed only once.
    let mut loaded: Vec<(&KeyPair, CaSource)> = Vec::new();
    for (signer, files) in files {
        let Some(files) = files else { continue };
        let authority = match loaded.iter().find(|(known, _)| *known == files) {
            Some((_, authority)) => authority.clone(),
            None => load(files)?,
        };
        loaded.push((files, authority.clone()));
        authorities.insert(signer, authority);
    }
    if authorities.is_empty() {
        tracing::info!(
            "No certificate request will be signed, since --cluster-signing-cert-file is not set"
        );
        return Ok(());
    }
    let signing = RequestSigner {
        requests: setup.informer(),
        authorities,
        longest: options.duration,
    };
    setup
        .controller(names("certificate-csrsigning"))?
        .for_(&signing.requests)
        .workers(5)
        .plan(signing);
    Ok(())
}

fn load(files: &KeyPair) -> Result<CaSource> {
    let KeyPair {
        cert_file,
        key_file,
    } = files;
    let ca = Certificate::from_files(cert_file, key_file)?;
    certificate_of(&ca.current()).map_err(|cause| {
        Error::config(format!(
            "cannot sign with the CA {}: {cause}",
            cert_file.display()
        ))
    })?;
    Ok(Arc::new(move || ca.current()))
}

struct RequestSigner {
    requests: Informer<CertificateRequest>,
    authorities: HashMap<SignerName, CaSource>,
    longest: Duration,
}

impl Planner for RequestSigner {
    type Key = Key;
    type Snapshot = (Ref<CertificateRequest>, CaSource);
    type Memory = ();

    fn observe(&self, key: &Key) -> Option<Self::Snapshot> {
        let object = self.requests.get(key)?;
        let authority = self
            .authorities
            .get(&SignerName::parse(&object.spec.signer))?
            .clone();
        Some((object, authority))
    }

    fn plan(&self, (object, authority): &Self::Snapshot, (): &mut (), plan: &mut Plan) {
        decide(object, authority, self.longest, plan);
    }
}

pub(super) fn decide(
    object: &Ref<CertificateRequest>,
    authority: &CaSource,
    longest: Duration,
    plan: &mut Plan,
) {
    if !object.certificate.is_empty() || object.is(DENIED) || object.is(FAILED) {
        return;
    }
    if !object.is(APPROVED) {
        plan.wait(
            format!(
                "approval, as by `kubectl certificate approve {}`",
                object.meta.name()
            ),
            [],
        );
        return;
    }
    let spec = &object.spec;
    let status = Update::of(object).subresource("status");
    let unsigned = ParsedRequest::parse(&spec.request).and_then(|request| {
        SignerName::parse(&spec.signer).check(&request, &spec.usages)?;
        let lifetime = lifetime(spec.expiration_seconds, longest);
        Ok(UnsignedCertificate {
            request,
            usages: Usages::parse(&spec.usages)?,
            now: plan.now(),
            lifetime,
        })
    });
    let unsigned = match unsigned {
        Ok(unsigned) => unsigned,
        Err(refusal) => {
            let conditions = with_condition(
                object,
                FAILED,
                "SignerValidationFailure",
                &refusal,
                plan.now(),
            );
            let reason = format!("it breaks the rules of {}: {refusal}", spec.signer);
            plan.write(status.set(CONDITIONS, conditions).because(reason));
            return;
        }
    };
    let authority = authority.clone();
    let sign = move || {
        unsigned
            .sign(&authority())
            .map(String::into_bytes)
            .map_err(Error::config)
    };
    // The executor signs, since a plan has no randomness.
    let what = format!("a certificate for request {}", object.meta.uid());
    let Some(answer) = plan.read(Read::supplied(what, sign)) else {
        return;
    };
    match answer.object() {
        Ok(Some(signed)) => plan.write(
            status
                .set(CERTIFICATE, signed.bytes().clone())
                .because("it is approved"),
        ),
        Ok(None) => {}
        Err(error) => plan.wait(
            format!("a CA that can sign for {}: {error}", spec.signer),
            [],
        ),
    }
}

pub(super) fn lifetime(asked_seconds: Option<i32>, longest: Duration) -> Duration {
    let asked = asked_seconds.map(|seconds| Duration::from_secs(seconds.try_into().unwrap_or(0)));
    asked
        .filter(|asked| *asked <= longest)
        .map_or(longest, |asked| asked.max(SHORTEST_LIFETIME))
}
