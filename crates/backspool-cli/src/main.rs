//! The `backspool` command. Each subcommand parses, calls the library and prints.

mod commands;
mod failure;
mod files;
mod invocation;
mod output;
mod progress;
mod render;
mod transcript;

use std::process::ExitCode;

use clap::Parser;

use crate::commands::Command;
use crate::invocation::Invocation;

/// Save, restore, fork and compare the state of long-running AI work.
#[derive(Parser)]
#[command(name = "backspool", version, max_term_width = 100, after_help = REFS)]
struct Cli {
    #[command(flatten)]
    invocation: Invocation,
    #[command(subcommand)]
    command: Command,
}

const REFS: &str = "A REF is a version (v3 or 3), latest, best, step:N, or a checkpoint's id, whole \
                    or as its first eight characters.";

fn main() -> ExitCode {
    let Cli { invocation, command } = Cli::parse();
    let mut out = output::Output::new(invocation.json);
    let result = command.run(&invocation, &mut out);
    let flushed = out.flush();
    result.and(flushed).map_or_else(failure::Failure::report, |()| ExitCode::SUCCESS)
}
