//! A store in a plain folder.
//!
//! A write goes to a hidden temporary file and is renamed into place. Calls that take microseconds run on the
//! caller's thread, since a hop to another would cost more than they do.

mod claim;
mod guard;
mod metadata;
mod read;
mod walk;
mod write;

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::{self, BoxStream, StreamExt};
use jiff::{SignedDuration, Timestamp};

use super::{
    Capabilities, Error, Leftovers, Location, Metadata, Object, Readers, Restriction, Result, Store, Upload, Version,
    is_plain_key, is_plain_segment, stream_copy, unblock,
};
use write::FolderUpload;

const MAX_NAME_BYTES: usize = 255;
const STILLNESS: SignedDuration = SignedDuration::from_secs(1);

#[derive(Clone, Debug)]
pub struct Folder {
    shared: Arc<Root>,
    /// Who may read the files that are written.
    readers: Readers,
}

#[derive(Debug)]
struct Root {
    location: Location,
    path: PathBuf,
    guards: guard::Guards,
    /// Each open upload holds a clone, so that they can be counted.
    uploads: Arc<()>,
    /// A shared lock on the folder, held from the first write on, which says that temporary files may be in use.
    writing: OnceLock<File>,
    /// The kernel or the file system turned out not to support files without a name.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    needs_names: AtomicBool,
    inherited: OnceLock<metadata::Inherited>,
}

impl Folder {
    pub fn new(path: impl AsRef<Path>) -> Self {
        let given = path.as_ref();
        let path = std::path::absolute(Path::new(".").join(given)).unwrap_or_else(|_| given.to_owned());
        let (location, needs_names) = (Location::Folder(given.to_owned()), AtomicBool::new(false));
        let (guards, uploads, writing, inherited) = Default::default();
        let root = Root { location, path, guards, uploads, writing, needs_names, inherited };
        Self { shared: Arc::new(root), readers: Readers::Anyone }
    }

    fn root(&self) -> &Path {
        &self.shared.path
    }

    fn failed(&self, key: &str, error: io::Error) -> Error {
        Error::io(self.location().describe(key), error)
    }

    fn conflict(&self, key: &str) -> Error {
        Error::Conflict { place: self.location().describe(key) }
    }

    /// The path of `key`, which is certain to lie inside the folder.
    fn path(&self, key: &str) -> Result<PathBuf> {
        self.locate(key).map(|(path, _)| path)
    }

    /// As [`Self::path`], and whether the folders on the way exist. Below a missing one there is nothing to look at.
    fn locate(&self, key: &str) -> Result<(PathBuf, bool)> {
        let mut has_folders = true;
        let unusable = |why: &str| Error::Unusable { place: self.location().describe(key), why: why.to_owned() };
        let mut path = PathBuf::with_capacity(self.root().as_os_str().len() + key.len() + 1);
        path.push(self.root());
        for (depth, segment) in key.split('/').enumerate() {
            match (depth > 0 && has_folders).then(|| fs::symlink_metadata(&path)) {
                Some(Ok(status)) if status.is_symlink() => {
                    return Err(unusable("one of its folders is a symbolic link, which could lead anywhere"));
                }
                Some(Err(error)) if error.kind() == ErrorKind::NotFound => has_folders = false,
                _ => {}
            }
            let name = walk::file_name(segment).filter(|_| is_plain_segment(segment));
            path.push(name.ok_or_else(|| unusable("it is not a safe path"))?);
        }
        Ok((path, has_folders))
    }
}

#[async_trait]
impl Store for Folder {
    fn location(&self) -> &Location {
        &self.shared.location
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities::FOLDER
    }

    fn accepts(&self, key: &str) -> bool {
        if !is_plain_key(key) || key.split('/').any(|segment| segment.len() > MAX_NAME_BYTES) {
            return false;
        }
        let Ok((path, has_folders)) = self.locate(key) else { return false };
        if !has_folders {
            return true;
        }
        // A bucket can hold both `a` and `a/b`. A folder cannot.
        match fs::symlink_metadata(path) {
            Ok(status) => !status.is_dir(),
            Err(error) => !matches!(error.kind(), ErrorKind::NotADirectory | ErrorKind::InvalidFilename),
        }
    }

