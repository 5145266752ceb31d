//! Generated names where admission may change their prefix.
//!
//! The server generates a name after admission, from whatever `generateName` has become. We have to
//! know the name before the request leaves, or a retry could make a second object. So where
//! admission may interfere, a dry run without a name shows what the server would choose. If that
//! keeps our prefix, the owner's later objects need no dry run.

use parking_lot::Mutex;
use trimtab_api::{Meta, NewMeta, Raw, Str, Uid, wire::Path};

use super::Create;

const GENERATE_NAME: Path<Str> = Path::new("metadata.generateName", &[1, 2]);

/// [`Planner::mutators`](super::Planner::mutators).
pub(super) type Mutators<'a> = &'a (dyn Fn(&NewMeta) -> Option<u64> + Sync);

/// What admission was last seen to do to the names of one owner's objects.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Observation {
    owner: Option<Uid>,
    mutators: Option<u64>,
    renames: bool,
}

pub(super) struct Naming<'a> {
    mutators: Mutators<'a>,
    observation: Mutex<Option<Observation>>,
}

impl Default for Naming<'_> {
    fn default() -> Self {
        Self::new(&|_| None, None)
    }
}

impl<'a> Naming<'a> {
    pub fn new(mutators: Mutators<'a>, observation: Option<Observation>) -> Self {
        Self {
            mutators,
            observation: observation.into(),
        }
    }

    pub fn observation(&self) -> Option<Observation> {
        self.observation.lock().clone()
    }

    /// Whether a dry run has to supply the name of this object.
    pub fn needs_dry_run(&self, create: &Create) -> bool {
        let mutators = (self.mutators)(&create.meta);
        match &*self.observation.lock() {
            Some(known)
                if known.owner.as_ref() == create.controller() && known.mutators == mutators =>
            {
                known.renames
            }
            _ => mutators.is_some(),
        }
    }

    /// Takes in the reply to a dry run without a name, and gives the name that the server chose.
    pub fn note_dry_run(&self, create: &Create, admitted: Raw<'_>) -> Option<Str> {
        let name = Meta::decode(admitted, |_| false).ok()?.name().clone();
        let renaming = self.renaming(create);
        let mut observation = self.observation.lock();
        // Admission may rename only some of an owner's objects, so one that it has renamed is not
        // forgotten.
        if observation.as_ref() != Some(&renaming) {
            let renames = has_other_prefix(create, admitted) || !name.starts_with(create.prefix());
            *observation = Some(Observation {
                renames,
                ..renaming
            });
        }
        Some(name)
    }

    /// Takes in the reply to a create, which may show a change that no dry run foretold.
    pub fn note_created(&self, create: &Create, stored: Raw<'_>) {
        if has_other_prefix(create, stored) {
            *self.observation.lock() = Some(self.renaming(create));
        }
    }

    /// The observation that admission renames objects such as this.
    fn renaming(&self, create: &Create) -> Observation {
        Observation {
            owner: create.controller().cloned(),
            mutators: (self.mutators)(&create.meta),
            renames: true,
        }
    }
}

fn has_other_prefix(create: &Create, object: Raw<'_>) -> bool {
    let prefix = match object {
        Raw::Protobuf(object) => GENERATE_NAME.get(object).ok(),
        Raw::Json(object) => serde_json::from_slice::<serde_json::Value>(object)
            .ok()
            .and_then(|object| object["metadata"]["generateName"].as_str().map(Str::new)),
    };
    prefix.is_some_and(|prefix| prefix != create.meta.generate_name)
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use trimtab_api::Kind;

    use super::*;

    fn create() -> Create {
        let meta = NewMeta {
            generate_name: "web-".into(),
            ..NewMeta::default()
        };
        Create::json(Kind::namespaced("v1", "Pod", "pods"), meta, json!({}))
    }

    fn reply(prefix: &str, name: &str) -> Vec<u8> {
        json!({"metadata": {"generateName": prefix, "name": name}})
            .to_string()
            .into_bytes()
    }

    #[test]
    fn dry_runs_go_on_only_while_admission_changes_the_name() {
        for (prefix, name, again) in [
            ("web-", "web-x", false),
            ("eu-web-", "eu-web-x", true),
            ("web-", "own", true),
        ] {
            let naming = Naming::new(&|_| Some(1), None);
            assert!(naming.needs_dry_run(&create()));
            assert_eq!(
                naming
                    .note_dry_run(&create(), Raw::Json(&reply(prefix, name)))
                    .unwrap(),
                name
            );
            assert_eq!(naming.needs_dry_run(&create()), again, "{name}");
            assert!(
                Naming::new(&|_| Some(2), naming.observation()).needs_dry_run(&create()),
                "admission has changed"
            );
        }
    }

    #[test]
    fn without_known_mutators_only_a_changed_reply_brings_dry_runs() {
        let naming = Naming::default();
        naming.note_created(&create(), Raw::Json(&reply("web-", "web-x")));
        assert_eq!(
            (naming.needs_dry_run(&create()), naming.observation()),
            (false, None)
        );
        naming.note_created(&create(), Raw::Json(&reply("eu-web-", "web-x")));
        assert!(naming.needs_dry_run(&create()));
    }
}
