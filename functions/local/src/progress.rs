//! Progress bars on standard error. They show only on a terminal.

use std::io::{self, Read};
use std::sync::Arc;
use std::time::Duration;

use engine::Source;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use pipeline::{BatchOptions, Progress};

const TICK: Duration = Duration::from_millis(100);

pub fn bar(label: &'static str, measure: &str, is_logging: bool) -> ProgressBar {
    let target = if is_logging { ProgressDrawTarget::hidden() } else { ProgressDrawTarget::stderr() };
    let bar = ProgressBar::with_draw_target(Some(0), target);
    if bar.is_hidden() {
        return bar;
    }
    let style = ProgressStyle::with_template(&format!("{{spinner}} {label} {measure} {{wide_msg}}"));
    bar.set_style(style.expect("the templates are fixed"));
    bar.enable_steady_tick(TICK);
    bar.with_finish(ProgressFinish::AndClear)
}

/// Options for a pipeline that move `bar`, and clear it when they are dropped.
pub fn options(bar: ProgressBar, prefix: Option<String>, dry_run: bool) -> BatchOptions {
    let is_shown = !bar.is_hidden();
    let report = move |progress: Progress<'_>| match progress {
        Progress::Found { bytes } => bar.inc_length(bytes),
        Progress::Read { bytes } => bar.inc(bytes),
        Progress::Done(_) | Progress::Failed { .. } => {}
    };
    let progress = is_shown.then(|| Arc::new(report) as _);
    BatchOptions { prefix: prefix.unwrap_or_default(), dry_run, progress, ..BatchOptions::default() }
}

/// A source whose reading moves a bar.
pub struct Watched<'a> {
    pub source: &'a dyn Source,
    pub bar: ProgressBar,
}

impl Source for Watched<'_> {
    fn open(&self) -> io::Result<Box<dyn Read + Send + '_>> {
        self.bar.set_position(0);
        Ok(Box::new(self.bar.wrap_read(self.source.open()?)))
    }
}
