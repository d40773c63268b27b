//! The safe move: from raw to silver and CSV, or to error, without losing an upload or letting an older one win.
//!
//! Any number of workers may handle one key at once, and any of them may stop at any point. A worker is *overtaken*
//! when its source is replaced, or finished by another worker, before it is done. Three rules keep that safe:
//!
//! 1. Raw is deleted last, and only if it is still the version that was read ([`ingest`]). Under `keep_raw`, a
//!    receipt is written instead ([`kept`]).
//! 2. An output is created if absent. To replace one, a worker looks at it, confirms that its own source is still the
//!    newest, and writes on condition that the output is as it looked ([`commit`]).
//! 3. What an overtaken worker leaves half done is recognisable, and is reconciled later ([`recheck`]).

mod attempt;
mod commit;
mod convert;
mod former_members;
mod ingest;
mod kept;
mod monitor;
mod partial;
mod recheck;
mod reject;
mod replay;
mod retire;

pub use attempt::{Committed, FileOptions, WrittenKeys, is_waiting_in_raw};
pub use former_members::{clear_rejection_of, retire_former_members};
pub use ingest::{check_raw_is_safe_to_empty, commit_upload, reason_in_key, reason_to_leave, recover_hidden, release};
pub use monitor::ProgressMeter;
pub use recheck::{RECHECK_AFTER, RECHECK_NOTES, recheck};
pub use reject::remove_error;
pub use replay::{rebuild_from_silver, replay_from_error};
pub use retire::{Retired, remove_from_other_tables, retire, table_outputs, was_retired};
