//! The `sweep` function on Lambda.

fn main() -> std::process::ExitCode {
    aws::serve(async |pipeline, _, deadline| {
        let queue = aws::ingest_queue(pipeline.stores.raw.location()).await?;
        Ok(silversmith_sweep::handle(pipeline, queue, deadline).await?)
    })
}
