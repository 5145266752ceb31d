//! Several notices that wait for a slow server, and will be sent as one Event.

use trimtab_api::{Key, Str, Time, Uid};

use super::Notice;

const SEPARATOR: &str = "; ";
/// What the server allows an event of `events.k8s.io`, and so what tools expect at most.
const LONGEST_MESSAGE: usize = 1024;

/// An object and a reason.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Topic {
    kind: Str,
    key: Key,
    uid: Uid,
    reason: Str,
}

impl Topic {
    pub fn of(notice: &Notice) -> Self {
        Self {
            kind: notice.subject.kind.clone(),
            key: notice.subject.key(),
            uid: notice.subject.uid.clone(),
            reason: notice.reason.clone(),
        }
    }
}

/// `Normal` notices of one [`Topic`], with their messages joined.
pub(super) struct Batch {
    pub notice: Notice,
    pub first: Time,
    pub last: Time,
}

impl Batch {
    /// A Warning stays an Event of its own, since people count those and alert on them.
    pub fn may_hold(notice: &Notice) -> bool {
        !notice.warning && !notice.needs_events_api()
    }

    pub fn new(notice: Notice, time: Time) -> Self {
        Self {
            notice,
            first: time,
            last: time,
        }
    }

    /// A repeat is not added, since it raises a count instead.
    pub fn holds(&self, message: &str) -> bool {
        let joined = &self.notice.message;
        joined == message || joined.split(SEPARATOR).any(|known| known == message)
    }

    /// Says whether there was room for the message.
    pub fn add(&mut self, message: &str, time: Time) -> bool {
        let joined = &mut self.notice.message;
        if joined.len() + SEPARATOR.len() + message.len() > LONGEST_MESSAGE {
            return false;
        }
        joined.push_str(SEPARATOR);
        joined.push_str(message);
        self.last = time;
        true
    }
}
