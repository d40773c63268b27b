//! Why a pull did not finish, grouped by what happens next.
//!
//! No message holds a URL that the server gave, or a record: either could contain a credential.

use reqwest::StatusCode;

#[derive(Debug, thiserror::Error)]
pub enum PullError {
    /// The deadline is too near for another request, so the pull saves its progress.
    #[error("{0}")]
    OutOfTime(String),
    /// The retries are used up.
    #[error("{0}")]
    Unavailable(String),
    /// Still rate-limited after the retries. Starting again would only make it worse.
    #[error("{0}")]
    Throttled(String),
    #[error("HTTP {status}{detail}")]
    Refused { status: StatusCode, detail: String },
    /// The responses do not prove that every record was read.
    #[error("{0}")]
    Unproven(String),
    /// Records may lie between the pages read so far and the next one, so the list is read again from its start.
    #[error("{0}")]
    LostPosition(&'static str),
    #[error("another run moved the state on")]
    Superseded,
    #[error("{0}")]
    Setup(String),
    #[error(transparent)]
    Store(#[from] pipeline::store::Error),
    #[error(transparent)]
    State(#[from] pipeline::Error),
}

impl PullError {
    /// Whether going on from the same page would only meet this error again.
    pub fn needs_restart(&self) -> bool {
        matches!(self, Self::Refused { .. } | Self::Unproven(_) | Self::LostPosition(_))
    }
}
