//! Automatic columns: every field of every record, in order of first appearance.

use std::borrow::Cow;
use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};

use super::names::NameMap;
use crate::limits::Limits;
use crate::parse::{Kind, Value};

/// The column of a record that is no object.
const VALUE_COLUMN: &str = "value";
/// Every field under a key repeats it in its name, so long keys would multiply.
const LONGEST_NAME: usize = 4096;

#[derive(Clone, Debug, Default)]
pub struct Fields {
    root: Field,
    /// For each column, the keys that lead to it.
    paths: Vec<Vec<String>>,
}

#[derive(Clone, Debug, Default)]
struct Field {
    column: Option<usize>,
    members: NameMap<Field>,
}

/// An object gives its members columns. An empty one is a value, or nothing would show that it was there.
#[inline(always)]
fn is_spread(value: Value<'_>) -> bool {
    value.kind() == Kind::Object && !value.is_empty()
}

impl Fields {
    pub fn len(&self) -> usize {
        self.paths.len()
    }

    /// Notes where each column's value lies in `record`. Returns false if the record has a field with no column.
    pub(super) fn collect(&self, record: Value<'_>, slots: &mut [u32]) -> bool {
        match record.kind() {
            Kind::Object => self.root.collect_members(record, slots),
            _ => self.root.column.map(|column| slots[column] = record.index()).is_some(),
        }
    }

    /// Gives each new field of `record` a column.
    pub(super) fn learn(&mut self, record: Value<'_>, limits: &Limits) -> Result<(), String> {
        if record.kind() == Kind::Object && record.is_empty() {
            return Ok(());
        }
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
    pub fn absorb(&mut self, other: &Self, first: usize, limits: &Limits) -> Result<(), String> {
        other.paths[first..].iter().try_for_each(|path| self.add(path, limits))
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
                    "the records have more than {limit} different fields (limits.columns); name the columns that you need"
                ));
            }
            field.column = Some(self.paths.len());
            self.paths.push(path.iter().map(|key| key.as_ref().to_owned()).collect());
        }
        Ok(())
    }

    /// Distinct names, none of them `reserved`. Of columns that share a name the most nested keeps it, and the others
    /// get `_2`, `_3` and so on. Their order in the file plays no part, or two files could swap them.
    pub(super) fn names(&self, reserved: Option<&str>) -> Vec<String> {
        let natural = |path: &Vec<String>| if path.is_empty() { VALUE_COLUMN.to_owned() } else { path.join(".") };
        let mut names: Vec<String> = self.paths.iter().map(natural).collect();
        if names.is_empty() {
            names.push(VALUE_COLUMN.to_owned());
        }
        let mut taken: HashSet<String> = names.iter().cloned().collect();
        let mut uses: HashMap<String, usize> = reserved.map(|name| (name.to_owned(), 1)).into_iter().collect();
        let mut columns: Vec<usize> = (0..self.len()).collect();
        columns.sort_unstable_by_key(|&column| (Reverse(self.paths[column].len()), &self.paths[column]));
        for column in columns {
            let name = &mut names[column];
            let count = uses.entry(name.clone()).or_default();
            *count += 1;
            if *count > 1 {
                while !taken.insert(format!("{name}_{count}")) {
                    *count += 1;
                }
                *name = format!("{name}_{count}");
            }
        }
        names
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
