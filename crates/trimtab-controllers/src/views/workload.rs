//! The form that the views of StatefulSets, DaemonSets, Jobs and CronJobs share.

/// Declares an editable view of the `Spec` and `Status` in scope, and their paths. `last_field` is
/// the spec's highest number in any known release, and `shared` the place of the bytes that the
/// view holds anyway.
macro_rules! workload {
    (
        $view:ident,
        last_field: $last:literal,
        shared: $shared:expr,
        annotations: $annotations:expr
    ) => {
        pub const SPEC: trimtab_api::wire::Path<Spec> = trimtab_api::wire::Path::new("spec", &[2]);
        pub const STATUS: trimtab_api::wire::Path<Status> =
            trimtab_api::wire::Path::new("status", &[3]);

        #[derive(Debug, Clone, Default)]
        pub struct $view {
            pub spec: Spec,
            pub status: Status,
            /// A field of the spec that is set, and that no known release has.
            pub unknown_field: Option<u32>,
            stored: trimtab_api::wire::Stored,
        }

        impl trimtab_runtime::view::View for $view {
            const FORMAT: trimtab_runtime::view::Format = trimtab_runtime::view::Format::Protobuf;

            fn decode(object: trimtab_api::Raw<'_>) -> Result<Self, trimtab_api::DecodeError> {
                let object = object.protobuf()?;
                Ok(Self {
                    spec: SPEC.get(object)?,
                    status: STATUS.get(object)?,
                    unknown_field: trimtab_api::wire::unknown_field(
                        trimtab_api::wire::find(object, &[2])?,
                        $last,
                    ),
                    stored: trimtab_api::wire::Stored::sharing(object, $shared)?,
                })
            }

            fn keeps_annotation(key: &str) -> bool {
                let kept: &[&str] = $annotations;
                kept.contains(&key)
            }

            fn stored(&self) -> Option<&trimtab_api::wire::Stored> {
                Some(&self.stored)
            }
        }

        impl trimtab_runtime::view::Editable for $view {}
    };
}
pub(super) use workload;

#[cfg(test)]
mod tests;
