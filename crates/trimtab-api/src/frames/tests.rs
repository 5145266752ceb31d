use proptest::prelude::*;

use super::*;
use crate::{
    DecodeError, Kind,
    wire::{Wire, put_bytes},
};

const LIST: Kind = Kind::namespaced("v1", "PodList", "pods");

fn bytes(raw: Raw<'_>) -> Vec<u8> {
    let (Raw::Protobuf(bytes) | Raw::Json(bytes)) = raw;
    bytes.to_vec()
}

fn split_list(
    encoding: Encoding,
    body: &[u8],
    chunk: usize,
) -> Result<(Vec<Vec<u8>>, ListMeta), DecodeError> {
    let mut splitter = ListSplitter::new(encoding);
    let mut items = Vec::new();
    body.chunks(chunk)
        .try_for_each(|chunk| splitter.feed(chunk, &mut |item| items.push(bytes(item))))?;
    Ok((items, splitter.finish()?))
}

fn split_watch(
    encoding: Encoding,
    body: &[u8],
    chunk: usize,
) -> Result<Vec<(EventType, Vec<u8>)>, DecodeError> {
    let mut splitter = WatchSplitter::new(encoding);
    let mut events = Vec::new();
    body.chunks(chunk).try_for_each(|chunk| {
        splitter.feed(chunk, &mut |kind, raw| events.push((kind, bytes(raw))))
    })?;
    Ok(events)
}

fn list_meta() -> ListMeta {
    ListMeta {
        resource_version: "7".into(),
        next: "token".into(),
    }
}

fn json_items(texts: &[String]) -> Vec<String> {
    texts
        .iter()
        .map(|text| serde_json::json!({"items": [text, {"a": 1}], "text": text}).to_string())
        .collect()
}

proptest! {
    #[test]
    fn a_protobuf_list_splits_alike_in_any_chunks_and_never_when_cut(
        items: Vec<Vec<u8>>,
        chunk in 1..300_usize,
        cut: usize,
    ) {
        let mut list = Vec::new();
        list_meta().put(1, &mut list);
        for item in items.iter() { put_bytes(2, item, &mut list); }
        let body = seal(&LIST, &list);
        prop_assert_eq!(split_list(Encoding::Protobuf, &body, chunk), Ok((items, list_meta())));
        prop_assert!(split_list(Encoding::Protobuf, &body[..cut % body.len()], chunk).is_err());
    }

    #[test]
    fn a_json_list_splits_alike_in_any_chunks_and_never_when_cut(
        texts in prop::collection::vec(r#"[\\"{}\[\],:a ]*"#, 0..5), chunk in 1..50_usize, cut: usize,
    ) {
        let items = json_items(&texts);
        let body = format!(
            r#"{{"n": 1, "items": [{}], "kind":"items", "metadata":{{"continue":"token","resourceVersion":"7"}}}}"#,
            items.join(" ,\n"),
        );
        let expected = items.into_iter().map(String::into_bytes).collect();
        prop_assert_eq!(split_list(Encoding::Json, body.as_bytes(), chunk), Ok((expected, list_meta())));
        prop_assert!(split_list(Encoding::Json, &body.as_bytes()[..cut % body.len()], chunk).is_err());
    }

    #[test]
    fn a_watch_splits_alike_in_any_chunks(
        texts in prop::collection::vec(".*", 0..5),
        chunk in 1..50_usize,
    ) {
        let items = json_items(&texts);
let mut json = String::new();
let mut protobuf = Vec::new();
        for item in &items {
            json += &format!("{{\"type\":\"DELETED\",\"object\":{item}}}\n");
            let mut frame = Vec::new();
let mut object = Vec::new();
            put_bytes(1, &seal(&LIST, item.as_bytes()), &mut object);
            put_bytes(1, b"DELETED", &mut frame);
            put_bytes(2, &object, &mut frame);
            protobuf.extend((frame.len() as u32).to_be_bytes().into_iter().chain(frame));
        }
        let expected = Ok(items.into_iter().map(|item| (EventType::Deleted, item.into_bytes())).collect());
        prop_assert_eq!(&split_watch(Encoding::Json, json.as_bytes(), chunk), &expected);
        prop_assert_eq!(&split_watch(Encoding::Protobuf, &protobuf, chunk), &expected);
    }

    #[test]
    fn garbage_gives_the_same_verdict_in_any_chunks(noise: Vec<u8>, chunk in 1..50_usize) {
        for (encoding, prefix) in [(Encoding::Protobuf, &b"k8s\0"[..]), (Encoding::Json, br#"{"items":["#)] {
            let body = [prefix, &noise].concat();
            let in_chunks = split_list(encoding, &body, chunk).ok();
            prop_assert_eq!(in_chunks, split_list(encoding, &body, 999).ok());
            let in_chunks = split_watch(encoding, &noise, chunk).ok();
            prop_assert_eq!(in_chunks, split_watch(encoding, &noise, 999).ok());
        }
    }
}

#[test]
fn a_list_without_items_may_say_null() {
    let (items, _) = split_list(Encoding::Json, br#"{"items":null,"metadata":{}}"#, 3).unwrap();
    assert!(items.is_empty());
}

#[test]
fn an_oversized_frame_is_refused_on_its_header() {
    let error =
        split_watch(Encoding::Protobuf, &(MAX_FRAME as u32 + 1).to_be_bytes(), 4).unwrap_err();
    assert_eq!(error.to_string(), "an object exceeds the limit of 32 MiB");
}

#[test]
fn an_oversized_item_of_a_list_is_refused_on_its_header() {
    let mut list = Vec::new();
    put_bytes(2, &vec![0; MAX_FRAME + 1], &mut list);
    let start = &seal(&LIST, &list)[..64];
    assert!(
        split_list(Encoding::Protobuf, start, 7)
            .unwrap_err()
            .to_string()
            .contains("32 MiB")
    );
}

#[test]
fn json_without_an_end_is_refused_once_it_fills_a_frame() {
    let mut splitter = WatchSplitter::new(Encoding::Json);
    let chunk = vec![b'a'; 1 << 20];
    splitter
        .feed(br#"{"type":"ADDED","object":""#, &mut |_, _| {})
        .unwrap();
    let taken = (0..64)
        .take_while(|_| splitter.feed(&chunk, &mut |_, _| {}).is_ok())
        .count();
    assert_eq!(taken, 31);
}

#[test]
fn json_nests_as_deeply_as_a_server_allows_and_not_without_end() {
    let object = |depth| {
        format!(
            r#"{{"spec":{}{},"metadata":{{"name":"deep"}}}}"#,
            "[".repeat(depth),
            "]".repeat(depth)
        )
    };
    let watch = |depth| format!(r#"{{"type":"ADDED","object":{}}}"#, object(depth));
    let events = split_watch(Encoding::Json, watch(10_000).as_bytes(), 4096).unwrap();
    assert_eq!(
        crate::Meta::decode(Raw::Json(&events[0].1), |_| true)
            .unwrap()
            .name(),
        "deep"
    );

    let list = format!(r#"{{"items":[{}]}}"#, object(buffer::MAX_DEPTH));
    for error in [
        split_watch(Encoding::Json, watch(buffer::MAX_DEPTH).as_bytes(), 4096).unwrap_err(),
        split_list(Encoding::Json, list.as_bytes(), 4096).unwrap_err(),
    ] {
        assert_eq!(
            error.to_string(),
            "an object nests deeper than the limit of 16384 levels"
        );
    }
}
