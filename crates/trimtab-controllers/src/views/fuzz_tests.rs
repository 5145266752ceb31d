//! No view panics, whatever it is given. Random bytes fail at the first field, so these are
//! well-formed trees.

use proptest::prelude::*;
use trimtab_api::{
    Raw,
    wire::{put_bytes, put_varint},
};
use trimtab_runtime::view::Object;

use super::{cronjob, round_trip_tests::VIEWS};

const TEXTS: &str =
    "|Ready|True|Failed|RollingUpdate|In|-?[0-9]{1,20}(%|Ei|e99)?|10\\.0\\.0\\.1(/99)?|::1|é.{0,3}";

/// A message whose fields have the small numbers that views name.
fn message() -> impl Strategy<Value = Vec<u8>> {
    let number = || prop_oneof![3 => 1..4_u32, 2 => 1..13_u32, 1 => 1..41_u32];
    let encode = |put: &dyn Fn(&mut Vec<u8>)| {
        let mut field = Vec::new();
        put(&mut field);
        field
    };
    let integer = prop_oneof![
        0..3_u64,
        Just(i32::MAX as u64),
        Just(i64::MAX as u64),
        Just(1 << 63),
        any::<u64>()
    ];
    let leaf = prop_oneof![
        (number(), integer)
            .prop_map(move |(number, value)| encode(&|out| put_varint(number, value, out))),
        (number(), TEXTS).prop_map(move |(number, text)| encode(&|out| put_bytes(
            number,
            text.as_bytes(),
            out
        ))),
    ];
    let field = leaf.prop_recursive(5, 24, 3, move |inner| {
        (number(), prop::collection::vec(inner, 0..4)).prop_map(move |(number, fields)| {
            encode(&|out| put_bytes(number, &fields.concat(), out))
        })
    });
    prop::collection::vec(field, 0..3).prop_map(|fields| fields.concat())
}

proptest! {
    #[test]
    fn no_object_makes_a_view_panic(
        spec in message(),
        status in message(),
        meta in message(),
        cut: usize,
    ) {
        for meta in [&[][..], &meta] {
            let mut object = Vec::new();
            for (part, number) in [meta, &spec, &status].into_iter().zip(1..) {
                put_bytes(number, part, &mut object);
            }
            for bytes in [&object, &object[..cut % object.len()]] {
                for decode in VIEWS {
                    decode(bytes);
                }
            }
        }
    }
}

#[test]
fn protobuf_of_any_depth_is_read_only_as_deep_as_a_view_goes() {
    let deep = (0..20_000).fold(Vec::new(), |inner: Vec<u8>, _| {
        let mut outer = Vec::new();
        put_bytes(2, &inner, &mut outer);
        outer
    });
    for decode in VIEWS {
        decode(&deep);
    }
    assert!(
        Object::<cronjob::CronJob>::decode(Raw::Protobuf(&[&[0x22][..], &deep[1..]].concat()))
            .is_ok()
    );
}

#[test]
fn json_that_is_too_deep_for_a_whole_object_is_an_error() {
    let nested = |depth| {
        format!(
            r#"{{"metadata":{{}},"data":{}{}}}"#,
            "[".repeat(depth),
            "]".repeat(depth)
        )
    };
    let decode = |depth| {
        Object::<k8s_openapi::api::apps::v1::ControllerRevision>::decode(Raw::Json(
            nested(depth).as_bytes(),
        ))
        .map(drop)
    };
    assert_eq!(decode(100), Ok(()));
    assert!(
        decode(10_000)
            .unwrap_err()
            .to_string()
            .contains("recursion limit")
    );
}
