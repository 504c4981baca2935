//! The text that gives an agent its bearings around a compaction.

use indexmap::IndexSet;

use super::notes::{FILES, RECENT_DECISIONS, RECENT_MESSAGES, TASK, TOPIC, list};
use super::{Transcript, todos};
use crate::{DEFAULT_OWNER, Json, Result, Thread, shell_word};

/// How far back requests are looked for, in messages, and how many are quoted.
const LOOK_BACK: usize = 1000;
const REQUESTS: usize = 30;

/// The bytes at which a line of a list is cut.
const LINE: usize = 400;

/// What to write, and how much.
#[derive(Clone, Copy, Debug)]
pub struct Briefing<'a> {
    /// Whom it is for.
    pub reader: Reader,
    /// The most bytes of UTF-8, which also bounds its characters and UTF-16 units.
    pub budget: usize,
    /// How the reader can find what was left out, such as a command.
    pub recall: &'a str,
}

/// Who reads a briefing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reader {
    /// The model that is about to write a summary.
    Summariser,
    /// The agent, afterwards.
    Agent,
}

impl Briefing<'_> {
    /// Fills the budget with what matters most: the latest request, the task in progress, open
    /// todos, decisions, changed files, and earlier requests, in that order.
    pub fn write(&self, transcript: Option<&Transcript>) -> Result<String> {
        let (mut text, closing) = match self.reader {
            Reader::Summariser => ("The summary must keep the user's latest request, the work in progress, and all of this:\n".to_owned(), String::new()),
            Reader::Agent => {
                let extent = transcript.map(|whole| format!("{:?}, {} messages", whole.checkpoint().thread().name(), whole.message_count()));
                let opening = format!("The conversation ({}) was compacted. This is where things stood.\n", extent.as_deref().unwrap_or("empty"));
                (opening, format!("\nThe whole history is kept. To find anything else: {}\n", self.recall))
            }
        };
        let room = self.budget.saturating_sub(closing.len());
        if let Some(transcript) = transcript {
            let (latest, lists) = gather(transcript)?;
            if let Some(latest) = latest {
                // Word for word if it can be, but a pasted log must not crowd out all else.
                let wanted: usize = lists
                    .iter()
                    .take(3)
                    .flat_map(|(_, lines)| lines)
                    .map(|line| line.len().min(LINE) + 40)
                    .sum();
                text += "\n## The user's latest request\n";
                text += &clip(&latest, room.saturating_sub(text.len() + 1 + wanted.min(room / 5)));
                text += "\n";
            }
            lists.iter().for_each(|(title, lines)| add_list(&mut text, title, lines, room));
        }
        text.truncate(text.floor_char_boundary(room));
        text += &closing;
        text.truncate(text.floor_char_boundary(self.budget));
        Ok(text)
    }
}

/// The command that searches this thread and no other. `program` is how to call `backspool`.
pub fn recall_command(thread: &Thread, program: &str) -> String {
    let owner = Some(thread.owner().name()).filter(|owner| *owner != DEFAULT_OWNER);
    let user = owner.map(|owner| format!(" --user {}", shell_word(owner))).unwrap_or_default();
    format!("{program}{user} -t {} search PATTERN", shell_word(thread.name()))
}

type Lists = Vec<(&'static str, Vec<String>)>;

fn gather(transcript: &Transcript) -> Result<(Option<String>, Lists)> {
    let requests = transcript
        .newest_first()
        .take(LOOK_BACK)
        .filter(|read| read.as_ref().map_or(true, |message| message.is_request()));
    let requests =
        requests.take(REQUESTS).map(|message| Ok(message?.text())).collect::<Result<Vec<_>>>()?;
    let notes = transcript.notes()?;
    let texts = |name: &str| list(notes.get(name)).iter().map(Json::to_text).collect::<Vec<_>>();
    let bullets = |lines: &mut dyn Iterator<Item = String>| {
        lines.map(|line| format!("- {}", line.replace('\n', " "))).collect()
    };
    let labelled = |label: &'static str, name| {
        texts(name).into_iter().map(move |text| format!("{label}: {text}"))
    };
    let files: IndexSet<String> =
        transcript.changed_files()?.into_iter().chain(texts(FILES)).collect();
    let known = [TOPIC, TASK, FILES, RECENT_DECISIONS, RECENT_MESSAGES, "timestamp"];
    let others = notes.iter().filter(|(name, _)| !known.contains(&name.as_str()));
    let lists = vec![
        ("In progress", bullets(&mut labelled("Task", TASK).chain(labelled("Topic", TOPIC)))),
        ("Open todos", todos::open(&transcript.todos()?).collect()),
        ("Decisions, newest first", bullets(&mut texts(RECENT_DECISIONS).into_iter().rev())),
        ("Files changed", bullets(&mut files.into_iter())),
        ("Earlier requests, newest first", bullets(&mut requests.iter().skip(1).cloned())),
        ("Recent messages", bullets(&mut texts(RECENT_MESSAGES).into_iter())),
        (
            "Other notes",
            bullets(&mut others.map(|(name, value)| format!("{name}: {}", value.to_text()))),
        ),
    ];
    Ok((requests.into_iter().next(), lists))
}

/// Adds as many lines as fit, and says how many did not.
fn add_list(text: &mut String, title: &str, lines: &[String], room: usize) {
    const TALLY: usize = 24;
    let (start, mut added) = (text.len(), 0);
    *text += &format!("\n## {title}\n");
    for line in lines.iter().map(|line| clip(line, LINE)) {
        if text.len() + line.len() + TALLY > room {
            break;
        }
        *text += &line;
        *text += "\n";
        added += 1;
    }
    match lines.len() - added {
        _ if added == 0 => text.truncate(start),
        0 => {}
        more => *text += &format!("(and {more} more)\n"),
    }
}

/// Keeps both ends: a request often has its point after what was pasted.
fn clip(text: &str, most: usize) -> String {
    const GAP: &str = " […] ";
    if text.len() <= most {
        return text.to_owned();
    }
    let half = most.saturating_sub(GAP.len()) / 2;
    [
        &text[..text.floor_char_boundary(half)],
        GAP,
        &text[text.ceil_char_boundary(text.len() - half)..],
    ]
    .concat()
}
