//! Samples that are of another kind than the rest, as a chat export's list of users is.

use std::collections::HashMap;

use engine::infer::Shape;

/// The keys of files, grouped by the names of their records' fields.
#[derive(Default)]
pub struct FilesByFields(HashMap<Vec<String>, Vec<String>>);

impl FilesByFields {
    pub fn add(&mut self, key: &str, shape: &Shape) {
        let mut names: Vec<String> = shape.fields().map(|(name, _)| name.to_owned()).collect();
        names.sort();
        if !names.is_empty() {
            self.0.entry(names).or_default().push(key.to_owned());
        }
    }

    /// The keys of the files that have none of the fields that most files have.
    pub fn outliers(&self) -> Vec<&str> {
        let mut usual: HashMap<&str, usize> = HashMap::new();
        for (names, keys) in &self.0 {
            names.iter().for_each(|name| *usual.entry(name).or_default() += keys.len());
        }
        let files: usize = self.0.values().map(Vec::len).sum();
        usual.retain(|_, count| *count * 2 > files);
        let is_outlier = |names: &[String]| !usual.is_empty() && !names.iter().any(|name| usual.contains_key(&**name));
        let groups = self.0.iter().filter(|(names, _)| is_outlier(names));
        let mut outliers: Vec<&str> = groups.flat_map(|(_, keys)| keys).map(String::as_str).collect();
        outliers.sort_unstable();
        outliers
    }
}
