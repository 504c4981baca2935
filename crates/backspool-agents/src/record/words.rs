//! What was said and done, as messages, steps and todos.

use backspool::conversation::slot::CHANGED_FILES;
use backspool::conversation::{NewMessage, Part, Status, Step, Writer};
use backspool::{Json, Result};

use crate::event::{Call, Happening};

pub fn label(happening: &Happening) -> &'static str {
    match happening {
        Happening::Prompt { .. } => "prompt",
        Happening::CallBegins(_) => "before step",
        Happening::CallEnds(_) => "step",
        Happening::Reply(_) => "reply",
        Happening::Compacted { summary_follows: false } | Happening::Summary(_) => "compaction",
        _ => "transcript",
    }
}

pub fn note(writer: &mut Writer, happening: &Happening, briefing: Option<&str>) -> Result<()> {
    match happening {
        Happening::Prompt { text, .. } => {
            writer.add_message(&NewMessage::new("user", text)).map(drop)
        }
        Happening::CallEnds(Call { part, todos, .. }) => {
            let result = if part.is_pending() { Json::of(&"") } else { part.result.clone() };
            add_step(writer, Step::completed([Part { result, ..part.clone() }]), "tool-calls")?;
            let Some(change) = todos else { return Ok(()) };
            writer.set_todos(&change.apply(writer.todos()?)).map(drop)
        }
        Happening::Reply(text) if !text.is_empty() => {
            add_step(writer, Step::completed([Part::text(text)]), "stop")
        }
        Happening::Compacted { summary_follows: false } => {
            briefing.map_or(Ok(()), |text| writer.compact(text, 0).map(drop))
        }
        Happening::Summary(text) => writer.compact(text, 0).map(drop),
        _ => Ok(()),
    }
}

/// A turn's first step also starts its message.
fn add_step(writer: &mut Writer, step: Step, finish_reason: &str) -> Result<()> {
    let step = Step { finish_reason: Some(finish_reason.to_owned()), ..step };
    let last = writer.before().and_then(|before| before.newest_first().next()).transpose()?;
    let noted = writer.draft.len(CHANGED_FILES);
    match last.filter(|last| last.role() == "assistant") {
        Some(reply) => drop(writer.add_step(&reply.id(), &step)?),
        None => {
            let (role, status) = ("assistant".to_owned(), Some(Status::Active));
            writer.add_message(&NewMessage {
                role,
                status,
                steps: vec![step],
                ..NewMessage::default()
            })?;
        }
    }
    // The library guesses at changed files from a tool's name. The snapshots have told for sure.
    writer.draft.remove(CHANGED_FILES, noted..)
}
