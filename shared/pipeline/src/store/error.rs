//! What can go wrong in a store, grouped by what the caller does next.

use std::io;

use super::Location;

pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A condition failed, or the version being read is gone: look again, then decide.
    #[error("{place} was changed by someone else")]
    Conflict { place: String },
    /// Someone else's write made the server drop an uncommitted upload: make the content again.
    #[error("the upload to {place} was discarded, because someone else wrote there")]
    Discarded { place: String },
    /// Leave the object where it is for now.
    #[error("{place} is being uploaded again")]
    Busy { place: String },
    /// Trying again cannot help.
    #[error("cannot use {place}: {why}")]
    Unusable { place: String, why: String },
    /// Someone has to grant access.
    #[error("access to {place} was denied: {cause}")]
    Denied { place: String, cause: BoxError },
    /// Try again later.
    #[error("{place}: {cause}")]
    Failed { place: String, cause: BoxError },
}

impl Error {
    pub fn conflict(location: &Location, key: &str) -> Self {
        Self::Conflict { place: location.describe(key) }
    }

    pub fn is_conflict(&self) -> bool {
        matches!(self, Self::Conflict { .. })
    }

    /// An I/O error at `place`, or the store's own error if that is what it carries.
    pub fn io(place: impl Into<String>, error: io::Error) -> Self {
        match error.downcast::<Self>() {
            Ok(inner) => inner,
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                Self::Denied { place: place.into(), cause: error.into() }
            }
            Err(error) => Self::Failed { place: place.into(), cause: error.into() },
        }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::io("input or output", error)
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}
