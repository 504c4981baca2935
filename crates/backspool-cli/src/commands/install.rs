use backspool::folder::OPT_OUT;
use backspool::{SignedDuration, shell_word};
use backspool_agents::{Client, Settings, retention};
use serde_json::json;

use super::prune::parse_duration;
use crate::ask::{can_ask, choose};
use crate::failure::{Failure, Outcome};
use crate::invocation::Invocation;
use crate::output::{Output, one_line};

const OFFERED_DAYS: [i64; 2] = [30, 90];

/// Which settings.
#[derive(clap::Args)]
pub struct Target {
    /// claude, codex or gemini
    pub client: Client,
    /// Use the settings of the project in this folder, not your own
    #[arg(long)]
    project: bool,
}

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// How long new conversations keep their checkpoints, such as 30d; or forever
    #[arg(long, value_name = "AGE", value_parser = parse_keep)]
    keep: Option<Keep>,
}

#[derive(Clone, Copy)]
struct Keep(Option<SignedDuration>);

fn parse_keep(text: &str) -> Result<Keep, String> {
    (!text.eq_ignore_ascii_case("forever")).then(|| parse_duration(text)).transpose().map(Keep)
}

impl Target {
    pub fn settings(&self) -> Outcome<Settings> {
        Ok(match self.project {
            true => Settings::of_project(self.client, &std::env::current_dir()?),
            false => Settings::of_user(self.client)?,
        })
    }
}

impl Args {
    pub fn run(self, cli: &Invocation, out: &mut Output) -> Outcome {
        if cli.location()?.has_password() {
            let failure =
                Failure::usage("the store's password would be written into the client's settings");
            return Err(
                failure.hint("take it out of the URL, and set PGPASSWORD where the client runs")
            );
        }
        let (client, settings, store) =
            (self.target.client, self.target.settings()?, cli.open_or_create()?);
        let user = cli
            .user
            .as_ref()
            .map(|user| format!(" --user {}", shell_word(user)))
            .unwrap_or_default();
        // A project's settings may be shared with people whose program is somewhere else.
        let changed = settings.install(&(cli.program(self.target.project) + &user))?;
        let offers = changed && !out.json && can_ask() && retention::get(&store)?.is_none();
        if let Some(Keep(keep)) =
            self.keep.map(Ok).or_else(|| offers.then(offer_retention)).transpose()?
        {
            retention::set(&store, keep)?;
        }
        let (keep, path, location) =
            (retention::get(&store)?, settings.path().to_string_lossy(), cli.location()?);
        let location = location.to_string();
        if out.json {
            let keep = keep.map(|keep| keep.as_secs());
            return out.json(&json!({"client": client, "settings": path, "changed": changed, "store": location, "keep_seconds": keep, "next_step": client.next_step()}));
        }
        let verb = if changed { "are now" } else { "were already" };
        writeln!(out, "The hooks for {} {verb} in {}.\n", client.title(), one_line(&path))?;
        writeln!(
            out,
            "Recorded:  prompts, replies, tool calls, todos, the client's transcript, and the project's"
        )?;
        writeln!(out, "           files, but for ignored ones that the agent does not edit")?;
        let privacy = if store.folder().is_some() { ", private to you" } else { "" };
        writeln!(out, "Where:     {}{privacy}", one_line(&location))?;
        match keep {
            Some(keep) => writeln!(
                out,
                "Kept:      {}; `backspool gc` removes older checkpoints",
                days(keep)
            )?,
            None => writeln!(
                out,
                "Kept:      for ever; `backspool install {client} --keep 30d` sets a limit"
            )?,
        }
        writeln!(
            out,
            "Opt out:   `touch {OPT_OUT}` in a folder, and none of its files or chats are recorded\n"
        )?;
        writeln!(out, "{}", client.next_step())
    }
}

fn offer_retention() -> Outcome<Keep> {
    let ages = OFFERED_DAYS.map(|days| SignedDuration::from_hours(24 * days));
    let choices: Vec<String> = ["for ever".to_owned()].into_iter().chain(ages.map(days)).collect();
    Ok(Keep(
        choose("Keep each conversation's checkpoints", &choices)?
            .checked_sub(1)
            .map(|age| ages[age]),
    ))
}

fn days(age: SignedDuration) -> String {
    match age.as_hours() {
        hours @ 48.. => format!("for {} days", hours / 24),
        _ => format!("for {age:#}"),
    }
}
