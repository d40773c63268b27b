//! Work on the keys that one event announces, whichever cloud sent it.

use std::error::Error;
use std::panic::AssertUnwindSafe;

use futures::{FutureExt, StreamExt, stream};
use indexmap::IndexMap;

use crate::deadline::Deadline;
use crate::error_text::describe;
use crate::store::Version;

/// The keys that events announce, each with the versions that those events name, if any.
pub type Announced = IndexMap<String, Vec<Version>>;

/// For each key, what came of it or why it must be tried again.
pub type Results<T> = IndexMap<String, Result<T, String>>;

/// A function's answer to some keys.
#[derive(Debug)]
pub struct Handled<S> {
    pub summary: S,
    /// Each outcome in a word or two.
    pub results: Results<String>,
}

impl<S> Handled<S> {
    pub fn new<T>(summary: S, results: Results<T>, label: impl Fn(&T) -> String) -> Self {
        let results = results.into_iter().map(|(key, result)| (key, result.map(|outcome| label(&outcome))));
        Self { summary, results: results.collect() }
    }
}

/// Does `work` for each key, `concurrency` at a time. A panic or the deadline fails only the keys it hits.
pub async fn for_each_key<T, E: Error, F: Future<Output = Result<T, E>>>(
    keys: Vec<String>,
    deadline: Deadline,
    concurrency: usize,
    work: impl Fn(String) -> F,
) -> Results<T> {
    let attempts = stream::iter(keys).map(|key: String| {
        let attempt = deadline.race(AssertUnwindSafe(Box::pin(work(key.clone()))).catch_unwind());
        async move {
            let result = match attempt.await {
                Some(Ok(result)) => result.map_err(|error| describe(&error)),
                Some(Err(_)) => Err("silversmith panicked on this file, which is a bug; please report it".to_owned()),
                None => Err("the invocation ran out of time".to_owned()),
            };
            if let Err(error) = &result {
                tracing::error!(key, error, "not done; it will be tried again");
            }
            (key, result)
        }
    });
    attempts.buffer_unordered(concurrency).collect().await
}
