//! Why work could not be done. A rejected file is not an error but an outcome.

use crate::store::{self, BoxError};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The work could not be done. The file stays where it is, to be tried again.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] store::Error),
    #[error("{0}")]
    Layout(String),
    #[error(
        "{key:?} in {input} would replace another file of that name, which came from {other}{}. Nothing was written. \
         To keep both, run on a folder that holds both inputs, give this one its own --out, or set \
         reused_key = \"add\" in the dataset; to replace it, give --replace",
        if *more > 0 { format!(", and {more} more files collide") } else { String::new() }
    )]
    Collision { key: String, input: String, other: String, more: usize },
    #[error("{place} is a merged CSV of the table {table:?}; give its `merge` a key outside other tables' folders")]
    SharedOutput { place: String, table: String },
    #[error("{place} has format {found}, which this silversmith cannot read; upgrade it")]
    Format { place: String, found: String },
    #[error("{place} is damaged: {why}")]
    Damaged { place: String, why: String },
    #[error("{place} kept changing while it was being worked on")]
    Contended { place: String },
    #[error("the archive {archive:?} stays, since a member could not be worked on: {first}")]
    Member { archive: String, first: String },
    #[error("at its present pace the file cannot be finished in time")]
    TooSlow,
    #[error("could not hand the file to the queue: {0}")]
    Handover(BoxError),
    #[error("silversmith panicked on this file, which is a bug; please report it")]
    Panicked,
}

impl Error {
    pub fn is_conflict(&self) -> bool {
        matches!(self, Self::Store(error) if error.is_conflict())
    }

    /// Another worker's write got in the way of an output. Making it again helps, under an odd name if need be.
    pub(crate) fn calls_for_new_output(&self) -> bool {
        matches!(self, Self::Store(store::Error::Unusable { .. } | store::Error::Discarded { .. }))
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        error.downcast::<Self>().unwrap_or_else(|error| Self::Store(error.into()))
    }
}
