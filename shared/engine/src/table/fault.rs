//! Why the tables do not take a record.

use crate::parse::{Kind, Value};
use crate::report::{Problem, Reason, abridged};
use crate::validate::Schema;

/// What the caller does about a record that got no rows.
pub enum Refusal<'j> {
    /// It rejects the record, for a problem at this offset in its text.
    Record(Reason, usize, Box<Problem>),
    /// It rejects the record, which fails a table's own schema.
    Schema(&'j Schema),
    /// It rejects the file, in which automatic columns have outgrown a limit.
    File(String),
}

/// Something wrong with one value. It is boxed so that the results of the busiest functions stay small.
pub(super) struct RowFault {
    pub reason: Reason,
    /// The value's index on the tape of the record at hand.
    pub at: u32,
    pub message: String,
}

pub(super) type RowResult<T = ()> = Result<T, Box<RowFault>>;

impl RowFault {
    #[cold]
    pub fn at(index: u32, message: String) -> Box<Self> {
        Box::new(Self { reason: Reason::Schema, at: index, message })
    }

    /// `record` is the record as it was uploaded, and `self.at` must lie on its tape.
    #[cold]
    pub fn refusal(self, record: Value<'_>) -> Refusal<'static> {
        let (mut value, mut pointer) = (record, String::new());
        let holds = |child: &Value| (child.index()..child.index() + child.value_count() as u32).contains(&self.at);
        while let Some((position, child)) = value.children().enumerate().find(|(_, child)| holds(child)) {
            let token = if value.kind() == Kind::Array { position.to_string().into() } else { child.key() };
            pointer = format!("{pointer}/{}", abridged(&token, 100).replace('~', "~0").replace('/', "~1"));
            value = child;
        }
        let problem = Problem { pointer: Some(pointer), ..Problem::new(self.message) };
        Refusal::Record(self.reason, value.offset(), Box::new(problem))
    }
}
