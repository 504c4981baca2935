use backspool::folder::{Folder, LeftOut, Omission, Saved};
use backspool::summary::CheckpointSummary;
use serde::Serialize;

use crate::failure::{Failure, Outcome};
use crate::invocation::Invocation;
use crate::output::{Output, count, one_line, warn};
use crate::progress::watching;
use crate::render;

#[derive(clap::Args)]
pub struct Args {
    /// The version's title
    #[arg(short = 'm', long, default_value = "", hide_default_value = true)]
    title: String,
    /// More about it
    #[arg(long, default_value = "", hide_default_value = true)]
    description: String,
    /// Give this folder a thread of its own, even if a folder above it has one
    #[arg(long, conflicts_with = "thread")]
    here: bool,
    /// Capture files of up to this size from now on, such as 8GB [default: 1GiB]
    #[arg(long, value_name = "SIZE", value_parser = |text: &str| parse_size::parse_size(text))]
    max_file_size: Option<u64>,
}

#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    version: CheckpointSummary,
    files: usize,
    not_captured: &'a [LeftOut],
}

impl Args {
    pub fn run(self, cli: &Invocation, out: &mut Output) -> Outcome {
        if cli.thread.is_none() {
            let (owner, here) = (cli.owner_in(&cli.open_or_create()?)?, std::env::current_dir()?);
            let above = if self.here { None } else { Folder::find(&owner, &here)? };
            return self.save_folder(above.map_or_else(|| Folder::new(&owner, here), Ok)?, out);
        }
        let thread = cli.thread()?;
        if let Some(folder) = Folder::of(&thread)? {
            return self.save_folder(folder, out);
        }
        if thread.info()?.kind == backspool::Kind::Folder && thread.name().starts_with('/') {
            let gone = Failure::new(format!("there is no folder {} any more", thread.name()));
            return Err(gone.hint("`backspool save` in its new place starts a thread there"));
        }
        if self.max_file_size.is_some() {
            return Err(Failure::usage("--max-file-size is for folders"));
        }
        let saved = thread.save_version(&self.title, &self.description)?;
        let (name, thread) = (render::name(&saved), one_line(thread.name()));
        out.report(&CheckpointSummary::of(&saved)?, format_args!("Saved {name} of {thread}."))
    }

    fn save_folder(&self, folder: Folder, out: &mut Output) -> Outcome {
        let folder = self.max_file_size.into_iter().fold(folder, Folder::with_max_file_size);
        let Saved { checkpoint, files, left_out } =
            watching("Saving", "file", folder.progress(), || {
                folder.save(&self.title, &self.description)
            })?;
        for LeftOut { path, reason, detail } in &left_out {
            let advice =
                if *reason == Omission::TooLarge { "; --max-file-size raises it" } else { "" };
            warn(&format!("did not capture {path}: {detail}{advice}"));
        }
        let (name, thread) = (render::name(&checkpoint), folder.thread().name());
        out.report(
            &Report {
                version: CheckpointSummary::of(&checkpoint)?,
                files,
                not_captured: &left_out,
            },
            format_args!("Saved {name} of {thread}: {}.", count(files, "file")),
        )
    }
}
