//! Looks into an owner that the caches do not vouch for, once for all its dependents.

use std::{fmt, sync::Arc, time::Duration};

use trimtab_api::{Key, Kind, Meta, Owner, Str};
use trimtab_runtime::{
    plan::{Delete, Plan, Planner, Propagation, Read},
    queue::{Queue, QueueKey},
    record::{Notice, Subject},
};

use super::{
    FOREGROUND, ORPHAN, awaits_dependents, disown,
    graph::{Graph, Indexed, Member, key_of},
    same_standing,
};
use crate::{every_kind::Change, views::namespace::Namespace};

/// How often an owner is looked up whose deletion no watch would show.
const RECHECK: Duration = Duration::from_secs(60);

/// An owner, as the dependents in one namespace name it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Suspect {
    owner: Owner,
    namespace: Str,
    /// Whether a watch showed its deletion.
    seen_deleted: bool,
}

impl Suspect {
    fn new(owner: &Owner, dependent: &Meta, seen_deleted: bool) -> Self {
        let mut owner = owner.clone();
        owner.controller = None;
        owner.block_owner_deletion = None;
        Self {
            owner,
            namespace: dependent.namespace().clone(),
            seen_deleted,
        }
    }

    fn is(&self, owner: &Owner, dependent: &Meta) -> bool {
        *self == Self::new(owner, dependent, self.seen_deleted)
    }
}

impl fmt::Display for Suspect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Key::new(&self.namespace, &self.owner.name).fmt(f)
    }
}

impl QueueKey for Suspect {}

pub fn feed(graph: Arc<Graph>, queue: Queue<Suspect>) -> impl Future<Output = ()> + Send {
    let shifting = graph.clone();
    let shifts = queue.clone();
    graph.kinds.clone().subscribe(
        move |Change { old, new, .. }| {
            if old
                .zip(new)
                .is_some_and(|(old, new)| same_standing(old, new))
            {
                return;
            }
            let graph = graph.now();
            for dependent in new.iter() {
                check_owners(&graph, dependent, &queue);
            }
            let leaving = if new.is_none() {
                old
            } else {
                new.filter(|new| awaits_dependents(new))
            };
            let Some(uid) = leaving.map(Meta::uid) else {
                return;
            };
            for Member { meta, .. } in graph
                .dependents(uid)
                .iter()
                .filter(|it| !it.meta.is_deleting())
            {
                let owners = meta.owners().iter().filter(|owner| owner.uid == *uid);
                for owner in owners {
                    queue.add(Suspect::new(owner, meta, new.is_none()));
                }
            }
        },
        move |kind| {
            let graph = shifting.now();
            for it in graph.dependents_of_kind(kind).iter() {
                check_owners(&graph, &it.meta, &shifts);
            }
        },
    )
}

fn check_owners(graph: &Indexed, dependent: &Meta, queue: &Queue<Suspect>) {
    let doubtful = dependent
        .owners()
        .iter()
        .filter(|owner| !is_vouched_for(graph, owner, dependent.namespace()));
    for owner in doubtful.filter(|_| !dependent.is_deleting()) {
        queue.add(Suspect::new(owner, dependent, false));
    }
}

fn is_vouched_for(graph: &Indexed, owner: &Owner, namespace: &Str) -> bool {
    graph
        .owner(owner, namespace)
        .is_some_and(|owner| !awaits_dependents(&owner))
}

pub struct Collector(pub Arc<Graph>);

pub struct Dependent {
    pub member: Member,
    pub owners: Vec<Claim>,
    pub has_dependents: bool,
}

/// An owner reference, and what the caches say of it.
pub struct Claim {
    pub owner: Owner,
    pub kind: Option<Kind>,
    pub vouched_for: bool,
    pub seen_deleted: bool,
    /// Whether the owner exists, but in another namespace.
    pub misplaced: bool,
}

enum Standing {
    Alive,
    /// It is being deleted in the foreground.
    Leaving,
    Gone,
    /// With what is needed to tell.
    Unknown(String),
}

impl Planner for Collector {
    type Key = Suspect;
    type Snapshot = Vec<Dependent>;
    type Memory = ();

    fn observe(&self, suspect: &Suspect) -> Option<Vec<Dependent>> {
        let graph = self.0.now();
        if is_vouched_for(&graph, &suspect.owner, &suspect.namespace) {
            return None;
        }
        let misplaced = !suspect.seen_deleted && is_elsewhere(&graph, suspect);
        let describe = |member: Member| {
            let claim = |owner: &Owner| Claim {
                owner: owner.clone(),
                kind: graph.kind_of(owner).cloned(),
                vouched_for: is_vouched_for(&graph, owner, member.meta.namespace()),
                seen_deleted: suspect.seen_deleted && owner.uid == suspect.owner.uid,
                misplaced: misplaced && owner.uid == suspect.owner.uid,
            };
            let owners = member.meta.owners().iter().map(claim).collect();
            Dependent {
                owners,
                has_dependents: graph.has_dependents(member.meta.uid()),
                member,
            }
        };
        let mut members = graph.dependents(&suspect.owner.uid);
        members.retain(|it| {
            !it.meta.is_deleting()
                && it
                    .meta
                    .owners()
                    .iter()
                    .any(|owner| suspect.is(owner, &it.meta))
        });
        (!members.is_empty()).then(|| members.into_iter().map(describe).collect())
    }

