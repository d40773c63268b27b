//! The columns that a shape offers.

use std::collections::HashSet;

use engine::{Path, Step};

use super::Shape;

pub struct Column<'a> {
    pub name: String,
    pub path: Path,
    pub shape: &'a Shape,
}

/// One column for each value below `start` that is not taken apart further. Arrays stay whole.
pub fn columns<'a>(shape: &'a Shape, start: &[Step]) -> Vec<Column<'a>> {
    let mut columns = Vec::new();
    collect(shape, &mut start.to_vec(), &mut columns);
    // `{"a.b": 1}` and `{"a": {"b": 1}}` have the same dotted name.
    let mut taken: HashSet<String> = columns.iter().map(|column| column.name.clone()).collect();
    let mut given = HashSet::new();
    for column in &mut columns {
        if !given.insert(column.name.clone()) {
            let mut numbered = (2..).map(|number| format!("{}_{number}", column.name));
            column.name = numbered.find(|name| taken.insert(name.clone())).expect("there are numbers enough");
        }
    }
    columns
}

fn collect<'a>(shape: &'a Shape, steps: &mut Vec<Step>, columns: &mut Vec<Column<'a>>) {
    let Some(fields) = shape.parts() else {
        let names =
            steps.iter().filter_map(|step| if let Step::Name(name) = step { Some(name.as_str()) } else { None });
        let name = Some(names.collect::<Vec<_>>().join(".")).filter(|name| !name.is_empty());
        return columns.push(Column {
            name: name.unwrap_or_else(|| "value".into()),
            path: Path::new(steps.clone()),
            shape,
        });
    };
    for (name, field) in fields {
        steps.push(Step::Name(name.clone()));
        collect(field, steps, columns);
        steps.pop();
    }
}

/// The path that the records do have, if it differs from `path` only by slips of the finger.
pub fn likely_meant(mut shape: &Shape, path: &Path) -> Option<Path> {
    let mut meant = Vec::new();
    for step in path.steps() {
        let Step::Name(name) = step else {
            shape = shape.items()?;
            meant.push(step.clone());
            continue;
        };
        let (known, field) = shape.fields().get_key_value(name).or_else(|| {
            let distance = |known: &str| strsim::damerau_levenshtein(&known.to_lowercase(), &name.to_lowercase());
            let nearest = shape.fields().iter().min_by_key(|(known, _)| distance(known));
            nearest.filter(|(known, _)| distance(known) <= name.chars().count().div_ceil(4).min(2))
        })?;
        shape = field;
        meant.push(Step::Name(known.clone()));
    }
    (meant != path.steps()).then(|| Path::new(meant))
}
