//! JSON Schema validation of records, in place on the tape.

mod adapter;
mod documents;
mod identifiers;
mod keywords;
mod list;
mod node;
mod number;
mod patterns;
mod rewrite;
mod shortcut;
mod violation;

use std::fmt;

use jsonschema::{Draft, Validator};
use url::Url;

pub use adapter::Tape;
pub use keywords::SuspiciousKeyword;
pub use list::ListRules;
pub use node::{SchemaNode, Structure};

use crate::error::SetupError;
use crate::parse::Value;
use crate::path::Step;
use crate::walk::Records;
use documents::Documents;
pub use documents::Files;
use violation::{LONGEST_POINTER, Violation};

/// What messages call a schema that comes from no file.
const VALUE_NAME: &str = "value";
/// Sizes of a record, in values.
const FULLY_EXPLAINED: usize = 20_000;
const EXPLAINED_WITH_CHOICES: usize = 200_000;

/// A compiled JSON Schema, of drafts 4 to 2020-12, that checks one record at a time. Formats are checked too.
pub struct Schema {
    validator: Option<Validator<Tape>>,
    pub(crate) list: ListRules,
    documents: Documents,
    /// Where the schema of one record is. A list with no `items` has none.
    record: Option<Url>,
}

impl fmt::Debug for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Schema").field("record", &self.record).finish_non_exhaustive()
    }
}

impl Schema {
    /// Compiles the schema of one record. Its `$ref`s can lead only to its own parts.
    pub fn from_value(schema: &serde_json::Value) -> Result<Self, SetupError> {
        struct OneFile(String);
        impl Files for OneFile {
            fn read(&self, path: &str) -> std::io::Result<Vec<u8>> {
                if path == VALUE_NAME { Ok(self.0.clone().into()) } else { Err(std::io::ErrorKind::NotFound.into()) }
            }
        }
        Self::load(VALUE_NAME, &Records::at("$")?, &OneFile(schema.to_string()))
    }

    /// Reads the schema at `path`, which may end in a pointer such as `#/$defs/Order`, and the files that it refers to.
    /// `records` says where the records lie, so that a schema of their list or envelope is not taken for a record's.
    pub fn load(path: &str, records: &Records, files: &dyn Files) -> Result<Self, SetupError> {
        Self::load_with_folders(path, &[], records, files)
    }

    /// As [`Self::load`], and a `$ref` also finds a file by its `$id` anywhere under `folders`.
    pub fn load_with_folders(
        path: &str,
        folders: &[String],
        records: &Records,
        files: &dyn Files,
    ) -> Result<Self, SetupError> {
        Self::compile(Documents::open(path, folders, files).map_err(SetupError::Schema)?, path, records, files)
    }

    /// As [`Self::load`], for another pointer into this schema's file. The two share the file, which may be large.
    pub fn load_other_part(&self, path: &str, records: &Records, files: &dyn Files) -> Result<Self, SetupError> {
        Self::compile(self.documents.clone().pointed_at(path), path, records, files)
    }

    /// The file that a schema's path names, without any pointer into it.
    pub fn file_of(path: &str) -> &str {
        documents::split_pointer(path).0
    }

    fn compile(mut documents: Documents, path: &str, records: &Records, files: &dyn Files) -> Result<Self, SetupError> {
        let unusable = |cause: String| SetupError::Schema(format!("the schema {path} cannot be used: {cause}"));
        let root = documents.root.clone();
        let target = documents.get(&root).ok_or_else(|| unusable("the file has nothing at that pointer".to_owned()))?;
        if let Some(cause) = keywords::why_no_schema(target) {
            return Err(unusable(cause));
        } else if documents.root_file()["$schema"].as_str().is_some_and(|draft| draft.contains("draft-03")) {
            return Err(unusable("it is draft 3, and only drafts 4 to 2020-12 are read".to_owned()));
        }
        let whole = documents.compile(&root, files).map_err(unusable)?;
        let envelope = match records {
            Records::At(path) => path.steps(),
            _ => &[Step::Each],
        };
        // Where each document is one record, an array schema is that record's.
        let list = if envelope.is_empty() { None } else { list::split(&documents).map_err(unusable)? };
        let (validator, record, list) = match list {
            Some((Some(items), rules)) => {
                (Some(documents.compile(&items, files).map_err(unusable)?), Some(items), rules)
            }
            Some((None, rules)) => (None, None, rules),
            None => (Some(whole), Some(root.clone()), ListRules::default()),
        };
        if let Some(part) = list::records_in_envelope(&documents, envelope) {
            let setting = documents.setting_for(&part).unwrap_or_default();
            return Err(unusable(format!(
                "it describes the envelope around {records}, so it would check nothing in the records. Point at their \
                 part with schema = {setting:?}; if it does describe a record, make it the \"items\" of an array schema"
            )));
        }
        Ok(Self { validator, list, documents, record })
    }

    /// What the schema says of one record.
    pub fn record(&self) -> SchemaNode<'_> {
        SchemaNode::new(&self.documents, self.record.clone())
    }

    /// The keywords that check nothing, because they are misspelt or belong to another draft.
    pub fn suspicious_keywords(&self) -> Vec<SuspiciousKeyword> {
        let mut found = Vec::new();
        let draft = Draft::default().detect(self.documents.root_file());
        for document in self.documents.all() {
            keywords::find(document, "", draft, &mut found);
            let components = document.pointer("/components/schemas").and_then(serde_json::Value::as_object);
            for (name, schema) in components.into_iter().flatten() {
                let pointer = format!("/components/schemas/{}", documents::pointer_token(name));
                keywords::find(schema, &pointer, draft.detect(document), &mut found);
            }
        }
        found.sort_by(|one, other| one.pointer.cmp(&other.pointer));
        found
    }

    /// Whether the record is valid.
    #[inline]
    pub fn accepts(&self, record: Value<'_>) -> bool {
        self.validator.as_ref().is_none_or(|validator| validator.is_valid(record))
    }

    fn has_choices(&self) -> bool {
        ["anyOf", "oneOf"].iter().any(|keyword| self.documents.have(keyword, serde_json::Value::is_array))
    }

    /// Whether the record is small enough for [`Self::violations`] to go on after the first.
    pub(crate) fn lists_all_violations(record: Value<'_>) -> bool {
        record.value_count() < FULLY_EXPLAINED && longest_pointer(record) <= LONGEST_POINTER
    }

    /// How a record that is not accepted fails. Each error holds its value and pointer, so a huge record gets fewer.
    pub(crate) fn violations<'a>(&'a self, record: Value<'a>) -> Vec<Violation<'a>> {
        let Some(validator) = &self.validator else { return Vec::new() };
        let errors: Vec<_> = match record.value_count() {
            _ if Self::lists_all_violations(record) => validator.iter_errors(record).map(Some).collect(),
            // The error of a choice holds every error of each of its branches.
            EXPLAINED_WITH_CHOICES.. if self.has_choices() => vec![None],
            _ => vec![validator.validate(record).err()],
        };
        errors.into_iter().map(|error| Violation { error, record, documents: &self.documents }).collect()
    }
}

/// In bytes of keys.
fn longest_pointer(value: Value<'_>) -> usize {
    value.children().map(|child| child.key().len() + longest_pointer(child)).max().unwrap_or(0)
}
