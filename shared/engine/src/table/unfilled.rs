//! The named columns that no record filled, which usually means a mistake in their paths.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};

/// By table, the columns that stayed empty in every file so far. It serialises as a map without the empty lists.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Unfilled(BTreeMap<String, Vec<String>>);

impl Unfilled {
    /// Takes in one more file that had records, with the columns of `table` that none of them filled.
    pub fn add(&mut self, table: &str, columns: &[String]) {
        match self.0.get_mut(table) {
            Some(so_far) => so_far.retain(|column| columns.contains(column)),
            None => drop(self.0.insert(table.to_owned(), columns.to_vec())),
        }
    }

    /// The tables that have such columns, by name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &[String])> {
        self.0.iter().filter(|(_, columns)| !columns.is_empty()).map(|(table, columns)| (&**table, &**columns))
    }

    /// Forgets everything, for when files that were not read may well fill the columns.
    pub fn clear(&mut self) {
        self.0.clear();
    }
}

impl Serialize for Unfilled {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}
