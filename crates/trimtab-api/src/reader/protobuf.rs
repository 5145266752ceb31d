//! Opens a protobuf message as the JSON object that kube-apiserver would make of it.

use std::borrow::Cow;

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::{SignedDuration, civil};

use super::node::{Content, Member, Parts};
use crate::{
    DecodeError,
    schema::{Count, Field, Message, Shape},
    wire::{self, Fields},
};

type Result<T> = std::result::Result<T, DecodeError>;

/// Adds the members of a message: those with one of the `wanted` keys, or else all.
pub(super) fn open<'a>(
    message: &'static Message,
    parts: &Parts<'a>,
    wanted: Option<&[&str]>,
    members: &mut Vec<Member<'a>>,
) -> Result<()> {
    let mut sent = Vec::with_capacity(message.fields().len());
    for part in [parts.first].iter().chain(&parts.others) {
        for field in Fields::new(part) {
            sent.push(field?);
        }
    }
    for field in message.fields() {
        let occurrences = sent.iter().filter(|it| it.number() == field.number);
        let occurrences = occurrences.copied();
        match (field.key, field.message()) {
            (Some(key), _) if wanted.is_none_or(|wanted| wanted.contains(&key)) => {
                let value = read_field(field, occurrences).map_err(|error| error.within(key))?;
                members.extend(value.map(|value| (key.into(), value)));
            }
            (None, Some(inline)) => {
                if let Some(parts) = parts_of(occurrences)? {
                    open(inline, &parts, wanted, members)?;
                }
            }
            _ => {}
        }
    }
    Ok(())
}

/// `None` if JSON leaves the field out. A second occurrence extends a list, a map or a message, and
/// replaces a scalar.
fn read_field<'a>(
    field: &Field,
    occurrences: impl Iterator<Item = wire::Field<'a>>,
) -> Result<Option<Content<'a>>> {
    let value = match (field.count, field.message()) {
        (Count::List, _) => {
            let items = occurrences.map(|item| read_value(field, item));
            let items: Vec<_> = items.collect::<Result<_>>()?;
            (!items.is_empty()).then_some(Content::List(items))
        }
        (Count::Map, _) => {
            let entries = occurrences.map(|entry| read_entry(field, entry.bytes()?));
            let entries: Vec<_> = entries.collect::<Result<_>>()?;
            (!entries.is_empty()).then_some(Content::Object(entries))
        }
        (_, Some(message)) => parts_of(occurrences)?.map(|parts| Content::Message(message, parts)),
        (_, None) => {
            let last = occurrences.last();
            last.map(|last| read_value(field, last)).transpose()?
        }
    };
    Ok(match (field.count, value) {
        // A server sends such a field even if it is zero, unless its release lacks the field.
        (Count::One, value) => value.filter(|value| !(field.omits_zero() && is_zero(value))),
        (_, None) => (!field.omits_zero()).then_some(Content::Null),
        (_, value) => value,
    })
}

fn is_zero(value: &Content<'_>) -> bool {
    match value {
        Content::Null | Content::Bool(false) => true,
        Content::Number(number) => number.as_i64() == Some(0),
        Content::Text(text) => text.is_empty(),
        _ => false,
    }
}

fn parts_of<'a>(
    mut occurrences: impl Iterator<Item = wire::Field<'a>>,
) -> Result<Option<Parts<'a>>> {
    let Some(first) = occurrences.next() else {
        return Ok(None);
    };
    Ok(Some(Parts {
        first: first.bytes()?,
        others: occurrences.map(|it| it.bytes()).collect::<Result<_>>()?,
    }))
}

fn read_entry<'a>(field: &Field, entry: &'a [u8]) -> Result<Member<'a>> {
    let key = text(wire::find(entry, &[1])?);
    let value = match field.shape {
        Shape::Bool => Content::Bool(integer(entry, 2)? != 0),
        Shape::Int => Content::Number(integer(entry, 2)?.into()),
        _ => read_content(field, wire::find(entry, &[2])?)?,
    };
    Ok((key, value))
}

fn read_value<'a>(field: &Field, sent: wire::Field<'a>) -> Result<Content<'a>> {
    match field.shape {
        Shape::Bool => Ok(Content::Bool(sent.varint()? != 0)),
        Shape::Int => Ok(Content::Number(sent.varint()?.cast_signed().into())),
        _ => read_content(field, sent.bytes()?),
    }
}

/// A value that is no boolean or integer.
fn read_content<'a>(field: &Field, content: &'a [u8]) -> Result<Content<'a>> {
    if let Some(message) = field.message() {
        return Ok(Content::Message(message, Parts::one(content)));
    }
    let inner = |number| wire::find(content, &[number]);
    Ok(match field.shape {
        Shape::Bytes => Content::Text(BASE64_STANDARD.encode(content).into()),
        Shape::Time | Shape::MicroTime if content.is_empty() => Content::Null,
        Shape::Time => Content::Text(format!("{:.0}Z", time(content)?).into()),
        Shape::MicroTime => Content::Text(format!("{:.6}Z", time(content)?).into()),
        Shape::Quantity if content.is_empty() => Content::Text("0".into()),
        Shape::Quantity => Content::Text(text(inner(1)?)),
        Shape::IntOrString if integer(content, 1)? == 0 => {
            Content::Number(integer(content, 2)?.into())
        }
        Shape::IntOrString => Content::Text(text(inner(3)?)),
        Shape::Json if inner(1)?.is_empty() => Content::Null,
        Shape::Json => Content::json_document(inner(1)?)?,
        Shape::Strings => {
            let items = Fields::new(content).map(|item| Ok(Content::Text(text(item?.bytes()?))));
            Content::List(items.collect::<Result<_>>()?)
        }
        _ => Content::Text(text(content)),
    })
}

/// A civil time in UTC, since a `Timestamp` lacks the last day of the year 9999.
fn time(content: &[u8]) -> Result<civil::DateTime> {
    const EPOCH: civil::DateTime = civil::datetime(1970, 1, 1, 0, 0, 0, 0);
    let seconds = SignedDuration::from_secs(integer(content, 1)?);
    let nanoseconds = SignedDuration::from_nanos(integer(content, 2)?);
    let time = EPOCH.checked_add(seconds.saturating_add(nanoseconds));
    time.map_err(|_| DecodeError::new("the time is out of range"))
}

fn integer(message: &[u8], number: u32) -> Result<i64> {
    for field in Fields::new(message) {
        let field = field?;
        if field.number() == number {
            return field.varint().map(u64::cast_signed);
        }
    }
    Ok(0)
}

/// Go's strings are any bytes. Its JSON has a replacement character for each byte that is not
/// UTF-8, where `from_utf8_lossy` has one for each run.
fn text(bytes: &[u8]) -> Cow<'_, str> {
    if let Ok(text) = str::from_utf8(bytes) {
        return text.into();
    }
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|_| char::REPLACEMENT_CHARACTER));
    }
    text.into()
}
