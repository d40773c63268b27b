//! The `extract` function on Lambda.

fn main() -> std::process::ExitCode {
    aws::serve(async |pipeline, event, deadline| Ok(silversmith_extract::handle(pipeline, event, deadline).await?))
}
