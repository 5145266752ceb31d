use std::{sync::Arc, time::Duration};

use proptest::prelude::*;
use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair, SanType};
use rustls::{pki_types::PrivateKeyDer, sign::CertifiedKey};
use serde_json::json;
use trimtab_api::{Raw, Str, Time};
use trimtab_runtime::{
    Error,
    plan::{Answer, Live, Plan},
    view::Ref,
};
use x509_parser::prelude::{FromDer, X509Certificate};

use super::{
    approver, authority::UnsignedCertificate, cleaner, request::ParsedRequest, rules::SignerName,
    signer, usages::Usages,
};
use crate::{
    testing::{NOW, TestObject},
    views::certificate_request::*,
};

const CLIENT: &[&str] = &["digital signature", "client auth"];
const SERVER: &[&str] = &["digital signature", "key encipherment", "server auth"];
const HOUR: Duration = Duration::from_secs(3600);

fn texts(texts: &[&str]) -> Vec<Str> {
    texts.iter().copied().map(Str::new).collect()
}

fn pem_request(name: &str, groups: &[&str], hosts: &[&str]) -> String {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params.distinguished_name.push(
        DnType::CustomDnType(vec![1, 3, 6, 1, 4, 1, 57683, 2]),
        "a claimed uid",
    );
    for (attribute, group) in [
        DnType::OrganizationName,
        DnType::CustomDnType(vec![2, 5, 4, 10]),
    ]
    .into_iter()
    .zip(groups)
    {
        params.distinguished_name.push(attribute, *group);
    }
    let alternative = |host: &&str| match host.parse() {
        Ok(address) => SanType::IpAddress(address),
        Err(_) if host.contains('@') => SanType::Rfc822Name((*host).try_into().unwrap()),
        Err(_) if host.contains('/') => SanType::URI((*host).try_into().unwrap()),
        Err(_) => SanType::DnsName((*host).try_into().unwrap()),
    };
    params.subject_alt_names = hosts.iter().map(alternative).collect();
    params
        .serialize_request(&KeyPair::generate().unwrap())
        .unwrap()
        .pem()
        .unwrap()
}

fn request(name: &str, groups: &[&str], hosts: &[&str]) -> ParsedRequest {
    ParsedRequest::parse(pem_request(name, groups, hosts).as_bytes()).unwrap()
}

#[allow(deprecated, reason = "ring is the provider of the whole workspace")]
fn ca(algorithm: &'static rcgen::SignatureAlgorithm, last_year: i32) -> CertifiedKey {
    let key = KeyPair::generate_for(algorithm).unwrap();
    let mut params = CertificateParams::default();
    params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    params.not_after = rcgen::date_time_ymd(last_year, 1, 1);
    let private = PrivateKeyDer::Pkcs8(key.serialize_der().into());
    let chain = vec![params.self_signed(&key).unwrap().der().clone()];
    CertifiedKey::new(
        chain,
        rustls::crypto::ring::sign::any_supported_type(&private).unwrap(),
    )
}

fn object(user: &str, groups: &[&str], conditions: &[(&str, i64)]) -> TestObject {
    let spec = Spec {
        request: pem_request("system:node:a", groups, &[]).into(),
        username: user.into(),
        usages: texts(CLIENT),
        signer: SignerName::KubeletClient.as_str().into(),
        ..Spec::default()
    };
    let condition = |(kind, age): &(&str, i64)| Condition {
        kind: (*kind).into(),
        last_update: Some(NOW.plus_seconds(-age)),
        ..Condition::default()
    };
    TestObject::new("a")
        .with(SPEC, spec)
        .with(CONDITIONS, conditions.iter().map(condition).collect())
}

