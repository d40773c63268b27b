//! Which upload an output was made from. It is kept in the output's metadata.

use base64::prelude::{BASE64_STANDARD, Engine};
use engine::{LARGEST_RECORD, Reading, Records, Reject, Table};
use jiff::Timestamp;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use crate::config::Dataset;
use crate::error::{Error, Result};
use crate::names::{is_odd_name, true_key_note};
use crate::note::Note;
use crate::store::{Metadata, Object, Stores};

/// The version of the metadata that this program writes.
const FORMAT: u32 = 1;
const FORMAT_NAME: &str = "silversmith-format";
const KEY: &str = "key";
const SOURCE: &str = "source";
const UPLOADED: &str = "uploaded";
const FIRST_SEEN: &str = "seen";
const RECORDS: &str = "records";
const FORM: &str = "form";
const TABLE: &str = "table";
const EXACT: &str = "exact";
const STAMP: &str = "stamp";

/// Repairs make a record at most this many times as long, when each byte becomes an escape such as `\u0001`.
const MOST_GROWTH: usize = 6;

/// HTTP headers carry ASCII, and lose spaces.
const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'%');

#[derive(Clone, Debug, PartialEq)]
pub struct Provenance {
    /// The key in raw, also when the output lies under `_odd/`.
    pub key: String,
    pub source_version: String,
    /// When the source arrived in raw. A replay keeps it.
    pub uploaded: Timestamp,
    /// When the sweep or run that first found the source began. A bucket's own clock makes that needless.
    pub first_seen: Option<Timestamp>,
    /// For silver: where its records are.
    pub records: Option<Records>,
    /// For a CSV: [`Table::form`] at the time of writing.
    pub form: Option<String>,
    /// For a merged CSV, whose key does not name its table.
    pub table: Option<String>,
    /// Equal on outputs that belong together: an error's original and its report, or a replay's silver and CSVs.
    pub(crate) stamp: Option<String>,
}

impl Provenance {
    pub fn new(key: &str, source_version: &str, uploaded: Timestamp) -> Self {
        let (key, source_version) = (key.to_owned(), source_version.to_owned());
        Self { key, source_version, uploaded, first_seen: None, records: None, form: None, table: None, stamp: None }
    }

    /// Text that sorts as the uploads do: what a later run first saw is later, whatever its modification time.
    pub fn order(&self) -> String {
        match self.first_seen {
            Some(first_seen) => format!("{first_seen:.9}+{:.9}", self.uploaded),
            None => format!("{:.9}", self.uploaded),
        }
    }

    /// `object` must come from a read or a `head`: a listing has no metadata. A file that has none at all, because
    /// something else wrote or copied it, is its own source.
    pub fn of_silver(object: &Object) -> Result<Self> {
        Self::read(object, &object.key)
    }

    /// As [`Provenance::of_silver`], but a file under an odd name that has lost its metadata still gets its true key.
    pub async fn recover(stores: &Stores, silver: &Object) -> Result<Self> {
        let mut provenance = Self::of_silver(silver)?;
        if is_odd_name(&silver.key) && !is_recorded(silver) {
            let name = true_key_note(&silver.key);
            let Some((_, note)) = Note::read(stores, &name).await? else {
                let note = stores.state.location().describe(&name);
                return Err(Error::Damaged {
                    place: stores.silver.location().describe(&silver.key),
                    why: format!("its key was in its metadata and in {note}, and both are gone; upload it again"),
                });
            };
            provenance.key = note.key;
        }
        Ok(provenance)
    }

    /// As [`Provenance::of_silver`], for `TABLE/KEY.csv`.
    pub fn of_csv(object: &Object) -> Result<Self> {
        let key = object.key.split_once('/').and_then(|(_, rest)| rest.strip_suffix(".csv"));
        Self::read(object, key.filter(|_| is_recorded(object)).unwrap_or(&object.key))
    }

    fn read(object: &Object, usual_key: &str) -> Result<Self> {
        let Some(format) = object.metadata.get(FORMAT_NAME) else {
            return Ok(Self::new(usual_key, &object.version.0, object.modified));
        };
        let place = || format!("the metadata of {:?}", object.key);
        if format.parse() != Ok(FORMAT) {
            return Err(Error::Format { place: place(), found: format.escape_default().to_string() });
        }
        let value = |name| Some(percent_decode_str(object.metadata.get(name)?).decode_utf8_lossy().into_owned());
        let damaged = |name| Error::Damaged { place: place(), why: format!("`{name}` is missing or unreadable") };
        let key = value(KEY).map(|text| String::from_utf8(BASE64_STANDARD.decode(text).ok()?).ok());
        Ok(Self {
            key: key.unwrap_or_else(|| Some(usual_key.to_owned())).ok_or_else(|| damaged(KEY))?,
            source_version: value(SOURCE).ok_or_else(|| damaged(SOURCE))?,
            uploaded: value(UPLOADED).and_then(|text| text.parse().ok()).ok_or_else(|| damaged(UPLOADED))?,
            first_seen: value(FIRST_SEEN).map(|text| text.parse().map_err(|_| damaged(FIRST_SEEN))).transpose()?,
            records: value(RECORDS).map(|text| text.parse().map_err(|_| damaged(RECORDS))).transpose()?,
            form: value(FORM),
            table: value(TABLE),
            stamp: value(STAMP),
        })
    }

