//! The members of a zip. Its directory is checked against the limits before anything is unpacked.

use std::io::{self, Read, Seek, SeekFrom};
use std::sync::Arc;

use engine::Reason;
use flate2::CrcReader;
use zip::CompressionMethod;
use zip::read::ZipFileEntry;
use zip::result::ZipError;
use zip::unstable::read::ZipIterable;

use super::blocks::Blocks;
use super::member::{Member, Method};
use super::scan::{Scan, Sniffer, damage};

const HEADER_MAGIC: &[u8] = b"PK\x03\x04";
const HEADER_BYTES: usize = 30;
/// The most that may follow a member's data: its sizes and checksum, from a writer that could not go back.
const LARGEST_DESCRIPTOR: u64 = 24;
const ENTRIES_PER_THREAD: usize = 1_000;

struct Entry {
    /// Its offset is that of its header, until that has been read.
    member: Member,
    checksum: u32,
    is_link: bool,
    /// Where the next header or the directory starts.
    end: u64,
}

pub fn read(scan: &Scan, blocks: &Arc<Blocks>) -> io::Result<Vec<Member>> {
    let mut entries = directory(scan, blocks)?;
    refuse_unlisted(&mut scan.reader(blocks), 0, entries.first().map_or(0, |first| first.member.offset))?;
    let check = |entries: &mut [Entry]| entries.iter_mut().try_for_each(|entry| check(scan, blocks, entry));
    if blocks.is_remote() || entries.len() < 2 * ENTRIES_PER_THREAD {
        check(&mut entries)?;
    } else {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let share = entries.len().div_ceil(cores).max(ENTRIES_PER_THREAD);
        std::thread::scope(|scope| {
            let threads: Vec<_> = entries.chunks_mut(share).map(|share| scope.spawn(|| check(share))).collect();
            threads.into_iter().try_for_each(|thread| thread.join().unwrap_or_else(|p| std::panic::resume_unwind(p)))
        })?;
    }
    let is_folder = |member: &Member| member.size == 0 && (member.path.is_empty() || member.path.ends_with('/'));
    Ok(entries.into_iter().map(|entry| entry.member).filter(|member| !is_folder(member)).collect())
}

/// The entries, in the order of their offsets.
fn directory(scan: &Scan, blocks: &Arc<Blocks>) -> io::Result<Vec<Entry>> {
    let mut zip = ZipIterable::try_new(scan.reader(blocks), <_>::default()).map_err(|error| match error {
        ZipError::UnsupportedArchive(why) => damage(Reason::Encoding, format!("this kind of zip is not read: {why}")),
        _ => damage(
            Reason::Truncated,
            "the zip does not end with its directory: it was cut off, or is one part of a set",
        ),
    })?;
    scan.check_count(zip.len())?;
    let (mut entries, mut end) = (Vec::with_capacity(zip.len()), u64::MAX);
    for listed in zip.files()? {
        let listed = listed?;
        end = end.min(listed.central_header_start());
        entries.push(entry(scan, &listed)?);
    }
    entries.sort_by_key(|entry| entry.member.offset);
    for entry in entries.iter_mut().rev() {
        entry.end = std::mem::replace(&mut end, entry.member.offset);
        refuse_overlap(entry)?;
    }
    entries.iter().try_for_each(|entry| scan.expand_by(entry.member.size))?;
    Ok(entries)
}

