use backspool::contents::Contents;
use backspool::conversation::notes::{RECENT_DECISIONS, TASK, TOPIC};
use backspool::conversation::{Conversation, slot};
use backspool::{Json, Kind, Members};

use crate::failure::Outcome;
use crate::invocation::Invocation;
use crate::output::Output;

#[derive(clap::Args)]
#[command(after_help = "With nothing to record, it prints the notes.")]
pub struct Args {
    /// A decision, as with --decision
    text: Option<String>,
    /// Something that has been decided. Decisions add up
    #[arg(long, value_name = "TEXT")]
    decision: Vec<String>,
    /// What the conversation is about now
    #[arg(long, value_name = "TEXT")]
    topic: Option<String>,
    /// What is being done now
    #[arg(long, value_name = "TEXT")]
    task: Option<String>,
}

impl Args {
    pub fn run(self, cli: &Invocation, out: &mut Output) -> Outcome {
        let conversation = Conversation::new(match cli.thread {
            Some(_) => cli.thread()?,
            None => cli.session()?.thread().clone(),
        });
        let decisions: Vec<String> = self.text.into_iter().chain(self.decision).collect();
        let given = [
            (TOPIC, self.topic.as_ref().map(Json::of)),
            (TASK, self.task.as_ref().map(Json::of)),
            (RECENT_DECISIONS, (!decisions.is_empty()).then(|| Json::of(&decisions))),
        ];
        let update: Members =
            given.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect();
        let head = match update.is_empty() {
            true => conversation.transcript()?.checkpoint().clone(),
            false => conversation.write("notes", |writer| writer.merge_notes(&update))?.1,
        };
        let notes = Contents::read(Kind::Conversation, &head, slot::NOTES)?;
        match update.is_empty() && !out.json {
            true => super::show::print(out, &notes),
            false => out.report(&notes, format_args!("Noted.")),
        }
    }
}
