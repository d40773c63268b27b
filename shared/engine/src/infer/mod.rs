//! Learns from records what they look like: a JSON Schema for them, their columns, and the fields that are new.
//!
//! [`Job::observe`](crate::Job::observe) gathers [`Shapes`] while a file is read, on all cores.

mod column_check;
mod drift;
mod envelope;
mod keyed;
mod paths;
mod schema;
mod shape;

use indexmap::IndexMap;

pub use column_check::{ColumnCheck, EmptyColumn};
pub use drift::NewField;
pub(crate) use envelope::largest_container;
pub use schema::SchemaOptions;
pub use shape::Shape;

use crate::parse::Value;
use crate::path::Path;
use crate::types::Number;

/// How many places one set of shapes describes. It bounds the memory that odd input can take.
const MOST_PLACES: usize = 50_000;

/// What a job learns about the records that it accepts.
#[derive(Clone, Copy, Debug, Default)]
pub enum Observe<'a> {
    /// Nothing, at no cost.
    #[default]
    Nothing,
    /// Which fields there are, and their kinds of value. This is enough to notice new ones.
    Fields,
    /// Also which strings are times, and how large the numbers are, as a schema needs.
    Values,
    /// As `Values`, apart for each string, integer or boolean that records have at this path.
    ValuesBy(&'a Path),
}

/// The shapes of a set of records.
#[derive(Clone, Debug)]
pub struct Shapes {
    /// The shape of the records that are in no group: all of them, unless [`Observe::ValuesBy`] was asked for.
    pub records: Shape,
    /// The shape of each group, by its value as JSON, in order of first appearance.
    pub groups: IndexMap<String, Shape>,
    /// How many more places can be described.
    room: usize,
}

impl Default for Shapes {
    fn default() -> Self {
        Self { records: Shape::default(), groups: IndexMap::new(), room: MOST_PLACES }
    }
}

impl Shapes {
    #[inline]
    pub(crate) fn observe(&mut self, record: Value<'_>, observe: Observe<'_>) {
        match observe {
            Observe::Nothing => {}
            Observe::Fields => self.records.observe::<false>(record, 0, &mut self.room),
            Observe::Values => self.records.observe::<true>(record, 0, &mut self.room),
            Observe::ValuesBy(path) => {
                let group = path.first(record).and_then(literal);
                let (shape, room) = self.group(group);
                shape.observe::<true>(record, 0, room);
            }
        }
    }

    /// Takes in all that `other` has seen.
    pub fn absorb(&mut self, other: &Self) {
        if self.count() == 0 {
            self.clone_from(other);
            return;
        }
        self.records.absorb(&other.records, &mut self.room);
        for (value, shape) in &other.groups {
            let (group, room) = self.group(Some(value.clone()));
            group.absorb(shape, room);
        }
        if other.is_cut_short() {
            self.room = 0;
        }
    }

    /// How many records were seen.
    pub fn count(&self) -> u64 {
        self.groups.values().fold(self.records.count(), |sum, group| sum + group.count())
    }

    /// Whether the records had more different fields than are kept, so that some are not described.
    pub fn is_cut_short(&self) -> bool {
        self.room == 0 || self.groups.values().chain([&self.records]).any(|shape| shape.lacks_fields)
    }

    fn group(&mut self, value: Option<String>) -> (&mut Shape, &mut usize) {
        let shape = match value.filter(|_| self.room > 0) {
            None => &mut self.records,
            Some(value) => self.groups.entry(value).or_insert_with(|| {
                self.room -= 1;
                Shape::default()
            }),
        };
        (shape, &mut self.room)
    }
}

/// A value as a condition writes it, with one spelling for equal numbers.
fn literal(value: Value<'_>) -> Option<String> {
    let string = || Some(serde_json::Value::from(value.as_str()?).to_string());
    let integer = || Some(Number::parse(value.as_number()?).ok()?.to_scaled(0)?.to_string());
    string().or_else(integer).or_else(|| Some(value.as_bool()?.to_string()))
}
