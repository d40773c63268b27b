//! What every command has: the global options, the way to its configuration, and its output.

use std::io::{self, Write};
use std::sync::Arc;

use clap::ValueHint;
use engine::STACK_BYTES;
use indicatif::ProgressBar;
use pipeline::config::Overrides;
use pipeline::config_source::ConfigSource;
use pipeline::store::Stores;
use pipeline::{Pipeline, Platform};
use serde::Serialize;

use crate::exit::{Failure, Status, allow_closed_pipe};
use crate::flags::Out;
use crate::remembered::{self, LastRun, LastSchema};
use crate::render::shell_word;
use crate::{progress, summary};

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Context {
    /// The configuration, local, s3:// or az:// [default: $SILVERSMITH_CONFIG, or silversmith.toml if there is one]
    #[arg(long, short, global = true, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub config: Option<String>,
    /// Print the summary as JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// Log each file to standard error
    #[arg(long, short, global = true)]
    pub verbose: bool,
}

impl Context {
    pub fn origin(&self) -> Result<ConfigSource, Failure> {
        Ok(ConfigSource::find(self.config.as_deref(), platform())?)
    }

    /// The pipeline on the configured storage.
    pub async fn pipeline(&self) -> Result<Pipeline, Failure> {
        self.pipeline_in(&Out::default(), &Overrides::default())
    }

    pub fn pipeline_in(&self, out: &Out, overrides: &Overrides) -> Result<Pipeline, Failure> {
        let origin = self.origin()?;
        let config = origin.config(overrides)?;
        let stores = out.stores(&origin, &config)?;
        Ok(Pipeline::new(Arc::new(config), stores, origin.platform)?)
    }

    /// As [`Self::pipeline_in`], with the configuration and options of the `run` that last wrote there.
    /// It also returns those that it took over, as they would be typed.
    pub async fn resume(
        &self,
        out: &Out,
        overrides: Overrides,
        schema: LastSchema,
    ) -> Result<(Pipeline, Vec<String>), Failure> {
        let pipeline = self.pipeline_in(out, &overrides)?;
        let Some(last) = remembered::recall(&pipeline.stores).await? else { return Ok((pipeline, Vec::new())) };
        let with = |last: &LastRun| {
            let (mut origin, mut overrides) = (self.origin()?, overrides.clone());
            let recalled = last.complete(&mut origin, self.names_config(), &mut overrides)?;
            Ok::<_, Failure>(((!recalled.is_empty()).then(|| origin.config(&overrides)), recalled))
        };
        let (mut config, mut recalled) = with(&last)?;
        if schema == LastSchema::IfUsable && matches!(config, Some(Err(_))) {
            let without_schema = with(&last.without_schema())?;
            // If both fail, the first error is the one to show.
            if !matches!(without_schema.0, Some(Err(_))) {
                (config, recalled) = without_schema;
            }
        }
        let Some(config) = config else { return Ok((pipeline, recalled)) };
        if config.is_err() {
            // The error is about a file that this command did not name.
            to_standard_error(|out| summary::write_recalled(out, &recalled))?;
        }
        let config = config?;
        let stores = Stores { parquet: out.stores(&self.origin()?, &config)?.parquet, ..pipeline.stores };
        Ok((Pipeline::new(Arc::new(config), stores, pipeline.platform)?, recalled))
    }

    /// Whether the configuration was chosen, as opposed to found in the current folder or absent.
    pub fn names_config(&self) -> bool {
        self.config.is_some() || std::env::var_os("SILVERSMITH_CONFIG").is_some_and(|name| !name.is_empty())
    }

    /// Counts things, on a terminal only. It is cleared when dropped.
    pub fn progress(&self, label: &'static str) -> ProgressBar {
        progress::bar(label, "{human_pos}", self.verbose)
    }

    /// As [`Self::progress`], for bytes whose total grows as they are found.
    pub fn byte_progress(&self, label: &'static str) -> ProgressBar {
        progress::bar(label, "{bar:30} {bytes} of {total_bytes}, {bytes_per_sec}", self.verbose)
    }

    /// Prints a command's result: `value` for a script, or what `describe` writes for a person.
    pub fn print(
        &self,
        value: &impl Serialize,
        describe: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        to_standard_output(|out| if self.json { write_json(out, value) } else { describe(out) })
    }

    /// `silversmith COMMAND` with the options that lead to the same configuration and storage.
    pub fn command_line(&self, command: &str, out: &Out) -> String {
        let options = [("--config", &self.config), ("--out", &out.out)];
        let given = options.iter().filter_map(|(name, value)| Some(format!(" {name} {}", shell_word(value.as_ref()?))));
        format!("silversmith {command}{}", given.collect::<String>())
    }
}

/// Every cloud that the command can reach.
pub fn platform() -> Platform {
    let platform = cfg_select! {
        feature = "aws" => aws::platform(),
        _ => Platform::default(),
    };
    #[cfg(feature = "azure")]
    let platform = platform.with(Arc::new(azure::Containers::new(azure::Settings::from_environment())));
    platform
}

pub fn write_json(out: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    // JSON lets these through as they are, but terminals obey some, and the stream that strips styles drops one.
    let mut text = String::new();
    for character in serde_json::to_string_pretty(value)?.chars() {
        match character {
            '\u{7f}'..='\u{9f}' => text += &format!("\\u{:04x}", u32::from(character)),
            _ => text.push(character),
        }
    }
    writeln!(out, "{text}")
}

/// Styles reach only a terminal that wants them.
pub fn to_standard_output(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut out = anstream::stdout().lock();
    allow_closed_pipe(write(&mut out).and_then(|()| out.flush()))
}

pub fn to_standard_error(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    allow_closed_pipe(write(&mut anstream::stderr().lock()))
}

/// Starts the async runtime, which takes long enough that `convert` does without it.
pub fn block_on(command: impl Future<Output = Result<Status, Failure>>) -> Result<Status, Failure> {
    tokio::runtime::Builder::new_multi_thread().thread_stack_size(STACK_BYTES).enable_all().build()?.block_on(command)
}