    fn is_certainly_empty(&self) -> bool {
        matches!(self.root().try_exists(), Ok(false))
    }

    fn list(&self, prefix: &str) -> BoxStream<'static, Result<Object>> {
        stream::iter(walk::Walk::new(self.clone(), prefix)).boxed()
    }

    async fn head(&self, key: &str) -> Result<Option<Object>> {
        let (path, true) = self.locate(key)? else { return Ok(None) };
        let found = || {
            let Some(mut object) = describe(key, &path)? else { return Ok(None) };
            // The metadata must come from the very file whose version is reported, so both come from one handle.
            if let Some(opened) = read::open(self, key, &path)? {
                object = opened.1;
            }
            Ok(Some(object))
        };
        found().map_err(|error| self.failed(key, error))
    }

    async fn fetch(&self, key: &str, limit: u64) -> Result<Option<(Object, Option<Bytes>)>> {
        read::fetch(self, key, &self.path(key)?, limit).map_err(|error| self.failed(key, error))
    }

    fn open(&self, object: &Object) -> Result<Box<dyn Read + Send>> {
        read::reader(self, object)
    }

    fn open_at(&self, object: &Object, offset: u64) -> Result<Box<dyn Read + Send>> {
        read::reader_at(self, object, offset)
    }

    fn restricted(&self, source: Restriction<'_>) -> Option<Arc<dyn Store>> {
        let readers = self.readers_of(source);
        (readers != self.readers).then(|| Arc::new(Self { readers, ..self.clone() }) as _)
    }

    fn upload(&self, key: &str, metadata: Metadata) -> Result<Box<dyn Upload>> {
        Ok(Box::new(FolderUpload::new(self, key, metadata)?))
    }

    async fn stage_copy(
        &self,
        from: &Arc<dyn Store>,
        object: &Object,
        key: &str,
        metadata: Metadata,
    ) -> Result<Box<dyn Upload>> {
        let readers = self.readers_of(Restriction::Like(from.location(), object));
        let mut upload = FolderUpload::new(&Self { readers, ..self.clone() }, key, metadata)?;
        match from.location() {
            Location::Folder(path) if from.capabilities() == Capabilities::FOLDER && !object.dead_link => {
                let source = read::Pinned::open(&Self::new(path), object)?;
                unblock(move || upload.copy_from(&source).map(|()| Box::new(upload) as Box<dyn Upload>)).await
            }
            _ => stream_copy(from, object, Box::new(upload)).await,
        }
    }

    async fn delete(&self, key: &str, version: Option<&Version>) -> Result<()> {
        let path = self.path(key)?;
        let lock = write::lock(&path).map_err(|error| self.failed(key, error))?;
        let Some((_lock, present)) = lock.filter(|(_, present)| version.is_none_or(|wanted| wanted == present)) else {
            return if version.is_some() { Err(self.conflict(key)) } else { Ok(()) };
        };
        fs::remove_file(&path).map_err(|error| self.failed(key, error))?;
        metadata::forget(self, key, &present);
        // An empty folder would stand in the way of a later key with its name.
        let mut parents = path.ancestors().skip(1).take_while(|parent| *parent != self.root());
        while parents.next().is_some_and(|parent| fs::remove_dir(parent).is_ok()) {}
        Ok(())
    }

    async fn take_away(&self, object: &Object) -> Result<()> {
        match claim::take_away(&self.path(&object.key)?, object) {
            Ok(true) => Ok(()),
            Ok(false) => Err(self.conflict(&object.key)),
            Err(error) => Err(self.failed(&object.key, error)),
        }
    }

    async fn sync(&self, keys: &[String]) -> Result<()> {
        if keys.is_empty() {
            return Ok(());
        }
        let paths = keys.iter().map(|key| self.path(key)).collect::<Result<Vec<_>>>()?;
        let folder = self.clone();
        unblock(move || sync(folder.root(), &paths).map_err(|error| folder.failed("", error))).await
    }

    /// It changed within the last second, or a program has it open for writing.
    fn is_being_written(&self, object: &Object) -> bool {
        let Ok(path) = self.path(&object.key) else { return false };
        // Unlike the modification time, the change time is not carried over by a copy and cannot be set.
        let is_fresh = fs::metadata(&path).is_ok_and(|status| {
            Timestamp::now().duration_since(timestamp(status.ctime(), status.ctime_nsec())).abs() < STILLNESS
        });
        is_fresh || claim::is_open_for_writing(&path)
    }

    async fn clean_up(&self, leftovers: Leftovers) -> Result<()> {
        let writes = write::remove_leftovers(self.root());
        let removals = if leftovers == Leftovers::WritesAndRemovals { claim::settle_all(self.root()) } else { Ok(()) };
        writes.and(removals).map_err(|error| self.failed("", error))
    }

    async fn check_access(&self) -> Result<()> {
        use rustix::fs::Access;
        // A folder that is missing will be created, so the nearest one that exists has to allow that.
        let existing = self.root().ancestors().find(|path| path.exists()).unwrap_or(self.root());
        let allowed =
            fs::read_dir(existing).and_then(|_| Ok(rustix::fs::access(existing, Access::WRITE_OK | Access::EXEC_OK)?));
        allowed.map_err(|error| self.failed("", error))
    }
}

