use std::path::PathBuf;

use backspool::interchange::{Importer, SetAside};
use backspool::summary::CheckpointSummary;
use backspool::training::FileFormat;

use crate::failure::{Failure, Outcome};
use crate::invocation::Invocation;
use crate::output::{Output, count, one_line, warn};
use crate::progress::watching;

/// How many of the new threads are named.
const LISTED: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// Zip, JSON or JSON Lines files of chats; or .safetensors, .bin or .msgpack checkpoints
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
}

impl Args {
    pub fn run(self, cli: &Invocation, out: &mut Output) -> Outcome {
        if let Some(formats) = self.files.iter().map(|file| FileFormat::of(file)).collect() {
            return self.import_checkpoints(cli, out, formats);
        }
        let mut importer = Importer::new(cli.owner_in(&cli.open_or_create()?)?, cli.thread.clone());
        let progress = importer.progress();
        let finished = watching("Importing", "conversation", &progress, || {
            self.files.iter().try_for_each(|file| importer.import(file))
        });
        let report = importer.finish();
        if out.json {
            out.json(&report)?;
        } else {
            report
                .imported
                .iter()
                .take(LISTED)
                .try_for_each(|name| writeln!(out, "{}", one_line(name)))?;
            let more = if report.imported.len() > LISTED {
                " `backspool threads` lists them all."
            } else {
                ""
            };
            writeln!(
                out,
                "Imported {}; {} already there.{more}",
                count(report.imported.len(), "conversation"),
                report.unchanged
            )?;
        }
        out.flush()?;
        for SetAside { thread, version } in &report.set_aside {
            warn(&format!(
                "{} has other or later work, so its head stayed and the import is v{version}; \
                 `restore v{version}` on that thread switches to it",
                one_line(thread)
            ));
        }
        report
            .unreadable
            .iter()
            .for_each(|one| warn(&format!("could not read {}: {}", one.name, one.cause)));
        finished?;
        match (report.unreadable.len(), report.imported.len() + report.unchanged) {
            (0, _) => Ok(()),
            (_, 0) => Err(Failure::new("nothing was imported")),
            _ => Err(Failure::new("not everything could be read")
                .hint("the rest was kept, and importing again adds no duplicates")),
        }
    }
}

impl Args {
    /// They all go into one run, which is named after the first unless -t names it.
    fn import_checkpoints(
        &self,
        cli: &Invocation,
        out: &mut Output,
        formats: Vec<FileFormat>,
    ) -> Outcome {
        let name = cli.thread.clone().unwrap_or_else(|| {
            self.files[0].file_stem().unwrap_or_default().to_string_lossy().into()
        });
        let (thread, mut imported) =
            (cli.owner_in(&cli.open_or_create()?)?.thread(&name)?, Vec::new());
        for (file, format) in self.files.iter().zip(formats) {
            imported.push(CheckpointSummary::of(&format.import(thread.clone(), file)?)?);
        }
        let steps: Vec<String> =
            imported.iter().flat_map(|one| one.step).map(|step| step.to_string()).collect();
        out.report(
            &imported,
            format_args!("Imported into {}: step {}.", one_line(&name), steps.join(", ")),
        )
    }
}
