//! Keeps a ServiceAccount named `default` in every namespace. Without it no pod is admitted there.

use bytes::Bytes;
use trimtab_api::{Key, NewMeta, Str};
use trimtab_runtime::{
    Result,
    cache::Informer,
    handler,
    plan::{Create, Plan, Planner},
    view::Object,
};

use crate::{
    setup::{Names, Setup},
    views::{
        namespace::{Namespace, Phase},
        service_account::ServiceAccount,
    },
};

const NAMES: Names = Names {
    queue: "serviceaccount",
    account: "service-account-controller",
    component: "service-account-controller",
};
const DEFAULT: &str = "default";

pub(crate) fn start(setup: &mut Setup<'_>) -> Result<()> {
    let namespaces = setup.informer::<Namespace>();
    let accounts = setup.informer::<ServiceAccount>();
    let its_namespace = |account: &Object<_>| {
        (account.meta.name() == DEFAULT).then(|| Key::cluster(account.meta.namespace()))
    };
    setup
        .controller(NAMES)?
        .for_(&namespaces)
        .watches(&accounts, handler::map(its_namespace))
        .plan(DefaultAccounts {
            namespaces,
            accounts,
        });
    Ok(())
}

struct DefaultAccounts {
    namespaces: Informer<Namespace>,
    accounts: Informer<ServiceAccount>,
}

impl Planner for DefaultAccounts {
    type Key = Key;
    /// A namespace that lacks the account.
    type Snapshot = Str;
    type Memory = ();

    fn observe(&self, key: &Key) -> Option<Str> {
        let active = self.namespaces.get(key)?.phase == Phase::Active;
        (active && self.accounts.meta(&Key::new(&key.name, DEFAULT)).is_none())
            .then(|| key.name.clone())
    }

    fn plan(&self, namespace: &Str, (): &mut (), plan: &mut Plan) {
        let meta = NewMeta {
            name: DEFAULT.into(),
            namespace: namespace.clone(),
            ..NewMeta::default()
        };
        plan.write(
            Create::protobuf(ServiceAccount::KIND, meta, Bytes::new())
                .because("every namespace has one"),
        );
    }
}
