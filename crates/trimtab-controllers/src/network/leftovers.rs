//! The Endpoints and slices that we leave behind when a Service loses its selector.
//!
//! They stay, since the pods in them may still serve. But the address of a pod that is gone can be
//! given to any other, so it is taken out. Nothing is added, and whatever somebody has edited since
//! is theirs.

use std::net::IpAddr;

use serde_json::Value;
use trimtab_api::{Key, Kind, Meta, Str, collections::HashMap};
use trimtab_runtime::{
    cache::Informer,
    handler::{self, Handler},
    internal::WriteExt,
    plan::{Delete, Plan, Read, Update},
    source::Event,
    view::{Format, Ref},
};

use crate::{
    live,
    views::{
        endpoint_slice::{ENDPOINTS, Endpoint, EndpointSlice},
        endpoints::{Endpoints, SUBSETS, Target},
        ip,
        pod::Pod,
        service::Service,
    },
};

const REASON: &str = "its Service has lost its selector, and pods that it lists are gone";
/// The name under which the server records the writes of upstream, and ours too.
const FIELD_MANAGER: &str = "kube-controller-manager";

/// When a pod loses an address, enqueues the Services in its namespace that have no selector and
/// for which `has_leftovers` holds.
pub fn their_former_services<F>(
    services: &Informer<Service>,
    has_leftovers: F,
) -> impl Handler<Pod> + use<F>
where
    F: Fn(&Key) -> bool + Send + Sync + 'static,
{
    let without_selector =
        services.index(|it| it.selector.is_none().then(|| it.meta.namespace().clone()));
    handler::from_fn(move |event: &Event<Pod>, queue| {
        let pod = event.object();
        let has_moved =
            |old: &Ref<Pod>| addresses(old).any(|address| !addresses(pod).any(|it| it == address));
        if matches!(event, Event::Delete(_)) || event.old().is_some_and(has_moved) {
            for service in without_selector.get(pod.meta.namespace()) {
                let key = service.meta.key();
                if has_leftovers(&key) {
                    queue.add(key);
                }
            }
        }
    })
}

/// The addresses that the pod holds. One that has ended holds none.
fn addresses(pod: &Pod) -> impl Iterator<Item = IpAddr> {
    let addresses = if pod.has_ended() {
        [None, None]
    } else {
        [pod.ipv4.map(IpAddr::V4), pod.ipv6.map(IpAddr::V6)]
    };
    addresses.into_iter().flatten()
}

/// The pods that such Endpoints or slices refer to, by name, as far as the cache has them.
pub struct ListedPods(HashMap<Str, Ref<Pod>>);

impl ListedPods {
    pub fn in_slices(slices: &[Ref<EndpointSlice>], pods: &Informer<Pod>) -> Self {
        let contents = slices.iter().filter_map(|slice| slice.content().ok());
        let endpoints = contents.flat_map(|(content, _)| content.endpoints);
        Self::find(endpoints.filter_map(|endpoint| endpoint.target), pods)
    }

    pub fn in_endpoints(endpoints: &Endpoints, pods: &Informer<Pod>) -> Self {
        let (subsets, _) = endpoints.content().unwrap_or_default();
        let addresses = subsets
            .into_iter()
            .flat_map(|subset| subset.ready.into_iter().chain(subset.not_ready));
        Self::find(addresses.filter_map(|address| address.target), pods)
    }

    fn find(targets: impl Iterator<Item = Target>, pods: &Informer<Pod>) -> Self {
        let mut found = HashMap::default();
        for target in targets {
            if let Some(pod) = pods.get(&Key::new(&target.namespace, &target.name)) {
                found.insert(target.name, pod);
            }
        }
        Self(found)
    }

    /// Whether the pod `target` no longer has `address`. Without a selector nothing would bring an
    /// address back, so its loss is confirmed live.
    fn has_lost(&self, target: Option<&Target>, address: &str, plan: &mut Plan) -> bool {
        let Some(target) = target.filter(|target| target.kind == Pod::KIND.name()) else {
            return false;
        };
        let pod = self
            .0
            .get(&target.name)
            .filter(|pod| *pod.meta.uid() == target.uid);
        if pod.is_some_and(|pod| addresses(pod).any(|it| Some(it) == ip::parse(address))) {
            return false;
        }
        let key = Key::new(&target.namespace, &target.name);
        live::has_caught_up(Pod::KIND, key, plan)
    }
}

pub fn prune_slice(slice: &Ref<EndpointSlice>, listed: &ListedPods, plan: &mut Plan) {
    let Ok((content, _)) = slice.content() else {
        return;
    };
    let mut endpoints = content.endpoints.clone();
    let mut is_lost = |endpoint: &Endpoint| {
        let target = endpoint.target.as_ref();
        endpoint
            .addresses
            .iter()
            .all(|address| listed.has_lost(target, address, plan))
    };
    endpoints.retain(|endpoint| !is_lost(endpoint));
    if endpoints == content.endpoints
        || !is_ours(EndpointSlice::KIND, &slice.meta, "f:endpoints", plan)
    {
        return;
    }
    if endpoints.is_empty() {
        let delete = Delete::of(EndpointSlice::KIND, &slice.meta).if_unchanged();
        plan.write(delete.because(REASON));
    } else {
        plan.write(
            Update::of(slice)
                .set(ENDPOINTS, endpoints)
                .because(REASON)
                .logged(),
        );
    }
}

