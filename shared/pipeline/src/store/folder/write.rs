//! Atomic, conditional writes in a folder.

use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tempfile::{NamedTempFile, TempPath};

use super::read::{Pinned, open_regular};
use super::{Folder, if_present, metadata, version_of};
use crate::store::{Condition, Error, Metadata, Result, Store, Upload, Version, digest};

const TEMPORARY: &str = ".silversmith-tmp-";
const BUFFER_BYTES: usize = 64 << 10;
/// One file can fill hundreds of tables. Beyond this many uploads, they share the memory of as many buffers, and close
/// their files between writes, since a process may be allowed as few as 256.
const MOST_OPEN: usize = 48;

pub struct FolderUpload {
    folder: Folder,
    key: String,
    target: PathBuf,
    metadata: Metadata,
    buffer: Vec<u8>,
    /// Made when first needed, so that a small upload that is dropped never touches the disk.
    file: Option<NamedTempFile>,
    /// The temporary file while it is closed.
    closed: Option<TempPath>,
    counted: Arc<()>,
    size: u64,
    is_finished: bool,
}

impl FolderUpload {
    pub fn new(folder: &Folder, key: &str, metadata: Metadata) -> Result<Self> {
        let (folder, target, key) = (folder.clone(), folder.path(key)?, key.to_owned());
        let (buffer, counted) = (Vec::new(), Arc::clone(&folder.shared.uploads));
        Ok(Self {
            folder,
            key,
            target,
            metadata,
            buffer,
            file: None,
            closed: None,
            counted,
            size: 0,
            is_finished: false,
        })
    }

    /// Has the kernel copy the bytes, or share them where the file system can.
    pub fn copy_from(&mut self, source: &Pinned) -> Result<()> {
        let copied =
            self.spill().and_then(|mut file| io::copy(&mut (&source.file).take(source.object.size), &mut file));
        self.size = copied.map_err(|error| self.folder.failed(&self.key, error))?;
        source.confirm_unchanged()
    }

    /// The temporary file, holding everything written so far.
    fn spill(&mut self) -> io::Result<&File> {
        let file = self.take_file()?;
        Ok(self.file.insert(file).as_file())
    }

    fn take_file(&mut self) -> io::Result<NamedTempFile> {
        if self.is_finished {
            return Err(io::Error::other("the upload is already finished"));
        }
        // After a failure the file is gone, and a fresh one must not pass for the whole content.
        self.is_finished = true;
        let file = match (self.file.take(), self.closed.take()) {
            (Some(file), _) => file,
            (None, Some(path)) => NamedTempFile::from_parts(File::options().read(true).append(true).open(&path)?, path),
            (None, None) => create_temporary(&self.folder)?,
        };
        file.as_file().write_all(&self.buffer)?;
        self.buffer.clear();
        self.is_finished = false;
        Ok(file)
    }

    /// A small new file needs no temporary name: it is made without one, then linked into place. That is an eighth
    /// quicker on tmpfs and a third on ext4. After any failure the general way is tried, and reports it.
    #[cfg(target_os = "linux")]
    fn create_directly(&self) -> io::Result<Version> {
        use rustix::fs::{AtFlags, CWD, Mode, OFlags};
        use rustix::io::Errno;
        use std::sync::atomic::Ordering::Relaxed;

        let needs_names = &self.folder.shared.needs_names;
        let parent = self.target.parent().filter(|_| !needs_names.load(Relaxed)).ok_or(ErrorKind::Unsupported)?;
        let open = |mode: u32| {
            let opened = rustix::fs::open(parent, OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC, Mode::from(mode));
            Ok(File::from(opened.inspect_err(|error| needs_names.store(*error == Errno::NOTSUP, Relaxed))?))
        };
        let mut file = self.folder.readers.create(open, |file| file)?;
        file.write_all(&self.buffer)?;
        let version = version_of(&file.metadata()?);
        metadata::write(&self.folder, &self.key, &file, &version, &self.metadata)?;
        // Before Linux 6.10 only root may do this.
        let linked = rustix::fs::linkat(&file, "", CWD, &self.target, AtFlags::EMPTY_PATH);
        linked.inspect_err(|error| needs_names.store(*error != Errno::EXIST, Relaxed))?;
        Ok(version)
    }

