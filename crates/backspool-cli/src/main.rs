//! The `backspool` command. Each subcommand parses, calls the library and prints.

mod ask;
mod commands;
mod failure;
mod files;
mod invocation;
mod output;
mod progress;
mod render;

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
    let Cli { invocation, command } = match Cli::try_parse() {
        Ok(cli) => cli,
        // Status 2 from a hook would block the agent.
        Err(error) if error.use_stderr() && is_hook() => {
            error.print().ok();
            return ExitCode::FAILURE;
        }
        Err(error) if error.use_stderr() && error.to_string().contains("://") => {
            return failure::Failure::usage(without_urls(&error)).report();
        }
        Err(error) => error.exit(),
    };
    let mut out = output::Output::new(invocation.json);
    let result = command.run(&invocation, &mut out);
    let flushed = out.flush();
    result.and(flushed).map_or_else(failure::Failure::report, |()| ExitCode::SUCCESS)
}

/// Of a command line that could not be parsed.
fn is_hook() -> bool {
    std::env::args_os().skip(1).any(|word| word == "hook")
}

/// It quotes the word that it did not expect, which may have a password in it.
fn without_urls(error: &clap::Error) -> String {
    let words = std::env::args_os().map(|word| word.to_string_lossy().into_owned());
    let values = words.map(|word| {
        word.split_once('=')
            .filter(|_| word.starts_with("--"))
            .map_or(word.clone(), |(_, value)| value.to_owned())
    });
    let message = error.to_string().trim_start_matches("error: ").trim_end().to_owned();
    values
        .filter(|value| value.contains("://"))
        .fold(message, |message, url| message.replace(&url, "URL"))
}
