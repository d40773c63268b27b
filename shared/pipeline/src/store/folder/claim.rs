//! Deleting an upload only if it is still the version that was read, although uploaders take no locks.
//!
//! The file is first claimed: renamed into a hidden folder beside it, where nothing else can take its place. The
//! folder's name records the expected version, so whoever finds it after a crash can finish the job.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;

use super::{describe_entry, if_present, version_of};
use crate::store::Object;

const CLAIM: &str = ".silversmith-claim-";

/// Whether the file was that version, and is now deleted.
pub fn take_away(path: &Path, object: &Object) -> io::Result<bool> {
    let Some(entry) = if_present(fs::symlink_metadata(path))? else { return Ok(false) };
    // For a link this is the link's own version: what it leads to is never deleted.
    let expected = version_of(&entry);
    if describe_entry(&object.key, path, entry).is_none_or(|present| present.version != object.version) {
        return Ok(false);
    }
    let claim = path.with_file_name(format!("{CLAIM}{expected}-{:016x}", fastrand::u64(..)));
    fs::create_dir(&claim)?;
    let claimed = fs::rename(path, claim.join(path.file_name().unwrap_or_default()));
    let deleted = settle(&claim)?;
    Ok(if_present(claimed)?.is_some() && deleted)
}

/// Deletes the claimed file if it is the expected one, and puts it back otherwise. Says whether it is deleted.
fn settle(claim: &Path) -> io::Result<bool> {
    let name = claim.file_name().unwrap_or_default().to_string_lossy();
    let expected = name.strip_prefix(CLAIM).and_then(|rest| rest.split_once('-')).map(|(version, _)| version);
    let mut deleted = false;
    for entry in if_present(fs::read_dir(claim))?.into_iter().flatten() {
        let entry = entry?;
        let path = entry.path();
        // In this order: a writer that closes the file between the two looks has changed its version by then.
        let is_idle = path.is_symlink() || !is_open_for_writing(&path);
        let Some(status) = if_present(entry.metadata())? else { continue };
        if is_idle && expected == Some(&version_of(&status).0) {
            deleted = if_present(fs::remove_file(&path))?.is_some();
        } else {
            put_back(&path, &claim.with_file_name(entry.file_name()))?;
        }
    }
    match fs::remove_dir(claim) {
        // Its live owner has only just moved the file in.
        Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => {}
        other => drop(if_present(other)?),
    }
    Ok(deleted)
}

fn put_back(claimed: &Path, home: &Path) -> io::Result<()> {
    use rustix::fs::{CWD, RenameFlags, renameat_with};
    let restored = match renameat_with(CWD, claimed, CWD, home, RenameFlags::NOREPLACE) {
        // A file system that does not know the flag.
        Err(rustix::io::Errno::INVAL) => fs::hard_link(claimed, home).and_then(|()| fs::remove_file(claimed)),
        other => other.map_err(io::Error::from),
    };
    match restored {
        // Its name is taken. The writer may have meant to append, so it goes on as an upload of its own.
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            let name = home.file_name().unwrap_or_default().to_string_lossy();
            let name = format!("{}.recovered-{:08x}", &name[..name.floor_char_boundary(200)], fastrand::u32(..));
            put_back(claimed, &home.with_file_name(name))
        }
        other => if_present(other).map(drop),
    }
}

/// Safe beside a live claim, whose owner then finds the work done.
pub fn settle_all(root: &Path) -> io::Result<()> {
    // The listing that follows reports folders that cannot be read.
    let entries = walkdir::WalkDir::new(root).min_depth(1).into_iter().flatten();
    let claims =
        entries.filter(|entry| entry.file_type().is_dir() && entry.file_name().to_string_lossy().starts_with(CLAIM));
    claims.collect::<Vec<_>>().iter().try_for_each(|claim| settle(claim.path()).map(drop))
}

/// A writer that pauses keeps its file open, and what it wrote after a delete would be lost. The kernel refuses a read
/// lease on such a file. It answers only the file's owner and root; to anyone else the file seems closed.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
pub fn is_open_for_writing(path: &Path) -> bool {
    use std::os::fd::AsRawFd;
    const F_SETSIG: libc::c_int = 10;

    let Ok(Some((file, _))) = super::read::open_regular(path) else { return false };
    // SAFETY: both commands take an integer and touch no memory, and `file` keeps the descriptor open.
    let refused = unsafe {
        // Should a writer arrive before the lease ends with `file`, the default signal would kill this process.
        libc::fcntl(file.as_raw_fd(), F_SETSIG, libc::SIGURG) == 0
            && libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, libc::F_RDLCK) != 0
    };
    // NFS gives the same refusal whenever the server has not delegated the file.
    refused
        && io::Error::last_os_error().kind() == ErrorKind::WouldBlock
        && rustix::fs::fstatfs(&file).is_ok_and(|system| !is_shared_over_network(system.f_type as u32))
}

#[cfg(target_os = "linux")]
fn is_shared_over_network(magic: u32) -> bool {
    const NFS: u32 = 0x6969;
    const CIFS: u32 = 0xff53_4d42;
    const SMB2: u32 = 0xfe53_4d42;
    matches!(magic, NFS | CIFS | SMB2)
}

#[cfg(not(target_os = "linux"))]
pub fn is_open_for_writing(_path: &Path) -> bool {
    false
}
