//! One file inside an archive: where its bytes are, and how to unpack them.

use std::io::{self, BufRead, Read, Seek, SeekFrom};
use std::sync::Arc;

use bytes::Bytes;
use engine::{Compression, Problem, Reason, Report};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use super::name::is_archive_name;

/// How a member's own bytes are compressed. In a tar they never are.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Method {
    #[default]
    Stored,
    Deflate,
    Deflate64,
    Bzip2,
    Zstd,
    Xz,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Member {
    pub path: String,
    /// Where the member's data starts in the archive, after any compression of the whole is taken off.
    pub offset: u64,
    pub stored_size: u64,
    pub size: u64,
    pub method: Method,
    /// Of its content.
    pub digest: u128,
    /// A link, a device or a pipe. Its content is the text of the link.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_link: bool,
    /// A tar keeps that text in the header, where no offset leads to it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub link_text: Option<String>,
    /// Kept from the scan, as far as memory allows.
    #[serde(skip)]
    pub content: Option<Bytes>,
}

impl Member {
    pub fn link(path: String, offset: u64, text: String) -> Self {
        let (size, digest) = (text.len() as u64, xxh3_128(text.as_bytes()));
        Self { path, offset, size, digest, is_link: true, link_text: Some(text), ..Self::default() }
    }

    /// The content, if the archive need not be read for it.
    pub fn content_at_hand(&self) -> Option<Bytes> {
        self.content.clone().or_else(|| self.link_text.clone().map(Bytes::from))
    }

    /// Unpacks the member from the bytes of its archive.
    pub fn reader<'a>(&self, mut archive: impl BufRead + Seek + Send + 'a) -> io::Result<Box<dyn Read + Send + 'a>> {
        archive.seek(SeekFrom::Start(self.offset))?;
        let stored = archive.take(self.stored_size);
        match self.method {
            Method::Stored => Ok(Box::new(stored)),
            Method::Deflate => Ok(Box::new(flate2::bufread::DeflateDecoder::new(stored))),
            Method::Deflate64 => Ok(Box::new(deflate64::Deflate64Decoder::with_buffer(stored))),
            Method::Bzip2 => Compression::Bzip2.unpack(Box::new(stored)),
            Method::Zstd => Compression::Zstd.unpack(Box::new(stored)),
            Method::Xz => Compression::Xz.unpack(Box::new(stored)),
        }
    }

    /// Why the member is rejected unread.
    pub fn refusal(&self) -> Option<Arc<Report>> {
        let (reason, message) = if self.is_link {
            let message = "this member of an archive is a link or a special file, and those are not followed; the \
                           original holds the text of the link";
            (Reason::Unmatched, message)
        } else if is_archive_name(&self.path) {
            (Reason::Encoding, "this is an archive inside an archive, and is not unpacked; upload or run it by itself")
        } else {
            return None;
        };
        Some(Arc::new(Report::single(reason, Problem::new(message))))
    }
}
