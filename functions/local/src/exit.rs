//! How a command ends: its exit status, or the error that stopped it.

use std::error::Error;
use std::io::{self, Write};
use std::process::ExitCode;

use pipeline::config::ConfigError;
use pipeline::{config_source, describe};

use crate::diagnostic;
use crate::render::{BAD, Lines};

/// Why the work could not be done. Nothing recovers from it: it is shown, and the program ends.
pub type Failure = Box<dyn Error + Send + Sync>;

/// Ordered from best to worst, so that the status of several steps is their maximum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Accepted = 0,
    Rejected = 1,
    Failed = 2,
}

impl Status {
    pub fn of(rejected: bool, failed: bool) -> Self {
        match (rejected, failed) {
            (_, true) => Self::Failed,
            (true, false) => Self::Rejected,
            (false, false) => Self::Accepted,
        }
    }
}

pub fn finish(result: Result<Status, Failure>) -> ExitCode {
    let status = result.unwrap_or_else(|failure| {
        // With standard error closed too, the status is all that is left to tell.
        let _ = match config_error(&*failure) {
            Some(error) => diagnostic::write_config_error(&mut anstream::stderr(), error),
            None => writeln!(anstream::stderr(), "{BAD}error{BAD:#}: {}", Lines(&describe(&*failure))),
        };
        Status::Failed
    });
    ExitCode::from(status as u8)
}

fn config_error<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a ConfigError> {
    match error.downcast_ref() {
        Some(config_source::Error::Invalid(error)) => Some(error),
        _ => error.downcast_ref(),
    }
}

/// A reader that has seen enough, as `head` does, is no failure.
pub fn allow_closed_pipe(result: io::Result<()>) -> io::Result<()> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other,
    }
}
