//! The custom handler behind every function of the Azure app. `app/NAME/function.json` holds each one's trigger.

mod step;

use std::process::ExitCode;

use azure::{Call, events};
use pipeline::invocation::Announced;
use pipeline::store::BoxError;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

/// The host runs up to 32 messages at once, and each load opens its own connections to the database.
static LOADS_AT_ONCE: Semaphore = Semaphore::const_new(2);

fn main() -> ExitCode {
    azure::serve(async |call: Call| match call.function.as_str() {
        "step" => Ok(step::respond(call).await),
        _ => run(call).await.map(|()| json!({})),
    })
}

/// A function that a queue or a timer sets off.
async fn run(Call { function, invocation, deadline, pipeline }: Call) -> Result<(), BoxError> {
    let pipeline = &pipeline?;
    match function.as_str() {
        "ingest" => {
            let handle = async |announced| ingest::handle_announced(pipeline, announced, deadline).await;
            events::answer(&invocation, pipeline.stores.raw.location(), handle).await?;
        }
        "load" => {
            let _turn = deadline.race(LOADS_AT_ONCE.acquire()).await.ok_or("other loads took all the time")?;
            let handle = async |csvs: Announced| load::handle(pipeline, csvs.into_keys().collect(), deadline).await;
            events::answer(&invocation, pipeline.stores.csv.location(), handle).await?;
        }
        "sweep" => drop(sweep::handle(pipeline, None, deadline).await?),
        "merge" => drop(merge::handle(pipeline, deadline).await?),
        "extract" => drop(extract::handle(pipeline, Value::Null, deadline).await?),
        "load_all" => drop(load::handle_timer(pipeline, deadline).await?),
        _ => return Err(format!("there is no function {function:?}").into()),
    }
    Ok(())
}
