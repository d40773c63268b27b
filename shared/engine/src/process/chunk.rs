//! Decoded text, cut into chunks.

use super::boundary::{Boundary, character_boundary};
use crate::decode::{DecodeError, Decoder};
use crate::parse::scan::PADDING;

/// Most files are small, and should not pay for clearing a whole chunk's memory.
const FIRST_ROOM: usize = 2048;

/// Bytes with room after them, for reading into and for the parser's padding.
#[derive(Default)]
pub struct Text {
    buffer: Vec<u8>,
    len: usize,
}

impl Text {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.buffer[..self.len]
    }

    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    fn room(&mut self, size: usize) -> &mut [u8] {
        if self.buffer.len() < self.len + size {
            self.buffer.resize(self.len + size, 0);
        }
        &mut self.buffer[self.len..self.len + size]
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.room(bytes.len()).copy_from_slice(bytes);
        self.len += bytes.len();
    }

    pub fn drop_front(&mut self, length: usize) {
        self.buffer.copy_within(length..self.len, 0);
        self.len -= length;
    }

    pub fn padded(&mut self) -> &[u8] {
        self.room(PADDING).fill(0);
        &self.buffer[..self.len + PADDING]
    }
}

/// What follows a chunk's text.
#[derive(Debug, Default)]
pub enum Ending {
    #[default]
    More,
    End,
    Broken(DecodeError),
}

#[derive(Default)]
pub struct Chunk {
    pub text: Text,
    pub ending: Ending,
    /// Whether the file's text, up to this chunk's end, differs from its bytes.
    pub is_transcoded: bool,
    /// How much of the stored file has been read.
    pub stored_bytes: u64,
}

impl Chunk {
    pub fn is_last(&self) -> bool {
        !matches!(self.ending, Ending::More)
    }
}

pub struct Chunker<'s> {
    decoder: Decoder<'s>,
    /// What lay after the last cut.
    carried: Vec<u8>,
    chunk_bytes: usize,
    longest_line: usize,
}

impl<'s> Chunker<'s> {
    pub fn new(decoder: Decoder<'s>, chunk_bytes: usize, longest_line: usize) -> Self {
        Self { decoder, carried: Vec::new(), chunk_bytes, longest_line }
    }

    pub fn next(&mut self, chunk: &mut Chunk, boundary: Boundary) {
        chunk.text.truncate(0);
        self.extend(chunk, boundary);
    }

    /// Adds a chunk's worth of text, or as much again as `chunk` has if that is more.
    pub fn extend(&mut self, chunk: &mut Chunk, boundary: Boundary) {
        let more = self.chunk_bytes.max(chunk.text.len());
        chunk.text.push(&self.carried);
        self.carried.clear();
        self.read(chunk, more);
        while !chunk.is_last() {
            let text = chunk.text.as_bytes();
            let cut = match (boundary.find(text), boundary) {
                (Some(cut), _) => cut,
                (None, Boundary::LineBreak) if text.len() <= self.longest_line => {
                    self.read(chunk, self.chunk_bytes.max(text.len() / 4));
                    continue;
                }
                (None, _) => character_boundary(text),
            };
            self.carried.extend_from_slice(&text[cut..]);
            return chunk.text.truncate(cut);
        }
    }

    fn read(&mut self, chunk: &mut Chunk, length: usize) {
        let text = &mut chunk.text;
        let goal = text.len + length;
        chunk.ending = loop {
            if text.len >= goal {
                break Ending::More;
            }
            let affordable = match text.buffer.len() - text.len {
                spare if spare >= FIRST_ROOM / 2 => spare,
                _ => FIRST_ROOM.max(3 * text.len),
            };
            let room = (goal - text.len).min(affordable).max(Decoder::LEAST_ROOM);
            match self.decoder.read(text.room(room)) {
                Ok(0) => break Ending::End,
                Ok(length) => text.len += length,
                Err(broken) => break Ending::Broken(broken),
            }
        };
        chunk.is_transcoded = !self.decoder.is_verbatim();
        chunk.stored_bytes = self.decoder.stored_bytes();
    }
}
