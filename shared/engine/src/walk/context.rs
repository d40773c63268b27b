//! What a record's columns can ask about its surroundings.

#![allow(dead_code)]

use crate::parse::{Kind, Value};

/// These values do not lie on the record's tape, so a fault in one is reported at the record.
#[derive(Clone, Copy, Default)]
pub struct Context<'a> {
    /// `$~`: the name or index of the record at the last wildcard of `records`.
    pub key: Option<Value<'a>>,
}

impl<'a> Context<'a> {
    /// Whether the record has a name rather than an index.
    pub fn is_keyed(&self) -> bool {
        self.key.is_some_and(|key| key.kind() == Kind::String)
    }

    /// The value of the job's envelope path with this number. An error says why the path has none.
    pub fn envelope(&self, _number: usize) -> Result<Option<Value<'a>>, &'a str> {
        Ok(None)
    }
}
