//! What every function needs on Lambda: the runtime loop, deadlines, events about objects, logs and metrics.

mod deadline;
pub mod events;
mod metrics;
mod notification;
mod rehearsal;
mod serve;

use std::error::Error;

pub use deadline::Deadline;
pub use metrics::Metrics;
pub use serve::{serve, serve_lightly};

/// An error's message, followed by each cause that it does not already quote.
pub fn describe(error: &dyn Error) -> String {
    std::iter::successors(error.source(), |&cause| cause.source()).fold(error.to_string(), |message, cause| {
        let cause = cause.to_string();
        if message.contains(&cause) { message } else { format!("{message}: {cause}") }
    })
}
