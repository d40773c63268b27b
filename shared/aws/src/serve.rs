//! The loop that every function runs on Lambda.

use std::env;
use std::error::Error;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use engine::STACK_BYTES;
use futures::StreamExt;
use lambda_runtime::{Diagnostic, LambdaEvent, service_fn};
use pipeline::config_source::{self, Reloader};
use pipeline::store::{BoxError, Location};
use pipeline::{Deadline, Pipeline, Platform, describe};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::runtime::Builder;

use crate::events::{is_bucket_test, is_timer};
use crate::metrics::EmbeddedMetrics;
use crate::s3::Buckets;

/// `cargo lambda watch` sends the timeout itself where Lambda sends a time since 1970.
const LARGEST_RELATIVE_DEADLINE: Duration = Duration::from_secs(365 * 24 * 3600);

/// Answers events with `handler` until Lambda ends the process.
///
/// A missing or invalid configuration fails each invocation instead of the start, so that the reason reaches the
/// caller and the first good upload takes effect.
pub fn serve<R: Serialize>(handler: impl AsyncFn(&Pipeline, Value, Deadline) -> Result<R, BoxError>) -> ExitCode {
    pipeline::logging::start("AWS_LAMBDA_LOG_LEVEL", &["lambda_runtime"]);
    let (Some(_), Ok(function)) = (env::var_os("AWS_LAMBDA_RUNTIME_API"), env::var("AWS_LAMBDA_FUNCTION_NAME")) else {
        tracing::error!("this program runs on AWS Lambda; elsewhere, use `silversmith invoke`");
        return ExitCode::from(2);
    };
    let stack = env::var("SILVERSMITH_STACK").unwrap_or(function);
    let platform = Platform {
        connectors: vec![Arc::new(Buckets { gets_events: true })],
        metrics: Some(Arc::new(EmbeddedMetrics { stack })),
        ..crate::platform()
    };

    let serving = async {
        let (reloader, handler) = (&Reloader::start(platform), &handler);
        lambda_runtime::run(service_fn(|LambdaEvent { payload, context }: LambdaEvent<Value>| async move {
            let deadline = Deadline::with_margin(time_left(context.deadline));
            let pipeline = match reloader.current().await {
                Err(config_source::Error::Missing { place }) if is_routine_on_a_new_stack(&payload).await => {
                    tracing::warn!(place, "waiting for `silversmith publish`");
                    return Ok(json!({ "batchItemFailures": [] }));
                }
                pipeline => pipeline.map_err(|error| diagnostic("Configuration", &error))?,
            };
            let reply = handler(&pipeline, payload, deadline).await.map_err(|error| diagnostic("NotDone", &*error))?;
            serde_json::to_value(reply).map_err(|error| diagnostic("NotDone", &error))
        }))
        .await
    };
    let served = match Builder::new_multi_thread().enable_all().thread_stack_size(STACK_BYTES).build() {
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

/// Timers fire, and buckets send a test event, as soon as they are created: before anyone can publish. A stack with
/// anything in state has worked before, so there a missing configuration is an error.
async fn is_routine_on_a_new_stack(event: &Value) -> bool {
    let state = env::var("SILVERSMITH_STATE")
        .ok()
        .and_then(|state| crate::platform().open(&Location::parse(&state).ok()?).ok());
    match state {
        Some(state) if is_timer(event) => state.list("").next().await.is_none(),
        _ => is_bucket_test(event),
    }
}

/// From Lambda's deadline header.
fn time_left(milliseconds: u64) -> Duration {
    let given = Duration::from_millis(milliseconds);
    if given < LARGEST_RELATIVE_DEADLINE {
        given
    } else {
        (UNIX_EPOCH + given).duration_since(SystemTime::now()).unwrap_or_default()
    }
}

fn diagnostic(kind: &str, error: &dyn Error) -> Diagnostic {
    Diagnostic { error_type: kind.to_owned(), error_message: describe(error) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deadline_is_a_time_since_1970_or_a_timeout() {
        assert_eq!(time_left(600_000), Duration::from_secs(600));
        assert_eq!(time_left(1_600_000_000_000), Duration::ZERO);
    }
}
