//! Why a file did not load, grouped by what happens next.

use engine::Problem;

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    /// The file's own data is at fault, so it gets a report. The problem may quote records: never log it.
    #[error("the database cannot hold this file exactly")]
    Refused(Box<Problem>),
    /// No file will load until somebody changes the configuration, the table or the grants.
    #[error("{0}")]
    Setup(String),
    /// Worth trying again as it is: a lost connection, a deadlock, a failover.
    #[error("{0}")]
    Outage(String),
    /// The CSV could not be read, or its report written.
    #[error("{0}")]
    Storage(String),
}

impl Fault {
    pub fn refused(message: impl Into<String>) -> Self {
        Self::Refused(Box::new(Problem::new(message.into())))
    }

    /// A refusal of one row, counted from 1 without the header.
    pub fn refused_row(row: u64, line: Option<u64>, column: Option<&str>, why: &str) -> Self {
        let column = column.map(|name| format!(", column {name:?}")).unwrap_or_default();
        let mut problem = Problem::new(format!("row {row}{column}: {why}"));
        problem.record = Some(row);
        problem.line = line;
        Self::Refused(Box::new(problem))
    }

    /// Before any file is read, no file is to blame, and the server's words cannot quote one.
    pub fn during_setup(self) -> Self {
        if let Self::Refused(problem) = self { Self::Setup(problem.message) } else { self }
    }

    pub fn storage(error: impl std::error::Error) -> Self {
        Self::Storage(with_causes(&error))
    }

    /// The whole explanation, for a person who asked. Unlike `Display`, it may quote records.
    pub fn explanation(&self) -> String {
        match self {
            Self::Refused(problem) => problem.message.clone(),
            other => other.to_string(),
        }
    }
}

pub fn with_causes(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}
