use std::path::PathBuf;

use backspool::contents::Contents;
use backspool::folder::{Entry, Listing, RelativePath};
use backspool::summary::CheckpointSummary;
use backspool::{Kind, Members, Selector};

use crate::failure::{Failure, Outcome};
use crate::files;
use crate::invocation::Invocation;
use crate::output::{Output, safe};
use crate::render;
use backspool::plain_text;

#[derive(clap::Args)]
pub struct Args {
    /// The checkpoint [default: latest]
    #[arg(value_name = "REF")]
    checkpoint: Option<PathBuf>,
    /// One slot, such as document or messages; or in a folder, a path
    #[arg(value_name = "SLOT|PATH")]
    part: Option<PathBuf>,
}

impl Args {
    pub fn run(self, cli: &Invocation, out: &mut Output) -> Outcome {
        let (selector, part) = match (self.checkpoint, self.part) {
            (None, _) => (Selector::Latest, None),
            (Some(first), Some(part)) => (first.to_string_lossy().parse()?, Some(part)),
            (Some(only), None) => only
                .to_string_lossy()
                .parse()
                .map_or((Selector::Latest, Some(only)), |found| (found, None)),
        };
        let thread = cli.thread()?;
        let (info, checkpoint) = (thread.info()?, cli.select(&thread, &selector)?);
        if let Some(path) = part.as_ref().filter(|_| info.kind == Kind::Folder) {
            return show_path(out, &Listing::of(&checkpoint), &files::resolve(&thread, path)?);
        }
        if let Some(slot) = part {
            let slot = slot.to_string_lossy();
            let contents = Contents::read(info.kind, &checkpoint, &slot)?;
            if contents.is_empty() {
                let slots = checkpoint
                    .slot_names()
                    .filter(|name| !name.starts_with('.'))
                    .collect::<Vec<_>>()
                    .join(", ");
                let failure = Failure::new(format!("{checkpoint} has nothing in a slot {slot:?}"));
                return Err(failure.hint(format!("its slots are: {slots}")));
            }
            return if out.json { out.json(&contents) } else { print(out, &contents) };
        }
        let slots = Contents::read_all(info.kind, Some(&checkpoint))?;
        if out.json {
            return out.json(&slots);
        }
        let summary = CheckpointSummary::new(&checkpoint, &info);
        render::log_line(out, &summary, "")?;
        if let Some(description) = summary.description.filter(|text| !text.is_empty()) {
            writeln!(out, "{}", safe(&description))?;
        }
        for (slot, contents) in slots.iter().filter(|(_, contents)| !contents.is_empty()) {
            writeln!(out)?;
            render::heading(out, slot)?;
            match contents {
                Contents::Text(text) => writeln!(out, "{}", safe(text.trim_end_matches('\n')))?,
                _ => print(out, contents)?,
            }
        }
        Ok(())
    }
}

pub fn print(out: &mut Output, contents: &Contents) -> Outcome {
    match contents {
        Contents::Text(text) => out.content(text.as_bytes()),
        Contents::Messages(messages) => {
            messages.iter().try_for_each(|one| writeln!(out, "{}", safe(&plain_text::message(one))))
        }
        Contents::Todos(todos) => {
            todos.iter().try_for_each(|one| writeln!(out, "{}", safe(&plain_text::todo(one))))
        }
        Contents::Object(json) => {
            let members = json.decode::<Members>().unwrap_or_default();
            members.iter().try_for_each(|(name, value)| {
                writeln!(out, "{}: {}", safe(name), safe(&value.to_text()))
            })
        }
        Contents::Value(json) => writeln!(out, "{}", safe(json.as_str())),
        Contents::Files(listed) => files::print_listing(out, listed),
        Contents::Items(items) => {
            items.iter().try_for_each(|item| writeln!(out, "{}", render::item(item)))
        }
    }
}

fn show_path(out: &mut Output, listing: &Listing, path: &RelativePath) -> Outcome {
    let (checkpoint, listed) = (listing.checkpoint(), listing.under(path)?);
    match listed.first().filter(|first| first.path == *path).map(|first| &first.entry) {
        None if *path != RelativePath::default() => {
            Err(Failure::new(format!("{checkpoint} does not have {path}")))
        }
        _ if out.json => out.json(&listed),
        Some(Entry::NotCaptured { reason }) => {
            Err(Failure::new(format!("{checkpoint} did not capture {path}: it was {reason}")))
        }
        Some(Entry::File { content, .. }) => match out.raw() {
            Some(pipe) => Ok(checkpoint.copy_blob(content, pipe)?),
            None => out.content(&checkpoint.read_blob(content)?),
        },
        _ => files::print_listing(out, &listed),
    }
}
