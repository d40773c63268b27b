//! Reads gzip streams that were joined end to end, and the padding that may follow a compressed tar.

use std::io::{self, BufRead, Read};

use flate2::bufread::GzDecoder;

/// A tar ends with at least so many zeros.
const TAR_END_BYTES: usize = 1024;

/// Writing to a pipe, the tar of macOS and BSD fills its last block with zeros after the gzip data. They are passed
/// over only after the end of a tar: after anything else, they may stand where a crash lost a further stream.
pub struct GzipStreams<R> {
    /// It is `None` only while one stream makes way for the next.
    stream: Option<GzDecoder<R>>,
    /// How many zeros the unpacked bytes so far end with.
    final_zeros: usize,
}

impl<R: BufRead> GzipStreams<R> {
    pub fn new(packed: R) -> Self {
        Self { stream: Some(GzDecoder::new(packed)), final_zeros: 0 }
    }
}

impl<R: BufRead> Read for GzipStreams<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(stream) = &mut self.stream {
            let length = stream.read(buffer)?;
            if length > 0 || buffer.is_empty() {
                let zeros = buffer[..length].iter().rev().take_while(|&&byte| byte == 0).count();
                self.final_zeros = if zeros == length { self.final_zeros.saturating_add(zeros) } else { zeros };
                return Ok(length);
            }
            let rest = stream.get_mut();
            if self.final_zeros >= TAR_END_BYTES {
                skip_zeros(rest)?;
            }
            if rest.fill_buf()?.is_empty() {
                break;
            }
            self.stream = self.stream.take().map(|ended| GzDecoder::new(ended.into_inner()));
        }
        Ok(0)
    }
}

fn skip_zeros<R: BufRead>(reader: &mut R) -> io::Result<()> {
    loop {
        let zeros = reader.fill_buf()?.iter().take_while(|&&byte| byte == 0).count();
        if zeros == 0 {
            return Ok(());
        }
        reader.consume(zeros);
    }
}
