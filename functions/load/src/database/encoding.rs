//! The forms in which rows travel to a server.

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Encoding {
    /// Tab-separated with backslash escapes, as both `COPY` and `LOAD DATA` read. Every backslash is doubled, so no
    /// value can look like null or like the end of the data.
    Tabs,
    /// `('a',NULL),('b','c')`, for a MySQL session that has backslash escapes on.
    Values,
    /// `["a",null],["b","c"]`: the inside of a JSON array.
    Json,
    /// Each cell's length in four bytes, and then its text. For a database in this process; [`cells`] reads it.
    Lengths,
}

const NULL_LENGTH: [u8; 4] = [0xFF; 4];

/// The cells of rows in [`Encoding::Lengths`].
pub fn cells(mut bytes: &[u8]) -> impl Iterator<Item = Option<&[u8]>> {
    std::iter::from_fn(move || {
        let (length, rest) = bytes.split_first_chunk()?;
        let length = (*length != NULL_LENGTH).then(|| u32::from_le_bytes(*length) as usize);
        let cell;
        (cell, bytes) = rest.split_at(length.unwrap_or(0));
        Some(length.map(|_| cell))
    })
}

impl Encoding {
    pub fn start_row(self, out: &mut Vec<u8>) {
        if matches!(self, Self::Values | Self::Json) {
            if !out.is_empty() {
                out.push(b',');
            }
            out.push(if self == Self::Values { b'(' } else { b'[' });
        }
    }

    /// Writes a cell and the separator after it.
    #[inline(always)]
    pub fn cell(self, cell: Option<&str>, out: &mut Vec<u8>) {
        match (self, cell) {
            (Self::Lengths, None) => return out.extend_from_slice(&NULL_LENGTH),
            (Self::Lengths, Some(text)) => {
                out.extend_from_slice(&(text.len() as u32).to_le_bytes());
                return out.extend_from_slice(text.as_bytes());
            }
            (Self::Tabs, None) => out.extend_from_slice(b"\\N"),
            (Self::Tabs, Some(text)) => escape(text, b'\\', out),
            (Self::Values, None) => out.extend_from_slice(b"NULL"),
            (Self::Values, Some(text)) => {
                out.push(b'\'');
                escape(text, b'\'', out);
                out.push(b'\'');
            }
            (Self::Json, cell) => serde_json::to_writer(&mut *out, &cell).expect("a Vec takes any bytes"),
        }
        out.push(if self == Self::Tabs { b'\t' } else { b',' });
    }

    /// Ends a row of at least one cell.
    pub fn end_row(self, out: &mut Vec<u8>) {
        let end = match self {
            Self::Tabs => b'\n',
            Self::Values => b')',
            Self::Json => b']',
            Self::Lengths => return,
        };
        out.pop();
        out.push(end);
    }
}

fn escape(text: &str, quote: u8, out: &mut Vec<u8>) {
    // With no early exit, the compiler checks many bytes at a time.
    if !text.bytes().fold(false, |found, byte| found | (byte <= b'\r') | (byte == b'\\') | (byte == quote)) {
        return out.extend_from_slice(text.as_bytes());
    }
    for byte in text.bytes() {
        match byte {
            b'\t' => out.extend_from_slice(b"\\t"),
            b'\n' => out.extend_from_slice(b"\\n"),
            b'\r' => out.extend_from_slice(b"\\r"),
            0 => out.extend_from_slice(b"\\0"),
            _ if byte == b'\\' || byte == quote => out.extend_from_slice(&[byte, byte]),
            _ => out.push(byte),
        }
    }
}
