//! The list splitter. The input is a chunk size (1 byte) and a body, which is read in both
//! encodings.

#![no_main]

use serde_json::Value;
use trimtab_api::frames::{ListMeta, ListSplitter};
use trimtab_api::{DecodeError, Encoding};

fn split(
    encoding: Encoding,
    body: &[u8],
    chunk_size: usize,
) -> Result<(Vec<Vec<u8>>, ListMeta), DecodeError> {
    let mut splitter = ListSplitter::new(encoding);
    let mut items = Vec::new();
    for chunk in body.chunks(chunk_size) {
        splitter.feed(chunk, &mut |item| {
            items.push(
                item.json()
                    .or(item.protobuf())
                    .expect("one of the two")
                    .to_vec(),
            )
        })?;
    }
    Ok((items, splitter.finish()?))
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((size, body)) = input.split_first() else {
        return;
    };
    let size = usize::from(*size) + 1;
    for encoding in [Encoding::Protobuf, Encoding::Json] {
        let whole = split(encoding, body, usize::MAX).ok();
        assert_eq!(split(encoding, body, size).ok(), whole);

        // Items that are missing would be taken for deleted.
        if let Ok(cut) = split(
            encoding,
            &body[..body.len().saturating_sub(size)],
            usize::MAX,
        ) {
            assert_eq!(Some(cut), whole);
        }
    }

    // Printed anew, the document has no repeated or needlessly escaped key, just as the server's
    // has none.
    let Ok(mut list @ Value::Object(_)) = serde_json::from_slice(body) else {
        return;
    };
    list["metadata"] = serde_json::json!({"continue": "next"});
    let (items, meta) = split(Encoding::Json, list.to_string().as_bytes(), size)
        .expect("a well-formed list splits");
    let expected = list["items"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|item| item.to_string().into_bytes());
    assert_eq!(items, Vec::from_iter(expected));
    assert_eq!(meta.next, "next");
});
