//! Protobuf: the envelope, fields, splicing and every view.

#![no_main]

use trimtab_api::{
    Encoding, Raw,
    wire::{Fields, Path},
};
use trimtab_controllers::views::*;

#[path = "../../crates/trimtab-controllers/src/views/round_trip_tests.rs"]
mod round_trip;

const REPLICAS: Path<Option<i32>> = Path::new("spec.replicas", &[2, 1]);

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let object = Encoding::Protobuf
        .open(input)
        .and_then(Raw::protobuf)
        .unwrap_or(input);
    let Ok(fields) = Fields::new(object).collect::<Result<Vec<_>, _>>() else {
        assert!(
            REPLICAS.set(object, &Some(3)).is_err(),
            "a malformed object is never written back"
        );
        return;
    };
    assert_eq!(
        fields
            .iter()
            .flat_map(|field| field.encoded())
            .copied()
            .collect::<Vec<_>>(),
        object
    );

    if let Ok(edited) = REPLICAS.set(object, &Some(3)) {
        assert_eq!(REPLICAS.get(&edited), Ok(Some(3)));
        assert_eq!(outside_spec(&edited), outside_spec(object));
    }
    for check in round_trip::VIEWS {
        check(object);
    }
});

fn outside_spec(object: &[u8]) -> Vec<&[u8]> {
    Fields::new(object)
        .flatten()
        .filter(|field| field.number() != 2)
        .map(|field| field.encoded())
        .collect()
}
