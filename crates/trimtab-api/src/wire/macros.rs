/// Declares a struct that names some fields of a protobuf message by number, and implements
/// [`Message`](crate::wire::Message) for it. Other fields are skipped at no cost in memory.
///
/// A field at its default is not encoded; use `Option` where zero and absent differ. The struct
/// derives `Debug`, `Clone`, `Default` and `PartialEq`. Add `Eq` and `Hash` to intern it in a
/// [`Shared`](crate::Shared) or a [`List`](crate::List).
///
/// ```
/// use trimtab_api::{Str, message, wire::Message};
///
/// message! {
///     struct Port {
///         1 => name: Str,
///         3 => number: i32,
///     }
/// }
/// let port = Port { name: "http".into(), number: 80 };
/// assert_eq!(Port::decode(&port.encode()), Ok(port));
/// ```
#[macro_export]
macro_rules! message {
    ($(
        $(#[$attribute:meta])*
        $visibility:vis struct $name:ident {
            $($(#[$field_attribute:meta])* $number:literal => $field_visibility:vis $field:ident: $type:ty),* $(,)?
        }
    )*) => {$(
        #[derive(Debug, Clone, Default, PartialEq)]
        $(#[$attribute])*
        $visibility struct $name {
            $($(#[$field_attribute])* $field_visibility $field: $type,)*
        }

        impl $crate::wire::Message for $name {
            const NUMBERS: &'static [u32] = &[$($number),*];

            fn decode(message: &[u8]) -> ::std::result::Result<Self, $crate::DecodeError> {
                let mut this = Self::default();
                let mut fields = $crate::wire::Fields::new(message);
                while let Some(field) = fields.next().transpose()? {
                    match field.number() {
                        $($number => $crate::wire::Wire::merge(&mut this.$field, field, &mut fields)
                            .map_err(|error| error.within(stringify!($field)))?,)*
                        _ => {}
                    }
                }
                Ok(this)
            }

            fn encode(&self) -> Vec<u8> {
                // Room for most messages, since growing costs more than all the encoding.
                let mut out = Vec::with_capacity(240);
                $(if self.$field != <$type>::default() {
                    $crate::wire::Wire::put(&self.$field, $number, &mut out);
                })*
                out
            }
        }

        impl $crate::wire::Wire for $name {
            fn merge<'a>(
                &mut self,
                field: $crate::wire::Field<'a>,
                _: &mut $crate::wire::Fields<'a>,
            ) -> ::std::result::Result<(), $crate::DecodeError> {
                *self = $crate::wire::Message::decode(field.bytes()?)?;
                Ok(())
            }

            fn put(&self, number: u32, out: &mut Vec<u8>) {
                $crate::wire::put_bytes(number, &$crate::wire::Message::encode(self), out);
            }

            fn describe(&self, old: &Self, name: &str, changes: &mut Vec<String>) {
                $($crate::wire::Wire::describe(
                    &self.$field,
                    &old.$field,
                    &format!("{name}.{}", stringify!($field)),
                    changes,
                );)*
            }
        }
    )*};
}

/// Declares a one-byte enum for a string field with a fixed set of values, spelled as the variants
/// are or as given.
///
/// It gains the variants `Unset` (the default) and `Other`, for a value of a later release. `Other`
/// does not keep its text, so a field that is written back unchanged should be a
/// [`Str`](crate::Str).
///
/// ```
/// trimtab_api::string_enum! {
///     enum Protocol { Tcp = "TCP", Udp = "UDP" }
/// }
/// assert_eq!(Protocol::parse("UDP"), Protocol::Udp);
/// assert_eq!(Protocol::parse("QUIC"), Protocol::Other);
/// ```
#[macro_export]
macro_rules! string_enum {
    (@text $variant:ident) => { stringify!($variant) };
    (@text $variant:ident $text:literal) => { $text };
    ($(
        $(#[$attribute:meta])*
        $visibility:vis enum $name:ident { $($(#[$variant_attribute:meta])* $variant:ident $(= $text:literal)?),* $(,)? }
    )*) => {$(
        $(#[$attribute])*
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
        $visibility enum $name {
            /// The field is absent or empty.
            #[default]
            Unset,
            $($(#[$variant_attribute])* $variant,)*
            /// A value that this release does not know.
            Other,
        }

        impl $name {
            /// The variant that is spelled so.
            pub fn parse(text: impl AsRef<[u8]>) -> Self {
                let text = text.as_ref();
                $(if text == $crate::string_enum!(@text $variant $($text)?).as_bytes() {
                    return Self::$variant;
                })*
                if text.is_empty() { Self::Unset } else { Self::Other }
            }

            /// The spelling in the API.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $crate::string_enum!(@text $variant $($text)?),)*
                    Self::Unset | Self::Other => "",
                }
            }
        }

        impl $crate::wire::Wire for $name {
            fn merge<'a>(
                &mut self,
                field: $crate::wire::Field<'a>,
                _: &mut $crate::wire::Fields<'a>,
            ) -> ::std::result::Result<(), $crate::DecodeError> {
                *self = Self::parse(field.bytes()?);
                Ok(())
            }

            fn put(&self, number: u32, out: &mut Vec<u8>) {
                $crate::wire::put_bytes(number, self.as_str().as_bytes(), out);
            }
        }
    )*};
}
