//! Moves uploads from raw to silver and tables, or to error, without losing one.
//!
//! [`config_source`] finds the [`config`] and opens its [`store`]s, which together make a [`Pipeline`].
//! [`Pipeline::ingest`] runs the safe move on one file, and [`Pipeline::sweep`] and [`Pipeline::replay`] on many. No
//! cloud SDK is linked here: what a cloud provides comes in through a [`Platform`].

mod archive;
mod batch;
mod blocking;
pub mod config;
pub mod config_source;
mod context;
mod deadline;
pub mod document;
mod drift;
mod error;
mod error_store;
mod error_text;
mod file_state;
mod first_seen;
mod history;
pub mod invocation;
pub mod logging;
mod memory_budget;
mod metrics;
mod names;
mod note;
mod outcome;
pub mod platform;
mod provenance;
mod receipts;
pub mod remote;
mod safe_move;
pub mod secret;
mod selection;
pub mod store;
mod table_names;

pub use batch::{BatchOptions, BatchSummary, Failure, Keys, Plan, Progress, Rejected, Replayed};
pub use context::Pipeline;
pub use deadline::Deadline;
pub use drift::{NewFields, SeenByDataset};
pub use error::{Error, Result};
pub use error_store::{ErrorStore, Rejection};
pub use error_text::describe;
pub use file_state::{FileState, Stage};
pub use history::HistoryEntry;
pub use metrics::{Metric, Metrics, Unit};
pub use names::{is_odd_name, odd_name};
pub use outcome::{FileOutcome, Status};
pub use platform::{Platform, built_without};
pub use provenance::{Provenance, merged_metadata};
pub use safe_move::{RECHECK_AFTER, Retired};
