//! One file a command.

use crate::failure::Outcome;
use crate::invocation::Invocation;
use crate::output::Output;

mod completions;
mod copy;
mod diff;
mod drop;
mod export;
mod fork;
mod gc;
mod hook;
mod import;
mod init;
mod install;
mod log;
mod migrate;
mod note;
mod prune;
mod restore;
mod rewind;
mod rm;
mod save;
mod search;
mod serve;
mod show;
mod status;
mod threads;
mod token;
mod undo;
mod uninstall;
mod verify;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Save a version of this folder, or of a thread
    Save(save::Args),
    /// List versions, newest first
    Log(log::Args),
    /// Print a state, one slot or one file
    Show(show::Args),
    /// Compare two states
    Diff(diff::Args),
    /// Go back to a checkpoint
    Restore(restore::Args),
    /// Take back the last restore
    Undo(undo::Args),
    /// Start a new thread from a checkpoint
    Fork(fork::Args),
    /// List threads
    Threads,
    /// Say where the store is and what it holds
    Status,
    /// Find text in conversations, including what compaction has dropped
    Search(search::Args),
    /// Record a coding agent's conversations, and brief it after each compaction
    Install(install::Args),
    /// Remove what `install` added
    Uninstall(install::Target),
    /// Take a coding agent's chat and files back to just before a prompt
    Rewind(rewind::Args),
    /// Record a topic, a task or a decision that must outlive compaction
    Note(note::Args),
    /// What a coding agent runs, with an event on standard input
    Hook(hook::Args),
    /// Bring in chat exports, JSON or JSON Lines of messages, safetensors or MessagePack checkpoints
    Import(import::Args),
    /// Write a conversation as Markdown or JSON Lines, or a run as safetensors or MessagePack
    Export(export::Args),
    /// Delete a version
    Rm(rm::Args),
    /// Delete a thread with all its checkpoints
    Drop(drop::Args),
    /// Remove old checkpoints by a retention policy
    Prune(prune::Args),
    /// Apply stored policies, and free the space that nothing uses
    Gc,
    /// Check every byte of the store
    Verify,
    /// Copy the store, or a thread, into another: a backup, or a move
    Copy(copy::Args),
    /// Create the store, and say where its large values go
    Init(init::Args),
    /// Bring a PostgreSQL store to this program's format
    Migrate,
    /// Serve the workbench and the HTTP API
    Serve(serve::Args),
    /// Print the owner's token, or manage users' tokens
    Token(token::Args),
    /// Print a completion script for a shell
    Completions(completions::Args),
}

impl Command {
    pub fn run(self, cli: &Invocation, out: &mut Output) -> Outcome {
        match self {
            Self::Save(args) => args.run(cli, out),
            Self::Log(args) => args.run(cli, out),
            Self::Show(args) => args.run(cli, out),
            Self::Diff(args) => args.run(cli, out),
            Self::Restore(args) => args.run(cli, out),
            Self::Undo(args) => args.run(cli, out),
            Self::Fork(args) => args.run(cli, out),
            Self::Threads => threads::run(cli, out),
            Self::Status => status::run(cli, out),
            Self::Search(args) => args.run(cli, out),
            Self::Install(args) => args.run(cli, out),
            Self::Uninstall(target) => uninstall::run(&target, out),
            Self::Rewind(args) => args.run(cli, out),
            Self::Note(args) => args.run(cli, out),
            Self::Hook(args) => {
                args.run(cli);
                Ok(())
            }
            Self::Import(args) => args.run(cli, out),
            Self::Export(args) => args.run(cli, out),
            Self::Rm(args) => args.run(cli, out),
            Self::Drop(args) => args.run(cli, out),
            Self::Prune(args) => args.run(cli, out),
            Self::Gc => gc::run(cli, out),
            Self::Verify => verify::run(cli, out),
            Self::Copy(args) => args.run(cli, out),
            Self::Init(args) => args.run(cli, out),
            Self::Migrate => migrate::run(cli, out),
            Self::Serve(args) => args.run(cli, out),
            Self::Token(args) => args.run(cli, out),
            Self::Completions(args) => args.run(out),
        }
    }
}
