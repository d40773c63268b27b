//! The `ingest` function on Lambda.

fn main() -> std::process::ExitCode {
    aws::serve(async |pipeline, event, deadline| {
        let handle = async |keys| silversmith_ingest::handle(pipeline, keys, deadline).await;
        Ok(aws::events::answer(&event, pipeline.stores.raw.location(), handle).await?)
    })
}
