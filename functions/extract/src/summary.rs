//! What a run did, for people, scripts and the Lambda reply. It holds no secret, and of records only
//! the values that name a parent.

use serde::Serialize;
use serde_json::Value;

#[derive(Debug, Default, Serialize)]
pub struct ExtractSummary {
    pub apis: Vec<Pulled>,
}

#[derive(Debug, Default, Serialize)]
pub struct Pulled {
    pub api: String,
    pub status: Status,
    /// Written to raw; in a dry run, those that would be.
    pub records: u64,
    /// Fetched again at the watermark, and already delivered.
    pub unchanged: u64,
    pub bytes: u64,
    /// Keys in raw.
    pub files: Vec<String>,
    /// Those that brought records.
    pub pages: u64,
    pub requests: u64,
    pub retries: u64,
    /// How often records were found to have moved between pages.
    pub shifts: u64,
    pub repairs: u64,
    /// With `for_each`: the parents whose lists were read to their end.
    pub parents: u64,
    /// Parents that the API no longer knows.
    pub gone: u64,
    /// The values of the first hundred of them.
    pub gone_parents: Vec<Value>,
    /// Parents that lack a value which the request needs.
    pub skipped: u64,
    /// Parents that do not pass `for_each.where`.
    pub filtered: u64,
    pub watermark: Option<Value>,
    pub warnings: Vec<String>,
    pub error: Option<String>,
}

impl Pulled {
    /// Adds a warning, unless it is there already.
    pub(crate) fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Complete,
    /// Out of time. The next run goes on from the saved place.
    Paused,
    /// An overlapping run, or a reset, got there first.
    Superseded,
    #[default]
    Failed,
}
