use crate::DecodeError;

/// The most bytes that one object of a list or watch may have. etcd's default limit is 1.5 MiB.
pub const MAX_FRAME: usize = 32 << 20;

/// How deeply the JSON of a list or watch may nest. The API server accepts 10,000 levels. Protobuf
/// needs no limit: it is read only as deep as a view names fields.
pub(super) const MAX_DEPTH: usize = 1 << 14;

pub(super) fn check_size(length: u64) -> Result<usize, DecodeError> {
    match usize::try_from(length) {
        Ok(length) if length <= MAX_FRAME => Ok(length),
        _ => Err(DecodeError::new(format!(
            "an object exceeds the limit of {} MiB",
            MAX_FRAME >> 20
        ))),
    }
}

/// Holds the incomplete frame between two chunks, and no memory when there is none.
#[derive(Debug, Default)]
pub(super) struct Buffer(Vec<u8>);

impl Buffer {
    /// Calls `step` on the unread bytes until it takes none of them.
    pub(super) fn feed(
        &mut self,
        chunk: &[u8],
        mut step: impl FnMut(&[u8]) -> Result<usize, DecodeError>,
    ) -> Result<(), DecodeError> {
        let buffered = !self.0.is_empty();
        if buffered {
            self.0.extend_from_slice(chunk);
        }
        let input = if buffered { &self.0 } else { chunk };
        let mut unread = input;
        while !unread.is_empty() {
            match step(unread)? {
                0 => break,
                taken => unread = &unread[taken..],
            }
        }
        check_size(unread.len().saturating_sub(16) as u64)?;
        if !buffered || unread.len() < input.len() {
            self.0 = unread.to_vec();
        }
        Ok(())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// Finds the end of a JSON value that arrives in pieces, looking at each byte once.
#[derive(Debug, Default)]
pub(super) struct JsonScanner {
    scanned: usize,
    depth: usize,
    in_string: bool,
    escaped: bool,
}

impl JsonScanner {
    /// The length of the value at the start of `input`, once it is complete.
    pub(super) fn value_length(&mut self, input: &[u8]) -> Result<Option<usize>, DecodeError> {
        for (index, byte) in input.iter().enumerate().skip(self.scanned) {
            let mut end = None;
            match (self.in_string, byte) {
                (true, _) if self.escaped => self.escaped = false,
                (true, b'\\') => self.escaped = true,
                (_, b'"') => {
                    end = (self.in_string && self.depth == 0).then_some(index + 1);
                    self.in_string = !self.in_string;
                }
                (false, b'{' | b'[') if self.depth == MAX_DEPTH => {
                    return Err(DecodeError::new(format!(
                        "an object nests deeper than the limit of {MAX_DEPTH} levels"
                    )));
                }
                (false, b'{' | b'[') => self.depth += 1,
                (false, b',' | b'}' | b']') if self.depth == 0 => end = Some(index.max(1)),
                (false, b'}' | b']') => {
                    self.depth -= 1;
                    end = (self.depth == 0).then_some(index + 1);
                }
                _ => {}
            }
            if end.is_some() {
                *self = Self::default();
                return Ok(end);
            }
        }
        self.scanned = input.len();
        Ok(None)
    }
}
