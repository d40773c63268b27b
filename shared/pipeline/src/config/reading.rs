//! The settings of a dataset that say how its files are read.

use engine::{AllowedRepairs, Limits, Names, Reading, Records, Reject, Repair, SilverForm};
use serde::de::value::SeqAccessDeserializer;
use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use toml::Spanned;

use super::file::{self, Text, unplaced};
use super::problems::Problems;
use super::{Dataset, Overrides};

/// `encoding`: a label, or a list of them.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected an encoding such as \"windows-1252\", or a list of them")]
pub enum EncodingSetting {
    One(String),
    Several(Vec<String>),
}

/// `repairs`: `true`, `false`, or a list of kinds.
#[derive(Default)]
pub struct RepairsSetting(AllowedRepairs);

/// Written out, because an untagged enum would not say which kind in a list is unknown.
impl<'de> Deserialize<'de> for RepairsSetting {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for RepairsSetting {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("true, false, or a list of repairs such as [\"comment\"]")
    }

    fn visit_bool<E>(self, all: bool) -> Result<Self, E> {
        Ok(Self(if all { AllowedRepairs::ALL } else { AllowedRepairs::NONE }))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, kinds: A) -> Result<Self, A::Error> {
        Vec::<Repair>::deserialize(SeqAccessDeserializer::new(kinds)).map(|kinds| Self(kinds.into_iter().collect()))
    }
}

pub(super) fn reading(
    section: &file::Dataset,
    limits: Limits,
    overrides: &Overrides,
    problems: &mut Problems,
) -> Reading {
    let labels = section.encoding.as_ref().map(|setting| match setting.get_ref() {
        EncodingSetting::One(label) => Spanned::new(setting.span(), label.clone()),
        EncodingSetting::Several(labels) => Spanned::new(setting.span(), labels.join(",")),
    });
    let encoding = problems.check(overrides.encoding.as_deref().map(unplaced).or(labels).as_ref(), str::parse);
    let path = overrides.records.as_deref().map(unplaced).or(section.records.clone());
    let records = problems.check(path.as_ref(), Records::at).unwrap_or_default();
    let names = problems.check(section.names.as_ref(), str::parse);
    if let Some(Names::At(path)) = &names {
        problems.check(section.names.as_ref(), |_| records.check_names_path(path));
    }
    Reading { encoding, records, names, repairs: section.repairs.0, reject: section.reject, limits }
}

/// Checks that the dataset's files have what its tables take from around each record, and that silver keeps it.
pub(super) fn check_surroundings(name: &Text, dataset: &Dataset, problems: &mut Problems) {
    let Reading { records, reject, .. } = &dataset.reading;
    let own_key = records.key_path();
    for table in &dataset.tables {
        let envelope = table.envelope_paths();
        let has_key = table.uses_record_key() || envelope.iter().any(|path| **path == own_key);
        let has_key_column = table.columns.is_none() && records.is_keyed();
        let mut causes: Vec<_> =
            envelope.iter().filter_map(|path| records.check_envelope_path(path).err()).map(String::from).collect();
        if dataset.silver == SilverForm::Lines && (has_key || has_key_column || !envelope.is_empty()) {
            causes.push("a value from around the records is used, which silver = \"lines\" does not keep".to_owned());
        } else if *reject == Reject::Record && has_key && !records.is_keyed() {
            let cause = "a record's index is used, but with reject = \"record\" silver lacks the rejected records, so \
                it could not give the same indexes again";
            causes.push(cause.to_owned());
        }
        causes.iter().for_each(|cause| problems.add(name.span(), format!("in the table {:?}, {cause}", table.name)));
    }
}

impl super::Config {
    /// The `[limits]`, which are the same for every dataset.
    pub fn limits(&self) -> Limits {
        self.datasets.first().map(|dataset| dataset.reading.limits).unwrap_or_default()
    }
}
