use serde_json::json;

use crate::ask::confirm;
use crate::failure::Outcome;
use crate::invocation::Invocation;
use crate::output::{Output, count};

#[derive(clap::Args)]
pub struct Args {
    /// Delete every thread of the user's
    #[arg(long)]
    all_threads: bool,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
}

impl Args {
    pub fn run(self, cli: &Invocation, out: &mut Output) -> Outcome {
        let threads = cli.threads(self.all_threads)?;
        let checkpoints = threads.iter().flat_map(backspool::Thread::info);
        let checkpoints: u64 = checkpoints.map(|info| u64::from(info.checkpoints)).sum();
        let names: Vec<&str> = threads.iter().map(backspool::Thread::name).collect();
        let what = match names[..] {
            [name] => format!("thread {name:?} with {}", count(checkpoints, "checkpoint")),
            _ => format!(
                "{} with {}",
                count(names.len(), "thread"),
                count(checkpoints, "checkpoint")
            ),
        };
        if !self.yes && !threads.is_empty() {
            confirm(&format!("Delete {what}? This cannot be undone."))?;
        }
        threads.iter().try_for_each(backspool::Thread::delete)?;
        out.report(
            &json!({"status": "deleted", "threads": names, "checkpoints": checkpoints}),
            format_args!("Deleted {what}. `backspool gc` erases the data and frees the space."),
        )
    }
}
