//! Why a pull did not finish, grouped by what happens next. No message quotes a response's body.

use reqwest::StatusCode;
use url::Url;

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    /// The deadline is too near for another request: the pull saves its place.
    #[error("{url}: {cause}")]
    OutOfTime { url: String, cause: String },
    /// The retries are used up. A saved place stays good.
    #[error("{url}: {cause}")]
    Unavailable { url: String, cause: String },
    /// Still rate-limited after the retries. Starting again would only make it worse.
    #[error("{url}: {cause}")]
    Throttled { url: String, cause: String },
    #[error("{url}: HTTP {status}{hint}")]
    Refused { url: String, status: StatusCode, hint: &'static str },
    /// The answer does not prove that every record was read.
    #[error("{url}: {cause}")]
    Unproven { url: String, cause: String },
    /// The pages read so far no longer join up with the rest: the pull starts again.
    #[error(
        "{url}: records moved between pages by more than can be made up for. If they merely look different at each \
         request, set `recheck = false` in `paging`"
    )]
    Adrift { url: String },
    #[error("another run moved the state on")]
    Superseded,
    #[error("{0}")]
    Setup(String),
    #[error(transparent)]
    Store(#[from] pipeline::store::Error),
}

impl Fault {
    pub fn unproven(url: &Url, cause: impl Into<String>) -> Self {
        Self::Unproven { url: url.to_string(), cause: cause.into() }
    }

    /// Whether going on from a saved place would run into this again.
    pub fn spoils_place(&self) -> bool {
        matches!(self, Self::Refused { .. } | Self::Unproven { .. } | Self::Adrift { .. })
    }
}
