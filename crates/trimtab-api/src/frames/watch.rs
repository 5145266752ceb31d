use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    Encoding, Raw,
    buffer::{Buffer, JsonScanner, check_size},
};
use crate::{DecodeError, string_enum, wire};

string_enum! {
    /// The type of a watch event.
    pub enum EventType {
        /// An object appeared.
        Added = "ADDED",
        /// An object changed.
        Modified = "MODIFIED",
        /// An object went.
        Deleted = "DELETED",
        /// Nothing happened up to the object's resource version.
        Bookmark = "BOOKMARK",
        /// The object is a `Status`, and the watch ends.
        Error = "ERROR",
    }
}

/// Splits the body of a watch into events.
#[derive(Debug)]
pub struct WatchSplitter {
    encoding: Encoding,
    buffer: Buffer,
    scanner: JsonScanner,
}

impl WatchSplitter {
    /// A splitter at the start of a body.
    pub fn new(encoding: Encoding) -> Self {
        Self {
            encoding,
            buffer: Buffer::default(),
            scanner: JsonScanner::default(),
        }
    }

    /// Takes the next chunk, and calls `event` for each event that it completes.
    pub fn feed(
        &mut self,
        chunk: &[u8],
        event: &mut dyn FnMut(EventType, Raw<'_>),
    ) -> Result<(), DecodeError> {
        self.buffer.feed(chunk, |input| match self.encoding {
            Encoding::Protobuf => {
                let Some((length, rest)) = input.split_first_chunk() else {
                    return Ok(0);
                };
                let Some(frame) = rest.get(..check_size(u32::from_be_bytes(*length).into())?)
                else {
                    return Ok(0);
                };
                let object = Encoding::Protobuf.open(wire::find(frame, &[2, 1])?)?;
                event(EventType::parse(wire::find(frame, &[1])?), object);
                Ok(length.len() + frame.len())
            }
            Encoding::Json if input[0].is_ascii_whitespace() => Ok(1),
            Encoding::Json => {
                let Some(length) = self.scanner.value_length(input)? else {
                    return Ok(0);
                };
                let frame: JsonEvent = serde_json::from_slice(&input[..length])?;
                event(
                    EventType::parse(frame.r#type),
                    Raw::Json(frame.object.get().as_bytes()),
                );
                Ok(length)
            }
        })
    }
}

#[derive(Deserialize)]
struct JsonEvent<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}
