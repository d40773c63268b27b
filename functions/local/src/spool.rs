//! `convert`'s two ends: an input that can be read twice, and an output that appears whole or not at all.

use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use engine::{Output, Sinks, Source};
use pipeline::store::Readers;
use rustix::fs::{AtFlags, CWD, linkat};

use crate::exit::allow_closed_pipe;

/// A regular file, or a nameless copy of what came through a pipe.
pub struct Rewindable(File);

impl Rewindable {
    pub fn open(path: &Path) -> io::Result<Self> {
        if path == "-" {
            return Self::copy_of(io::stdin().lock());
        }
        let file = File::open(path)?;
        match file.metadata()?.file_type() {
            kind if kind.is_file() => Ok(Self(file)),
            kind if kind.is_dir() => Err(io::Error::other("it is a folder; `silversmith run` takes those")),
            _ => Self::copy_of(file),
        }
    }

    pub fn size(&self) -> io::Result<u64> {
        Ok(self.0.metadata()?.len())
    }

    pub fn is_at(&self, path: &Path) -> bool {
        let identity = |status: io::Result<fs::Metadata>| status.ok().map(|status| (status.dev(), status.ino()));
        identity(fs::metadata(path)).is_some_and(|other| Some(other) == identity(self.0.metadata()))
    }

    fn copy_of(mut stream: impl Read) -> io::Result<Self> {
        let mut copy = tempfile::tempfile()?;
        io::copy(&mut stream, &mut copy)?;
        Ok(Self(copy))
    }
}

impl Source for Rewindable {
    fn open(&self) -> io::Result<Box<dyn Read + Send + '_>> {
        Ok(Box::new(ReaderAt { file: &self.0, offset: 0 }))
    }
}

struct ReaderAt<'a> {
    file: &'a File,
    offset: u64,
}

impl Read for ReaderAt<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read_at(buffer, self.offset).inspect(|&length| self.offset += length as u64)
    }
}

pub enum Destination {
    StandardOutput,
    /// Written beside its place, and renamed.
    File(PathBuf),
    /// A device, pipe or link, which a rename would replace instead of filling.
    Through(PathBuf),
}

impl Destination {
    pub fn of(path: Option<&Path>) -> Self {
        match path {
            // Opened by name, standard output would be emptied even after `>>`.
            None => Self::StandardOutput,
            Some(path) if path == "-" || path == "/dev/stdout" => Self::StandardOutput,
            Some(path) if fs::symlink_metadata(path).is_ok_and(|status| !status.is_file()) => {
                Self::Through(path.into())
            }
            Some(path) => Self::File(path.into()),
        }
    }

    /// A file is made no more readable than `source`, the local file that it comes from.
    pub fn publish(&self, mut file: File, source: Option<&Path>) -> io::Result<()> {
        let readers = |path| source.map_or(Ok(Readers::Anyone), |source| Readers::of_path(source, folder_of(path)));
        file.rewind()?;
        let published = match self {
            Self::StandardOutput => {
                let mut out = io::stdout().lock();
                io::copy(&mut file, &mut out).and_then(|_| out.flush())
            }
            Self::Through(path) => File::create(path).and_then(|mut out| {
                if out.metadata()?.is_file() {
                    readers(path)?.restrict(&out)?;
                }
                io::copy(&mut file, &mut out).map(drop)
            }),
            Self::File(path) => readers(path).and_then(|readers| put_in_place(&mut file, path, readers)),
        };
        allow_closed_pipe(published).map_err(|error| self.blame(error))
    }

    fn blame(&self, error: io::Error) -> io::Error {
        let place = match self {
            Self::StandardOutput => "the CSV".to_owned(),
            Self::File(path) | Self::Through(path) => path.display().to_string(),
        };
        io::Error::new(error.kind(), format!("cannot write {place}: {error}"))
    }
}

/// Output has no name until it is published, so not even a killed process leaves a part of it.
impl Sinks for Destination {
    type Writer = File;

    fn create(&self, _: Output) -> io::Result<File> {
        let draft = match self {
            // The folder is tested first, so that a message is about it and not about a temporary name.
            Self::File(path) => fs::metadata(folder_of(path)).and_then(|_| tempfile::tempfile_in(folder_of(path))),
            Self::StandardOutput | Self::Through(_) => tempfile::tempfile(),
        };
        draft.map_err(|error| self.blame(error))
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."))
}

fn put_in_place(draft: &mut File, path: &Path, readers: Readers) -> io::Result<()> {
    // The CSV is as private as the file that it replaces, and as its source.
    let replaced = fs::metadata(path).ok().map(|status| status.permissions());
    let restrict = |file: &File| {
        replaced.clone().map_or(Ok(()), |permissions| file.set_permissions(permissions))?;
        readers.restrict(file)
    };
    restrict(draft)?;
    let handle = format!("/proc/self/fd/{}", draft.as_raw_fd());
    let named = tempfile::Builder::new().prefix(".silversmith-").make_in(folder_of(path), |name| {
        // Only Linux can give a nameless file a name. Elsewhere it takes a copy.
        linkat(CWD, &handle, CWD, name, AtFlags::SYMLINK_FOLLOW).or_else(|_| {
            let mut copy = File::create_new(name)?;
            restrict(&copy)?;
            io::copy(draft, &mut copy).map(drop).inspect_err(|_| drop(fs::remove_file(name)))
        })
    })?;
    Ok(named.into_temp_path().persist(path)?)
}
