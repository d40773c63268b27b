//! `silversmith publish`: puts a checked configuration where the Lambda functions read it.

use crate::context::Context;
use crate::exit::{Failure, Status};
use crate::render::Plain;
use crate::summary;

pub const EXAMPLES: &str = "Examples:
  silversmith publish s3://my-config-bucket --dry-run
  silversmith publish s3://my-config-bucket";

/// Check the configuration and its schemas, and upload them for the functions on AWS or Azure
#[derive(clap::Args)]
pub struct Args {
    /// Where the functions look for it, as s3://bucket/prefix or az://container/prefix
    destination: String,
    /// Check and list the files, but upload nothing
    #[arg(long)]
    dry_run: bool,
}

pub async fn run(args: Args, context: &Context) -> Result<Status, Failure> {
    let published = context.origin()?.publish(&args.destination, args.dry_run).await?;
    context.print(&published, |out| {
        let label = if args.dry_run { "Checked" } else { "Uploaded" };
        published.files.iter().try_for_each(|file| summary::line(out, label, Plain(file)))?;
        summary::write_dry_run(out, args.dry_run)
    })?;
    Ok(Status::Accepted)
}
