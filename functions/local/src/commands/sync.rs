//! `silversmith sync`: extract, sweep, merge and load, once or at intervals.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use jiff::{Span, SpanRelativeTo, Timestamp};
use pipeline::{Pipeline, describe};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::time::Instant;

use super::work::Work;
use crate::context::{Context, to_standard_error};
use crate::exit::{Failure, Status};
use crate::flags::Out;
use crate::{commands, progress, summary};

pub const EXAMPLES: &str = "Examples:
  silversmith sync             Once, as from cron
  silversmith sync --every 5m  Until it is stopped, as under systemd";

/// Pull the APIs, sweep raw, merge and load, with one summary
#[derive(clap::Args)]
pub struct Args {
    /// Start again at this interval, such as 30s, 5m or 1h, until SIGINT or SIGTERM
    #[arg(long, value_name = "TIME", value_parser = interval)]
    every: Option<Duration>,
    /// With keep_raw, retire the outputs of files that have left raw
    #[arg(long)]
    mirror: bool,
}

fn interval(text: &str) -> Result<Duration, &'static str> {
    let signed = text.parse::<Span>().ok().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok());
    let interval = signed.and_then(|signed| Duration::try_from(signed).ok()).filter(|interval| !interval.is_zero());
    interval.ok_or("write a number with a unit, such as 30s, 5m, 1h or 1d")
}

pub async fn run(args: Args, context: &Context) -> Result<Status, Failure> {
    let stop = Stop::on_signal()?;
    stop.unless_signals(2, rounds(args, context, &stop)).await.unwrap_or(Ok(Status::Failed))
}

async fn rounds(args: Args, context: &Context, stop: &Stop) -> Result<Status, Failure> {
    let mut pipeline = context.pipeline().await?;
    commands::sweep::check_mirror(&pipeline, args.mirror)?;
    let mut is_first = true;
    loop {
        let (started, began) = (Instant::now(), Timestamp::now());
        let mut work = round(&pipeline, context, &args, stop).await;
        // Rounds with nothing to do would soon push all others out of the log and the history.
        if std::mem::take(&mut is_first) || !work.is_idle() {
            work.add_to_history(&pipeline, "sync", pipeline.stores.raw.location().to_string(), began).await;
            context.print(&work, |out| {
                if args.every.is_some() {
                    summary::line(out, "Started", format_args!("{began:.0}"))?;
                }
                work.write(out)?;
                summary::write_hint(out, &work.files, |errors| context.command_line(errors, &Out::default()))
            })?;
        }
        let Some(interval) = args.every else { return Ok(work.status().max(Status::of(false, work.files.stopped))) };
        if stop.or(tokio::time::sleep_until(started + interval)).await.is_none() {
            return Ok(Status::Accepted);
        }
        match context.pipeline().await {
            Ok(reloaded) => pipeline = reloaded,
            Err(error) => {
                let warning = format!("going on with the last good configuration: {}", describe(&*error));
                to_standard_error(|out| summary::write_warnings(out, &[warning]))?;
            }
        }
    }
}

/// A step that fails does not keep the later ones from what has already arrived.
async fn round(pipeline: &Pipeline, context: &Context, args: &Args, stop: &Stop) -> Work {
    let mut work = Work::default();
    if !pipeline.config.apis.is_empty() {
        let pulled = stop.or(async { Ok(extract::run(pipeline, &extract::Options::default()).await?) }).await;
        work.extract = note_failure(&mut work, "extract", pulled);
    }
    let mut options = progress::options(context.byte_progress("Sweeping"), None, false);
    (options.stop, options.mirror) = (Arc::clone(&stop.flag), args.mirror);
    let swept = commands::sweep::sweep(pipeline, &options).await;
    if let Some(mut files) = note_failure(&mut work, "sweep", Some(swept)) {
        files.stopped |= work.files.stopped;
        work.set_files(files);
    }
    work.follow_changed_tables(pipeline, options).await;
    let merged = stop.or(commands::sweep::merge_afterwards(pipeline, context, false)).await;
    work.merge = note_failure(&mut work, "merge", merged).flatten();
    if pipeline.config.tables().any(|(_, table)| table.load.is_some()) {
        let loaded = stop.or(commands::load::tables(pipeline, context, &[])).await;
        work.load = note_failure(&mut work, "load", loaded);
    }
    work.warnings.extend(commands::sweep::warnings(pipeline));
    // Nobody reads the output of a scheduled job that succeeds.
    let is_chosen = context.origin().is_ok_and(|origin| commands::sweep::is_raw_chosen(&origin, &pipeline.stores));
    if is_chosen { &mut work.errors } else { &mut work.warnings }.extend(commands::sweep::missing_raw(pipeline));
    work
}

/// `result` is `None` for a step that a signal cut off.
fn note_failure<T>(work: &mut Work, step: &str, result: Option<Result<T, Failure>>) -> Option<T> {
    work.files.stopped |= result.is_none();
    result?.map_err(|error| work.errors.push(format!("{step}: {}", describe(&*error)))).ok()
}

/// At the first SIGINT or SIGTERM, a sweep finishes the files that it has begun. The other steps can be cut off
/// anywhere, and are. A second signal ends the program at once.
struct Stop {
    flag: Arc<AtomicBool>,
    signals: watch::Receiver<u32>,
}

impl Stop {
    fn on_signal() -> std::io::Result<Self> {
        let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let (flag, (sender, signals)) = (Arc::<AtomicBool>::default(), watch::channel(0));
        let stop = Self { flag: Arc::clone(&flag), signals };
        tokio::spawn(async move {
            loop {
                tokio::select! {
                    _ = interrupt.recv() => {}
                    _ = terminate.recv() => {}
                }
                flag.store(true, Relaxed);
                sender.send_modify(|signals| *signals += 1);
            }
        });
        Ok(stop)
    }

    /// The result of `work`, unless a signal comes first.
    async fn or<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.unless_signals(1, work).await
    }

    async fn unless_signals<T>(&self, count: u32, work: impl Future<Output = T>) -> Option<T> {
        let mut signals = self.signals.clone();
        tokio::select! {
            biased;
            _ = signals.wait_for(|signals| *signals >= count) => None,
            result = work => Some(result),
        }
    }
}
