//! The log of a function in a cloud: one JSON object a line, on standard output.

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// What our crates' names start with. Only they may log below warnings: the SDKs and the database drivers would print
/// what they carry.
const OUR_CRATES: &str = "silversmith";

/// `level_variable` names the environment variable that holds the level. `runtime_crates` may log at INFO, because
/// their spans put the invocation's id on every line.
pub fn start(level_variable: &str, runtime_crates: &[&'static str]) {
    let level = std::env::var(level_variable).ok().and_then(|level| level.parse().ok()).unwrap_or(Level::INFO);
    let filter = Targets::new()
        .with_default(Level::WARN)
        .with_targets(runtime_crates.iter().map(|&name| (name, Level::INFO)))
        .with_target(OUR_CRATES, level);
    let lines = tracing_subscriber::fmt::layer().json().flatten_event(true).with_current_span(false);
    tracing_subscriber::registry().with(lines).with(filter).init();
}
