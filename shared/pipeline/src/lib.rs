//! Moves uploads from raw to silver and tables, or to error, without losing one.
//!
//! [`config_source`] finds the [`config`] and opens its [`store`]s, which together make a [`Pipeline`]. No cloud SDK
//! is linked here: what a cloud provides comes in through a [`Platform`].

pub mod config;
pub mod config_source;
mod deadline;
mod error_text;
pub mod invocation;
mod metrics;
pub mod platform;
pub mod secret;
pub mod store;
mod transfer;

pub use deadline::Deadline;
pub use error_text::describe;
pub use metrics::{Metric, Metrics, Unit};
pub use platform::Platform;
pub use transfer::*;