    /// `None` if the condition does not hold.
    fn publish(&mut self, condition: &Condition) -> io::Result<Option<Version>> {
        #[cfg(target_os = "linux")]
        if *condition == Condition::Absent
            && self.file.is_none()
            && self.closed.is_none()
            && !self.is_finished
            && let Ok(version) = self.create_directly()
        {
            self.is_finished = true;
            return Ok(Some(version));
        }
        let version = version_of(&self.spill()?.metadata()?);
        let mut file = self.take_file()?;
        self.is_finished = true;
        metadata::write(&self.folder, &self.key, file.as_file(), &version, &self.metadata)?;
        let mut missing_folders = 0;
        loop {
            let present = if *condition == Condition::Absent { None } else { lock(&self.target)? };
            if !condition.holds_for(present.as_ref().map(|(_, version)| version)) {
                break;
            }
            let renamed = match condition {
                Condition::Absent => file.persist_noclobber(&self.target),
                _ => file.persist(&self.target),
            };
            let Err(refused) = renamed else {
                present.inspect(|(_, replaced)| metadata::forget(&self.folder, &self.key, replaced));
                return Ok(Some(version));
            };
            file = refused.file;
            match refused.error.kind() {
                // A folder or a pipe in the way is no conflict: looking again would find no object.
                ErrorKind::AlreadyExists if self.target.is_file() || self.target.is_symlink() => break,
                ErrorKind::AlreadyExists if !self.target.exists() => break,
                // More than once, because a delete prunes empty folders.
                ErrorKind::NotFound if missing_folders < 5 => {
                    missing_folders += 1;
                    if_present(fs::create_dir_all(self.target.parent().unwrap_or(self.folder.root())))?;
                }
                _ => return Err(refused.error),
            }
        }
        self.file = Some(file);
        self.is_finished = false;
        Ok(None)
    }
}

impl Write for FolderUpload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let uploads = Arc::strong_count(&self.counted);
        if self.buffer.len() + bytes.len() <= BUFFER_BYTES * MOST_OPEN / uploads.max(MOST_OPEN) {
            self.buffer.extend_from_slice(bytes);
        } else if let Err(error) = self.spill().and_then(|mut file| file.write_all(bytes)) {
            self.is_finished = true;
            return Err(self.folder.failed(&self.key, error).into());
        } else if uploads > MOST_OPEN {
            self.closed = self.file.take().map(NamedTempFile::into_temp_path);
        }
        self.size += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[async_trait]
impl Upload for FolderUpload {
    fn size(&self) -> u64 {
        self.size
    }

    fn digest(&mut self) -> io::Result<u128> {
        let mut file = self.spill()?;
        file.rewind()?;
        digest(file)
    }

    async fn commit(&mut self, condition: Condition) -> Result<Version> {
        let published = self.publish(&condition).map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists | ErrorKind::NotADirectory | ErrorKind::IsADirectory => Error::Unusable {
                place: self.folder.location().describe(&self.key),
                why: "a file is where it needs a folder, or the other way round".to_owned(),
            },
            _ => self.folder.failed(&self.key, error),
        })?;
        published.ok_or_else(|| self.folder.conflict(&self.key))
    }
}

fn create_temporary(folder: &Folder) -> io::Result<NamedTempFile> {
    if folder.shared.writing.get().is_none() {
        fs::create_dir_all(folder.root())?;
        let root = File::open(folder.root())?;
        root.lock_shared()?;
        folder.shared.writing.set(root).ok();
    }
    let with_mode = |mode| {
        let mut builder = tempfile::Builder::new();
        builder.prefix(TEMPORARY).rand_bytes(10).permissions(Permissions::from_mode(mode)).tempfile_in(folder.root())
    };
    let create = || folder.readers.create(with_mode, NamedTempFile::as_file);
    match create() {
        // Someone removed the folder since the last write.
        Err(error) if error.kind() == ErrorKind::NotFound => fs::create_dir_all(folder.root()).and_then(|()| create()),
        other => other,
    }
}

/// Removes temporary files, unless a live process may be using one.
pub fn remove_leftovers(root: &Path) -> io::Result<()> {
    let Some(folder) = if_present(File::open(root))? else { return Ok(()) };
    match folder.try_lock() {
        Err(TryLockError::WouldBlock) => return Ok(()),
        other => other?,
    }
    for entry in fs::read_dir(root)? {
        let entry = entry?;
        if entry.file_name().as_bytes().starts_with(TEMPORARY.as_bytes()) {
            if_present(fs::remove_file(entry.path()))?;
        }
    }
    Ok(())
}

/// The version at `path`, with a lock under which no other silversmith replaces or deletes it.
pub fn lock(path: &Path) -> io::Result<Option<(Option<File>, Version)>> {
    for _ in 0..5_000 {
        let Some((file, status)) = open_regular(path)? else {
            let link = if_present(fs::symlink_metadata(path))?.filter(fs::Metadata::is_symlink);
            return Ok(link.map(|status| (None, version_of(&status))));
        };
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(1)),
            Err(TryLockError::Error(error)) => return Err(error),
            Ok(()) => {
                // The lock's previous holder may have put another file in this one's place.
                let version = version_of(&status);
                if if_present(fs::metadata(path))?.is_some_and(|now| version_of(&now) == version) {
                    return Ok(Some((Some(file), version)));
                }
            }
        }
    }
    Err(io::Error::new(ErrorKind::TimedOut, "another program keeps the file locked"))
}
