//! Who may read an output, given its source's permissions and those of the folders above the source.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use engine::lock;

use super::{Folder, walk};
use crate::store::{Location, Readers, Restriction};

/// Files come folder by folder, and looking at the same folders for each would take longer than converting it.
const REMEMBERED_FOR: Duration = Duration::from_millis(100);

#[derive(Debug, Default)]
pub struct Guards {
    /// The store's path with symbolic links followed or, if it does not exist yet, that of the nearest folder above it.
    real_path: OnceLock<PathBuf>,
    last: Mutex<Option<SourceFolder>>,
}

#[derive(Debug)]
struct SourceFolder {
    store: PathBuf,
    /// As the start of a key.
    folder: String,
    looked_at: Instant,
    passers: Readers,
}

impl Folder {
    pub(crate) fn readers_of(&self, source: Restriction<'_>) -> Readers {
        match source {
            Restriction::To(readers) => readers,
            Restriction::Like(Location::Folder(root), object)
                if object.readers != Readers::Nobody && !object.is_member =>
            {
                let folder = object.key.rsplit_once('/').map_or("", |(folder, _)| folder);
                let look = || {
                    let passers = self.passers(&root.join(walk::file_name(folder).unwrap_or_default()));
                    SourceFolder { store: root.clone(), folder: folder.to_owned(), looked_at: Instant::now(), passers }
                };
                let mut last = lock(&self.shared.guards.last);
                last.take_if(|last| {
                    (last.store.as_os_str(), &*last.folder) != (root.as_os_str(), folder)
                        || last.looked_at.elapsed() > REMEMBERED_FOR
                });
                object.readers.and(last.get_or_insert_with(look).passers)
            }
            Restriction::Like(_, object) => object.readers,
        }
    }

    /// Those who may pass the folders on the way to `path`, apart from the folders that guard this store too.
    pub(super) fn passers(&self, path: &Path) -> Readers {
        let nearest = || self.root().ancestors().find_map(|path| path.canonicalize().ok()).unwrap_or_default();
        let own = self.shared.guards.real_path.get_or_init(nearest);
        path.canonicalize().map_or(Readers::Anyone, |path| Readers::through_folders(&path, own))
    }
}
