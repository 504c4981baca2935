use backspool::conversation::slot::MESSAGES;
use backspool::conversation::{
    self, Briefing, Part, Reader, Search, Transcript, Writer, recall_command,
};
use backspool::{Item, JsonObject, Members, Result};
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use serde::Serialize;

use crate::host::{blocking, blocking_json, parse};
use crate::thread::Thread;

type Json<'py> = PyResult<Bound<'py, PyBytes>>;

/// Its arguments and results are JSON.
#[pyclass(frozen, module = "backspool._native")]
pub struct Conversation(Py<Thread>);

impl Conversation {
    fn handle(&self, py: Python<'_>) -> PyResult<conversation::Conversation> {
        Ok(conversation::Conversation::new(self.0.get().handle(py)?))
    }

    fn write<'py, T: Serialize>(
        &self,
        py: Python<'py>,
        label: &str,
        change: impl FnMut(&mut Writer) -> Result<T> + Send,
    ) -> Json<'py> {
        let conversation = self.handle(py)?;
        blocking_json(py, || Ok(conversation.write(label, change)?.0))
    }

    /// A conversation that has not begun reads as the default.
    fn read<'py, T: Serialize + Default>(
        &self,
        py: Python<'py>,
        at: Option<&str>,
        read: impl Fn(&Transcript) -> Result<T> + Sync,
    ) -> Json<'py> {
        let thread = self.handle(py)?.thread().clone();
        blocking_json(py, || match at {
            Some(selector) => read(&Transcript::at(&thread.get(selector)?)),
            None => thread.read_head(|head| {
                head.map_or(Ok(T::default()), |head| read(&Transcript::at(head)))
            }),
        })
    }
}

#[pymethods]
impl Conversation {
    #[new]
    fn new(thread: Py<Thread>) -> Self {
        Self(thread)
    }

    fn add_message<'py>(&self, py: Python<'py>, message: &str) -> Json<'py> {
        self.write(py, "message", |writer| writer.add_message(&parse(message)?))
    }

    fn update_message<'py>(&self, py: Python<'py>, id: &str, changes: &str) -> Json<'py> {
        self.write(py, "message update", |writer| writer.update_message(id, &parse(changes)?))
    }

    fn add_step<'py>(&self, py: Python<'py>, message_id: &str, step: &str) -> Json<'py> {
        self.write(py, "step", |writer| writer.add_step(message_id, &parse(step)?))
    }

    fn update_step<'py>(
        &self,
        py: Python<'py>,
        message_id: &str,
        index: usize,
        parts: &str,
        changes: &str,
    ) -> Json<'py> {
        self.write(py, "step update", |writer| {
            writer.update_step(message_id, index, |step| {
                parse::<Vec<Part>>(parts)?.iter().try_for_each(|part| step.append(part))?;
                step.merge(&parse(changes)?)
            })
        })
    }

    fn set_todos<'py>(&self, py: Python<'py>, todos: &str) -> Json<'py> {
        self.write(py, "todos", |writer| writer.set_todos(&parse::<Vec<_>>(todos)?))
    }

    fn edit_todos<'py>(&self, py: Python<'py>, edits: &str) -> Json<'py> {
        self.write(py, "todos", |writer| writer.edit_todos(&parse::<Vec<Members>>(edits)?))
    }

    fn set_document<'py>(&self, py: Python<'py>, text: &str) -> Json<'py> {
        self.write(py, "document", |writer| writer.set_document(text))
    }

    fn merge_notes<'py>(&self, py: Python<'py>, notes: &str) -> Json<'py> {
        self.write(py, "notes", |writer| writer.merge_notes(&parse(notes)?))
    }

    fn compact<'py>(&self, py: Python<'py>, summary: &str, keep_last: usize) -> Json<'py> {
        self.write(py, "compaction", |writer| writer.compact(summary, keep_last))
    }

    /// Adds any JSON objects as messages, exactly as they are.
    fn append<'py>(&self, py: Python<'py>, messages: &str) -> Json<'py> {
        self.write(py, "message", |writer| {
            writer
                .draft
                .append(MESSAGES, parse::<Vec<JsonObject>>(messages)?.iter().map(Item::from))
        })
    }

    /// Removes the last `count` messages, and returns the very last.
    fn remove_last<'py>(&self, py: Python<'py>, count: usize) -> Json<'py> {
        self.write(py, "removal", |writer| {
            let last =
                writer.before().and_then(|before| before.newest_first().next()).transpose()?;
            writer.draft.remove(MESSAGES, writer.draft.len(MESSAGES).saturating_sub(count)..)?;
            Ok(last)
        })
    }

    fn messages<'py>(&self, py: Python<'py>, at: Option<&str>, last: Option<usize>) -> Json<'py> {
        self.read(py, at, |transcript| {
            let count = transcript.message_count();
            transcript.messages(count.saturating_sub(last.unwrap_or(count))..count)
        })
    }

    fn todos<'py>(&self, py: Python<'py>, at: Option<&str>) -> Json<'py> {
        self.read(py, at, Transcript::todos)
    }

    fn notes<'py>(&self, py: Python<'py>, at: Option<&str>) -> Json<'py> {
        self.read(py, at, Transcript::notes)
    }

    fn document<'py>(&self, py: Python<'py>, at: Option<&str>) -> Json<'py> {
        self.read(py, at, |transcript| {
            transcript.checkpoint().slot(conversation::slot::DOCUMENT).text()
        })
    }

    fn context<'py>(&self, py: Python<'py>, at: Option<&str>, format: &str) -> Json<'py> {
        self.read(py, at, |transcript| transcript.context(parse(format)?))
    }

    fn search<'py>(&self, py: Python<'py>, pattern: &str, literal: bool) -> Json<'py> {
        self.read(py, None, |transcript| {
            Search::new(pattern, literal)?.run(std::slice::from_ref(transcript.checkpoint()))
        })
    }

    fn briefing(&self, py: Python<'_>, budget: usize) -> PyResult<String> {
        let thread = self.handle(py)?.thread().clone();
        let recall = recall_command(&thread, "backspool");
        let briefing = Briefing { reader: Reader::Agent, budget, recall: &recall };
        blocking(py, || thread.read_head(|head| briefing.write(head.map(Transcript::at).as_ref())))
    }
}
