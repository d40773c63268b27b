//! Fields that earlier records did not have.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{MOST_PLACES, Shape, Shapes};
use crate::path::{Path, Step};

/// A field that was not seen before. The fields inside it are not listed apart.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NewField {
    /// Its path in a record, such as `$.lines[*].discount`.
    pub path: String,
    /// How many times it occurred.
    pub count: u64,
    /// The first file, by key, that had it.
    pub first_file: String,
}

impl Shapes {
    /// Notes that these records came from the file with this key, for [`Shape::learn`] to name.
    pub fn set_file(&mut self, key: &str) {
        self.records.set_file(&Some(key.into()));
    }
}

impl Shape {
    /// Takes in later records, and returns the fields that only they had. Their files must be named with
    /// [`Shapes::set_file`]. The names in an object that is keyed by id are no fields.
    pub fn learn(&mut self, later: Shapes) -> Vec<NewField> {
        let mut room = MOST_PLACES.saturating_sub(self.places());
        self.absorb(&later.records, &mut room);
        if self.is_keyed() {
            self.merge_fields(&mut room);
        }
        self.settle_inside();
        let mut found = Vec::new();
        self.find_new(&mut Vec::new(), &mut found);
        self.set_file(&None);
        found
    }

    fn set_file(&mut self, file: &Option<Arc<str>>) {
        self.first_file.clone_from(file);
        self.inner_mut().for_each(|inner| inner.set_file(file));
    }

    fn find_new(&self, steps: &mut Vec<Step>, found: &mut Vec<NewField>) {
        let named = self.fields().map(|(name, field)| (Step::Name(name.to_owned()), field));
        let wildcards = [(Step::Members, self.values()), (Step::Each, self.items())];
        for (step, inner) in named.chain(wildcards.into_iter().filter_map(|(step, inner)| Some((step, inner?)))) {
            let file = inner.first_file.as_ref().filter(|_| matches!(step, Step::Name(_)));
            steps.push(step);
            match file {
                Some(file) => found.push(NewField {
                    path: Path::new(steps.clone()).to_string(),
                    count: inner.count,
                    first_file: file.to_string(),
                }),
                None => inner.find_new(steps, found),
            }
            steps.pop();
        }
    }
}
