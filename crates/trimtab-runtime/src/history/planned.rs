use trimtab_api::{Key, Meta, Selector, Str};

use super::{Draft, KIND, NUMBER, Revision};
use crate::{
    Error, Result,
    plan::{Delete, Live, Plan, Read, Update, Write},
    view::Format,
};

/// The revision that holds a parent's present state.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Current {
    /// Its name.
    pub name: Str,
    /// Its place in the history.
    pub number: i64,
    /// Its hash, or its name if it has no label with one.
    pub hash: Str,
    /// The hashes of older revisions that hold the same state in other words.
    pub equivalents: Vec<Str>,
    /// Keep this in the parent's status, and pass it in the next time.
    pub collision_count: Option<i32>,
}

pub(super) fn read_all(parent: &Meta, selector: &Selector) -> Read {
    Read::list(KIND, parent.namespace())
        .labels(selector.clone())
        .format(Format::Protobuf)
}

pub(super) fn read_one(key: Key) -> Read {
    Read::get(KIND, key).format(Format::Protobuf)
}

pub(super) fn renumber(revision: &Live, number: i64) -> Write {
    let update = match revision.json::<serde_json::Map<_, _>>() {
        Ok(mut object) => {
            object.insert("revision".into(), number.into());
            Update::replace(KIND, revision.meta.key(), object.into())
        }
        Err(_) => Update::of_live(KIND, revision).set(NUMBER, number),
    };
    update.because("its parent has returned to the state that it holds")
}

/// Plans whatever makes `draft` the latest revision of its parent. It reads the parent's revisions
/// live, so call it only when the state may have changed, and after orphans have been
/// [claimed](crate::plan::claim).
///
/// `None` means that a read or a write must come first; the follow-up of that write has the answer.
pub fn record(
    plan: &mut Plan,
    draft: &Draft,
    collision_count: Option<i32>,
) -> Result<Option<Current>> {
    let Some(answer) = plan.read(read_all(&draft.parent, &draft.selector)) else {
        return Ok(None);
    };
    let owned = answer
        .objects()
        .map_err(Error::clone)?
        .iter()
        .filter(|live| live.meta.is_controlled_by(&draft.parent));
    let mut owned = owned
        .map(|live| Ok((live.view::<Revision>()?, live)))
        .collect::<Result<Vec<_>>>()?;
    owned.sort_by_key(|(revision, live)| (revision.number, live.meta.created(), live.meta.name()));
    let (mut equal, others): (Vec<_>, Vec<_>) = owned
        .iter()
        .partition(|(revision, _)| draft.matches(revision));
    let next = others
        .last()
        .map_or(1, |(revision, _)| revision.number.saturating_add(1));
    let hash = |meta: &Meta| {
        meta.labels()
            .get(&draft.hash_label)
            .unwrap_or(meta.name())
            .clone()
    };

    let Some((revision, live)) = equal.pop() else {
        return create(plan, draft, next, collision_count);
    };
    let equivalents = equal.iter().map(|(_, live)| hash(&live.meta)).collect();
    let current = Current {
        name: live.meta.name().clone(),
        number: next.max(revision.number),
        hash: hash(&live.meta),
        equivalents,
        collision_count,
    };
    if revision.number < next && !is_done(plan, renumber(live, next)) {
        return Ok(None);
    }
    Ok(Some(current))
}

fn create(
    plan: &mut Plan,
    draft: &Draft,
    number: i64,
    mut collision_count: Option<i32>,
) -> Result<Option<Current>> {
    loop {
        let name = draft.name(collision_count);
        let hash = draft.hash(collision_count).into();
        let Some(answer) = plan.read(read_one(Key::new(draft.parent.namespace(), &name))) else {
            return Ok(None);
        };
        let current = Current {
            name,
            number,
            hash,
            equivalents: Vec::new(),
            collision_count,
        };
        match answer.object().map_err(Error::clone)? {
            None => {
                return Ok(is_done(plan, draft.create(number, collision_count)?).then_some(current));
            }
            // As a rule it is that of a deleted parent of the same name, and not collected yet.
            Some(live) if draft.matches(&*live.view::<Revision>()?) => return Ok(Some(current)),
            Some(_) => collision_count = Some(collision_count.unwrap_or(0).wrapping_add(1)),
        }
    }
}

/// Plans the write, unless this plan follows its success: the live reads are then from before it.
fn is_done(plan: &mut Plan, write: Write) -> bool {
    let mut outcomes = plan.outcomes().iter();
    let done = outcomes.any(|it| {
        it.result.is_ok() && (it.verb, &it.kind, &it.key) == (write.verb(), &KIND, write.key())
    });
    if !done {
        plan.write(write);
    }
    done
}

/// Plans the deletion of all but the `keep` newest of these revisions, each given with its number.
/// Leave out the current one, and those that are in use.
pub fn truncate<'a>(
    plan: &mut Plan,
    unused: impl IntoIterator<Item = (&'a Meta, i64)>,
    keep: usize,
) {
    let mut unused: Vec<_> = unused
        .into_iter()
        .filter(|(meta, _)| !meta.is_deleting())
        .collect();
    unused.sort_by_key(|(meta, number)| (*number, meta.created(), meta.name()));
    for (meta, _) in &unused[..unused.len().saturating_sub(keep)] {
        // One that was renumbered meanwhile is in use again.
        plan.write(
            Delete::of(KIND, meta)
                .if_unchanged()
                .because("it is unused and beyond the history limit"),
        );
    }
}
