use std::{collections::BTreeMap, sync::Arc, time::Duration};

use trimtab_api::{Map, Raw, Str, meta::LABELS, wire::Path};
use trimtab_runtime::{
    Error,
    client::Verb,
    internal::{LiveExt, ReadExt},
    plan::Answer,
};

use super::{legacy::*, *};
use crate::{
    testing::{CREATED, NOW, TestObject},
    views::config_map,
};

fn found(drafts: &[TestObject]) -> Answer {
    Ok(drafts
        .iter()
        .map(|draft| Live::new(Raw::Protobuf(&draft.0)).unwrap())
        .collect())
    .into()
}

fn issuer() -> Issuer {
    let key = TokenKey::parse(
        rcgen::KeyPair::generate()
            .unwrap()
            .serialize_pem()
            .as_bytes(),
    )
    .unwrap();
    Issuer {
        key: Arc::new(key),
        root_ca: "new ca".into(),
    }
}

fn planned(uid: &str, data: &[(&str, &'static str)], account: Answer) -> Plan {
    let annotations = Map::from_iter([
        (ACCOUNT_NAME, "robot"),
        (ACCOUNT_UID, uid),
        ("note", "hush"),
    ]);
    let data: BTreeMap<_, _> = data
        .iter()
        .map(|(key, value)| (Str::new(key), Bytes::from(*value)))
        .collect();
    let secret = TestObject::new("token")
        .with(ANNOTATIONS, annotations)
        .with(DATA, data);
    let token = Read::supplied("a token of the ServiceAccount robot".into(), || {
        Ok(Vec::new())
    });
    let mut plan = Plan::at(NOW)
        .answering(
            Read::find(ServiceAccount::KIND, &Key::new("test", "robot")),
            account,
        )
        .answering(
            Read::get(secret::KIND, secret.meta().key()).format(Format::Protobuf),
            found(std::slice::from_ref(&secret)),
        )
        .answering(token, Ok(vec![Live::supplied("hush-hush")]).into());
    issuer().decide(&secret.view(), false, &mut plan);
    assert!(plan.pending_reads().is_empty());
    plan
}

#[test]
fn a_secret_is_filled_in_and_no_description_shows_its_content() {
    let plan = planned("", &[("own", "hush")], found(&[TestObject::new("robot")]));
    let data = plan.writes()[0].field(DATA).unwrap();
    assert_eq!(
        data.values().collect::<Vec<_>>(),
        ["new ca", "test", "hush", "hush-hush"]
    );
    assert_eq!(
        plan.writes()[0]
            .field(ANNOTATIONS)
            .unwrap()
            .get(ACCOUNT_UID)
            .unwrap(),
        "robot"
    );
    assert!(!format!("{plan:?}").contains("hush"));
}

#[test]
fn a_new_root_ca_leaves_the_token_as_it_is() {
    let data = [
        ("token", "old"),
        ("namespace", "test"),
        ("ca.crt", "old ca"),
    ];
    let data = planned("robot", &data, found(&[TestObject::new("robot")])).writes()[0]
        .field(DATA)
        .unwrap();
    assert_eq!(data.values().collect::<Vec<_>>(), ["new ca", "test", "old"]);
}

#[test]
fn a_secret_is_deleted_only_when_its_account_is_certainly_gone() {
    let verbs = |plan: Plan| {
        plan.writes()
            .iter()
            .map(|write| write.verb())
            .collect::<Vec<_>>()
    };
    assert_eq!(verbs(planned("", &[], found(&[]))), [Verb::Delete]);
    assert_eq!(
        verbs(planned(
            "an earlier uid",
            &[],
            found(&[TestObject::new("robot")])
        )),
        [Verb::Delete]
    );
    assert_eq!(
        verbs(planned("", &[], Err(Error::NoAnswer("lost".into())).into())),
        []
    );
}

#[test]
fn a_generated_token_is_invalidated_and_then_deleted_only_when_long_unused() {
    // `NOW` is on 2027-01-15, so the period reaches back into 2027-01-05.
    let period = Duration::from_secs(10 * 24 * 3600);
    let old = "2027-01-04";
    for (labels, tracked_since, pulled_by_pod, expected) in [
        (&[][..], old, "other", Some(Verb::Patch)),
        (&[], "2027-01-05", "other", None),
        (&[], old, "token", None),
        (&[(LAST_USED, old)], old, "other", Some(Verb::Patch)),
        (&[(LAST_USED, "2027-01-05")], old, "other", None),
        (&[(LAST_USED, "2020-1-1")], old, "other", None),
        (&[(INVALID_SINCE, "2027-01-05")], old, "other", None),
        (&[(INVALID_SINCE, "never")], old, "other", Some(Verb::Patch)),
        (&[(INVALID_SINCE, old)], old, "other", Some(Verb::Delete)),
        (&[(INVALID_SINCE, old)], old, "token", None),
    ] {
        let secret = TestObject::new("token").with(CREATED, Some(NOW - period * 2));
        let secret = secret.with(LABELS, labels.iter().copied().collect()).meta();
        let since = TestObject::new("tracking")
            .with(config_map::DATA, Map::from_iter([("since", tracked_since)]));
        let pod =
            TestObject::new("pod").with(Path::<Str>::new("", &[2, 15, 1]), pulled_by_pod.into());
        let mut plan = Plan::at(NOW)
            .answering(tracking(), found(&[since]))
            .answering(pods_in_namespace_of(&secret), found(&[pod]));
        decide(&secret, period, &mut plan);
        assert_eq!(
            plan.writes().first().map(|write| write.verb()),
            expected,
            "{labels:?} {tracked_since}"
        );
    }
}
