//! The loop that every function runs on Lambda.

use std::env;
use std::error::Error;
use std::process::ExitCode;

use lambda_runtime::{Diagnostic, LambdaEvent, service_fn};
use serde::Serialize;
use serde_json::Value;
use tokio::runtime::Builder;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::{Deadline, describe, metrics, rehearsal};
use crate::limits::STACK_BYTES;
use crate::loader::Reloader;
use crate::pipeline::Pipeline;

/// Only these may log below warnings: the SDK and the database drivers would print what they carry.
const OUR_CRATES: [&str; 6] = ["shared", "ingest", "sweep", "merge", "extract", "load"];

/// Answers events with `handler` until Lambda ends the process.
///
/// A missing or invalid configuration fails each invocation instead of the start, so that the reason reaches the
/// caller and the first good upload takes effect.
pub fn serve<R: Serialize, E: Error>(handler: impl AsyncFn(&Pipeline, Value, Deadline) -> Result<R, E>) -> ExitCode {
    serve_on(Builder::new_multi_thread(), handler)
}

/// As [`serve`], for a handler that only waits, and leaves all that blocks to other threads. It starts sooner, and no
/// request has to wake a second thread.
pub fn serve_lightly<R: Serialize, E: Error>(
    handler: impl AsyncFn(&Pipeline, Value, Deadline) -> Result<R, E>,
) -> ExitCode {
    serve_on(Builder::new_current_thread(), handler)
}

fn serve_on<R: Serialize, E: Error>(
    mut runtime: Builder,
    handler: impl AsyncFn(&Pipeline, Value, Deadline) -> Result<R, E>,
) -> ExitCode {
    start_logging();
    let (Some(_), Ok(function)) = (env::var_os("AWS_LAMBDA_RUNTIME_API"), env::var("AWS_LAMBDA_FUNCTION_NAME")) else {
        tracing::error!("this program runs on AWS Lambda; elsewhere, use `silversmith invoke`");
        return ExitCode::from(2);
    };
    metrics::STACK.get_or_init(|| env::var("SILVERSMITH_STACK").unwrap_or(function));

    let serving = async {
        let (reloader, handler) = (&Reloader::start(), &handler);
        tokio::task::spawn_blocking(rehearsal::rehearse);
        lambda_runtime::run(service_fn(|LambdaEvent { payload, context }: LambdaEvent<Value>| async move {
            let deadline = Deadline::of_invocation(context.deadline);
            let pipeline = reloader.current().await.map_err(|error| diagnostic("Configuration", &error))?;
            handler(&pipeline, payload, deadline).await.map_err(|error| diagnostic("NotDone", &error))
        }))
        .await
    };
    let served = match runtime.enable_all().thread_stack_size(STACK_BYTES).build() {
        Ok(runtime) => runtime.block_on(serving),
        Err(error) => Err(error.into()),
    };
    served.map_or_else(
        |error| {
            tracing::error!(error = describe(&*error), "the Lambda runtime stopped");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn diagnostic(kind: &str, error: &dyn Error) -> Diagnostic {
    Diagnostic { error_type: kind.to_owned(), error_message: describe(error) }
}

fn start_logging() {
    let level = env::var("AWS_LAMBDA_LOG_LEVEL").ok().and_then(|level| level.parse().ok()).unwrap_or(Level::INFO);
    let filter = Targets::new()
        .with_default(Level::WARN)
        // Its span puts the request id on every line.
        .with_target("lambda_runtime", Level::INFO)
        .with_targets(OUR_CRATES.map(|name| (name, level)));
    let lines = tracing_subscriber::fmt::layer().json().flatten_event(true).with_current_span(false);
    tracing_subscriber::registry().with(lines).with(filter).init();
}
