use backspool::Checkpoint;
use backspool::summary::CheckpointSummary;
use backspool_agents::{History, Session};

use crate::failure::Outcome;
use crate::invocation::Invocation;
use crate::output::Output;
use crate::render;
use backspool::plain_text;

#[derive(clap::Args)]
pub struct Args {
    /// List every checkpoint, not only the versions
    #[arg(short, long)]
    all: bool,
    /// List only the newest N
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<usize>,
}

impl Args {
    pub fn run(self, cli: &Invocation, out: &mut Output) -> Outcome {
        let thread = cli.thread()?;
        let info = thread.info()?;
        let prompts = Session::of(&thread)?.filter(|_| !self.all).map(History::of).transpose()?;
        let listed: Box<dyn Iterator<Item = backspool::Result<Checkpoint>>> = match &prompts {
            _ if info.versions > 0 && !self.all => Box::new(thread.versions()),
            Some(history) => {
                Box::new(history.prompts().iter().rev().map(|prompt| Ok(prompt.checkpoint.clone())))
            }
            None => Box::new(thread.checkpoints()),
        };
        let listed = listed.take(self.limit.unwrap_or(usize::MAX));
        if out.json {
            let summaries = listed.map(|found| Ok(CheckpointSummary::new(&found?, &info)));
            return out.json(&summaries.collect::<Outcome<Vec<_>>>()?);
        }
        for checkpoint in listed {
            let checkpoint = checkpoint?;
            render::log_line(
                out,
                &CheckpointSummary::new(&checkpoint, &info),
                &plain_text::gist(info.kind, &checkpoint)?,
            )?;
        }
        Ok(())
    }
}
