//! Listing a folder as a bucket would be listed, and the mapping between file names and keys.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::fmt::Write;
use std::fs;
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

use super::{Folder, describe};
use crate::store::{Object, RESERVED, Result};

/// A file name as part of a key. A byte that is not UTF-8 becomes NUL, which no name holds, and two hex digits.
fn segment(name: &OsStr) -> String {
    let mut text = String::with_capacity(name.len());
    for chunk in name.as_bytes().utf8_chunks() {
        text.push_str(chunk.valid());
        for byte in chunk.invalid() {
            write!(text, "\0{byte:02x}").ok();
        }
    }
    text
}

/// The reverse of [`segment`].
pub fn file_name(text: &str) -> Option<Cow<'_, OsStr>> {
    let Some((start, escapes)) = text.split_once('\0') else { return Some(OsStr::new(text).into()) };
    let mut bytes = start.as_bytes().to_vec();
    for escape in escapes.split('\0') {
        let (digits, rest) = escape.split_at_checked(2)?;
        bytes.push(u8::from_str_radix(digits, 16).ok().filter(|byte| !byte.is_ascii())?);
        bytes.extend(rest.bytes());
    }
    Some(OsString::from_vec(bytes).into())
}

/// Depth first, holding only the names in the folders that it is inside. An unreadable folder gives an error, and the
/// walk goes on.
pub struct Walk {
    folder: Folder,
    prefix: String,
    /// Keys still to visit, the next one last. A folder's ends in a slash, which also sorts it as its content sorts.
    pending: Vec<String>,
}

impl Walk {
    pub fn new(folder: Folder, prefix: &str) -> Self {
        Self { folder, prefix: prefix.to_owned(), pending: vec![String::new()] }
    }

    fn path(&self, key: &str) -> PathBuf {
        self.folder.root().join(file_name(key).unwrap_or_default())
    }

    fn is_wanted(&self, key: &str) -> bool {
        key.starts_with(&self.prefix) || (key.ends_with('/') && self.prefix.starts_with(key))
    }

    fn enter(&mut self, folder_key: &str) -> io::Result<()> {
        let entries = match fs::read_dir(self.path(folder_key)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            other => other?,
        };
        let mut keys = Vec::new();
        for entry in entries {
            let entry = entry?;
            let name = segment(&entry.file_name());
            let slash = if entry.file_type().is_ok_and(|kind| kind.is_dir()) { "/" } else { "" };
            let key = [folder_key, &name, slash].concat();
            if !name.starts_with(RESERVED) && self.is_wanted(&key) {
                keys.push(key);
            }
        }
        keys.sort_unstable_by(|a, b| b.cmp(a));
        self.pending.append(&mut keys);
        Ok(())
    }
}

impl Iterator for Walk {
    type Item = Result<Object>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let key = self.pending.pop()?;
            let is_folder = key.is_empty() || key.ends_with('/');
            let visited = if is_folder { self.enter(&key).map(|()| None) } else { describe(&key, &self.path(&key)) };
            if let Some(item) = visited.map_err(|error| self.folder.failed(&key, error)).transpose() {
                return Some(item);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_are_not_utf8_survive_as_keys() {
        for name in [&b"plain"[..], b"caf\xe9.json", b"\xff\xfe", "日本".as_bytes()] {
            let name = OsStr::from_bytes(name);
            assert_eq!(file_name(&segment(name)).unwrap(), name);
        }
    }

    #[test]
    fn an_escape_cannot_spell_a_slash_or_a_dot() {
        for text in ["\x002f", "\x002e\x002e", "a\0", "\0zz"] {
            assert_eq!(file_name(text), None);
        }
    }
}
