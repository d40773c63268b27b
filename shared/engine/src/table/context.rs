//! What tables may use from around a record.

use crate::parse::Value;

/// These values lie on other tapes than the record's.
#[derive(Clone, Copy, Default)]
pub struct Context<'a> {
    /// `$~`: the record's name in its object, or its index in its array.
    pub key: Option<Value<'a>>,
    /// The value at each of [`TableSet::envelope_paths`](super::TableSet::envelope_paths), or why it has none.
    pub envelope: &'a [Result<Option<Value<'a>>, &'a str>],
}

impl<'a> Context<'a> {
    pub(super) fn envelope(&self, path: usize) -> Result<Option<Value<'a>>, &'a str> {
        self.envelope.get(path).copied().unwrap_or(Ok(None))
    }
}
