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

    /// The paths of objects that cannot be taken apart, because other records have another kind of value there.
    /// `in_children` says whether to look inside arrays and objects that are keyed by id.
    pub fn mixed_objects(&self, in_children: bool) -> Vec<Path> {
        if self.fields().len() > 0 && !self.is_spread() {
            return vec![Path::new(Vec::new())];
        }
        let fields = self.fields().map(|(name, field)| (Step::Name(name.to_owned()), field));
        let children = [(Step::Each, self.items()), (Step::Members, self.values())].into_iter();
        let children = children.filter_map(|(step, inner)| Some((step, inner.filter(|_| in_children)?)));
        let mut paths = Vec::new();
        for (step, inner) in fields.chain(children) {
            let below = inner.mixed_objects(in_children).into_iter();
            paths.extend(below.map(|path| Path::new([std::slice::from_ref(&step), path.steps()].concat())));
        }
        paths
    }

    /// The paths of the fields that these documents have beside the way to their `records`.
    pub fn fields_around(&self, records: &Path) -> Vec<Path> {
        let (mut shape, mut paths) = (self, Vec::new());
        for (depth, step) in records.steps().iter().enumerate() {
            let inner = match step {
                Step::Name(name) => {
                    let others = shape.fields().filter(|(other, _)| other != name);
                    let path = |other: &str| [&records.steps()[..depth], &[Step::Name(other.to_owned())]].concat();
                    paths.extend(others.map(|(other, _)| Path::new(path(other))));
                    shape.fields().find(|(own, _)| own == name).map(|(_, field)| field)
                }
                _ => shape.items().or(shape.values()),
            };
            let Some(inner) = inner else { break };
            shape = inner;
        }
        paths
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