    fn plan(&self, dependents: &Vec<Dependent>, (): &mut (), plan: &mut Plan) {
        for dependent in dependents.iter() {
            decide(dependent, plan);
        }
    }
}

/// This costs a look-up for each namespace, but only for a reference that leads nowhere.
fn is_elsewhere(
    graph: &Indexed,
    Suspect {
        owner, namespace, ..
    }: &Suspect,
) -> bool {
    graph.kind_of(owner).is_some_and(Kind::is_namespaced)
        && graph.owner(owner, namespace).is_none()
        && (graph.kinds.get(&Namespace::KIND)).is_some_and(|namespaces| {
            namespaces
                .metas()
                .iter()
                .any(|it| graph.owner(owner, it.name()).is_some())
        })
}

pub fn decide(
    Dependent {
        member,
        owners,
        has_dependents,
    }: &Dependent,
    plan: &mut Plan,
) {
    let Member { kind, meta } = member;
    let standings: Vec<_> = owners
        .iter()
        .map(|claim| standing(claim, meta, plan))
        .collect();
    let Some(standings) = standings.into_iter().collect::<Option<Vec<_>>>() else {
        return;
    };
    let mut alive = false;
    let mut leaving = false;
    let mut unknown = false;
    let mut lost = Vec::new();
    for (claim, standing) in owners.iter().zip(standings) {
        if claim.misplaced {
            plan.notice(misplaced(member, &claim.owner));
        }
        match standing {
            Standing::Alive => alive = true,
            Standing::Leaving => {
                leaving = true;
                lost.push(claim);
            }
            Standing::Gone => lost.push(claim),
            Standing::Unknown(needed) => {
                unknown = true;
                plan.wait(needed, [(Kind::clone(kind), meta.key())]);
            }
        }
    }
    // A deletion that was seen cannot be confirmed later if its kind has vanished, so it is put on record now.
    lost.retain(|claim| !unknown || claim.seen_deleted);
    let Some(Claim { owner, .. }) = lost.first() else {
        return;
    };
    let fate = if leaving {
        "is being deleted"
    } else {
        "is gone"
    };
    let reason = format!("its owner {} {} {fate}", owner.kind, owner.name);
    if alive || unknown {
        let is_lost = |owner: &Owner| lost.iter().any(|claim| claim.owner == *owner);
        return plan.write(disown(
            kind,
            meta,
            is_lost,
            format!("{reason}, and it has another"),
        ));
    }
    let propagation = match () {
        () if meta.has_finalizer(ORPHAN) => Propagation::Orphan,
        () if meta.has_finalizer(FOREGROUND) || (leaving && *has_dependents) => {
            Propagation::Foreground
        }
        () => Propagation::Background,
    };
    // Any change since, such as an adoption or the removal of the reference, has this decided again.
    plan.write(
        Delete::of(Kind::clone(kind), meta)
            .propagation(propagation)
            .if_unchanged()
            .because(reason),
    );
}

fn standing(claim: &Claim, dependent: &Meta, plan: &mut Plan) -> Option<Standing> {
    let Claim {
        owner,
        seen_deleted,
        ..
    } = claim;
    let name = || format!("{} {}", owner.kind, owner.name);
    let kind = match &claim.kind {
        _ if claim.vouched_for => return Some(Standing::Alive),
        None if *seen_deleted => return Some(Standing::Gone),
        None => {
            plan.wake_in(RECHECK);
            let version = &owner.api_version;
            return Some(Standing::Unknown(format!(
                "the server to serve {version}, to look up the owner {}",
                name()
            )));
        }
        Some(kind) if kind.is_namespaced() && dependent.namespace().is_empty() => {
            let rule = "a namespaced object cannot own a cluster-scoped one";
            return Some(Standing::Unknown(format!(
                "its reference to {} to be removed: {rule}",
                name()
            )));
        }
        Some(kind) => kind,
    };
    let answer = plan.read(Read::get(
        kind.clone(),
        key_of(kind, owner, dependent.namespace()),
    ))?;
    Some(match answer.object() {
        Ok(Some(live)) if *live.meta.uid() != owner.uid => Standing::Gone,
        Ok(Some(live)) if awaits_dependents(&live.meta) => Standing::Leaving,
        Ok(Some(_)) => {
            plan.wake_in(RECHECK);
            Standing::Alive
        }
        Ok(None) => Standing::Gone,
        // Its whole kind went with it.
        Err(error) if *seen_deleted && error.is_not_found() => Standing::Gone,
        Err(error) => Standing::Unknown(format!("the owner {} to be readable: {error}", name())),
    })
}

fn misplaced(Member { kind, meta }: &Member, owner: &Owner) -> Notice {
    let Owner {
        api_version,
        kind: owner_kind,
        name,
        uid,
        ..
    } = owner;
    let namespace = meta.namespace();
    let message = format!(
        "ownerRef [{api_version}/{owner_kind}, namespace: {namespace}, name: {name}, uid: {uid}] does not exist in \
         namespace {namespace:?}"
    );
    Notice::warning(
        Subject::new(kind, meta),
        "OwnerRefInvalidNamespace",
        message,
    )
}
