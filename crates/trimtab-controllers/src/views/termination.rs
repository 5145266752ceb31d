//! How a pod ended, which a Job's backoff and failure policy go by.

use trimtab_api::{DecodeError, List, Str, Time, message, wire::Message};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Termination {
    /// When the last container finished, if all of the regular ones say so.
    pub finished: Option<Time>,
    /// The containers, and then the init containers, that exited with a code other than 0.
    pub errors: List<(Str, i32)>,
    pub conditions: List<ConditionPattern>,
}

message! {
    /// The type and status of a pod's condition.
    #[derive(Eq, Hash)]
    pub struct ConditionPattern {
        1 => pub kind: Str,
        2 => pub status: Str,
    }

    struct Status {
        2 => conditions: List<ConditionPattern>,
        8 => containers: Vec<Container>,
        10 => init_containers: Vec<Container>,
    }

    struct Container {
        1 => name: Str,
        2 => state: State,
    }

    struct State {
        3 => terminated: Terminated,
    }

    struct Terminated {
        1 => exit_code: i32,
        6 => finished: Option<Time>,
    }
}

impl Termination {
    /// Reads a pod's status.
    pub fn decode(status: &[u8]) -> Result<Self, DecodeError> {
        let Status {
            conditions,
            containers,
            init_containers,
        } = Status::decode(status)?;
        let all = || {
            containers
                .iter()
                .chain(&init_containers)
                .map(|it| (&it.name, &it.state.terminated))
        };
        let all_finished = !containers.is_empty()
            && containers
                .iter()
                .all(|it| it.state.terminated.finished.is_some());
        let last_finished = all().filter_map(|(_, end)| end.finished).max();
        Ok(Self {
            finished: if all_finished { last_finished } else { None },
            errors: all()
                .filter(|(_, end)| end.exit_code != 0)
                .map(|(name, end)| (name.clone(), end.exit_code))
                .collect(),
            conditions,
        })
    }
}
