//! Errors as one line of text.

use std::error::Error;

/// An error's message, followed by each cause that it does not already quote.
pub fn describe(error: &dyn Error) -> String {
    std::iter::successors(error.source(), |&cause| cause.source()).fold(error.to_string(), |message, cause| {
        let cause = cause.to_string();
        if message.contains(&cause) { message } else { format!("{message}: {cause}") }
    })
}
