//! The paths that a shape offers to a table's columns.

use super::Shape;
use crate::path::{Path, Step};

impl Shape {
    /// The keys that lead to each value that is not taken apart further, with its shape. Arrays stay whole.
    pub fn leaves(&self) -> Vec<(Vec<String>, &Self)> {
        if !self.is_spread() {
            return vec![(Vec::new(), self)];
        }
        let mut leaves = Vec::new();
        for (name, field) in self.fields() {
            let below = field.leaves().into_iter();
            leaves.extend(below.map(|(keys, leaf)| ([name.to_owned()].into_iter().chain(keys).collect(), leaf)));
        }
        leaves
    }

    /// The path that the records do have, if it differs from `path` only by typing mistakes.
    pub fn likely_meant(&self, path: &Path) -> Option<Path> {
        let (mut shape, mut meant) = (self, Vec::new());
        for step in path.steps() {
            let (Step::Name(name), None) = (step, shape.values()) else {
                shape = shape.items().or(shape.values())?;
                meant.push(step.clone());
                continue;
            };
            let distance = |known: &str| strsim::damerau_levenshtein(&known.to_lowercase(), &name.to_lowercase());
            let (known, field) = shape.fields().min_by_key(|(known, _)| (distance(known), known != name))?;
            if distance(known) > name.chars().count().div_ceil(4).min(2) {
                return None;
            }
            shape = field;
            meant.push(Step::Name(known.to_owned()));
        }
        (meant != path.steps()).then(|| Path::new(meant))
    }
}
