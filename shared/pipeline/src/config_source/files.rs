//! Reads the configuration and its schemas, and remembers what it read.

use std::io;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use engine::{Files, lock};
use futures::TryStreamExt;
use tokio::runtime::{Handle, Runtime};

use crate::platform::Platform;
use crate::store::{Location, Store};

/// Data may lie beside a schema, and is not read in the search for an `$id`.
const LARGEST_SEARCHED: u64 = 8 << 20;

/// One file, in a folder or in a cloud.
pub(super) enum FileAddress {
    Local(std::path::PathBuf),
    Remote(Arc<dyn Store>, String),
}

impl FileAddress {
    pub fn resolve(base: &Location, path: &str, platform: &Platform) -> io::Result<Self> {
        Ok(match base.resolve_file(path)? {
            (Location::Folder(folder), name) => Self::Local(folder.join(name)),
            (location, key) => Self::Remote(platform.open(&location)?, key),
        })
    }

    pub async fn read(&self) -> io::Result<Vec<u8>> {
        match self {
            Self::Local(path) => std::fs::read(path),
            Self::Remote(store, key) => match store.get(key).await? {
                Some((_, bytes)) => Ok(bytes.into()),
                None => Err(io::Error::new(io::ErrorKind::NotFound, "there is no such object")),
            },
        }
    }

    pub fn read_blocking(&self) -> io::Result<Vec<u8>> {
        match self {
            Self::Local(path) => std::fs::read(path),
            Self::Remote(..) => wait_for(self.read()),
        }
    }
}

/// Parsing is synchronous, and learns of each schema and secret as it goes. `convert` has no runtime of its own.
pub(super) fn wait_for<T>(work: impl Future<Output = T>) -> T {
    static OWN_RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().expect("threads can be started"));
    match Handle::try_current() {
        Ok(runtime) => tokio::task::block_in_place(|| runtime.block_on(work)),
        Err(_) => OWN_RUNTIME.block_on(work),
    }
}

pub(super) struct FileRead {
    /// As the configuration names it.
    pub path: String,
    pub address: FileAddress,
    pub bytes: Vec<u8>,
}

pub(super) struct RecordedFiles {
    base: Location,
    platform: Platform,
    read: Mutex<Vec<FileRead>>,
}

impl RecordedFiles {
    pub fn new(base: &Location, platform: &Platform) -> Self {
        Self { base: base.clone(), platform: platform.clone(), read: Mutex::default() }
    }

    /// Each file is read once, so two datasets never see two versions of one schema.
    pub fn read_and_record(&self, path: &str) -> io::Result<Vec<u8>> {
        let mut read = lock(&self.read);
        if let Some(file) = read.iter().find(|file| file.path == path) {
            return Ok(file.bytes.clone());
        }
        let address = FileAddress::resolve(&self.base, path, &self.platform)?;
        let bytes = address.read_blocking()?;
        read.push(FileRead { path: path.to_owned(), address, bytes: bytes.clone() });
        Ok(bytes)
    }

    pub fn into_files(self) -> Vec<FileRead> {
        self.read.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Files for RecordedFiles {
    fn read(&self, path: &str) -> io::Result<Vec<u8>> {
        self.read_and_record(path)
    }

    /// Records nothing: most of these files are no part of the configuration.
    fn search(&self, folder: &str, is_deep: bool, visit: &mut dyn FnMut(&str, &[u8])) -> io::Result<()> {
        let is_candidate =
            |name: &str, size| name.ends_with(".json") && size <= LARGEST_SEARCHED && (is_deep || !name.contains('/'));
        match self.base.resolve(if folder.is_empty() { "." } else { folder })? {
            Location::Folder(root) => {
                for entry in walkdir::WalkDir::new(&root).max_depth(if is_deep { usize::MAX } else { 1 }) {
                    let path = entry?.into_path();
                    let name = path.strip_prefix(&root).ok().and_then(|name| name.to_str()).unwrap_or_default();
                    if path.metadata().is_ok_and(|file| file.is_file() && is_candidate(name, file.len())) {
                        std::fs::read(&path).into_iter().for_each(|bytes| visit(name, &bytes));
                    }
                }
            }
            location => {
                let store = self.platform.open(&location)?;
                let objects: Vec<_> = wait_for(store.list("").try_collect())?;
                for object in objects.iter().filter(|object| is_candidate(&object.key, object.size)) {
                    wait_for(store.get(&object.key))?.into_iter().for_each(|(_, bytes)| visit(&object.key, &bytes));
                }
            }
        }
        Ok(())
    }
}
