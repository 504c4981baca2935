//! Backspool's own JSON Lines: a conversation a line, with all that its state holds.

use std::io::Write;

use serde::{Deserialize, Serialize};

use super::layout::{Layout, STEPS};
use crate::conversation::notes::RECENT_DECISIONS;
use crate::conversation::slot::{
    CHANGED_FILES, CHAT_MESSAGES, DECISIONS, DOCUMENT, IMAGE, SUMMARIES, TODOS,
};
use crate::conversation::{
    Compaction, Context, Conversation, Message, Todo, Transcript, Writer, todos,
};
use crate::open_struct::is_default;
use crate::{Checkpoint, Error, ErrorKind, Json, Members, Owner, Result, json};

const FORMAT: u32 = 1;

/// The metadata by which a second import knows the first.
#[derive(PartialEq, Serialize, Deserialize)]
struct Source {
    line: String,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Line {
    backspool: u32,
    name: String,
    messages: Vec<Members>,
    #[serde(skip_serializing_if = "is_default")]
    layout: Option<Layout>,
    #[serde(skip_serializing_if = "is_default")]
    chat_messages: Vec<crate::JsonObject>,
    #[serde(skip_serializing_if = "is_default")]
    document: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    image: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    todos: Vec<Todo>,
    #[serde(skip_serializing_if = "is_default")]
    notes: Members,
    #[serde(skip_serializing_if = "is_default")]
    changed_files: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    compaction: Option<Compaction>,
    #[serde(skip_serializing_if = "is_default")]
    compaction_todos: Option<Vec<Todo>>,
    #[serde(skip_serializing_if = "is_default")]
    summaries: Vec<String>,
}

/// Writes a conversation's state as one line of JSON, which imports again unchanged.
pub fn write_json_line(checkpoint: &Checkpoint, out: &mut impl Write) -> Result<()> {
    let mut json = serde_json::to_vec(&Line::of(checkpoint)?).map_err(std::io::Error::from)?;
    // Members are kept as they were sent, line breaks and all. In JSON those are only white space.
    json.retain(|byte| !b"\r\n".contains(byte));
    json.push(b'\n');
    Ok(out.write_all(&json)?)
}

/// Returns the thread's name, unless it was there already. A thread that has the name and another
/// state is left alone, and this goes beside it.
pub fn import(owner: &Owner, text: &str, name: Option<&str>) -> Result<Option<String>> {
    let line: Line =
        serde_json::from_str(text).map_err(|error| Error::invalid(error.to_string()))?;
    if line.backspool != FORMAT {
        return Err(Error::invalid("it was written by a newer Backspool"));
    }
    let wanted = name.unwrap_or(&line.name);
    let source = Source { line: blake3::hash(text.as_bytes()).to_hex()[..24].to_owned() };
    for name in [wanted.to_owned(), format!("{wanted}-{}", &source.line[..10])] {
        let thread = owner.thread(&name)?;
        if !thread.exists()? {
            Conversation::new(thread.if_head(None)).write("import", |writer| {
                writer.draft.set_metadata(&source)?;
                line.write(writer)
            })?;
            return Ok(Some(name));
        }
        let is_this = |state: Checkpoint| {
            if state.metadata().ok().flatten().as_ref() == Some(&source) {
                return Ok(true);
            }
            let mut there = Vec::new();
            write_json_line(&state, &mut there)?;
            let there: Line = serde_json::from_slice(&there).map_err(std::io::Error::from)?;
            Ok::<_, Error>(Line { name: line.name.clone(), ..there } == line)
        };
        // Its first state counts too, since it may have been carried on after an earlier import.
        for state in
            [thread.head()?, thread.checkpoints_after(0).next().transpose()?].into_iter().flatten()
        {
            match is_this(state) {
                Ok(true) => return Ok(None),
                Err(error) if error.kind() != ErrorKind::Invalid => return Err(error),
                _ => {}
            }
        }
    }
    Err(Error::conflict(format!("there is already another thread named {wanted:?}")))
}

impl Line {
    fn of(checkpoint: &Checkpoint) -> Result<Self> {
        let (transcript, context) = (Transcript::at(checkpoint), Context::at(checkpoint)?);
        let with_steps = |Message { mut members, steps, was_added }| {
            if !steps.is_empty() && members.contains_key(STEPS) {
                // It was saved back with its steps' sum, which is worked out afresh.
                members.shift_remove("usage");
            }
            members.extend(
                (was_added || !steps.is_empty()).then(|| (STEPS.to_owned(), Json::of(&steps))),
            );
            members
        };
        let mut compaction = transcript.compaction()?;
        let layout = Layout::of(&transcript, compaction.as_mut())?;
        let messages: Vec<_> = transcript.all_messages()?.into_iter().map(with_steps).collect();
        let summaries = checkpoint.slot(SUMMARIES).read(..)?;
        Ok(Self {
            backspool: FORMAT,
            name: checkpoint.thread().name().to_owned(),
            layout: Some(layout).filter(|layout| *layout != Layout::usual(&messages)),
            messages,
            chat_messages: context.chat_messages,
            document: context.document,
            image: context.image,
            todos: transcript.todos()?,
            notes: transcript.notes_with(usize::MAX)?,
            changed_files: transcript.recorded_files()?.into_iter().collect(),
            compaction_todos: transcript.frozen_todos()?.filter(|_| compaction.is_some()),
            compaction,
            summaries: summaries.iter().map(json::read).collect::<Result<_>>()?,
        })
    }

    fn write(&self, writer: &mut Writer) -> Result<()> {
        let layout = self.layout.clone().unwrap_or_else(|| Layout::usual(&self.messages));
        layout.write(&self.messages, writer)?;
        let mut notes = self.notes.clone();
        let decisions =
            notes.get_mut(RECENT_DECISIONS).map(|list| std::mem::replace(list, Json::of(&[(); 0])));
        let decisions: Vec<Json> =
            decisions.as_ref().map(json::convert).transpose()?.unwrap_or_default();
        writer.replace_notes(&notes)?;
        let draft = &mut *writer.draft;
        draft.append(DECISIONS, decisions.iter().map(Json::as_str))?;
        draft.append(
            SUMMARIES,
            self.summaries.iter().map(json::write).collect::<Result<Vec<_>>>()?,
        )?;
        draft.append(CHAT_MESSAGES, &self.chat_messages)?;
        draft.append(TODOS, todos::item(&self.todos)?)?;
        draft.splice(CHANGED_FILES, .., self.changed_files.iter().rev().map(String::as_str))?;
        for (slot, text) in [(DOCUMENT, &self.document), (IMAGE, &self.image)] {
            draft.set_bytes(slot, text.as_deref().unwrap_or("").as_bytes())?;
        }
        self.compaction.iter().try_for_each(|compaction| {
            writer.set_compaction(compaction, self.compaction_todos.as_deref())
        })
    }
}
