//! Keeps the cluster's CA bundle in a ConfigMap in every namespace, from which pods mount it.

use trimtab_api::{Key, Map, NewMeta, Str, meta::ANNOTATIONS, wire::Wire};
use trimtab_runtime::{
    Result,
    cache::{Informer, Selection},
    handler,
    plan::{Create, Plan, Planner, Update},
    view::{Object, Ref},
};

use crate::{
    setup::{Names, Setup},
    views::{
        config_map::{ConfigMap, DATA},
        namespace::{Namespace, Phase},
    },
};

const NAMES: Names = Names {
    queue: "root_ca_cert_publisher",
    account: "root-ca-cert-publisher",
    component: "root-ca-cert-publisher",
};
const NAME: &str = "kube-root-ca.crt";
const DESCRIPTION: &str = "kubernetes.io/description";
const PURPOSE: &str = "Contains a CA bundle that can be used to verify the kube-apiserver when \
    using internal endpoints such as the internal service IP or kubernetes.default.svc. No other \
    usage is guaranteed across distributions of Kubernetes clusters.";

pub(crate) fn start(setup: &mut Setup<'_>) -> Result<()> {
    let namespaces = setup.informer::<Namespace>();
    let data = Map::from_iter([("ca.crt", super::ca_bundle::load(setup)?)]);
    let by_name = Selection::all().field("metadata.name", NAME);
    let bundles = setup
        .manager
        .cluster()
        .cache()
        .informer_with::<ConfigMap>(&ConfigMap::KIND, by_name);
    let its_namespace = |bundle: &Object<ConfigMap>| Some(Key::cluster(bundle.meta.namespace()));
    setup
        .controller(NAMES)?
        .for_(&namespaces)
        .watches(&bundles, handler::map(its_namespace))
        .plan(RootCaPublisher {
            namespaces,
            bundles,
            data,
        });
    Ok(())
}

struct RootCaPublisher {
    namespaces: Informer<Namespace>,
    bundles: Informer<ConfigMap>,
    data: Map,
}

impl Planner for RootCaPublisher {
    type Key = Key;
    type Snapshot = (Str, Option<Ref<ConfigMap>>);
    type Memory = ();

    fn observe(&self, key: &Key) -> Option<Self::Snapshot> {
        if self.namespaces.get(key)?.phase != Phase::Active {
            return None;
        }
        let bundle = self.bundles.get(&Key::new(&key.name, NAME));
        Some((key.name.clone(), bundle))
    }

    fn plan(&self, (namespace, bundle): &Self::Snapshot, (): &mut (), plan: &mut Plan) {
        let Some(bundle) = bundle else {
            let annotations = Map::from_iter([(DESCRIPTION, PURPOSE)]);
            let meta = NewMeta {
                name: NAME.into(),
                namespace: namespace.clone(),
                annotations,
                ..NewMeta::default()
            };
            let mut fields = Vec::new();
            self.data.put(2, &mut fields);
            plan.write(
                Create::protobuf(ConfigMap::KIND, meta, fields).because("every namespace has one"),
            );
            return;
        };
        let annotations = bundle.meta.annotations();
        let lacks_description = annotations.get(DESCRIPTION).is_none_or(|it| it.is_empty());
        if bundle.data != self.data || lacks_description {
            let update = Update::of(bundle).set(DATA, self.data.clone());
            let update = update.set(ANNOTATIONS, annotations.with(DESCRIPTION, PURPOSE));
            plan.write(
                update.because("it has to hold the cluster's CA bundle and its description"),
            );
        }
    }
}
