use backspool::{Policy, SignedDuration, Timestamp};
use jiff::{Span, SpanRelativeTo};
use serde::Serialize;

use crate::failure::{Failure, Outcome};
use crate::invocation::Invocation;
use crate::output::{Output, count, one_line};

#[derive(clap::Args)]
#[command(
    after_help = "A checkpoint goes only if no rule keeps it. The head, and what undo needs, \
                        always stay. With no rule, each thread's stored policy is used."
)]
pub struct Args {
    /// Keep the newest N checkpoints
    #[arg(long, value_name = "N")]
    keep_last: Option<u32>,
    /// Remove only checkpoints older than this, such as 30d or 12h
    #[arg(long, value_name = "AGE", value_parser = parse_duration)]
    older_than: Option<SignedDuration>,
    /// Prune only threads that have not been written to for this long
    #[arg(long, value_name = "AGE", value_parser = parse_duration)]
    idle_for: Option<SignedDuration>,
    /// Let versions be removed too
    #[arg(long)]
    include_versions: bool,
    /// Prune every thread of the user's
    #[arg(long)]
    all_threads: bool,
    /// Say what would go, and remove nothing
    #[arg(long)]
    dry_run: bool,
    /// Also store the policy, for `gc` and a running server to apply
    #[arg(long, conflicts_with = "dry_run")]
    save: bool,
    /// Forget the stored policy, and remove nothing
    #[arg(long, conflicts_with_all = ["keep_last", "older_than", "idle_for", "include_versions", "dry_run", "save"])]
    forget: bool,
}

#[derive(Serialize)]
struct Pruned {
    thread: String,
    removed: usize,
    kept: usize,
    dry_run: bool,
}

pub fn parse_duration(text: &str) -> Result<SignedDuration, String> {
    let span =
        text.parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    let forwards = span.ok().filter(|duration| !duration.is_negative());
    forwards.ok_or_else(|| "expected a time such as 90s, 30m, 12h, 30d or 2w".to_owned())
}

impl Args {
    pub fn run(self, cli: &Invocation, out: &mut Output) -> Outcome {
        let Self { keep_last, older_than, idle_for, include_versions, dry_run, .. } = self;
        if cli.thread.is_none() && !self.all_threads {
            return Err(Failure::usage("prune needs -t THREAD or --all-threads"));
        }
        let threads = cli.threads(self.all_threads)?;
        if self.forget {
            threads.iter().try_for_each(|thread| thread.set_policy(None))?;
            return out.report(
                &[(); 0],
                format_args!("Forgot the policy of {}.", count(threads.len(), "thread")),
            );
        }
        let given =
            Policy { keep_last, older_than, idle_for, include_versions, ..Policy::default() };
        let no_rule = || {
            Failure::usage("no rule is given")
                .hint("pass --keep-last N, --older-than AGE or --idle-for AGE")
        };
        if given.is_empty() && (self.save || include_versions) {
            return Err(no_rule());
        }

        let mut report = Vec::new();
        for thread in &threads {
            let stored = thread.info()?.policy;
            let Some(policy) = Some(&given).filter(|given| !given.is_empty()).or(stored.as_ref())
            else {
                continue;
            };
            if self.save {
                thread.set_policy(Some(policy))?;
            }
            let plan = thread.plan_prune(policy, Timestamp::now())?;
            let removed = if dry_run { plan.doomed().len() } else { plan.execute()? };
            report.push(Pruned {
                thread: thread.name().to_owned(),
                removed,
                kept: plan.kept(),
                dry_run,
            });
        }
        if given.is_empty() && report.is_empty() {
            return Err(no_rule());
        }
        if out.json { out.json(&report) } else { self.print(out, &report) }
    }

    fn print(&self, out: &mut Output, report: &[Pruned]) -> Outcome {
        let verb = if self.dry_run { "Would remove" } else { "Removed" };
        for Pruned { thread, removed, kept, .. } in report.iter().filter(|one| one.removed > 0) {
            writeln!(
                out,
                "{verb} {} of {}, keeping {kept}.",
                count(*removed, "checkpoint"),
                one_line(thread)
            )?;
        }
        if report.iter().all(|one| one.removed == 0) {
            writeln!(out, "Nothing to remove.")?;
        } else if !self.dry_run {
            writeln!(out, "`backspool gc` frees the space.")?;
        }
        if self.save {
            writeln!(out, "Stored the policy with {}.", count(report.len(), "thread"))?;
        }
        Ok(())
    }
}
