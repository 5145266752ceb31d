/// Makes a view of a struct that derives `Deserialize` and names only the fields that you read.
///
/// ```
/// use k8s_openapi::api::core::v1::Pod;
/// use serde::Deserialize;
/// use trimtab_runtime::{api::Str, impl_view};
///
/// #[derive(Deserialize)]
/// struct PodView {
///     spec: Spec,
/// }
///
/// #[derive(Deserialize)]
/// #[serde(rename_all = "camelCase")]
/// struct Spec {
///     node_name: Str,
///     priority: Option<i32>,
/// }
///
/// impl_view!(PodView, of = Pod);
/// ```
///
/// Use it wherever you would use `Pod`, as in `kind::<PodView>()` and `client.get::<PodView>(..)`.
/// The metadata is in [`Object::meta`](crate::view::Object::meta). A field that an object lacks is
/// `None`, its `#[serde(default)]`, or else zero. [`Str`](crate::api::Str),
/// [`List`](crate::api::List), [`Map`](crate::api::Map) and [`Shared`](crate::api::Shared) hold
/// equal values once for all objects.
///
/// | Argument | Meaning |
/// | --- | --- |
/// | `of = Pod` | The kind, by its type from `k8s-openapi` or `#[derive(CustomResource)]` |
/// | `kind = Kind::namespaced(..)` | In place of `of`, for a kind that has no Rust type |
/// | `annotations = ["a", "b"]` | Keeps only these annotations, so others look absent |
/// | `may_lack = ["spec.a"]` | Lets the schema lack these fields, so a typing error goes unseen |
///
/// By default every annotation is kept but kubectl's copy of the object, and every field must
/// exist.
///
/// A wrong name or type stops the manager at its start, and fails a direct read or a patch, with
/// [`Error::Invalid`](crate::Error::Invalid). The schema is the one built into this crate, that of
/// the custom resource's type, or else the one that the server publishes. Where it has
/// `x-kubernetes-preserve-unknown-fields`, a name that it does not list is accepted.
///
/// A view can be patched and deleted, but not created, updated or applied, which would erase what
/// it lacks:
///
/// ```compile_fail,E0277
/// # use trimtab_runtime::{Client, impl_view, k8s_openapi::api::core::v1::Pod};
/// #[derive(Clone, serde::Deserialize, serde::Serialize)]
/// struct PodView {}
/// impl_view!(PodView, of = Pod);
///
/// async fn erase(client: Client, pod: &PodView) {
///     client.update(pod).await;
/// }
/// ```
#[macro_export]
macro_rules! impl_view {
    ($view:ty, of = $whole:ty $(, $option:ident = $value:expr)* $(,)?) => {
        $crate::impl_view!(
            @with $view,
            <$whole as $crate::view::Typed>::kind(),
            {
                #[allow(unused_imports)]
                use $crate::internal::view::WithoutDefinition as _;
                $crate::internal::view::WholeType::<$whole>::definition()
            }
            $(, $option = $value)*
        );
    };
    ($view:ty, kind = $kind:expr $(, $option:ident = $value:expr)* $(,)?) => {
        $crate::impl_view!(@with $view, $kind, ::std::option::Option::None $(, $option = $value)*);
    };
    (@with $view:ty, $kind:expr, $definition:expr $(, $option:ident = $value:expr)*) => {
        // Items in a macro are not hygienic, so these have names that an argument will not use.
        const _: () = {
            const IMPL_VIEW_OPTIONS: $crate::internal::view::ViewOptions =
                $crate::internal::view::ViewOptions::DEFAULT $(.$option(&$value))*;
            static IMPL_VIEW: ::std::sync::LazyLock<$crate::internal::view::Declaration> =
                ::std::sync::LazyLock::new(|| {
                    let kind = <$view as $crate::view::Typed>::kind();
                    $crate::internal::view::Declaration::new::<$view>(
                        kind,
                        $definition,
                        IMPL_VIEW_OPTIONS,
                    )
                });

            impl $crate::view::View for $view {
                const FORMAT: $crate::view::Format = $crate::view::Format::Json;

                fn decode(
                    object: $crate::api::Raw<'_>,
                ) -> ::std::result::Result<Self, $crate::api::DecodeError> {
                    IMPL_VIEW.decode(object)
                }

                fn keeps_annotation(key: &str) -> bool {
                    IMPL_VIEW_OPTIONS.keeps_annotation(key)
                }

                fn declaration()
                -> ::std::option::Option<&'static $crate::internal::view::Declaration> {
                    ::std::option::Option::Some(&IMPL_VIEW)
                }
            }

            impl $crate::view::Typed for $view {
                fn kind() -> $crate::Kind {
                    $kind
                }
            }
        };
    };
}
