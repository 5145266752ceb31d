use super::Write;

/// Writes, and how they depend on each other.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Step {
    /// One write.
    Write(Box<Write>),
    /// Steps that run side by side. It succeeds if they all do.
    All(Vec<Step>),
    /// Each step runs only if the one before it succeeded. Deleting what is gone already is a
    /// success.
    Sequence(Vec<Step>),
    /// Batches of 1, 2, 4 and so on, which end with the first that has a failure. When all would
    /// fail alike, as under a full quota, few are sent.
    SlowStart(Vec<Step>),
}

impl Step {
    /// See [`Step::All`].
    pub fn all<S: Into<Step>>(steps: impl IntoIterator<Item = S>) -> Self {
        Self::All(steps.into_iter().map(Into::into).collect())
    }

    /// See [`Step::Sequence`].
    pub fn sequence<S: Into<Step>>(steps: impl IntoIterator<Item = S>) -> Self {
        Self::Sequence(steps.into_iter().map(Into::into).collect())
    }

    /// See [`Step::SlowStart`].
    pub fn slow_start<S: Into<Step>>(steps: impl IntoIterator<Item = S>) -> Self {
        Self::SlowStart(steps.into_iter().map(Into::into).collect())
    }

    /// Every write, in order.
    pub fn writes(&self) -> Vec<&Write> {
        match self {
            Self::Write(write) => vec![write],
            Self::All(steps) | Self::Sequence(steps) | Self::SlowStart(steps) => {
                steps.iter().flat_map(Self::writes).collect()
            }
        }
    }

    /// The step without the writes that change nothing, if any is left.
    pub(super) fn pruned(mut self) -> Option<Self> {
        let is_needed = match &mut self {
            Self::Write(write) => write.changes_something(),
            Self::All(steps) | Self::Sequence(steps) | Self::SlowStart(steps) => {
                *steps = std::mem::take(steps)
                    .into_iter()
                    .filter_map(Self::pruned)
                    .collect();
                !steps.is_empty()
            }
        };
        is_needed.then_some(self)
    }
}

impl From<Write> for Step {
    fn from(write: Write) -> Self {
        Self::Write(Box::new(write))
    }
}
