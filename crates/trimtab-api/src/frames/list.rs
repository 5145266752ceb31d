use serde::Deserialize;

use super::{
    Encoding, Raw,
    buffer::{Buffer, JsonScanner, check_size},
};
use crate::{
    DecodeError, ResourceVersion,
    envelope::{MAGIC, strip_magic},
    message,
    wire::{DELIMITED, Message, split_varint},
};

message! {
    /// The metadata of one page of a list.
    #[derive(Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    #[non_exhaustive]
    pub struct ListMeta {
        /// The moment that the list shows.
        2 => pub resource_version: ResourceVersion,
        /// The token for the next page; empty on the last.
        #[serde(rename = "continue")]
        3 => pub next: String,
    }
}

impl ListMeta {
    /// Whether no page follows.
    pub fn is_last_page(&self) -> bool {
        self.next.is_empty()
    }
}

/// Splits the body of a list into its items, holding one at a time.
pub struct ListSplitter {
    buffer: Buffer,
    parser: Parser,
}

struct Parser {
    place: Place,
    scanner: JsonScanner,
    meta: ListMeta,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Magic,
    Envelope,
    List { remaining: u64 },
    Trailer,
    JsonStart,
    JsonKey,
    JsonMetadata,
    JsonOtherValue,
    JsonItemsStart,
    JsonItems,
}

impl ListSplitter {
    /// A splitter at the start of a body.
    pub fn new(encoding: Encoding) -> Self {
        let place = if encoding == Encoding::Protobuf {
            Place::Magic
        } else {
            Place::JsonStart
        };
        let parser = Parser {
            place,
            scanner: JsonScanner::default(),
            meta: ListMeta::default(),
        };
        Self {
            buffer: Buffer::default(),
            parser,
        }
    }

    /// Takes the next chunk, and calls `item` for each item that it completes.
    pub fn feed(&mut self, chunk: &[u8], item: &mut dyn FnMut(Raw<'_>)) -> Result<(), DecodeError> {
        self.buffer
            .feed(chunk, |input| self.parser.step(input, item))
    }

    /// The list's metadata. It is an error if the body was cut short, so that missing items never
    /// look deleted.
    pub fn finish(self) -> Result<ListMeta, DecodeError> {
        if self.parser.place == Place::Trailer && self.buffer.is_empty() {
            Ok(self.parser.meta)
        } else {
            Err(DecodeError::new("the list ends before its last item"))
        }
    }
}

impl Parser {
    fn step(&mut self, input: &[u8], item: &mut dyn FnMut(Raw<'_>)) -> Result<usize, DecodeError> {
        match self.place {
            Place::Trailer => Ok(input.len()),
            Place::Magic if input.len() < MAGIC.len() => Ok(0),
            Place::Magic => strip_magic(input).map(|_| self.enter(Place::Envelope, MAGIC.len())),
            Place::Envelope | Place::List { .. } => self.protobuf_field(input, item),
            _ if input[0].is_ascii_whitespace() || matches!(input[0], b',' | b':') => Ok(1),
            Place::JsonStart if input[0] == b'{' => Ok(self.enter(Place::JsonKey, 1)),
            Place::JsonStart => Err(DecodeError::new("the body is not a JSON list")),
            Place::JsonKey if input[0] == b'}' => Ok(self.enter(Place::Trailer, 1)),
            Place::JsonItemsStart if input[0] == b'[' => Ok(self.enter(Place::JsonItems, 1)),
            Place::JsonItems if input[0] == b']' => Ok(self.enter(Place::JsonKey, 1)),
            _ => self.json_value(input, item),
        }
    }

    fn enter(&mut self, place: Place, taken: usize) -> usize {
        self.place = if place == (Place::List { remaining: 0 }) {
            Place::Trailer
        } else {
            place
        };
        taken
    }

    fn protobuf_field(
        &mut self,
        input: &[u8],
        item: &mut dyn FnMut(Raw<'_>),
    ) -> Result<usize, DecodeError> {
        let malformed = || DecodeError::new("malformed protobuf list");
        let Some((key, (length, rest))) =
            split_varint(input).and_then(|(key, rest)| Some((key, split_varint(rest)?)))
        else {
            return if input.len() < 20 {
                Ok(0)
            } else {
                Err(malformed())
            };
        };
        let number = key >> 3;
        let header = input.len() - rest.len();
        if key & 7 != DELIMITED {
            return Err(malformed());
        }
        if self.place == Place::Envelope && number == 2 {
            return Ok(self.enter(Place::List { remaining: length }, header));
        }
        let Some(content) = rest.get(..check_size(length)?) else {
            return Ok(0);
        };
        let taken = header + content.len();
        let Place::List { remaining } = self.place else {
            return Ok(taken);
        };
        match number {
            1 => self.meta = ListMeta::decode(content)?,
            2 => item(Raw::Protobuf(content)),
            _ => {}
        }
        Ok(self.enter(
            Place::List {
                remaining: remaining.checked_sub(taken as u64).ok_or_else(malformed)?,
            },
            taken,
        ))
    }

    fn json_value(
        &mut self,
        input: &[u8],
        item: &mut dyn FnMut(Raw<'_>),
    ) -> Result<usize, DecodeError> {
        let Some(length) = self.scanner.value_length(input)? else {
            return Ok(0);
        };
        let next = match (self.place, &input[..length]) {
            (Place::JsonKey, b"\"items\"") => Place::JsonItemsStart,
            (Place::JsonKey, b"\"metadata\"") => Place::JsonMetadata,
            (Place::JsonKey, _) => Place::JsonOtherValue,
            (Place::JsonItems, value) => {
                item(Raw::Json(value));
                Place::JsonItems
            }
            (Place::JsonMetadata, value) => {
                self.meta = serde_json::from_slice(value)?;
                Place::JsonKey
            }
            _ => Place::JsonKey,
        };
        Ok(self.enter(next, length))
    }
}
