//! Deletes each PodCertificateRequest once its kubelet has had ample time to fetch the answer.

use std::time::Duration;

use trimtab_api::Key;
use trimtab_runtime::{
    Result,
    cache::Informer,
    plan::{Delete, Plan, Planner},
    view::Ref,
};

use crate::{
    setup::{Names, Setup},
    views::pod_certificate_request::PodCertificateRequest,
};

const ACCOUNT: &str = "podcertificaterequestcleaner";
const NAMES: Names = Names {
    queue: ACCOUNT,
    account: ACCOUNT,
    component: ACCOUNT,
};
const LIFETIME: Duration = Duration::from_secs(15 * 60);

pub(crate) fn start(setup: &mut Setup<'_>) -> Result<()> {
    let requests = setup.informer();
    setup
        .controller(NAMES)?
        .for_(&requests)
        .plan(PodRequestCleaner(requests));
    Ok(())
}

struct PodRequestCleaner(Informer<PodCertificateRequest>);

impl Planner for PodRequestCleaner {
    type Key = Key;
    type Snapshot = Ref<PodCertificateRequest>;
    type Memory = ();

    fn observe(&self, key: &Key) -> Option<Self::Snapshot> {
        self.0.get(key).filter(|it| !it.meta.is_deleting())
    }

    fn plan(&self, request: &Self::Snapshot, (): &mut (), plan: &mut Plan) {
        let end = request.meta.created() + LIFETIME;
        if plan.now() < end {
            plan.wake_at(end);
        } else {
            let delete = Delete::of(request.kind.clone(), &request.meta);
            plan.write(delete.because("it is 15 minutes old"));
        }
    }
}
