//! Where a loaded CSV came from. Rows name their CSV only by its key, which two outputs can both have: `run jan --out
//! a` and `run feb --out b` each write `orders/orders.json.csv`.

use std::fmt;
use std::path::{Component, Path};

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use pipeline::config::load::DatabaseUrl;
use pipeline::store::Location;
use pipeline::{Pipeline, Provenance};

use crate::fault::Fault;
use crate::names::hex_digest;
use crate::target::Target;

/// The ledger joins its values with these.
const SEPARATORS: &AsciiSet = &CONTROLS.add(b' ').add(b'@').add(b'%');

/// Both parts are empty for what the first release loaded.
#[derive(Clone, Default)]
pub struct Origin {
    /// A digest of the upload's version.
    upload: String,
    /// The csv location: see [`csv_location`].
    location: String,
}

impl Origin {
    pub fn new(source: &Provenance, location: &str) -> Self {
        Self { upload: upload_digest(source), location: location.to_owned() }
    }

    pub fn parse(text: &str) -> Self {
        let (upload, location) = text.split_once(' ').unwrap_or_default();
        Self { upload: upload.to_owned(), location: percent_decode_str(location).decode_utf8_lossy().into_owned() }
    }

    pub fn is_upload_of(&self, source: &Provenance) -> bool {
        self.upload == upload_digest(source)
    }

    /// Fails if the rows of the CSV `key` came from another upload in another output that still has that CSV. If it is
    /// gone, the output has only moved.
    pub fn allow_replacing(&self, key: &str, by: &Provenance, pipeline: &Pipeline) -> Result<(), Fault> {
        if self.location.is_empty() || self.is_upload_of(by) {
            return Ok(());
        }
        let Ok(earlier) = pipeline.config.folder.resolve(&self.location) else { return Ok(()) };
        // Another bucket is never contacted, so it is taken to have the CSV.
        let is_gone = matches!(&earlier, Location::Folder(folder) if !folder.join(key).exists());
        if is_gone || earlier.contains(pipeline.stores.csv.location()) {
            return Ok(());
        }
        Err(Fault::Setup(format!(
            "it would delete the rows of another file of that name, which were loaded from {}. To keep both, run on a \
             folder that holds both inputs, or set load.key or another load.table; to replace them, empty the table",
            earlier.describe(key)
        )))
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.upload, utf8_percent_encode(&self.location, SEPARATORS))
    }
}

fn upload_digest(source: &Provenance) -> String {
    hex_digest(&source.source_version)
}

/// A URL or an absolute path. If the database too lies in the configuration's folder, the path is relative to that, so
/// that a copy of the whole project is not taken for a second output.
pub fn csv_location(pipeline: &Pipeline, target: Target<'_>) -> String {
    let csv = pipeline.stores.csv.location();
    let is_below = |path: &str| Path::new(path).components().all(|part| matches!(part, Component::Normal(_)));
    let is_in_project =
        matches!(&target.load.url, DatabaseUrl::Sqlite(path) if is_below(path.trim_start_matches("./")));
    let relative = pipeline.config.folder.prefix_of(csv).filter(|_| is_in_project);
    let absolute = || Location::Folder("/".into()).prefix_of(csv).map(|path| format!("/{path}"));
    relative.or_else(absolute).unwrap_or_else(|| csv.to_string())
}
