//! `silversmith`: the functions' handlers on this machine, and the tools around them.

mod commands;
mod context;
mod diagnostic;
mod exit;
mod findings;
mod flags;
mod hints;
mod progress;
mod remembered;
mod render;
mod spool;
mod summary;

use std::io;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use commands::{
    catalog, check, convert, errors, extract, history, init, invoke, load, merge, publish, replay, run, show, sweep,
    sync,
};
use context::{Context, block_on};
use exit::{Failure, Status};

const EXAMPLES: &str = "Examples:
  silversmith convert orders.json > orders.csv  One file to CSV
  silversmith init samples                      Write a schema and a configuration
  silversmith run samples --out data            A folder to silver, tables and error
  silversmith errors                            What was rejected, and why

Exit status: 0 all accepted, 1 something was rejected, 2 the work could not be done.";

/// Turns messy JSON into data a database can trust
#[derive(Parser)]
#[command(name = "silversmith", version, after_help = EXAMPLES, max_term_width = 120)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    context: Context,
}

#[derive(Subcommand)]
enum Command {
    #[command(after_help = run::EXAMPLES)]
    Run(run::Args),
    #[command(after_help = convert::EXAMPLES)]
    Convert(convert::Args),
    #[command(after_help = init::EXAMPLES)]
    Init(init::Args),
    #[command(after_help = check::EXAMPLES)]
    Check(check::Args),
    #[command(after_help = errors::EXAMPLES)]
    Errors(errors::Args),
    #[command(after_help = show::EXAMPLES)]
    Show(show::Args),
    #[command(after_help = history::EXAMPLES)]
    History(history::Args),
    #[command(after_help = replay::EXAMPLES)]
    Replay(replay::Args),
    #[command(after_help = sync::EXAMPLES)]
    Sync(sync::Args),
    #[command(after_help = sweep::EXAMPLES)]
    Sweep(sweep::Args),
    #[command(after_help = merge::EXAMPLES)]
    Merge(merge::Args),
    #[command(after_help = extract::EXAMPLES)]
    Extract(extract::Args),
    #[command(after_help = load::EXAMPLES)]
    Load(load::Args),
    #[command(after_help = catalog::EXAMPLES)]
    Catalog(catalog::Args),
    #[command(after_help = invoke::EXAMPLES)]
    Invoke(invoke::Args),
    #[command(after_help = publish::EXAMPLES)]
    Publish(publish::Args),
    /// Print a script that completes commands and options in a shell
    #[command(after_help = "Examples:
  source <(silversmith completions bash)
  silversmith completions fish > ~/.config/fish/completions/silversmith.fish")]
    Completions { shell: clap_complete::Shell },
}

fn main() -> ExitCode {
    let Cli { command, context } = Cli::parse();
    if context.verbose {
        log_to_standard_error();
    }
    exit::finish(dispatch(command, &context))
}

fn dispatch(command: Command, context: &Context) -> Result<Status, Failure> {
    match command {
        Command::Run(args) => block_on(run::run(args, context)),
        Command::Convert(args) => convert::run(args, context),
        Command::Init(args) => block_on(init::run(args, context)),
        Command::Check(args) => block_on(check::run(args, context)),
        Command::Errors(args) => block_on(errors::run(args, context)),
        Command::Show(args) => block_on(show::run(args, context)),
        Command::Sync(args) => block_on(sync::run(args, context)),
        Command::History(args) => block_on(history::run(args, context)),
        Command::Replay(args) => block_on(replay::run(args, context)),
        Command::Sweep(args) => block_on(sweep::run(args, context)),
        Command::Merge(args) => block_on(merge::run(args, context)),
        Command::Extract(args) => block_on(extract::run(args, context)),
        Command::Load(args) => block_on(load::run(args, context)),
        Command::Catalog(args) => block_on(catalog::run(args, context)),
        Command::Invoke(args) => block_on(invoke::run(args, context)),
        Command::Publish(args) => block_on(publish::run(args, context)),
        Command::Completions { shell } => {
            // Written straight to a closed pipe, the generator would panic.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "silversmith", &mut script);
            context::to_standard_output(|out| out.write_all(&script))?;
            Ok(Status::Accepted)
        }
    }
}

fn log_to_standard_error() {
    // Libraries' detailed logs can hold requests and their contents.
    let filter = Targets::new().with_target("silversmith", Level::DEBUG).with_default(Level::WARN);
    let has_colour = anstream::AutoStream::choice(&io::stderr()) != anstream::ColorChoice::Never;
    let lines = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_ansi(has_colour);
    tracing_subscriber::registry().with(lines.log_internal_errors(false)).with(filter).init();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_arguments_are_consistent_and_every_command_has_examples() {
        Cli::command().debug_assert();
        for command in Cli::command().get_subcommands() {
            let examples = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            assert!(examples.contains(&format!("silversmith {}", command.get_name())), "{}", command.get_name());
        }
    }
}
