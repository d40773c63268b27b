//! `POST /api/step/NAME`: runs one step for a Data Factory pipeline, and answers with its summary.

use std::time::Duration;

use azure::Call;
use pipeline::store::BoxError;
use pipeline::{Deadline, Pipeline, describe};
use serde::Serialize;
use serde_json::{Value, json};

/// Azure ends an HTTP request after 230 seconds, of which a cold start may have taken 30.
const TIME: Duration = Duration::from_secs(190);

enum Failure {
    BadRequest(u16, &'static str),
    NotDone(BoxError),
}

impl<E: Into<BoxError>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::NotDone(error.into())
    }
}

/// The output bindings. Data Factory needs a JSON object, and fails its activity on any status but success.
pub async fn respond(call: Call) -> Value {
    let (status, body) = match run(call).await {
        Ok(body) => (200, body),
        Err(Failure::BadRequest(status, why)) => (status, json!({ "error": why })),
        Err(Failure::NotDone(error)) => {
            let error = describe(&*error);
            tracing::error!(error, "the step failed");
            (500, json!({ "error": error }))
        }
    };
    let headers = json!({ "Content-Type": "application/json" });
    json!({ "response": { "statusCode": status, "headers": headers, "body": body.to_string() } })
}

async fn run(call: Call) -> Result<Value, Failure> {
    let request = azure::events::trigger(&call.invocation)?;
    let body = match &request["Body"] {
        Value::String(text) if !text.trim().is_empty() => {
            serde_json::from_str(text).map_err(|_| Failure::BadRequest(400, "the body is not JSON"))?
        }
        other => other.clone(),
    };
    step(&call.pipeline?, request["Params"]["step"].as_str().unwrap_or_default(), body).await
}

async fn step(pipeline: &Pipeline, name: &str, body: Value) -> Result<Value, Failure> {
    let deadline = Deadline::after(TIME);
    Ok(match name {
        "sweep" => {
            let summary = sweep::handle_all(pipeline, deadline).await?;
            // A file may wait for a day, so it does not hold `done` back: a loop on that would call all day.
            json!({ "done": !summary.stopped, "waiting": summary.waiting + summary.archived, "summary": summary })
        }
        "merge" => {
            let summary = merge::handle(pipeline, deadline).await?;
            reply(!summary.stopped && summary.pending == 0, summary)
        }
        "extract" => {
            let summary = extract::handle(pipeline, body, deadline).await?;
            reply(summary.apis.iter().all(|pulled| pulled.status != extract::Status::Paused), summary)
        }
        "load" => {
            let summary = load::handle_timer(pipeline, deadline).await?;
            reply(!summary.stopped, summary)
        }
        _ => return Err(Failure::BadRequest(404, "the steps are extract, sweep, merge and load")),
    })
}

/// Unless it is `done`, the step ran out of time, and another call goes on from there.
fn reply(done: bool, summary: impl Serialize) -> Value {
    json!({ "done": done, "summary": summary })
}
