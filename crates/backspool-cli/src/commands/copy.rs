use std::ffi::OsString;

use backspool::summary::newest_threads;
use backspool::{Copied, Copier, ErrorKind, Location, Options, Progress, Store, Thread};
use serde::Serialize;

use crate::failure::{Failure, Outcome};
use crate::invocation::Invocation;
use crate::output::{Output, count, size, warn};
use crate::progress::watching;

#[derive(clap::Args)]
pub struct Args {
    /// The store to copy into: a folder or a postgres:// URL. It is created if need be
    #[arg(value_name = "LOCATION")]
    target: OsString,
    /// Leave damaged checkpoints out, and copy all the rest
    #[arg(long)]
    salvage: bool,
}

#[derive(Default, Serialize)]
struct Report {
    threads: u64,
    checkpoints: u64,
    bytes: u64,
    /// Checkpoints that were left out.
    damaged: u64,
    diverged: Vec<Name>,
    /// What could not be read.
    problems: Vec<String>,
}

#[derive(Serialize)]
struct Name {
    owner: String,
    name: String,
}

impl Args {
    pub fn run(self, cli: &Invocation, out: &mut Output) -> Outcome {
        let target =
            Location::parse(&self.target).map_err(|error| Failure::usage(error.to_string()))?;
        if target == cli.location()? {
            return Err(Failure::usage("that is the store itself"));
        }
        let options = Options { salvage: self.salvage, ..Options::default() };
        let (source, mut report) =
            (Store::open_with(cli.existing()?.unredacted(), &options)?, Report::default());
        let (listed, damage) = match (&cli.thread, &cli.user) {
            (Some(name), _) => (vec![cli.owner_in(&source)?.thread(name)?.info()?], Vec::new()),
            (None, Some(_)) => newest_threads(cli.owner_in(&source)?.threads())?,
            (None, None) => newest_threads(source.threads())?,
        };
        report.problems.extend(damage.iter().map(ToString::to_string));
        let (copier, progress) =
            (Copier::new(&Store::open(target.unredacted())?), Progress::default());
        let copier = if self.salvage { copier.salvaging() } else { copier };
        watching("Copying", "thread", &progress, || {
            listed.iter().try_for_each(|info| {
                let thread = source.owner(&info.owner)?.thread(&info.name)?;
                report.take(&thread, copier.copy(&thread)).map(|bytes| progress.add(1, bytes))
            })
        })?;

        let Report { threads, checkpoints, bytes, damaged, diverged, problems } = &report;
        let left_out = if *damaged > 0 {
            format!(" Left out {}.", count(*damaged, "damaged checkpoint"))
        } else {
            String::new()
        };
        out.report(
            &report,
            format_args!(
                "Sent {} and {} of content, for {}, to {target}.{left_out}",
                count(*checkpoints, "checkpoint"),
                size(*bytes),
                count(*threads, "thread")
            ),
        )?;
        out.flush()?;
        for Name { owner, name } in diverged {
            warn(&format!(
                "thread {name:?} (user {owner:?}) has other work in the target, so it was left alone"
            ));
        }
        problems.iter().for_each(|problem| warn(problem));
        match (diverged.is_empty(), problems.is_empty() || self.salvage) {
            (true, true) => Ok(()),
            (false, _) => Err(Failure::new("some threads have diverged")
                .hint("copy them into another store; or `drop` the target's, after a `fork` there to keep it")),
            (_, false) => {
                Err(Failure::new("some threads are damaged")
                    .hint("--salvage copies all that is sound"))
            }
        }
    }
}

impl Report {
    /// Returns the bytes that were sent.
    fn take(
        &mut self,
        thread: &Thread,
        copied: backspool::Result<Copied>,
    ) -> backspool::Result<u64> {
        let copied = match copied {
            Err(error) if error.kind() == ErrorKind::Damaged => {
                self.problems.push(format!("thread {:?}: {error}", thread.name()));
                return Ok(0);
            }
            // It has been dropped since it was listed.
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(0),
            copied => copied?,
        };
        let name = || Name { owner: thread.owner().name().into(), name: thread.name().into() };
        self.diverged.extend(copied.has_diverged.then(name));
        self.threads += u64::from(!copied.has_diverged);
        self.checkpoints += copied.checkpoints;
        self.bytes += copied.bytes;
        self.damaged += copied.damaged;
        Ok(copied.bytes)
    }
}