/// Turns the errors that mean "there is no such file" into `None`.
fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) => match error.kind() {
            ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::InvalidFilename => Ok(None),
            _ => Err(error),
        },
    }
}

fn timestamp(seconds: i64, nanoseconds: i64) -> Timestamp {
    Timestamp::new(seconds, nanoseconds as i32).unwrap_or_default()
}

fn version_of(status: &fs::Metadata) -> Version {
    Version(format!("{:x}.{:x}.{:x}.{:x}", status.ino(), status.len(), status.mtime(), status.mtime_nsec()))
}

fn object_of(key: &str, status: &fs::Metadata) -> Object {
    Object {
        changed: timestamp(status.ctime(), status.ctime_nsec()),
        readers: Readers::of(status),
        dead_link: status.is_symlink(),
        ..Object::new(key, status.len(), version_of(status), timestamp(status.mtime(), status.mtime_nsec()))
    }
}

/// The object at `path`, without metadata. A link to a regular file stands for that file. Folders, pipes, sockets
/// and devices are not objects.
fn describe(key: &str, path: &Path) -> io::Result<Option<Object>> {
    Ok(if_present(fs::symlink_metadata(path))?.and_then(|status| describe_entry(key, path, status)))
}

fn describe_entry(key: &str, path: &Path, status: fs::Metadata) -> Option<Object> {
    let status = match status.is_symlink() {
        true => fs::metadata(path).ok().filter(fs::Metadata::is_file).unwrap_or(status),
        false => Some(status).filter(fs::Metadata::is_file)?,
    };
    Some(object_of(key, &status))
}

fn sync(root: &Path, paths: &[PathBuf]) -> io::Result<()> {
    // One call for the whole file system also waits for other programs' writes, so it pays only for a batch.
    #[cfg(target_os = "linux")]
    if paths.len() > 16 {
        return Ok(rustix::fs::syncfs(File::open(root)?)?);
    }
    // A file lasts only if its name does, and any folder above it may be new. Deeper paths sort later.
    let with_folders: BTreeSet<&Path> = paths.iter().flat_map(|path| path.ancestors()).collect();
    for path in with_folders.into_iter().rev() {
        match if_present(File::open(path)).and_then(|file| file.map_or(Ok(()), |file| file.sync_all())) {
            Err(error) if path.starts_with(root) => return Err(error),
            // Above the root lie folders that we may not read and file systems that cannot be synced.
            _ => {}
        }
    }
    Ok(())
}
