//! Where the records are, in a file that is too large to be one.

use std::io;

use super::{Reading, Source, open_text};
use crate::decode::DecodeError;
use crate::infer::largest_container;
use crate::path::Path;

/// How much of the file's text is looked at.
const START_BYTES: usize = 1 << 20;

/// A likely value for [`Reading::records`], such as `$.users.*`, judged by the start of one large document.
pub fn locate_records(reading: &Reading, source: &(impl Source + ?Sized)) -> io::Result<Option<Path>> {
    let mut decoder = open_text(reading, source)?;
    let (mut start, mut block) = (Vec::new(), vec![0; 64 << 10]);
    while start.len() < START_BYTES {
        match decoder.read(&mut block) {
            Ok(0) | Err(DecodeError::File(..)) => break,
            Ok(length) => start.extend_from_slice(&block[..length]),
            Err(DecodeError::Source(error)) => return Err(error),
        }
    }
    Ok(largest_container(&start))
}
