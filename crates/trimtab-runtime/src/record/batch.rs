//! Several notices that wait for a slow server, and will be sent as one Event.

use trimtab_api::Time;

use super::Notice;

const SEPARATOR: &str = "; ";
/// What the server allows an event of `events.k8s.io`, and so what tools expect at most.
const LONGEST_MESSAGE: usize = 1024;

/// `Normal` notices about one object and for one reason, with their messages joined.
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

    pub fn is_for(&self, notice: &Notice) -> bool {
        let ours = &self.notice.subject;
        let theirs = &notice.subject;
        ours.name == theirs.name
            && ours.namespace == theirs.namespace
            && ours.kind == theirs.kind
            && ours.uid == theirs.uid
            && self.notice.reason == notice.reason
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
