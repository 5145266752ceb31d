//! Watch frames. The input is a chunk size (1 byte) and a body, which is read in both encodings.

#![no_main]

use serde_json::Value;
use trimtab_api::Encoding;
use trimtab_api::frames::{EventType, WatchSplitter};

#[derive(Debug, PartialEq)]
struct Split {
    events: Vec<(EventType, Vec<u8>)>,
    failed: bool,
}

fn split(encoding: Encoding, body: &[u8], chunk_size: usize) -> Split {
    let mut splitter = WatchSplitter::new(encoding);
    let mut events = Vec::new();
    let outcome = body.chunks(chunk_size).try_for_each(|chunk| {
        splitter.feed(chunk, &mut |kind, object| {
            events.push((
                kind,
                object
                    .json()
                    .or(object.protobuf())
                    .expect("one of the two")
                    .to_vec(),
            ));
        })
    });
    Split {
        events,
        failed: outcome.is_err(),
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((size, body)) = input.split_first() else {
        return;
    };
    for encoding in [Encoding::Protobuf, Encoding::Json] {
        assert_eq!(
            split(encoding, body, usize::from(*size) + 1),
            split(encoding, body, usize::MAX)
        );
    }

    let events = split(Encoding::Json, body, usize::MAX).events;
    for ((kind, object), frame) in events
        .iter()
        .zip(serde_json::Deserializer::from_slice(body).into_iter::<Value>())
    {
        let Ok(frame @ Value::Object(_)) = frame else {
            return;
        };
        assert_eq!(frame["type"].as_str().map(EventType::parse), Some(*kind));
        assert_eq!(
            serde_json::from_slice::<Value>(object).ok().as_ref(),
            frame.get("object")
        );
    }
});
