use backspool::Selector;
use backspool::contents::Contents;
use backspool::summary::CheckpointSummary;

use crate::failure::{Failure, Outcome};
use crate::invocation::Invocation;
use crate::output::{Output, safe};
use crate::render;

#[derive(clap::Args)]
pub struct Args {
    /// The checkpoint [default: latest]
    #[arg(value_name = "REF")]
    checkpoint: Option<String>,
    /// One slot, such as document or messages
    #[arg(value_name = "SLOT")]
    part: Option<String>,
}

impl Args {
    pub fn run(self, cli: &Invocation, out: &mut Output) -> Outcome {
        let (selector, part) = match (self.checkpoint, self.part) {
            (None, _) => (Selector::Latest, None),
            (Some(first), Some(part)) => (first.parse()?, Some(part)),
            (Some(only), None) => {
                only.parse().map_or((Selector::Latest, Some(only)), |found| (found, None))
            }
        };
        let thread = cli.thread()?;
        let (info, checkpoint) = (thread.info()?, cli.select(&thread, &selector)?);
        if let Some(slot) = part {
            if checkpoint.slot(&slot).is_empty() {
                let slots = checkpoint.slot_names().collect::<Vec<_>>().join(", ");
                let failure = Failure::new(format!("{checkpoint} has nothing in a slot {slot:?}"));
                return Err(failure.hint(format!("its slots are: {slots}")));
            }
            let contents = Contents::read(info.kind, &checkpoint, &slot)?;
            return if out.json { out.json(&contents) } else { print(out, &contents) };
        }
        let slots = Contents::read_all(info.kind, &checkpoint)?;
        if out.json {
            return out.json(&slots);
        }
        let summary = CheckpointSummary::new(&checkpoint, &info);
        render::log_line(out, &summary)?;
        if let Some(description) = summary.description.filter(|text| !text.is_empty()) {
            writeln!(out, "{}", safe(&description))?;
        }
        for (slot, contents) in &slots {
            writeln!(out)?;
            render::heading(out, slot)?;
            match contents {
                Contents::Text(text) => writeln!(out, "{}", safe(text.trim_end_matches('\n')))?,
                Contents::Items(_) => print(out, contents)?,
            }
        }
        Ok(())
    }
}

fn print(out: &mut Output, contents: &Contents) -> Outcome {
    match contents {
        Contents::Text(text) => out.content(text.as_bytes()),
        Contents::Items(items) => {
            items.iter().try_for_each(|item| writeln!(out, "{}", render::item(item)))
        }
    }
}
