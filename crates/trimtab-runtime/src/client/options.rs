//! How a client's writes are to be taken: under which field manager, how strictly, and with or
//! without force.

use std::sync::Arc;

use super::{Client, Verb};
use crate::transport::{call::Call, route::parameter};

#[derive(Debug, Clone, Default)]
pub(super) struct WriteOptions {
    field_manager: Option<String>,
    is_unforced: bool,
    is_strict: bool,
}

impl Client {
    /// The same client, but the server records its writes under this field manager. By default an
    /// apply has the client's [`name`](Self::name), and other writes have the program's.
    ///
    /// An apply removes only fields of its own manager. So keep the name for good: what was applied
    /// under an earlier one stays.
    #[must_use]
    pub fn with_field_manager(&self, name: impl Into<String>) -> Self {
        self.with_options(|options| options.field_manager = Some(name.into()))
    }

    /// The same client, but its applies do not change a field that another manager has set. They
    /// fail with a [field conflict](crate::Error::is_field_conflict), so a `kubectl edit` of such a
    /// field stops them until someone resolves it. By default an apply takes the field.
    #[must_use]
    pub fn without_force(&self) -> Self {
        self.with_options(|options| options.is_unforced = true)
    }

    /// The same client, but the server refuses a write with a field that it does not know, as when
    /// the installed CRD is older than the program. By default it drops the field, with a warning
    /// that is logged.
    #[must_use]
    pub fn with_strict_validation(&self) -> Self {
        self.with_options(|options| options.is_strict = true)
    }

    fn with_options(&self, edit: impl FnOnce(&mut WriteOptions)) -> Self {
        let mut options = self.options.as_deref().cloned().unwrap_or_default();
        edit(&mut options);
        Self {
            options: Some(Arc::new(options)),
            ..self.clone()
        }
    }

    /// The field manager of its applies.
    pub(super) fn field_manager(&self) -> &str {
        let own = self.options.as_ref();
        let own = own.and_then(|options| options.field_manager.as_deref());
        own.unwrap_or(self.name())
    }

    pub(super) fn forces(&self) -> bool {
        self.options.as_ref().is_none_or(|it| !it.is_unforced)
    }

    /// Adds the options to a write. Those that it has already, as through `kube::Api`, stay.
    pub(super) fn add_options(&self, verb: Verb, mut call: Call) -> Call {
        let (Some(options), Verb::Create | Verb::Update | Verb::Patch) = (&self.options, verb)
        else {
            return call;
        };
        let parameters = [
            ("fieldManager", options.field_manager.as_deref()),
            ("fieldValidation", options.is_strict.then_some("Strict")),
        ];
        for (name, value) in parameters {
            if let Some(value) = value
                && parameter(&call.uri, name).is_none()
            {
                call = call.query(name, value);
            }
        }
        call
    }
}
