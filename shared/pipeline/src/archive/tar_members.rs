//! The members of a tar, which has no directory and is read through.

use std::cell::Cell;
use std::io::{self, Read};
use std::sync::Arc;

use engine::Reason;
use tar::{Entry, EntryType, Header};

use super::blocks::Blocks;
use super::member::Member;
use super::scan::{Scan, Sniffer, damage};

const BLOCK_BYTES: u64 = 512;
const CHECKSUM_FIELD: std::ops::Range<usize> = 148..156;
/// The tar reader holds a member's long name and attributes in memory, however large they claim to be.
const MOST_HEADER_BYTES: u64 = 4 << 20;

/// Whether a tar can start with these bytes. An empty one is all zeros.
pub fn is_header(start: &[u8]) -> bool {
    if start.len() as u64 != BLOCK_BYTES {
        return false;
    }
    let bytes = start.iter().enumerate().map(|(at, &byte)| if CHECKSUM_FIELD.contains(&at) { b' ' } else { byte });
    let sum: u32 = bytes.map(u32::from).sum();
    start.iter().all(|&byte| byte == 0) || Header::from_byte_slice(start).cksum().is_ok_and(|stated| stated == sum)
}

/// Counts what is read, and fails past `most`.
struct Counted<'a, R> {
    reader: R,
    position: &'a Cell<u64>,
    most: &'a Cell<u64>,
    has_ended: &'a Cell<bool>,
}

impl<R: Read> Read for Counted<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        self.position.set(self.position.get() + count as u64);
        self.has_ended.set(count == 0 && !buffer.is_empty());
        if self.position.get() > self.most.get() {
            return Err(damage(Reason::Limit, "the tar has more than 4 MiB of headers or padding in a row"));
        }
        Ok(count)
    }
}

pub fn read(scan: &Scan, blocks: &Arc<Blocks>) -> io::Result<Vec<Member>> {
    let (position, most, has_ended) = (&Cell::new(0), &Cell::new(MOST_HEADER_BYTES), &Cell::new(false));
    let mut tar = tar::Archive::new(Counted { reader: scan.reader(blocks), position, most, has_ended });
    // Reads on through tars that were joined, and up to the checksum of a compressed one.
    tar.set_ignore_zeros(true);
    let cut_off = || io::Error::from(io::ErrorKind::UnexpectedEof);
    let (mut members, mut end) = (Vec::new(), 0);
    for (index, entry) in tar.entries()?.enumerate() {
        let mut entry = entry.map_err(|error| match error.get_ref() {
            _ if has_ended.get() => cut_off(),
            Some(inner) if inner.is::<engine::Damage>() => error,
            // The reader's own message quotes the bytes.
            _ => io::Error::other(format!("the header before byte {} is not valid", position.get())),
        })?;
        scan.check_count(index + 1)?;
        scan.expand_by(entry.size())?;
        end = entry.raw_file_position() + entry.size().next_multiple_of(BLOCK_BYTES);
        most.set(end + MOST_HEADER_BYTES);
        members.extend(member(scan, blocks, &mut entry)?);
    }
    // Only the zeros at its end tell a whole tar from one that was cut off between two members.
    if position.get() < end + BLOCK_BYTES { Err(cut_off()) } else { Ok(members) }
}

/// `None` for a folder, or an entry that only describes the archive.
fn member(scan: &Scan, blocks: &Arc<Blocks>, entry: &mut Entry<'_, impl Read>) -> io::Result<Option<Member>> {
    let (kind, offset, size) = (entry.header().entry_type(), entry.raw_file_position(), entry.size());
    // `D` is a folder in an incremental backup, and `V` a volume's label.
    if kind.is_dir() || kind.is_pax_global_extensions() || matches!(kind.as_byte(), b'D' | b'V') {
        return Ok(None);
    }
    let path = scan.path(&text(&entry.path_bytes()))?;
    let is_sparse = |field: io::Result<tar::PaxExtension<'_>>| {
        field.is_ok_and(|field| field.key_bytes().starts_with(b"GNU.sparse."))
    };
    let has_sparse_fields = entry.pax_extensions()?.is_some_and(|mut fields| fields.any(is_sparse));
    match kind {
        EntryType::Link | EntryType::Symlink | EntryType::Char | EntryType::Block | EntryType::Fifo => {
            let target = scan.path(&text(&entry.link_name_bytes().unwrap_or_default()))?;
            Ok(Some(Member::link(path, offset, target)))
        }
        // The oldest tars mark a folder only by its name.
        EntryType::Regular if size == 0 && (path.is_empty() || path.ends_with('/')) => Ok(None),
        EntryType::Regular | EntryType::Continuous if !has_sparse_fields => {
            let mut member = Member { path, offset, stored_size: size, size, ..Member::default() };
            let mut content = Sniffer::new(entry);
            scan.read_through(&mut member, &mut content)?;
            if content.is_compressed() {
                scan.count_inner_expansion(&member, blocks)?;
            }
            Ok(Some(member))
        }
        _ => {
            let message = format!("the member {path:?} is sparse or continued from another volume, which is not read");
            Err(damage(Reason::Encoding, message))
        }
    }
}

/// Bytes that are not UTF-8 are written as `\xe9`.
fn text(name: &[u8]) -> String {
    name.utf8_chunks().map(|chunk| [chunk.valid(), &chunk.invalid().escape_ascii().to_string()].concat()).collect()
}
