//! Opens JSON one level at a time, so that what nobody reads is skipped without allocation.

use std::{borrow::Cow, collections::BTreeMap};

use serde::Deserialize;
use serde_json::{from_str, value::RawValue};

use super::node::Content;
use crate::DecodeError;

/// A string that is borrowed unless it has escapes.
#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

pub(super) fn open(json: &str) -> Result<Content<'_>, DecodeError> {
    Ok(match json.as_bytes().first() {
        Some(b'{') => {
            let members: BTreeMap<Text<'_>, &RawValue> = from_str(json)?;
            let members = members.into_iter();
            let unopened = members.map(|(key, value)| (key.0, Content::json(value.get())));
            Content::Object(unopened.collect())
        }
        Some(b'[') => {
            let items: Vec<&RawValue> = from_str(json)?;
            let unopened = items.into_iter().map(|item| Content::json(item.get()));
            Content::List(unopened.collect())
        }
        Some(b'"') => Content::Text(from_str::<Text<'_>>(json)?.0),
        Some(b't' | b'f') => Content::Bool(from_str(json)?),
        _ => Content::Number(from_str(json)?),
    })
}