    /// How to read the silver file that this came from, whatever the configuration says today.
    pub fn silver_reading(&self, dataset: &Dataset) -> Reading {
        let records = self.records.clone().unwrap_or_else(|| dataset.silver_records());
        let mut reading = Reading { encoding: None, records, reject: Reject::File, ..dataset.reading.clone() };
        reading.limits.record_bytes = (reading.limits.record_bytes * MOST_GROWTH).min(LARGEST_RECORD);
        reading
    }

    /// The key is written down only if the output's own name does not tell it.
    pub(crate) fn metadata(&self, records_key: bool) -> Metadata {
        let values = [
            (FORMAT_NAME, Some(FORMAT.to_string())),
            // Percent-encoded, a long key would not fit into S3's 2 KB.
            (KEY, records_key.then(|| BASE64_STANDARD.encode(&self.key))),
            (SOURCE, Some(self.source_version.clone())),
            (UPLOADED, Some(self.uploaded.to_string())),
            (FIRST_SEEN, self.first_seen.map(|time| time.to_string())),
            (RECORDS, self.records.as_ref().map(Records::to_string)),
            (FORM, self.form.clone()),
            (TABLE, self.table.clone()),
            (STAMP, self.stamp.clone()),
        ];
        let escape = |value: String| match utf8_percent_encode(&value, ESCAPED).into() {
            std::borrow::Cow::Owned(escaped) => escaped,
            std::borrow::Cow::Borrowed(_) => value,
        };
        values.into_iter().filter_map(|(name, value)| Some((name.to_owned(), escape(value?)))).collect()
    }

    pub(crate) fn is_same_pass(&self, other: &Self) -> bool {
        self.is_upload(other) && (self.first_seen, &self.stamp) == (other.first_seen, &other.stamp)
    }

    /// Whether an output with this provenance was made from `upload`. In a folder, other bytes can keep a file's
    /// version and date, and only `first_seen` tells them apart. Older outputs do not have it.
    pub(crate) fn is_upload(&self, upload: &Self) -> bool {
        (&self.source_version, self.uploaded) == (&upload.source_version, upload.uploaded)
            && (self.first_seen.is_none() || self.first_seen == upload.first_seen)
    }
}

/// The metadata with which [`Provenance::of_csv`] reads a merged CSV like any other.
pub fn merged_metadata(key: &str, source_version: &str, uploaded: Timestamp, table: &Table) -> Metadata {
    let (form, table) = (Some(table.form()), Some(table.name.clone()));
    Provenance { form, table, ..Provenance::new(key, source_version, uploaded) }.metadata(true)
}

/// Whether the object has our metadata.
pub fn is_recorded(object: &Object) -> bool {
    object.metadata.contains_key(FORMAT_NAME)
}

/// For a silver file that has the very bytes of its upload.
pub fn mark_as_exact_copy(mut metadata: Metadata) -> Metadata {
    metadata.insert(EXACT.to_owned(), "true".to_owned());
    metadata
}

/// On S3, an equal version shows it too, for silver from before the mark.
pub fn is_exact_copy(silver: &Object) -> bool {
    silver.metadata.contains_key(EXACT) || silver.metadata.get(SOURCE) == Some(&silver.version.0)
}

/// A random mark that tells one attempt from every other.
pub fn new_stamp() -> String {
    format!("{:016x}", fastrand::u64(..))
}

pub fn stamp_in(metadata: &Metadata) -> Option<&String> {
    metadata.get(STAMP)
}

pub fn records_in(metadata: &Metadata) -> Option<&String> {
    metadata.get(RECORDS)
}

pub fn have_same_source(a: &Metadata, b: &Metadata) -> bool {
    a.get(SOURCE) == b.get(SOURCE)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::Version;

    fn stored(key: &str, metadata: Metadata) -> Object {
        Object { metadata, ..Object::new(key, 0, Version("own".into()), Timestamp::UNIX_EPOCH) }
    }

    #[test]
    fn any_key_and_path_fit_into_s3_metadata_and_come_back() {
        let provenance = Provenance {
            records: Some("$['größe 100%'][*]".parse().unwrap()),
            ..Provenance::new(&"é".repeat(512), "v", "2024-05-06T07:08:09.5Z".parse().unwrap())
        };
        let metadata = provenance.metadata(true);
        assert!(metadata.values().all(|value| value.bytes().all(|byte| byte.is_ascii_graphic())));
        assert!(metadata.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>() < 2_000);
        assert_eq!(Provenance::of_silver(&stored("_odd/x", metadata)).unwrap(), provenance);
    }

    #[test]
    fn a_csv_names_its_source_unless_it_is_foreign() {
        let metadata = Provenance::new("a/b.json", "v", Timestamp::UNIX_EPOCH).metadata(false);
        assert_eq!(Provenance::of_csv(&stored("t/a/b.json.csv", metadata)).unwrap().key, "a/b.json");
        let foreign = Provenance::of_csv(&stored("t/x.csv", Metadata::new())).unwrap();
        assert_eq!((foreign.key.as_str(), foreign.source_version.as_str()), ("t/x.csv", "own"));
    }

    #[test]
    fn a_newer_format_is_an_error() {
        let error = Provenance::of_silver(&stored("a", [(FORMAT_NAME.into(), "2".into())].into())).unwrap_err();
        assert!(error.to_string().contains("has format 2"), "{error}");
    }
}
