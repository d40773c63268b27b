//! Who may read a file, so that nothing made from it is more readable than it is.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;

/// Who may read a file besides its owner. Objects in buckets, which have their own policies, count as `Anyone`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Readers {
    Anyone,
    Group(u32),
    Nobody,
}

impl Readers {
    /// For a folder, those who may pass through it.
    pub fn of(status: &fs::Metadata) -> Self {
        let bit = if status.is_dir() { 0o1 } else { 0o4 };
        match (status.mode() & bit << 3 != 0, status.mode() & bit != 0) {
            (true, true) => Self::Anyone,
            (true, false) => Self::Group(status.gid()),
            (false, _) => Self::Nobody,
        }
    }

    /// Those who may read `source` and pass the folders above it, apart from the folders that guard `destination` too.
    pub fn through_folders(source: &Path, destination: &Path) -> Self {
        let own = source.ancestors().take_while(|folder| !destination.starts_with(folder));
        own.map(|folder| fs::metadata(folder).map_or(Self::Nobody, |status| Self::of(&status)))
            .fold(Self::Anyone, Self::and)
    }

    /// Those who may read both.
    pub fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Anyone, narrower) | (narrower, Self::Anyone) => narrower,
            _ if self == other => self,
            _ => Self::Nobody,
        }
    }

    /// Those who may read the file at `source`, for a file that is made from it in the folder `destination`.
    pub fn of_path(source: &Path, destination: &Path) -> io::Result<Self> {
        Ok(Self::through_folders(&source.canonicalize()?, &destination.canonicalize()?))
    }

    /// Takes from an existing file whatever access goes beyond these readers.
    pub fn restrict(self, file: &File) -> io::Result<()> {
        let status = file.metadata()?;
        let allowed = match self {
            Self::Anyone => return Ok(()),
            Self::Group(group) if status.gid() == group || fchown(file, None, Some(group)).is_ok() => 0o770,
            _ => 0o700,
        };
        file.set_permissions(Permissions::from_mode(status.mode() & allowed))
    }

    /// Makes an empty file that only these may read. `create` gets the mode to create it with.
    pub fn create<T>(self, create: impl FnOnce(u32) -> io::Result<T>, file_of: impl Fn(&T) -> &File) -> io::Result<T> {
        // Whoever opens a file keeps that access, so it starts private and is widened once it has the right group.
        let created = create(if self == Self::Anyone { 0o666 } else { 0o600 })?;
        if let Self::Group(group) = self
            && fchown(file_of(&created), None, Some(group)).is_ok()
        {
            // Where the file system refuses, the file stays private.
            file_of(&created).set_permissions(Permissions::from_mode(0o640 & !umask())).ok();
        }
        Ok(created)
    }
}

/// Read from a new file's mode, since asking the kernel would change it for other threads.
fn umask() -> u32 {
    static UMASK: std::sync::LazyLock<u32> = std::sync::LazyLock::new(|| {
        let file = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile();
        file.and_then(|file| file.as_file().metadata()).map_or(0o077, |status| !status.mode() & 0o666)
    });
    *UMASK
}
