//! The `load` function on Lambda.

use serde_json::to_value;
use silversmith_load::{handle, handle_timer};

fn main() -> std::process::ExitCode {
    aws::serve(async |pipeline, event, deadline| {
        if aws::events::is_schedule(&event) {
            return Ok(to_value(handle_timer(pipeline, deadline).await?)?);
        }
        let handle = async |keys| handle(pipeline, keys, deadline).await;
        Ok(to_value(aws::events::answer(&event, pipeline.stores.csv.location(), handle).await?)?)
    })
}
