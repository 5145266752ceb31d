use crate::DecodeError;

const VARINT: u64 = 0;
const FIXED64: u64 = 1;
pub(crate) const DELIMITED: u64 = 2;
const FIXED32: u64 = 5;

/// One field of a protobuf message.
#[derive(Debug, Clone, Copy)]
pub struct Field<'a> {
    number: u32,
    value: Value<'a>,
    encoded: &'a [u8],
}

#[derive(Debug, Clone, Copy)]
enum Value<'a> {
    Varint(u64),
    Delimited(&'a [u8]),
    Fixed(&'a [u8]),
}

impl<'a> Field<'a> {
    /// The field's number in its message.
    pub fn number(&self) -> u32 {
        self.number
    }

    /// The field as it stands in the message, key included.
    pub fn encoded(&self) -> &'a [u8] {
        self.encoded
    }

    /// The value of an integer or boolean field.
    pub fn varint(&self) -> Result<u64, DecodeError> {
        match self.value {
            Value::Varint(value) => Ok(value),
            _ => Err(DecodeError::new("expected an integer")),
        }
    }

    /// The content of a string, bytes or message field.
    pub fn bytes(&self) -> Result<&'a [u8], DecodeError> {
        match self.value {
            Value::Delimited(bytes) => Ok(bytes),
            _ => Err(DecodeError::new("expected a string or a message")),
        }
    }

    fn is_zero(&self) -> bool {
        match self.value {
            Value::Varint(value) => value == 0,
            Value::Delimited(bytes) => bytes.is_empty(),
            Value::Fixed(bytes) => bytes.iter().all(|byte| *byte == 0),
        }
    }
}

/// The fields of a message, in order. Iteration ends after the first error.
#[derive(Debug, Clone)]
pub struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    /// Walks over `message`.
    pub fn new(message: &'a [u8]) -> Self {
        Self(message)
    }

    /// Takes the next field if it has this number, as the entries of a list or a map do.
    pub fn next_numbered(&mut self, number: u32) -> Option<Field<'a>> {
        let (field, rest) = split_field(self.0).filter(|(field, _)| field.number == number)?;
        self.0 = rest;
        Some(field)
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = Result<Field<'a>, DecodeError>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.0.is_empty() {
            return None;
        }
        let Some((field, rest)) = split_field(std::mem::take(&mut self.0)) else {
            return Some(Err(DecodeError::new("truncated or malformed protobuf")));
        };
        self.0 = rest;
        Some(Ok(field))
    }
}

#[inline(always)]
fn split_field(input: &[u8]) -> Option<(Field<'_>, &[u8])> {
    let (key, rest) = split_varint(input)?;
    let number = u32::try_from(key >> 3).ok().filter(|number| *number != 0)?;
    let (value, rest) = match key & 7 {
        VARINT => split_varint(rest).map(|(value, rest)| (Value::Varint(value), rest))?,
        DELIMITED => {
            let (length, rest) = split_varint(rest)?;
            let (bytes, rest) = rest.split_at_checked(usize::try_from(length).ok()?)?;
            (Value::Delimited(bytes), rest)
        }
        FIXED64 => rest
            .split_at_checked(8)
            .map(|(bytes, rest)| (Value::Fixed(bytes), rest))?,
        FIXED32 => rest
            .split_at_checked(4)
            .map(|(bytes, rest)| (Value::Fixed(bytes), rest))?,
        _ => return None,
    };
    Some((
        Field {
            number,
            value,
            encoded: &input[..input.len() - rest.len()],
        },
        rest,
    ))
}

#[inline]
pub(crate) fn split_varint(input: &[u8]) -> Option<(u64, &[u8])> {
    if let [byte @ 0..0x80, rest @ ..] = input {
        return Some((u64::from(*byte), rest));
    }
    let mut value = 0;
    for (index, byte) in input.iter().take(10).enumerate() {
        value |= u64::from(byte & 0x7f) << (7 * index);
        if byte & 0x80 == 0 {
            return Some((value, &input[index + 1..]));
        }
    }
    None
}

fn push_varint(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// Appends an integer or boolean field.
pub fn put_varint(number: u32, value: u64, out: &mut Vec<u8>) {
    push_varint(u64::from(number) << 3 | VARINT, out);
    push_varint(value, out);
}

/// Appends a string, bytes or message field.
pub fn put_bytes(number: u32, bytes: &[u8], out: &mut Vec<u8>) {
    out.reserve(bytes.len() + 8);
    push_varint(u64::from(number) << 3 | DELIMITED, out);
    push_varint(bytes.len() as u64, out);
    out.extend_from_slice(bytes);
}

/// Makes a message field of what `out` holds from `start` on, without a second buffer.
pub(super) fn enclose(number: u32, start: usize, out: &mut Vec<u8>) {
    let length = out.len() - start;
    push_varint(u64::from(number) << 3 | DELIMITED, out);
    push_varint(length as u64, out);
    out[start..].rotate_left(length);
}

/// The content of the nested message that these field numbers lead to; empty if it is absent.
pub fn find<'a>(mut message: &'a [u8], path: &[u32]) -> Result<&'a [u8], DecodeError> {
    for number in path {
        match Fields::new(message)
            .find(|field| field.as_ref().map_or(true, |field| field.number == *number))
        {
            Some(field) => message = field?.bytes()?,
            None => return Ok(&[]),
        }
    }
    Ok(message)
}

/// The number of a field above `highest_known` that is set to something other than its zero value.
pub fn unknown_field(message: &[u8], highest_known: u32) -> Option<u32> {
    Fields::new(message)
        .flatten()
        .find(|field| field.number > highest_known && !field.is_zero())
        .map(|f| f.number)
}
