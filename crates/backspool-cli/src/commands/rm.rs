use backspool::Selector;
use serde_json::json;

use crate::failure::{Failure, Outcome};
use crate::invocation::Invocation;
use crate::output::Output;
use crate::render;

#[derive(clap::Args)]
pub struct Args {
    /// The version to delete
    #[arg(value_name = "REF")]
    version: Selector,
}

impl Args {
    pub fn run(self, cli: &Invocation, out: &mut Output) -> Outcome {
        let thread = cli.thread()?;
        let checkpoint = cli.select(&thread, &self.version)?;
        let Some(version) = checkpoint.version() else {
            let failure = Failure::new(format!("{checkpoint} is not a version"));
            return Err(failure.hint("`backspool prune` removes other checkpoints"));
        };
        thread.delete_version(&checkpoint)?;
        out.report(
            &json!({"status": "deleted", "id": checkpoint.id().to_string(), "version": version.number}),
            format_args!(
                "Deleted {}. The history around it remains, and may hold the same content: \
                 `prune` or `drop` removes that.",
                render::name(&checkpoint)
            ),
        )
    }
}