#[test]
fn each_signer_holds_to_its_rules() {
    use SignerName::*;
    let node = "system:node:a";
    let nodes = &["system:nodes"][..];
    let none = &[][..];
    for (signer, name, groups, hosts, usages, refusal) in [
        (KubeletClient, node, nodes, none, CLIENT, ""),
        (
            KubeletClient,
            node,
            &["system:nodes", "system:masters"],
            none,
            CLIENT,
            "organization is not",
        ),
        (
            KubeletClient,
            node,
            none,
            none,
            CLIENT,
            "organization is not",
        ),
        (
            KubeletClient,
            "admin",
            nodes,
            none,
            CLIENT,
            "common name does not",
        ),
        (
            KubeletClient,
            node,
            nodes,
            &["a"],
            CLIENT,
            "DNS subjectAltNames",
        ),
        (
            KubeletClient,
            node,
            nodes,
            &["10.0.0.1"],
            CLIENT,
            "IP subjectAltNames",
        ),
        (
            KubeletClient,
            node,
            nodes,
            none,
            &["client auth"],
            "[client auth digital signature key encipherment]",
        ),
        (
            KubeletClient,
            node,
            nodes,
            none,
            SERVER,
            "usages did not match",
        ),
        (KubeletServing, node, nodes, &["a", "::1"], SERVER, ""),
        (KubeletServing, node, nodes, none, SERVER, "is required"),
        (
            KubeletServing,
            node,
            nodes,
            &["a", "a@b"],
            SERVER,
            "Email subjectAltNames",
        ),
        (
            KubeletServing,
            node,
            nodes,
            &["a", "spiffe://a"],
            SERVER,
            "URI subjectAltNames",
        ),
        (
            KubeletServing,
            node,
            nodes,
            &["a"],
            CLIENT,
            "usages did not match",
        ),
        (
            KubeletServing,
            "a",
            nodes,
            &["a"],
            SERVER,
            "common name does not",
        ),
        (Client, "jo", none, &["a"], &["client auth"], ""),
        (
            Client,
            "jo",
            none,
            none,
            &["digital signature"],
            "missing required usage",
        ),
        (
            Client,
            "jo",
            none,
            none,
            &["client auth", "cert sign"],
            "invalid usage for client certificate: cert sign",
        ),
        (LegacyUnknown, "jo", none, &["a@b"], &["any"], ""),
    ] {
        let found = signer
            .check(&request(name, groups, hosts), &texts(usages))
            .err()
            .unwrap_or_default();
        assert!(
            found.contains(refusal) && found.is_empty() == refusal.is_empty(),
            "{signer:?} {refusal}: {found}"
        );
    }
}

#[test]
fn a_certificate_verifies_under_each_type_of_ca_and_holds_only_what_was_checked() {
    for algorithm in [
        &rcgen::PKCS_ECDSA_P256_SHA256,
        &rcgen::PKCS_ECDSA_P384_SHA384,
        &rcgen::PKCS_ED25519,
    ] {
        let ca = ca(algorithm, 2090);
        let request = request("zoë", &["b", "a"], &["::ffff:10.0.0.1", "host"]);
        let usages = Usages::parse(&texts(&[
            "signing",
            "decipher only",
            "client auth",
            "s/mime",
        ]))
        .unwrap();
        let der = pem::parse(
            UnsignedCertificate {
                request,
                usages,
                now: NOW,
                lifetime: HOUR,
            }
            .sign(&ca)
            .unwrap(),
        )
        .unwrap();
        let (_, issued) = X509Certificate::from_der(der.contents()).unwrap();
        let (_, issuer) = X509Certificate::from_der(&ca.cert[0]).unwrap();

        issued.verify_signature(Some(issuer.public_key())).unwrap();
        assert_eq!(issued.subject().to_string(), "O=a + O=b, CN=zoë");
        assert!(!issued.basic_constraints().unwrap().unwrap().value.ca);
        assert_eq!(
            issued.key_usage().unwrap().unwrap().value.to_string(),
            "Digital Signature, Decipher Only"
        );
        let purposes = issued.extended_key_usage().unwrap().unwrap().value;
        assert!(purposes.client_auth && purposes.email_protection && !purposes.server_auth);
        let names = &issued
            .subject_alternative_name()
            .unwrap()
            .unwrap()
            .value
            .general_names;
        assert_eq!(
            format!("{names:?}"),
            r#"[DNSName("host"), IPAddress([10, 0, 0, 1])]"#
        );
    }
}

#[test]
fn a_life_is_backdated_and_bounded_by_the_request_the_flag_and_the_ca() {
    let validity = |asked, longest, ca_ends| {
        let lifetime = signer::lifetime(asked, longest);
        let unsigned = UnsignedCertificate {
            request: request("a", &[], &[]),
            usages: Usages::default(),
            now: NOW,
            lifetime,
        };
        let der = pem::parse(unsigned.sign(&ca(&rcgen::PKCS_ED25519, ca_ends))?).unwrap();
        let validity = X509Certificate::from_der(der.contents())
            .unwrap()
            .1
            .validity()
            .clone();
        assert_eq!(validity.not_before.timestamp(), NOW.unix() - 300);
        Ok::<_, String>(validity.not_after.timestamp() - NOW.unix())
    };
    assert_eq!(validity(Some(1), HOUR, 2090), Ok(600));
    assert_eq!(validity(Some(900), HOUR, 2090), Ok(900));
    assert_eq!(validity(Some(i32::MAX), HOUR, 2090), Ok(3600));
    assert_eq!(validity(None, HOUR * 8, 2090), Ok(8 * 3600 - 300));
    assert_eq!(
        validity(None, Duration::MAX, 2090),
        Ok(3_786_912_000 - NOW.unix())
    );
    assert!(
        validity(None, HOUR, 2020)
            .unwrap_err()
            .contains("CA expired")
    );
}

