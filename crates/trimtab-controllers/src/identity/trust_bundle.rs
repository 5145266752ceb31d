//! Publishes the cluster's CA bundle as the one ClusterTrustBundle of the API server's signer.

use ring::digest;
use serde_json::json;
use trimtab_api::{Kind, NewMeta, Str};
use trimtab_runtime::{
    Result,
    cache::Informer,
    handler,
    internal::{BuilderExt, InformerExt},
    plan::{Create, Delete, Plan, Planner, Step, Update, Write},
    view::{Object, Ref},
};

use crate::{
    setup::{Names, Setup},
    views::trust_bundle::{SERVING_SIGNER, TrustBundle},
};

const ACCOUNT: &str = "kube-apiserver-serving-clustertrustbundle-publisher";
const NAMES: Names = Names {
    queue: "ca_cert_publisher_cluster_trust_bundles",
    account: ACCOUNT,
    component: ACCOUNT,
};

pub(crate) fn start(setup: &mut Setup<'_>) -> Result<()> {
    let pem = super::ca_bundle::load(setup)?;
    if pem.is_empty() {
        tracing::info!("Publishing no ClusterTrustBundle, since no root CA is known");
        return Ok(());
    }
    let bundles = setup.informer::<TrustBundle>();
    let its_signer = |bundle: &Object<TrustBundle>| {
        let is_ours = bundle.ours.is_some();
        is_ours.then(|| Str::from(SERVING_SIGNER))
    };
    setup
        .controller::<Str>(NAMES)?
        .needs(&bundles)
        .watches(&bundles, handler::map(its_signer))
        .feeds(|queue| async move { queue.add(SERVING_SIGNER.into()) })
        .plan(Publisher {
            bundles,
            wanted: Wanted::new(pem),
        });
    Ok(())
}

struct Wanted {
    name: Str,
    pem: String,
}

impl Wanted {
    /// The name follows from the content, as upstream's does, so either manager keeps the other's.
    fn new(pem: String) -> Self {
        let sum = digest::digest(&digest::SHA256, pem.as_bytes());
        let mut name = format!("{}:", SERVING_SIGNER.replace('/', ":"));
        name.extend(sum.as_ref()[..12].iter().map(|byte| format!("{byte:02x}")));
        Self {
            name: name.into(),
            pem,
        }
    }

    /// The write that makes the bundle as it should be, if it is not.
    fn publish(&self, kind: &Kind, existing: Option<&Ref<TrustBundle>>) -> Option<Write> {
        let reason = "it has to hold the cluster's CA bundle";
        let Some(existing) = existing else {
            let meta = NewMeta {
                name: self.name.clone(),
                ..NewMeta::default()
            };
            let fields = json!({"spec": {"signerName": SERVING_SIGNER, "trustBundle": self.pem}});
            return Some(Create::json(kind.clone(), meta, fields).because(reason));
        };
        let is_wrong = |it: &serde_json::Value| it["spec"]["trustBundle"] != *self.pem;
        let mut object = existing.ours.clone().filter(is_wrong)?;
        object["spec"]["trustBundle"] = json!(self.pem);
        Some(Update::replace(existing.kind.clone(), existing.meta.key(), object).because(reason))
    }
}

struct Publisher {
    bundles: Informer<TrustBundle>,
    wanted: Wanted,
}

impl Planner for Publisher {
    /// The signer.
    type Key = Str;
    /// The version to create in, and the signer's bundles.
    type Snapshot = (Kind, Vec<Ref<TrustBundle>>);
    type Memory = ();

    fn observe(&self, _: &Str) -> Option<Self::Snapshot> {
        let mut bundles = self.bundles.all();
        bundles.retain(|bundle| bundle.ours.is_some());
        Some((self.bundles.served_kind()?, bundles))
    }

    fn plan(&self, (kind, bundles): &Self::Snapshot, (): &mut (), plan: &mut Plan) {
        let is_current = |bundle: &&Ref<TrustBundle>| *bundle.meta.name() == self.wanted.name;
        let publish = self.wanted.publish(kind, bundles.iter().find(is_current));
        let outdated = bundles
            .iter()
            .filter(|bundle| !is_current(bundle) && !bundle.meta.is_deleting());
        let deletes = outdated.map(|bundle| {
            Delete::of(bundle.kind.clone(), &bundle.meta).because("it holds another CA bundle")
        });
        // Pods must never be left without a bundle.
        plan.write(Step::sequence([Step::all(publish), Step::all(deletes)]));
    }
}