fn entry(scan: &Scan, listed: &ZipFileEntry<'_>) -> io::Result<Entry> {
    // Some archivers on Windows write backslashes, although the format forbids it. But in Shift JIS and Big5 that byte
    // is also the second half of common characters.
    let (name, bytes) = (listed.name()?, listed.name_raw());
    let may_be_half = |pair: &[u8]| !pair[0].is_ascii() && pair[1] == b'\\';
    let is_double_byte = std::str::from_utf8(bytes).is_err() && bytes.windows(2).any(may_be_half);
    let path = scan.path(&name.replace('\\', if is_double_byte { "%5C" } else { "/" }))?;
    if listed.encrypted() {
        let message = format!("the zip is encrypted (its member {path:?} is); unpack it with its password");
        return Err(damage(Reason::Encoding, message));
    }
    let methods = [
        (CompressionMethod::STORE, Method::Stored),
        (CompressionMethod::DEFLATE, Method::Deflate),
        (CompressionMethod::DEFLATE64, Method::Deflate64),
        (CompressionMethod::BZIP2, Method::Bzip2),
        (CompressionMethod::ZSTD, Method::Zstd),
        (CompressionMethod::XZ, Method::Xz),
    ];
    let Some((_, method)) = methods.into_iter().find(|(known, _)| *known == listed.compression()) else {
        let name = match listed.compression() {
            CompressionMethod::LZMA => "LZMA".to_owned(),
            other => other.to_string(),
        };
        let message = format!("the member {path:?} is compressed with {name}, which is not read; zip it with deflate");
        return Err(damage(Reason::Encoding, message));
    };
    let (offset, stored_size, size) = (listed.header_start(), listed.compressed_size(), listed.size());
    // Some archivers name a method for an empty file or a folder, and store nothing.
    let method = if stored_size == 0 { Method::Stored } else { method };
    let member = Member { path, offset, stored_size, size, method, ..Member::default() };
    Ok(Entry { member, checksum: listed.crc32(), is_link: listed.is_symlink(), end: 0 })
}

fn refuse_overlap(Entry { member, end, .. }: &Entry) -> io::Result<()> {
    if member.offset.saturating_add(member.stored_size) <= *end {
        return Ok(());
    }
    let message = format!("the member {:?} overlaps another, as in a zip bomb or a damaged zip", member.path);
    Err(damage(Reason::Limit, message))
}

/// A member that the directory does not list, as when two zips were joined, would be lost without a word.
fn refuse_unlisted(reader: &mut (impl Read + Seek), start: u64, end: u64) -> io::Result<()> {
    if end - start <= LARGEST_DESCRIPTOR {
        return Ok(());
    }
    let mut gap = [0; LARGEST_DESCRIPTOR as usize + HEADER_MAGIC.len()];
    reader.seek(SeekFrom::Start(start))?;
    reader.read_exact(&mut gap)?;
    if gap.chunks(HEADER_MAGIC.len()).any(|word| word == HEADER_MAGIC) {
        return Err(io::Error::other(format!("its directory does not list the member at byte {start}")));
    }
    Ok(())
}

/// Finds the member's data, and unpacks it to compare its size and checksum.
fn check(scan: &Scan, blocks: &Arc<Blocks>, entry: &mut Entry) -> io::Result<()> {
    let (mut reader, mut header) = (scan.reader(blocks), [0; HEADER_BYTES]);
    let damaged = |member: &Member, why: &dyn std::fmt::Display| {
        damage(Reason::Encoding, format!("the zip is damaged in its member {:?}: {why}", member.path))
    };
    reader.seek(SeekFrom::Start(entry.member.offset))?;
    reader.read_exact(&mut header)?;
    if !header.starts_with(HEADER_MAGIC) {
        return Err(damaged(&entry.member, &"its header is missing"));
    }
    // The header ends with the lengths of the name and of the extra fields.
    let length = |at: usize| u64::from(u16::from_le_bytes([header[at], header[at + 1]]));
    entry.member.offset += HEADER_BYTES as u64 + length(26) + length(28);
    refuse_overlap(entry)?;

    let member = &mut entry.member;
    let mut content = Sniffer::new(CrcReader::new(member.reader(&mut reader)?));
    scan.read_through(member, &mut content).map_err(|error| damaged(member, &error))?;
    if content.reader.crc().sum() != entry.checksum {
        return Err(damaged(member, &"its checksum is wrong"));
    }
    if content.is_compressed() {
        scan.count_inner_expansion(member, blocks)?;
    }
    drop(content);
    member.is_link = entry.is_link;
    refuse_unlisted(&mut reader, member.offset + member.stored_size, entry.end)
}
