//! Reads an archive from end to end, to list its members and to prove that all of them can be unpacked within the limits.

use std::collections::HashMap;
use std::io::{self, BufRead, Read, Seek, SeekFrom};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytes::Bytes;
use engine::{Compression, Damage, Limits, Problem, Reason, Report, lock};
use xxhash_rust::xxh3::xxh3_128;

use super::blocks::{BlockReader, Blocks};
use super::manifest::Contents;
use super::member::Member;
use super::{Archive, tar_members, zip_members};
use crate::blocking::CancelOnDrop;
use crate::error::{Error, Result};
use crate::names::REPEAT_MARK;
use crate::store::{MAX_KEY_BYTES, digest};

/// An archive of this size is usually scanned in about a millisecond.
pub const SMALL_BYTES: u64 = 32 << 10;
const LARGEST_RETAINED: u64 = 256 << 10;
const TAR_HEADER_BYTES: u64 = 512;

/// How many bytes of small members may stay in memory after their scan, which saves unpacking them twice.
#[derive(Clone)]
pub struct Retention(Arc<AtomicU64>);

impl Retention {
    /// For an archive that may be one of several in work.
    pub fn for_one_archive() -> Self {
        Self(Arc::new(AtomicU64::new(2 << 20)))
    }

    /// To be shared by all the archives of an input.
    pub fn for_an_input() -> Self {
        Self(Arc::new(AtomicU64::new(32 << 20)))
    }

    fn take(&self, size: u64) -> bool {
        let mut left = self.0.load(Relaxed);
        while size <= left.min(LARGEST_RETAINED) {
            match self.0.compare_exchange(left, left - size, Relaxed, Relaxed) {
                Ok(_) => return true,
                Err(now) => left = now,
            }
        }
        false
    }
}

pub struct Scan {
    stored: Arc<Blocks>,
    limits: Limits,
    prefix_bytes: usize,
    retention: Retention,
    deadline: Option<Instant>,
    cancelled: Arc<AtomicBool>,
    unpacked_bytes: AtomicU64,
    /// The first failure to read the archive's bytes. The zip and tar readers would blame the archive for an outage.
    read_error: Mutex<Option<io::Error>>,
}

pub fn damage(reason: Reason, message: impl Into<String>) -> io::Error {
    io::Error::other(Damage { reason, message: message.into() })
}

impl Scan {
    pub fn new(archive: &Archive, time: Option<Duration>, retention: &Retention) -> (Self, CancelOnDrop) {
        let cancel = CancelOnDrop::default();
        let scan = Self {
            stored: Arc::new(Blocks::new(&archive.store, &archive.object)),
            limits: archive.limits,
            prefix_bytes: archive.manifest.prefix.len(),
            retention: retention.clone(),
            deadline: time.map(|time| Instant::now() + time),
            cancelled: cancel.flag(),
            unpacked_bytes: AtomicU64::new(0),
            read_error: Mutex::default(),
        };
        (scan, cancel)
    }

    /// It blocks. An `Err` says nothing about the archive.
    pub fn contents(self) -> Result<Contents> {
        let scanned = self.read();
        let damage = match (lock(&self.read_error).take(), scanned) {
            (None, Ok(contents)) => return Ok(contents),
            (Some(error), _) => error.downcast::<Damage>()?,
            (None, Err(error)) => error.downcast().unwrap_or_else(|error| match error.kind() {
                io::ErrorKind::UnexpectedEof => {
                    Damage { reason: Reason::Truncated, message: "the archive ends early: it was cut off".into() }
                }
                _ => Damage { reason: Reason::Encoding, message: format!("the archive is damaged: {error}") },
            }),
        };
        Ok(Contents::Refused(Arc::new(Report::single(damage.reason, Problem::new(damage.message)))))
    }

    fn read(&self) -> io::Result<Contents> {
        let start_of = |blocks| {
            let mut start = Vec::new();
            self.reader(blocks).take(TAR_HEADER_BYTES).read_to_end(&mut start).map(|_| start)
        };
        let (mut blocks, mut start) = (Arc::clone(&self.stored), start_of(&self.stored)?);
        let is_compressed = Compression::of(&start).is_some();
        let unpacked = is_compressed.then(|| Arc::new(self.stored.unpacked(self.limits)));
        if let Some(unpacked) = &unpacked {
            self.stored.forget();
            (blocks, start) = (Arc::clone(unpacked), start_of(unpacked)?);
        }
        let mut members = if start.starts_with(b"PK") && !is_compressed {
            zip_members::read(self, &blocks)?
        } else if tar_members::is_header(&start) {
            tar_members::read(self, &blocks)?
        } else if start.contains(&0) {
            let message = "the file has an archive's name, but does not start like a zip or a tar: it is damaged";
            return Err(damage(Reason::Encoding, message));
        } else {
            return Ok(Contents::NoArchive);
        };
        if members.is_empty() {
            return Err(damage(Reason::Empty, "the archive holds no file"));
        }
        tell_repeats_apart(&mut members);
        Ok(Contents::Members { is_compressed, members: members.into() })
    }

