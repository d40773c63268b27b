//! Guesses where a record starts, near the end of a block of text. A wrong guess costs time and nothing else.

/// What the chunks so far suggest.
#[derive(Clone, Copy, Debug, Default)]
pub enum Boundary {
    #[default]
    Unknown,
    /// Each line is a document.
    LineBreak,
    /// Records are the outermost values in the last so many bytes.
    Outermost(usize),
}

impl Boundary {
    pub fn among_records(largest_record: usize) -> Self {
        Self::Outermost((2 * largest_record).max(1024))
    }

    pub fn find(self, text: &[u8]) -> Option<usize> {
        match self {
            Self::Unknown => None,
            Self::LineBreak => memchr::memrchr(b'\n', text).map(|at| at + 1),
            Self::Outermost(window) => {
                last_outermost_item(text, outside_string(text, text.len().saturating_sub(window)))
            }
        }
    }
}

/// A position at or before `from` that is probably in no string.
fn outside_string(text: &[u8], from: usize) -> usize {
    // Inside a string, a line break or a quote would be escaped.
    let is_outside =
        |at: &usize| matches!(text[*at..], [b'\n', ..] | [b'{' | b'[' | b',', b'"' | b'\'', b'0'..=255, ..]);
    (0..from).rev().take(4096).find(is_outside).unwrap_or(from)
}

/// The start of the last item at the lowest depth that the text reaches from `pos` on.
fn last_outermost_item(text: &[u8], mut pos: usize) -> Option<usize> {
    let (mut depth, mut best, mut previous) = (0_usize, None, 0);
    while let Some(&byte) = text.get(pos) {
        match byte {
            b'"' | b'\'' => pos = end_of_string(text, pos),
            b'{' | b'[' | b'(' => {
                if depth == 0 && matches!(previous, b',' | b'}' | b']' | b')') {
                    best = Some(pos);
                }
                depth += 1;
            }
            b'}' | b']' | b')' if depth == 0 => best = None,
            b'}' | b']' | b')' => depth -= 1,
            b',' if depth == 0 => best = Some(pos + 1),
            _ => {}
        }
        if byte > b' ' {
            previous = byte;
        }
        pos += 1;
    }
    best
}

fn end_of_string(text: &[u8], open: usize) -> usize {
    let mut pos = open + 1;
    while let Some(length) = text.get(pos..).and_then(|rest| memchr::memchr3(text[open], b'\\', b'\n', rest)) {
        pos += length;
        if text[pos] != b'\\' {
            return pos;
        }
        pos += 2;
    }
    text.len()
}

/// The end of `text`, short of a last character that may be incomplete.
pub fn character_boundary(text: &[u8]) -> usize {
    let lead = text.iter().rev().take(3).take_while(|byte| !byte.is_ascii()).position(|&byte| byte >= 0xc0);
    text.len() - lead.map_or(0, |back| back + 1)
}
