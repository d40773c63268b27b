//! Ready-made places for a job's outputs.

use std::io;
use std::path::PathBuf;

use tempfile::NamedTempFile;

use super::{Output, Sinks};

/// Keeps each output in a `Vec<u8>`.
#[derive(Clone, Copy, Debug)]
pub struct InMemory;

impl Sinks for InMemory {
    type Writer = Vec<u8>;

    fn create(&self, _: Output) -> io::Result<Vec<u8>> {
        Ok(Vec::new())
    }
}

/// Throws every output away, for a job whose verdict or counts are all that matters.
#[derive(Clone, Copy, Debug)]
pub struct Discard;

impl Sinks for Discard {
    type Writer = io::Sink;

    fn create(&self, _: Output) -> io::Result<io::Sink> {
        Ok(io::sink())
    }
}

/// Writes each output to a temporary file in this folder, which only its owner can read. Keep it with
/// [`NamedTempFile::persist`]; a rejected input leaves no file behind.
#[derive(Clone, Debug)]
pub struct InFolder(pub PathBuf);

impl Sinks for InFolder {
    type Writer = NamedTempFile;

    fn create(&self, _: Output) -> io::Result<NamedTempFile> {
        NamedTempFile::new_in(&self.0)
    }
}
