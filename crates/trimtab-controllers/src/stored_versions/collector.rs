//! Removes from each StorageVersion the entries of API servers that no longer have a Lease.

use serde_json::{Value, json};
use trimtab_api::{Key, Map, Meta, Time};
use trimtab_runtime::{
    Result,
    cache::{Informer, Selection},
    handler,
    plan::{Delete, Plan, Planner, Read, Update},
    predicate,
    view::{Metadata, Object, Ref},
};

use crate::{
    conditions::{Conditions, FALSE, Standard, TRUE},
    setup::{Names, Setup},
    views::{lease::Lease, stored_versions::StorageVersion},
};

const ACCOUNT: &str = "storage-version-garbage-collector";
const NAMES: Names = Names {
    queue: "storage_version_garbage_collector_storageversions",
    account: ACCOUNT,
    component: ACCOUNT,
};
const NAMESPACE: &str = "kube-system";
/// The label of an API server's Lease, and its value.
const IDENTITY: (&str, &str) = ("apiserver.kubernetes.io/identity", "kube-apiserver");
const ALL_EQUAL: &str = "AllEncodingVersionsEqual";

pub(crate) fn start(setup: &mut Setup<'_>) -> Result<()> {
    let versions = setup.informer::<StorageVersion>();
    let of_servers = Selection::all()
        .namespaces([NAMESPACE])
        .labels(Map::from_iter([IDENTITY]).into());
    let cache = setup.manager.cluster().cache();
    let leases = cache.informer_with::<Metadata>(&Lease::KIND, of_servers);
    let by_lease = versions.index(|version: &Object<StorageVersion>| {
        Vec::from_iter(version.servers.iter().map(lease_of))
    });
    let its_versions = move |lease: &Object<Metadata>| {
        let versions = by_lease.get(&lease.meta.key());
        Vec::from_iter(versions.iter().map(|version| version.meta.key()))
    };
    let no_renewals = predicate::on_update(|_, _| false);
    setup
        .controller(NAMES)?
        .for_(&versions)
        .watches(leases.when(no_renewals), handler::map(its_versions))
        .plan(Collector { versions, leases });
    Ok(())
}

fn lease_of(server: &Value) -> Key {
    let id = server["apiServerID"].as_str();
    Key::new(NAMESPACE, id.unwrap_or_default())
}

fn is_identity(lease: &Meta) -> bool {
    let (label, value) = IDENTITY;
    lease.labels().get(label).is_some_and(|it| it == value)
}

struct Collector {
    versions: Informer<StorageVersion>,
    leases: Informer<Metadata>,
}

impl Planner for Collector {
    type Key = Key;
    /// A StorageVersion, and those of its servers' Leases that the cache lacks.
    type Snapshot = (Ref<StorageVersion>, Vec<Key>);
    type Memory = ();

    fn observe(&self, key: &Key) -> Option<Self::Snapshot> {
        let version = self.versions.get(key)?;
        let leases = version.servers.iter().map(lease_of);
        let missing = leases.filter(|it| self.leases.get(it).is_none()).collect();
        Some((version, missing))
    }

    fn plan(&self, (version, missing): &Self::Snapshot, (): &mut (), plan: &mut Plan) {
        collect(version, missing, plan);
    }
}

fn collect(version: &Object<StorageVersion>, missing: &[Key], plan: &mut Plan) {
    // A server that has just started may have a Lease that the cache lacks.
    let is_gone = |lease: &&Key| {
        let answer = plan.read(Read::get(Lease::KIND, (*lease).clone()));
        match answer.as_ref().map(|answer| answer.object()) {
            Some(Ok(found)) => !found.is_some_and(|lease| is_identity(&lease.meta)),
            Some(Err(_)) | None => false,
        }
    };
    let gone: Vec<_> = missing.iter().filter(is_gone).collect();
    let Some(first) = gone.first() else {
        return;
    };
    let reason = format!("the API server {} has no Lease", first.name);
    let mut remaining = version.servers.clone();
    remaining.retain(|server| !gone.contains(&&lease_of(server)));
    let kind = version.kind.clone();
    if remaining.is_empty() {
        let delete = Delete::of(kind, &version.meta).if_unchanged();
        plan.write(delete.because(reason));
    } else {
        let object = with_servers(version, &remaining, plan.now());
        let update = Update::replace(kind, version.meta.key(), object);
        plan.write(update.subresource("status").because(reason));
    }
}

/// The object with just these servers, and with what they agree on.
fn with_servers(version: &Object<StorageVersion>, servers: &[Value], now: Time) -> Value {
    let mut encodings = servers.iter().map(|server| &server["encodingVersion"]);
    let common = encodings
        .next()
        .filter(|first| encodings.all(|other| other == *first));
    let (status, reason, message) = match common {
        Some(_) => (
            TRUE,
            "CommonEncodingVersionSet",
            "Common encoding version set",
        ),
        None => (
            FALSE,
            "CommonEncodingVersionUnset",
            "Common encoding version unset",
        ),
    };
    let mut conditions = version.conditions.clone();
    let unchanged = conditions.find(ALL_EQUAL).filter(|it| it.status == status);
    let last_transition = unchanged.map_or(Some(now.truncated()), |it| it.last_transition);
    conditions.put(Standard {
        kind: ALL_EQUAL.into(),
        status: status.into(),
        observed_generation: version.meta.generation(),
        last_transition,
        reason: reason.into(),
        message: message.into(),
    });
    let mut object = version.object.clone();
    object["status"]["storageVersions"] = json!(servers);
    object["status"]["commonEncodingVersion"] = json!(common);
    object["status"]["conditions"] = json!(conditions);
    object
}

#[cfg(test)]
mod tests {
    use trimtab_api::Raw;
    use trimtab_runtime::{Error, plan::Live};

    use super::*;
    use crate::testing::{NOW, writes_of};

    #[test]
    fn an_entry_goes_only_if_the_server_says_that_it_has_no_such_lease() {
        let object = json!({
            "metadata": {"name": "core.pods"},
            "status": {"storageVersions": [{"apiServerID": "a", "encodingVersion": "v1"}]},
        });
        let version = Object::decode(Raw::Json(object.to_string().as_bytes())).unwrap();
        let key = Key::new(NAMESPACE, "a");
        let lease = |identity: &str| {
            let lease = json!({"metadata": {"name": "a", "labels": {IDENTITY.0: identity}}});
            Live::new(Raw::Json(lease.to_string().as_bytes())).unwrap()
        };
        for (answer, expected) in [
            (Ok(vec![]), vec!["delete core.pods"]),
            (Ok(vec![lease("other")]), vec!["delete core.pods"]),
            (Ok(vec![lease(IDENTITY.1)]), vec![]),
            (Err(Error::Stale), vec![]),
        ] {
            let read = Read::get(Lease::KIND, key.clone());
            let mut plan = Plan::at(NOW).answering(read, answer.into());
            collect(&version, std::slice::from_ref(&key), &mut plan);
            assert_eq!(writes_of(&plan), expected);
        }
    }
}
