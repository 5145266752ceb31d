//! A watch that has lost its right.

use super::{AnyInformer, Shard};

impl Shard {
    /// The RBAC rule that its watch takes.
    pub(super) fn needed_rule(&self) -> String {
        let group = self.kind.group();
        let plural = self.kind.plural();
        let place = match self.namespace.as_str() {
            "" => "a ClusterRole".into(),
            namespace => format!("the namespace {namespace}"),
        };
        format!(
            "{{apiGroups: ['{group}'], resources: [{plural}], verbs: [list, watch]}} in {place}"
        )
    }
}

impl AnyInformer {
    /// Says so if the server has been denying its list or watch for longer than a restart explains.
    pub(crate) fn denial(&self) -> Option<String> {
        let mut shards = self.shards().iter();
        let shard = shards.find(|shard| shard.state.read().is_denied)?;
        Some(format!(
            "the watch of {} is denied; it needs valid credentials, and {}",
            shard.kind,
            shard.needed_rule()
        ))
    }
}
