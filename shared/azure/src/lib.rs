//! silversmith on Azure: Blob Storage and Data Lake as a store, Event Grid's events, metrics and the Functions loop.

mod account;
mod blobs;
pub mod events;
mod metrics;
mod serve;

pub use account::Settings;
pub use blobs::Containers;
pub use serve::{Call, FUNCTION_TIMEOUT, serve};
