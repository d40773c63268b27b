//! Distinct names for columns and child tables.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};

/// The name of a record or element that is not taken apart.
pub(super) const VALUE_COLUMN: &str = "value";

/// A distinct name for each of `paths`, and none of them `reserved`. A path is the keys that lead to a field.
///
/// A name is its path joined by `separator`, or `value` for an empty path. Where several paths give one name, the most
/// nested keeps it, and the others get `_2`, `_3` and so on. Their order plays no part, or two files could swap them.
///
/// ```
/// let paths = [vec!["a.b".to_owned()], vec!["a".to_owned(), "b".to_owned()]];
/// assert_eq!(silversmith_engine::column_names(&paths, &[], "."), ["a.b_2", "a.b"]);
/// ```
pub fn column_names(paths: &[Vec<String>], reserved: &[&str], separator: &str) -> Vec<String> {
    distinct(paths, paths.iter().map(|path| joined(path, separator)).collect(), reserved, str::to_owned)
}

pub(super) fn joined(path: &[String], separator: &str) -> String {
    if path.is_empty() { VALUE_COLUMN.to_owned() } else { path.join(separator) }
}

/// Numbers those of `names` that collide. Two names collide if `identity` gives the same for both.
pub(super) fn distinct(
    paths: &[Vec<String>],
    mut names: Vec<String>,
    reserved: &[&str],
    identity: fn(&str) -> String,
) -> Vec<String> {
    let mut uses: HashMap<String, usize> = reserved.iter().map(|name| (identity(name), 1)).collect();
    let mut taken: HashSet<String> = names.iter().map(|name| identity(name)).chain(uses.keys().cloned()).collect();
    let mut order: Vec<usize> = (0..paths.len()).collect();
    order.sort_by_key(|&index| (Reverse(paths[index].len()), &paths[index]));
    for index in order {
        let name = &mut names[index];
        let count = uses.entry(identity(name)).or_default();
        *count += 1;
        if *count > 1 {
            while !taken.insert(identity(&format!("{name}_{count}"))) {
                *count += 1;
            }
            *name = format!("{name}_{count}");
        }
    }
    names
}
