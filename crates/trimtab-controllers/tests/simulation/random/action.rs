//! What can happen to a cluster, apart from the faults on the way to its server.

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Action {
    Roll,
    Scale,
    Delete,
    DeleteNamespace,
    DeletePod,
    EvictPod,
    FailPod,
    MakePodUnready,
    ChangeQuota,
    UseStorage,
    AddNode,
    RemoveNode,
    SilenceNode,
}

impl Action {
    /// Those that change only what is in etcd, so that a restore undoes them.
    pub const UNDONE_BY_RESTORE: &[Self] = &[
        Self::Roll,
        Self::Scale,
        Self::Delete,
        Self::DeleteNamespace,
        Self::DeletePod,
    ];
}
