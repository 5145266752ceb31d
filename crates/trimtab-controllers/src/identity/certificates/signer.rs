//! Signs the approved requests of the four built-in signers, and fails those that break their signer's rules.

use std::{sync::Arc, time::Duration};

use rustls::sign::CertifiedKey;
use trimtab_api::Key;
use trimtab_api::collections::HashMap;
use trimtab_runtime::{
    Error, Result,
    cache::Informer,
    plan::{Plan, Planner, Read, Update},
    serve::Certificate,
    view::Ref,
};

use super::{
    authority::{Order, certificate_of},
    names,
    request::Request,
    rules::Signer,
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
pub(super) type Authority = Arc<dyn Fn() -> Arc<CertifiedKey> + Send + Sync>;

pub(crate) fn start(setup: &mut Setup<'_>) -> Result<()> {
    let options = &setup.options.signing;
    let files = [
        (Signer::KubeletServing, &options.kubelet_serving),
        (Signer::KubeletClient, &options.kubelet_client),
        (Signer::Client, &options.kube_apiserver_client),
        (Signer::LegacyUnknown, &options.legacy_unknown),
    ];
    let authorities = files
        .into_iter()
        .filter_map(|(signer, files)| Some((signer, files.as_ref()?)));
    let authorities = authorities
        .map(|(signer, files)| Ok((signer, load(files)?)))
        .collect::<Result<HashMap<_, _>>>()?;
    if authorities.is_empty() {
        tracing::info!(
            "No certificate request will be signed, since --cluster-signing-cert-file is not set"
        );
        return Ok(());
    }
    let signing = Signing {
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

fn load(
    KeyPair {
        cert_file,
        key_file,
    }: &KeyPair,
) -> Result<Authority> {
    let ca = Certificate::from_files(cert_file, key_file)?;
    certificate_of(&ca.current()).map_err(|cause| {
        Error::Config(format!(
            "cannot sign with the CA {}: {cause}",
            cert_file.display()
        ))
    })?;
    Ok(Arc::new(move || ca.current()))
}

struct Signing {
    requests: Informer<CertificateRequest>,
    authorities: HashMap<Signer, Authority>,
    longest: Duration,
}

impl Planner for Signing {
    type Key = Key;
    type Snapshot = (Ref<CertificateRequest>, Authority);
    type Memory = ();

    fn observe(&self, key: &Key) -> Option<Self::Snapshot> {
        let object = self.requests.get(key)?;
        let authority = self
            .authorities
            .get(&Signer::parse(&object.spec.signer))?
            .clone();
        Some((object, authority))
    }

    fn plan(&self, (object, authority): &Self::Snapshot, (): &mut (), plan: &mut Plan) {
        decide(object, authority, self.longest, plan);
    }
}

pub(super) fn decide(
    object: &Ref<CertificateRequest>,
    authority: &Authority,
    longest: Duration,
    plan: &mut Plan,
) {
    if !object.certificate.is_empty() || object.is(DENIED) || object.is(FAILED) {
        return;
    }
    if !object.is(APPROVED) {
        return plan.wait(
            format!(
                "approval, as by `kubectl certificate approve {}`",
                object.meta.name()
            ),
            [],
        );
    }
    let spec = &object.spec;
    let status = Update::of(object).subresource("status");
    let order = Request::parse(&spec.request).and_then(|request| {
        Signer::parse(&spec.signer).check(&request, &spec.usages)?;
        let lifetime = lifetime(spec.expiration_seconds, longest);
        Ok(Order {
            request,
            usages: Usages::parse(&spec.usages)?,
            now: plan.now(),
            lifetime,
        })
    });
    let order = match order {
        Ok(order) => order,
        Err(refusal) => {
            let conditions = with_condition(
                object,
                FAILED,
                "SignerValidationFailure",
                &refusal,
                plan.now(),
            );
            let reason = format!("it breaks the rules of {}: {refusal}", spec.signer);
            return plan.write(status.set(CONDITIONS, conditions).because(reason));
        }
    };
    let authority = authority.clone();
    let sign = move || {
        order
            .sign(&authority())
            .map(String::into_bytes)
            .map_err(Error::Config)
    };
    let Some(answer) = plan.read(Read::supplied(
        format!("a certificate for request {}", object.meta.uid()),
        sign,
    )) else {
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
