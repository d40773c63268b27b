//! A hash of all that decides what becomes of a file, by which a run notices that the rules have changed.

use std::io;
use std::sync::{Mutex, OnceLock};

use engine::{Files, lock};
use xxhash_rust::xxh3::Xxh3;

use super::Overrides;

#[derive(Debug, Default)]
pub struct Rules {
    /// A hash of the configuration's text, its schemas and the flags.
    written: u64,
    whole: OnceLock<u64>,
}

impl Rules {
    /// The tables' fingerprints cover the secret of a `hash`, which is supplied only after parsing.
    pub fn with_tables(&self, fingerprints: impl Iterator<Item = impl AsRef<[u8]>>) -> u64 {
        *self.whole.get_or_init(|| {
            let mut hash = Xxh3::with_seed(self.written);
            fingerprints.for_each(|fingerprint| hash.update(fingerprint.as_ref()));
            hash.digest()
        })
    }
}

/// Hashes the schemas as they are read.
pub struct RulesHasher<'a> {
    files: &'a dyn Files,
    hash: Mutex<Xxh3>,
}

impl<'a> RulesHasher<'a> {
    pub fn new(files: &'a dyn Files) -> Self {
        Self { files, hash: Mutex::default() }
    }

    /// Comments, layout, `[storage]` and `[apis]` play no part.
    pub fn finish(&self, toml: &str, overrides: &Overrides) -> Rules {
        let sections: toml::Table = toml.parse().unwrap_or_default();
        let mut hash = lock(&self.hash);
        for name in ["limits", "datasets", "tables"] {
            hash.update(&serde_json::to_vec(&sections.get(name)).unwrap_or_default());
        }
        // The schema counts by its content, so that a project may move.
        let overrides = Overrides { schema: overrides.schema.as_ref().map(|_| String::new()), ..overrides.clone() };
        hash.update(format!("{overrides:?}").as_bytes());
        Rules { written: hash.digest(), whole: OnceLock::new() }
    }
}

impl Files for RulesHasher<'_> {
    fn read(&self, path: &str) -> io::Result<Vec<u8>> {
        self.files.read(path).inspect(|content| lock(&self.hash).update(content))
    }

    fn search(&self, folder: &str, is_deep: bool, visit: &mut dyn FnMut(&str, &[u8])) -> io::Result<()> {
        self.files.search(folder, is_deep, visit)
    }
}
