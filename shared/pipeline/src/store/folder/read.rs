//! Reading exactly one version of a file, although other programs may write to it in place.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use bytes::Bytes;

use super::{Folder, describe, if_present, metadata, object_of, version_of};
use crate::store::{Object, Readers, Result};

/// Opens the regular file at `path`, or the one that it links to.
pub fn open_regular(path: &Path) -> io::Result<Option<(File, fs::Metadata)>> {
    open_with_flags(path, 0)
}

fn open_with_flags(path: &Path, flags: i32) -> io::Result<Option<(File, fs::Metadata)>> {
    // Without this flag, opening a pipe would wait for a writer.
    let file = match File::options().read(true).custom_flags(libc::O_NONBLOCK | flags).open(path) {
        Err(error) if matches!(error.raw_os_error(), Some(libc::ELOOP | libc::ENXIO)) => None,
        other => if_present(other)?,
    };
    let Some(file) = file else { return Ok(None) };
    let status = file.metadata()?;
    Ok(status.is_file().then_some((file, status)))
}

pub fn open(folder: &Folder, key: &str, path: &Path) -> io::Result<Option<(File, Object)>> {
    // Few files are links, and only those are guarded by the folders on the way to what they lead to.
    let (file, status, passers) = match open_with_flags(path, libc::O_NOFOLLOW)? {
        Some((file, status)) => (file, status, Readers::Anyone),
        None => match open_regular(path)? {
            Some((file, status)) => (file, status, folder.passers(path)),
            None => return Ok(None),
        },
    };
    let mut object = object_of(key, &status);
    object.readers = object.readers.and(passers);
    object.metadata = metadata::read(folder, key, &file, &object.version)?;
    Ok(Some((file, object)))
}

pub fn fetch(folder: &Folder, key: &str, path: &Path, limit: u64) -> io::Result<Option<(Object, Option<Bytes>)>> {
    let Some((mut file, object)) = open(folder, key, path)? else {
        let Some(link) = describe(key, path)?.filter(|object| object.dead_link) else { return Ok(None) };
        return Ok(Some((link, Some(link_text(path)?))));
    };
    if object.size > limit {
        return Ok(Some((object, None)));
    }
    let mut bytes = vec![0; object.size as usize];
    let read = file.read_exact(&mut bytes);
    if version_of(&file.metadata()?) != object.version {
        return Err(folder.conflict(key).into());
    }
    read.map(|()| Some((object, Some(bytes.into()))))
}

pub fn reader(folder: &Folder, object: &Object) -> Result<Box<dyn Read + Send>> {
    if object.dead_link {
        let text = link_text(&folder.path(&object.key)?).map_err(|error| folder.failed(&object.key, error))?;
        return Ok(Box::new(io::Cursor::new(text)));
    }
    Ok(Box::new(Pinned::open(folder, object)?))
}

/// Each read is confirmed, since the caller uses a part of the file without reading on to its end.
pub fn reader_at(folder: &Folder, object: &Object, offset: u64) -> Result<Box<dyn Read + Send>> {
    struct Confirmed(Pinned);
    impl Read for Confirmed {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            let count = self.0.read(buffer)?;
            self.0.confirm_unchanged()?;
            Ok(count)
        }
    }
    if object.dead_link && offset == 0 {
        return reader(folder, object);
    }
    let mut pinned = Pinned::open(folder, object)?;
    pinned.file.seek(SeekFrom::Start(offset)).map_err(|error| folder.failed(&object.key, error))?;
    pinned.left = object.size.saturating_sub(offset);
    Ok(Box::new(Confirmed(pinned)))
}

fn link_text(path: &Path) -> io::Result<Bytes> {
    Ok(fs::read_link(path)?.into_os_string().into_vec().into())
}

/// An open file that reports a conflict, instead of its end, if it changed while it was read.
pub struct Pinned {
    pub file: File,
    pub object: Object,
    folder: Folder,
    left: u64,
}

impl Pinned {
    pub fn open(folder: &Folder, object: &Object) -> Result<Self> {
        match open_regular(&folder.path(&object.key)?).map_err(|error| folder.failed(&object.key, error))? {
            Some((file, status)) if version_of(&status) == object.version => {
                Ok(Self { file, object: object.clone(), folder: folder.clone(), left: object.size })
            }
            _ => Err(folder.conflict(&object.key)),
        }
    }

    pub fn confirm_unchanged(&self) -> Result<()> {
        let status = self.file.metadata().map_err(|error| self.folder.failed(&self.object.key, error))?;
        if version_of(&status) == self.object.version { Ok(()) } else { Err(self.folder.conflict(&self.object.key)) }
    }
}

impl Read for Pinned {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = (&self.file).take(self.left).read(buffer);
        let count = count.map_err(|error| self.folder.failed(&self.object.key, error))?;
        self.left -= count as u64;
        if count == 0 || self.left == 0 {
            self.confirm_unchanged()?;
        }
        Ok(count)
    }
}
