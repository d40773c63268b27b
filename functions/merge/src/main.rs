//! The `merge` function on Lambda.

fn main() -> std::process::ExitCode {
    aws::serve(async |pipeline, _, deadline| Ok(silversmith_merge::handle(pipeline, deadline).await?))
}
