use backspool::{Selector, shell_word};
use backspool_agents::{History, Prompt, RewindOptions, Rewound};
use serde_json::json;

use crate::ask::{can_ask, choose};
use crate::failure::{Failure, Outcome};
use crate::files;
use crate::invocation::Invocation;
use crate::output::{BOLD, Output, YELLOW, count, local_time, one_line, warn};
use backspool::plain_text;

/// How many prompts the picker offers, and how many of the files of each it names.
const OFFERED: usize = 100;
const NAMED: usize = 3;

#[derive(clap::Args)]
pub struct Args {
    /// A prompt, as `log` lists it [default: ask]
    #[arg(value_name = "REF")]
    prompt: Option<Selector>,
    /// Go back this many prompts: 1 is the last
    #[arg(long, value_name = "N", conflicts_with = "prompt", value_parser = clap::value_parser!(u32).range(1..))]
    back: Option<u32>,
    /// Leave the chat alone
    #[arg(long, conflicts_with = "chat_only")]
    files_only: bool,
    /// Leave the files alone
    #[arg(long)]
    chat_only: bool,
    /// Also revert the paths that are listed as conflicts
    #[arg(long, conflicts_with = "chat_only")]
    include_conflicts: bool,
    /// Go ahead even if git is on another branch now
    #[arg(long)]
    force: bool,
    /// Show what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
}

impl Args {
    pub fn run(self, cli: &Invocation, out: &mut Output) -> Outcome {
        let Self { files_only, chat_only, include_conflicts, force, dry_run, .. } = self;
        let history = History::of(cli.session()?)?;
        let prompt = match (&self.prompt, self.back) {
            (Some(selector), _) => history.select(selector)?,
            (_, Some(back)) => history.back(back as usize)?,
            _ => pick(&history)?,
        };
        let rewound = history.rewind(
            prompt,
            RewindOptions { files_only, chat_only, include_conflicts, force, dry_run },
        )?;
        let Rewound { files, not_rewound, no_snapshot, chat } = &rewound;
        not_rewound
            .iter()
            .for_each(|one| warn(&format!("{} is not rewound: {}", one.path, one.cause)));
        files::mention_git(files);
        if let Some(cause) = no_snapshot {
            warn(&format!(
                "the files are left alone: no snapshot was taken before that prompt, since {cause}"
            ));
        }
        if out.json {
            out.json(&json!({
                "prompt": {"id": prompt.checkpoint.id().to_string(), "text": prompt.text()?},
                "resume_id": chat.as_ref().map(|chat| &chat.id),
                "resume_command": chat.as_ref().map(|chat| &chat.command),
                "thread": chat.as_ref().map(|chat| chat.thread.name()),
                "files": files.changes,
                "conflicts": files.conflicts,
                "obstacles": files.obstacles,
                "not_rewound": not_rewound,
                "no_snapshot": no_snapshot,
                "dry_run": dry_run,
            }))?;
        } else {
            self.print(cli, out, &history, prompt, &rewound)?;
        }
        files::fail_on_obstacles(out, &files.obstacles)
    }

    fn print(
        &self,
        cli: &Invocation,
        out: &mut Output,
        history: &History,
        prompt: &Prompt,
        Rewound { files, chat, no_snapshot, .. }: &Rewound,
    ) -> Outcome {
        if self.files_only && no_snapshot.is_some() {
            return writeln!(out, "Nothing was rewound.");
        }
        let (folder, here) = (history.session().folder()?, std::env::current_dir()?);
        let elsewhere = (here != folder.root())
            .then(|| format!("cd {} && ", shell_word(&folder.root().to_string_lossy())));
        let elsewhere = one_line(&elsewhere.unwrap_or_default()).into_owned();
        let verb = if self.dry_run { "Would rewind" } else { "Rewound" };
        writeln!(out, "{verb} to just before: {}", one_line(&plain_text::brief(&prompt.text()?)))?;
        files::print_changes(out, &files.changes, self.dry_run)?;
        for conflict in &files.conflicts {
            writeln!(
                out,
                "{YELLOW}{:12}{YELLOW:#} {}: {}",
                "conflict", conflict.path, conflict.cause
            )?;
        }
        if files.checkpoint.is_some() {
            writeln!(
                out,
                "{} changed. `{elsewhere}{} undo` brings the files back.",
                count(files.changes.len(), "path"),
                one_line(&cli.program(true))
            )?;
        }
        if !files.conflicts.is_empty() && !self.include_conflicts {
            let (thread, id) =
                (shell_word(history.session().thread().name()), prompt.checkpoint.id().short());
            let again = format!(
                "{} -t {thread} rewind {id} --files-only --include-conflicts",
                cli.program(true)
            );
            writeln!(
                out,
                "Conflicts are left alone. To revert them too:\n\n    {}\n",
                one_line(&again)
            )?;
        }
        let Some(chat) = chat else { return Ok(()) };
        writeln!(out, "To go on from there:\n\n    {BOLD}{elsewhere}{}{BOLD:#}", chat.command)
    }
}

fn pick(history: &History) -> Outcome<&Prompt> {
    history.back(1)?;
    let line = |(prompt, files): (&Prompt, Vec<_>)| {
        let named: Vec<String> = files.iter().take(NAMED).map(ToString::to_string).collect();
        let files = match files.len() {
            0 => "no files".to_owned(),
            1..=NAMED => named.join(", "),
            all => format!("{} and {} more", named.join(", "), all - NAMED),
        };
        let (id, time) =
            (prompt.checkpoint.id().short(), local_time(prompt.checkpoint.created_at()));
        Ok(format!("{id}  {time}  {}  ({files})", one_line(&plain_text::brief(&prompt.text()?))))
    };
    let changed = history.changed_files(OFFERED)?.into_iter().rev().map(Vec::from_iter);
    let lines =
        history.prompts().iter().rev().zip(changed).map(line).collect::<Outcome<Vec<_>>>()?;
    if !can_ask() {
        let failure = Failure::usage(format!(
            "there is no terminal to pick a prompt on:\n{}",
            lines.join("\n")
        ));
        return Err(failure.hint("pass one's id, or --back N"));
    }
    Ok(history.back(choose("Rewind to just before", &lines)? + 1)?)
}
