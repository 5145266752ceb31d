//! Signs the kubeconfig in `cluster-info` with each bootstrap token, so that a joining node can
//! trust it.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use ring::hmac;
use trimtab_api::{Key, Str};
use trimtab_runtime::{
    Result,
    cache::{Informer, Selection},
    handler,
    plan::{Plan, Planner, Update},
    view::{Object, Ref},
};

use crate::{
    setup::{Names, Setup},
    views::{
        config_map::{ConfigMap, DATA},
        secret::BootstrapToken,
    },
};

const NAMES: Names = Names {
    queue: "bootstrap_signer_queue",
    account: "bootstrap-signer",
    component: "bootstrap-signer",
};
const SIGNATURE_PREFIX: &str = "jws-kubeconfig-";

fn cluster_info() -> Key {
    Key::new("kube-public", "cluster-info")
}

pub(crate) fn start(setup: &mut Setup<'_>) -> Result<()> {
    let cache = setup.manager.cluster().cache();
    let Key { namespace, name } = cluster_info();
    let selection = Selection::all()
        .namespaces([namespace])
        .field("metadata.name", &name);
    let signer = BootstrapSigner {
        info: cache.informer_with(&ConfigMap::KIND, selection),
        tokens: BootstrapToken::informer(cache),
    };
    let controller = setup.controller(NAMES)?.for_(&signer.info);
    controller
        .watches(&signer.tokens, handler::map(|_| [cluster_info()]))
        .plan(signer);
    Ok(())
}

struct BootstrapSigner {
    info: Informer<ConfigMap>,
    tokens: Informer<BootstrapToken>,
}

impl Planner for BootstrapSigner {
    type Key = Key;
    type Snapshot = (Ref<ConfigMap>, Vec<Ref<BootstrapToken>>);
    type Memory = ();

    fn observe(&self, key: &Key) -> Option<Self::Snapshot> {
        Some((self.info.get(key)?, self.tokens.all()))
    }

    fn plan(&self, (info, tokens): &Self::Snapshot, (): &mut (), plan: &mut Plan) {
        decide(info, tokens, plan);
    }
}

fn decide(info: &Ref<ConfigMap>, tokens: &[Ref<BootstrapToken>], plan: &mut Plan) {
    let Some(kubeconfig) = info.data.get("kubeconfig") else {
        return;
    };
    let now = plan.now();
    let valid = tokens
        .iter()
        .filter(|token| can_sign(token) && token.expires.is_none_or(|expires| now < expires));
    for expires in valid.clone().filter_map(|token| token.expires) {
        plan.wake_at(expires);
    }
    let signatures = valid.map(|token| {
        let key = format!("{SIGNATURE_PREFIX}{}", token.id);
        (key.into(), sign(kubeconfig, token))
    });
    let others = info
        .data
        .entries()
        .iter()
        .filter(|(key, _)| !key.starts_with(SIGNATURE_PREFIX))
        .cloned();
    let update = Update::of(info).set(DATA, others.chain(signatures).collect());
    plan.write(update.because("each valid bootstrap token signs its kubeconfig"));
}

/// Whether the token is well-formed and may be used for signing.
fn can_sign(token: &Object<BootstrapToken>) -> bool {
    let id = token.id.as_str();
    let well_formed = id.len() == 6
        && id
            .bytes()
            .all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit());
    well_formed
        && token.meta.name().strip_prefix("bootstrap-token-") == Some(id)
        && !token.signing_key.is_empty()
}

/// A JWS without its payload. kubeadm compares it as text, so the header must be exactly this.
fn sign(content: &str, token: &BootstrapToken) -> Str {
    let header =
        BASE64_URL_SAFE_NO_PAD.encode(format!(r#"{{"alg":"HS256","kid":"{}"}}"#, token.id));
    let signed = format!("{header}.{}", BASE64_URL_SAFE_NO_PAD.encode(content));
    let signature = hmac::sign(
        &hmac::Key::new(hmac::HMAC_SHA256, &token.signing_key),
        signed.as_bytes(),
    );
    format!("{header}..{}", BASE64_URL_SAFE_NO_PAD.encode(signature)).into()
}

#[cfg(test)]
mod tests {
    use trimtab_api::Map;

    use super::*;
    use crate::testing::{NOW, TestObject};

    #[test]
    fn only_valid_tokens_sign_and_the_next_expiry_wakes_the_signer() {
        let token = |name: &str, id: &str, key: &'static str, left: i64| {
            let token = BootstrapToken {
                id: id.into(),
                signing_key: key.into(),
                expires: Some(NOW.plus_seconds(left)),
            };
            Object::new(
                TestObject::new(&format!("bootstrap-token-{name}")).meta(),
                token,
            )
        };
        let tokens = [
            token("aaaaaa", "aaaaaa", "hidden", 60),
            token("bbbbbb", "bbbbbb", "hidden", 0),
            token("cccccc", "dddddd", "hidden", 5),
            token("eeeeee", "eeeeee", "", 5),
            token("f", "f", "hidden", 5),
        ];
        let data = Map::from_iter([
            ("kubeconfig", "text"),
            ("jws-kubeconfig-gone00", "old"),
            ("other", "stays"),
        ]);
        let mut plan = Plan::at(NOW);

        decide(
            &TestObject::new("cluster-info").with(DATA, data).view(),
            &tokens,
            &mut plan,
        );

        let written = plan.writes()[0].field(DATA).unwrap();
        let keys: Vec<_> = written
            .entries()
            .iter()
            .map(|(key, _)| key.as_str())
            .collect();
        assert_eq!(keys, ["jws-kubeconfig-aaaaaa", "kubeconfig", "other"]);
        assert_eq!(plan.wake(), Some(NOW.plus_seconds(60)));
        assert!(!format!("{plan:?} {tokens:?}").contains("hidden"));
    }
}
