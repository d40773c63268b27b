//! A file's metadata, kept where users do not see it.
//!
//! It is an extended attribute, which moves with the file in one rename. On a file system without them it is a hidden
//! file named after the data file's version and written first, which is just as atomic. A copy of the
//! folder has other inodes, and so other versions; there the hidden file is found by key, size and time.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use rustix::fs::XattrFlags;
use rustix::io::Errno;
use xxhash_rust::xxh3::xxh3_64;

use super::{Folder, if_present};
use crate::store::{Metadata, RESERVED, Version};

const ATTRIBUTE: &str = "user.silversmith";

#[cfg(target_os = "linux")]
const NO_ATTRIBUTE: Errno = Errno::NODATA;
#[cfg(not(target_os = "linux"))]
const NO_ATTRIBUTE: Errno = Errno::NOATTR;

/// The names of the hidden files that were there when one was first missed, by [`without_inode`].
pub type Inherited = HashMap<String, String>;

fn sidecars(folder: &Folder) -> PathBuf {
    folder.root().join(format!("{RESERVED}metadata"))
}

fn sidecar_name(key: &str, version: &Version) -> String {
    format!("{version}.{:016x}", xxh3_64(key.as_bytes()))
}

fn without_inode(name: &str) -> &str {
    name.split_once('.').map_or(name, |(_, rest)| rest)
}

fn inherited(folder: &Folder, name: &str) -> Option<PathBuf> {
    let names = folder.shared.inherited.get_or_init(|| {
        let entries = fs::read_dir(sidecars(folder)).into_iter().flatten().flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        names.map(|name| (without_inode(&name).to_owned(), name)).collect()
    });
    names.get(without_inode(name)).map(|name| sidecars(folder).join(name))
}

fn read_sidecar(path: Option<PathBuf>) -> io::Result<Option<Metadata>> {
    let text = path.map_or(Ok(None), |path| if_present(fs::read(path)))?;
    // A power cut can leave it empty.
    Ok(text.filter(|text| !text.is_empty()).map(|text| serde_json::from_slice(&text)).transpose()?)
}

pub fn write(folder: &Folder, key: &str, file: &File, version: &Version, metadata: &Metadata) -> io::Result<()> {
    if metadata.is_empty() {
        return Ok(());
    }
    let text = serde_json::to_vec(metadata)?;
    match rustix::fs::fsetxattr(file, ATTRIBUTE, &text, XattrFlags::empty()) {
        Err(Errno::NOTSUP) => {
            fs::create_dir_all(sidecars(folder))?;
            fs::write(sidecars(folder).join(sidecar_name(key, version)), text)
        }
        other => Ok(other?),
    }
}

pub fn read(folder: &Folder, key: &str, file: &File, version: &Version) -> io::Result<Metadata> {
    // The kernel allocates as much as it is offered, so the usual size is tried first.
    let mut text = vec![0; 512];
    loop {
        match rustix::fs::fgetxattr(file, ATTRIBUTE, &mut text[..]) {
            Ok(length) => return Ok(serde_json::from_slice(&text[..length])?),
            Err(Errno::RANGE) => text.resize(text.len() * 8, 0),
            Err(error @ (NO_ATTRIBUTE | Errno::NOTSUP)) => {
                let name = sidecar_name(key, version);
                return match read_sidecar((error == Errno::NOTSUP).then(|| sidecars(folder).join(&name)))? {
                    Some(metadata) => Ok(metadata),
                    None => Ok(read_sidecar(inherited(folder, &name))?.unwrap_or_default()),
                };
            }
            Err(error) => return Err(error.into()),
        }
    }
}

/// Drops the hidden file, if any, of a version that is gone. One that stays does no harm.
pub fn forget(folder: &Folder, key: &str, version: &Version) {
    fs::remove_file(sidecars(folder).join(sidecar_name(key, version))).ok();
}
