//! What the whole-program tests share: the real binaries, stand-ins for the clouds' hosts, and the servers of `tests/services`.

mod aws;
mod azurite;
mod binaries;
mod function;
mod functions_host;
pub mod services;

use std::fs;
use std::path::Path;

pub use aws::Aws;
pub use azurite::Azurite;
pub use binaries::{binary, command};
pub use function::{Function, Request};
pub use functions_host::{FunctionsHost, app_file};

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// A name that no other test uses on a shared server.
pub fn unique(hint: &str) -> String {
    format!("{hint}{:012x}", fastrand::u64(..1 << 48))
}

pub fn copy_folder(from: impl AsRef<Path>, to: impl AsRef<Path>) {
    for entry in walkdir::WalkDir::new(&from) {
        let entry = entry.unwrap();
        let copy = to.as_ref().join(entry.path().strip_prefix(&from).unwrap());
        if entry.file_type().is_dir() {
            fs::create_dir_all(copy).unwrap();
        } else {
            fs::copy(entry.path(), copy).unwrap();
        }
    }
}
