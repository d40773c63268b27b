//! The safe move for many files at once: a sweep or a replay lists tasks, and the scheduler works through them.

mod archive;
mod changed_tables;
mod event;
mod kept_archives;
mod kept_input;
mod new_fields;
mod options;
mod replay;
mod scheduler;
mod summary;
mod sweep;

pub use kept_input::Plan;
pub use options::{BatchOptions, Progress};
pub use replay::Replayed;
pub use summary::{BatchSummary, Failure, Keys, Rejected};