/// The mirroring controller then carries the change over to the slices that mirror these Endpoints.
pub fn prune_endpoints(endpoints: &Ref<Endpoints>, listed: &ListedPods, plan: &mut Plan) {
    let Ok((before, _)) = endpoints.content() else {
        return;
    };
    let mut subsets = before.clone();
    for subset in &mut subsets {
        for addresses in [&mut subset.ready, &mut subset.not_ready] {
            addresses.retain(|it| !listed.has_lost(it.target.as_ref(), &it.ip, plan));
        }
    }
    subsets.retain(|subset| !subset.ready.is_empty() || !subset.not_ready.is_empty());
    if subsets != before && is_ours(Endpoints::KIND, &endpoints.meta, "f:subsets", plan) {
        plan.write(
            Update::of(endpoints)
                .set(SUBSETS, subsets)
                .because(REASON)
                .logged(),
        );
    }
}

/// Whether a controller manager was the last to write the field. An address that was edited by hand
/// may well keep the reference to its former pod.
fn is_ours(kind: Kind, object: &Meta, field: &str, plan: &mut Plan) -> bool {
    let Some(answer) = plan.read(Read::get(kind, object.key()).format(Format::Json)) else {
        return false;
    };
    let Ok(Some(live)) = answer.object() else {
        return false;
    };
    let Ok(live) = live.json::<Value>() else {
        return false;
    };
    let mut entries = live["metadata"]["managedFields"]
        .as_array()
        .into_iter()
        .flatten();
    entries.any(|entry| entry["manager"] == FIELD_MANAGER && entry["fieldsV1"].get(field).is_some())
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;
    use trimtab_runtime::internal::ReadExt;

    use serde_json::json;
    use trimtab_api::Raw;
    use trimtab_runtime::{Error, plan::Live};

    use super::*;
    use crate::{
        network::backends,
        testing::{NOW, TestObject, UID, writes_of},
        views::pod::Phase,
    };

    #[test]
    fn an_address_goes_only_if_its_pod_has_certainly_lost_it_and_nobody_has_edited_it() {
        let at = |draft: TestObject, last: u8, phase| {
            draft.pod(|pod| {
                pod.ipv4 = Some(Ipv4Addr::new(10, 0, 0, last));
                pod.phase = phase;
            })
        };
        let live = at(TestObject::new("one"), 1, Phase::Running);
        let endpoint = Endpoint {
            addresses: vec!["10.0.0.1".into()],
            target: Some(backends::target(&live)),
            ..Endpoint::default()
        };
        let slice = TestObject::new("web")
            .with(ENDPOINTS, vec![endpoint])
            .view();
        let table = [
            (Some(live.clone()), true, FIELD_MANAGER, ""),
            (None, true, FIELD_MANAGER, "delete web"),
            (None, true, "kubectl-edit", ""),
            (None, false, FIELD_MANAGER, ""),
            (
                Some(at(TestObject::new("one"), 1, Phase::Succeeded)),
                true,
                FIELD_MANAGER,
                "delete web",
            ),
            (
                Some(at(TestObject::new("one"), 2, Phase::Running)),
                true,
                FIELD_MANAGER,
                "delete web",
            ),
            (
                Some(at(
                    TestObject::new("one").with(UID, "successor".into()),
                    1,
                    Phase::Running,
                )),
                true,
                FIELD_MANAGER,
                "delete web",
            ),
        ];
        for (row, (pod, confirmed, manager, expected)) in table.into_iter().enumerate() {
            let entry = json!({"manager": manager, "fieldsV1": {"f:endpoints": {}}});
            let stored = json!({"metadata": {"managedFields": [entry]}}).to_string();
            let stored = Ok(vec![Live::new(Raw::Json(stored.as_bytes())).unwrap()]);
            let caught_up = if confirmed {
                Ok(Vec::new())
            } else {
                Err(Error::Stale)
            };
            let mut plan = Plan::at(NOW)
                .answering(Read::catch_up(Pod::KIND, live.meta.key()), caught_up.into())
                .answering(
                    Read::get(EndpointSlice::KIND, Key::new("test", "web")).format(Format::Json),
                    stored.into(),
                );
            prune_slice(
                &slice,
                &ListedPods(pod.into_iter().map(|pod| ("one".into(), pod)).collect()),
                &mut plan,
            );
            assert_eq!(writes_of(&plan).join(", "), expected, "row {row}");
        }
    }
}
