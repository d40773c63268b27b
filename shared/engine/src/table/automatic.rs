//! Automatic columns: every field of every record, in order of first appearance.

use std::borrow::Cow;

use foldhash::HashMap;

use super::member_map::MemberMap;
use crate::limits::Limits;
use crate::parse::{Kind, Value};
use crate::path::{Path, Step};
use crate::report::abridged;

/// Every field under a key repeats it in its name, so long keys would multiply.
const LONGEST_NAME: usize = 4096;

#[derive(Clone, Debug, Default)]
pub struct AutomaticColumns {
    root: Field,
    /// For each column, the keys that lead to it.
    pub(super) paths: Vec<Vec<String>>,
    /// Whether `_key` comes before them.
    pub(super) has_key: bool,
}

#[derive(Clone, Debug, Default)]
struct Field {
    column: Option<usize>,
    members: MemberMap<Field>,
}

/// An object gives its members columns. An empty one is a value, or nothing would show that it was there.
#[inline(always)]
fn is_spread(value: Value<'_>) -> bool {
    value.kind() == Kind::Object && !value.is_empty() && !value.is_one_cell()
}

impl AutomaticColumns {
    pub fn len(&self) -> usize {
        self.paths.len()
    }

    /// Notes where each column's value lies in `record`. Returns false if the record has a field with no column.
    pub(super) fn collect(&self, record: Value<'_>, slots: &mut [u32]) -> bool {
        match record.kind() {
            Kind::Object if !record.is_one_cell() => self.root.collect_members(record, slots),
            _ => self.root.column.map(|column| slots[column] = record.index()).is_some(),
        }
    }

    /// Gives each new field of `record` a column.
    pub(super) fn learn(&mut self, record: Value<'_>, limits: &Limits) -> Result<(), String> {
        self.learn_under(&mut Vec::new(), record, limits)
    }

    fn learn_under<'a>(
        &mut self,
        path: &mut Vec<Cow<'a, str>>,
        value: Value<'a>,
        limits: &Limits,
    ) -> Result<(), String> {
        if !is_spread(value) {
            return self.add(path, limits);
        }
        for (key, member) in value.members() {
            path.push(key);
            self.learn_under(path, member, limits)?;
            path.pop();
        }
        Ok(())
    }

    /// Takes over, in their order, the columns that `other` has from `first` on.
    pub(super) fn absorb(&mut self, other: &Self, first: usize, limits: &Limits) -> Result<(), String> {
        other.paths.iter().skip(first).try_for_each(|path| self.add(path, limits))
    }

    /// Forgets all but the first `length` columns.
    pub fn truncate(&mut self, length: usize) {
        for path in self.paths.split_off(length.min(self.paths.len())) {
            path.iter().fold(&mut self.root, |field, key| field.members.entry(key)).column = None;
        }
    }

    fn add(&mut self, path: &[impl AsRef<str>], limits: &Limits) -> Result<(), String> {
        if path.iter().map(|key| key.as_ref().len() + 1).sum::<usize>() > LONGEST_NAME + 1 {
            return Err(format!(
                "a field's dotted name is longer than {LONGEST_NAME} bytes; name the columns that you need"
            ));
        }
        let field = path.iter().fold(&mut self.root, |field, key| field.members.entry(key.as_ref()));
        if field.column.is_none() {
            if self.paths.len() >= limits.columns {
                let limit = limits.columns;
                return Err(format!(
                    "the records have more than {limit} different fields (limits.columns); {}",
                    self.advice()
                ));
            }
            field.column = Some(self.paths.len());
            self.paths.push(path.iter().map(|key| key.as_ref().to_owned()).collect());
        }
        Ok(())
    }

    /// Names the object with the most different keys, which is what makes a table wide, and says what to do.
    pub(super) fn advice(&self) -> String {
        let mut keys: HashMap<&[String], foldhash::HashSet<&String>> = HashMap::default();
        for path in &self.paths {
            for (depth, key) in path.iter().enumerate() {
                keys.entry(&path[..depth]).or_default().insert(key);
            }
        }
        let widest = keys.iter().map(|(object, keys)| (keys.len(), *object)).max().unwrap_or_default();
        let path = abridged(&Path::new(widest.1.iter().cloned().map(Step::Name).collect()).to_string(), 200);
        let count = widest.0;
        match widest.1 {
            [] => format!(
                "the records themselves have {count} different keys: if those are ids, set records = \"$.*\", and \
                 otherwise name the columns that you need"
            ),
            _ => format!(
                "the object {path} has {count} different keys: if those are ids, make rows of them with the columns \
                 {path}.*~ and {path}.*, or keep it in one cell with type = \"json\" in the dataset's fields"
            ),
        }
    }
}

impl Field {
    fn collect_members(&self, object: Value<'_>, slots: &mut [u32]) -> bool {
        object.children().all(|member| match self.members.get(member) {
            Some(field) if is_spread(member) => field.collect_members(member, slots),
            Some(&Self { column: Some(column), .. }) => {
                slots[column] = member.index();
                true
            }
            _ => false,
        })
    }
}