    pub fn reader(&self, blocks: &Arc<Blocks>) -> WatchedReader<'_> {
        WatchedReader { scan: self, reader: BlockReader::new(blocks) }
    }

    /// Folders count too, since they take time to read.
    pub fn check_count(&self, entries: usize) -> io::Result<()> {
        match self.limits.archive_members {
            most if entries > most => {
                Err(damage(Reason::Limit, format!("the archive has more than {most} members (limits.archive_members)")))
            }
            _ => Ok(()),
        }
    }

    /// A member's path as it goes into its key.
    pub fn path(&self, name: &str) -> io::Result<String> {
        let path = name.trim_start_matches("./");
        if self.prefix_bytes + path.len() > MAX_KEY_BYTES {
            let start: String = path.chars().take(60).collect();
            let message = format!("the key of the member {start:?}… would be longer than {MAX_KEY_BYTES} bytes");
            return Err(damage(Reason::Limit, message));
        }
        Ok(path.to_owned())
    }

    /// Counts bytes that the archive unpacks to.
    pub fn expand_by(&self, bytes: u64) -> io::Result<()> {
        let ratio = self.limits.gzip_ratio;
        let most = Limits::FREE_EXPANSION.max(self.stored.stored_size().saturating_mul(ratio));
        if bytes > most || self.unpacked_bytes.fetch_add(bytes, Relaxed) + bytes > most {
            let message = format!("the archive expands more than {ratio} times (limits.gzip_ratio)");
            return Err(damage(Reason::Limit, message));
        }
        Ok(())
    }

    /// Reads a member's content to its end, and fails unless it has the stated size.
    pub fn read_through(&self, member: &mut Member, content: impl Read) -> io::Result<()> {
        let mut content = content.take(member.size + 1);
        if self.retention.take(member.size) {
            let mut bytes = Vec::with_capacity(member.size as usize);
            content.read_to_end(&mut bytes)?;
            member.digest = xxh3_128(&bytes);
            member.content = Some(Bytes::from(bytes));
        } else {
            member.digest = digest(&mut content)?;
        }
        match content.limit() {
            1 => Ok(()),
            0 => Err(io::Error::other("it is larger than it is said to be")),
            _ => Err(io::ErrorKind::UnexpectedEof.into()),
        }
    }

    /// Counts what a member that is a compressed file expands to. Otherwise each could use up the free expansion of a
    /// small file. Any damage in it is that member's own, and rejects it alone.
    pub fn count_inner_expansion(&self, member: &Member, blocks: &Arc<Blocks>) -> io::Result<()> {
        let content: Box<dyn Read + Send> = match &member.content {
            Some(content) => Box::new(&content[..]),
            None => member.reader(self.reader(blocks))?,
        };
        let (mut unpacked, mut buffer) = (engine::unpack(content, &self.limits)?, vec![0; 32 << 10]);
        while let Ok(count @ 1..) = unpacked.read(&mut buffer) {
            self.expand_by(count as u64)?;
        }
        Ok(())
    }

    fn check_time(&self) -> io::Result<()> {
        if self.cancelled.load(Relaxed) {
            return Err(io::Error::other("the work was cancelled"));
        }
        match self.deadline {
            Some(deadline) if Instant::now() > deadline => Err(io::Error::other(Error::TooSlow)),
            _ => Ok(()),
        }
    }

    fn note(&self, error: io::Error) -> io::Error {
        lock(&self.read_error).get_or_insert(error);
        io::ErrorKind::Other.into()
    }
}

/// The first member of a name keeps it.
fn tell_repeats_apart(members: &mut [Member]) {
    let mut counts: HashMap<String, usize> = HashMap::with_capacity(members.len());
    for member in members {
        while let Some(count) = counts.get_mut(&member.path) {
            *count += 1;
            member.path = format!("{}{REPEAT_MARK}{count}", member.path);
        }
        counts.insert(member.path.clone(), 1);
    }
}

/// Remembers whether what passes through it starts like a compressed file.
pub struct Sniffer<R> {
    pub reader: R,
    start: Vec<u8>,
}

impl<R> Sniffer<R> {
    pub fn new(reader: R) -> Self {
        Self { reader, start: Vec::new() }
    }

    pub fn is_compressed(&self) -> bool {
        Compression::of(&self.start).is_some()
    }
}

impl<R: Read> Read for Sniffer<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        self.start.extend_from_slice(&buffer[..count.min(Compression::MAGIC_BYTES - self.start.len())]);
        Ok(count)
    }
}

/// Tells the scan of every failure to read, and ends a scan that is cancelled or out of time.
pub struct WatchedReader<'a> {
    scan: &'a Scan,
    reader: BlockReader,
}

impl BufRead for WatchedReader<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.scan.check_time().and_then(|()| self.reader.fill_buf()).map_err(|error| self.scan.note(error))
    }

    fn consume(&mut self, count: usize) {
        self.reader.consume(count);
    }
}

impl Read for WatchedReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.scan.check_time().and_then(|()| self.reader.read(buffer)).map_err(|error| self.scan.note(error))
    }
}

impl Seek for WatchedReader<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.reader.seek(to)
    }
}
