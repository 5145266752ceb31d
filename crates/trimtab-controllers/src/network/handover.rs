//! The order of the writes to a Service's slices. An endpoint leaves its old slice only once the
//! new one has it, so a refused write takes no backend out of service. A plain removal waits for
//! nothing.

use trimtab_runtime::plan::{Step, Write};

#[derive(Default)]
pub struct Handover {
    /// The creates, and the updates that hand no endpoint over to another slice.
    first: Vec<Write>,
    has_creates: bool,
    /// The updates that do hand one over.
    updates: Vec<Write>,
    /// The deletes of slices whose endpoints move to others.
    deletes: Vec<Write>,
    /// The deletes of slices whose endpoints are all gone.
    removals: Vec<Write>,
}

impl Handover {
    pub fn create(&mut self, write: Write) {
        self.has_creates = true;
        self.first.push(write);
    }

    pub fn update(&mut self, write: Write, hands_over: bool) {
        if hands_over {
            self.updates.push(write);
        } else {
            self.first.push(write);
        }
    }

    pub fn delete(&mut self, write: Write, hands_over: bool) {
        if hands_over {
            self.deletes.push(write);
        } else {
            self.removals.push(write);
        }
    }

    pub fn into_step(mut self) -> Step {
        // A create beside a delete is a replacement even if they share no endpoint, as when the
        // address type changes.
        if self.has_creates {
            self.deletes.append(&mut self.removals);
        }
        let ordered = Step::sequence([self.first, self.updates, self.deletes].map(Step::all));
        Step::all([ordered, Step::all(self.removals)])
    }
}