#[test]
fn only_an_approved_request_that_keeps_the_rules_is_sent_for_signing() {
    let ca = Arc::new(ca(&rcgen::PKCS_ED25519, 2090));
    let authority: signer::CaSource = Arc::new(move || ca.clone());
    for (group, conditions, signatures, writes) in [
        ("system:nodes", &[(APPROVED, 0)][..], 1, 0),
        ("system:nodes", &[], 0, 0),
        ("system:nodes", &[(APPROVED, 0), (DENIED, 0)], 0, 0),
        ("system:nodes", &[(APPROVED, 0), (FAILED, 0)], 0, 0),
        ("system:masters", &[(APPROVED, 0)], 0, 1),
    ] {
        let mut plan = Plan::at(NOW);
        signer::decide(
            &object("a", &[group], conditions).view(),
            &authority,
            HOUR,
            &mut plan,
        );
        assert_eq!(
            (plan.pending_reads().len(), plan.writes().len()),
            (signatures, writes),
            "{group} {conditions:?}"
        );
        assert!(
            plan.writes()
                .iter()
                .all(|write| write.field(CONDITIONS).unwrap()[1].kind == FAILED)
        );
    }
}

#[test]
fn nothing_is_approved_without_a_review_that_allows_it() {
    let answer = |allowed: Option<bool>| -> Answer {
        let review = json!({"status": {"allowed": allowed}}).to_string();
        let live = Live::new(Raw::Json(review.as_bytes())).unwrap();
        allowed
            .map(|_| vec![live])
            .ok_or(Error::NoAnswer("lost".into()))
            .into()
    };
    for (user, group, renew, create, approved) in [
        (
            "system:node:a",
            "system:nodes",
            Some(true),
            Some(false),
            true,
        ),
        (
            "system:node:b",
            "system:nodes",
            Some(true),
            Some(false),
            false,
        ),
        (
            "system:node:b",
            "system:nodes",
            Some(false),
            Some(true),
            true,
        ),
        ("system:node:a", "system:nodes", None, None, false),
        (
            "system:node:a",
            "system:masters",
            Some(true),
            Some(true),
            false,
        ),
    ] {
        let object: Ref<CertificateRequest> = object(user, &[group], &[]).view();
        let mut plan = Plan::at(NOW)
            .answering(
                approver::review(&object.spec, "selfnodeclient"),
                answer(renew),
            )
            .answering(approver::review(&object.spec, "nodeclient"), answer(create));
        approver::decide(&object, &mut plan);
        assert_eq!(
            plan.writes().len(),
            usize::from(approved),
            "{user} {group} {renew:?} {create:?}"
        );
    }
}

#[test]
fn a_request_ends_an_hour_after_its_outcome_or_after_a_day_without_one() {
    let end = |conditions: &[_], lifetime: Option<Duration>| {
        let sign = |lifetime| {
            let unsigned = UnsignedCertificate {
                request: request("a", &[], &[]),
                usages: Usages::default(),
                now: NOW,
                lifetime,
            };
            unsigned.sign(&ca(&rcgen::PKCS_ED25519, 2090)).unwrap()
        };
        let draft = object("a", &[], conditions)
            .with(CERTIFICATE, lifetime.map(sign).unwrap_or_default().into());
        cleaner::end_of(&draft.view()).map(|(end, _): (Time, _)| end.unix() - NOW.unix())
    };
    assert_eq!(end(&[], None), Some(23 * 3600));
    assert_eq!(end(&[(DENIED, 600)], None), Some(3000));
    assert_eq!(end(&[(APPROVED, 900), (FAILED, 600)], None), Some(3000));
    assert_eq!(end(&[(APPROVED, 900)], None), Some(24 * 3600 - 900));
    assert_eq!(end(&[(APPROVED, 60)], Some(HOUR)), Some(3540));
    // Issued just now, and valid since five minutes ago.
    assert_eq!(end(&[(APPROVED, 7200)], Some(HOUR)), Some(3300));
    assert_eq!(end(&[(APPROVED, 900)], Some(HOUR / 6)), Some(600));
}

proptest! {
    #[test]
    fn a_damaged_request_is_refused_or_signed_without_a_panic(at in 0_usize..400, byte: u8) {
        let mut der = pem::parse(pem_request("a", &["b"], &["c", "::1"])).unwrap().into_contents();
        let at = at % der.len();
        der[at] = byte;
        let damaged = pem::encode(&pem::Pem::new("CERTIFICATE REQUEST", der));
        if let Ok(request) = ParsedRequest::parse(damaged.as_bytes()) {
            let usages = Usages::default();
            let unsigned = UnsignedCertificate { request, usages, now: NOW, lifetime: HOUR };
            prop_assert!(unsigned.sign(&ca(&rcgen::PKCS_ED25519, 2090)).is_ok());
        }
    }
}
