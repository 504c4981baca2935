//! What an agent, or its user, wants to outlive compaction.

use indexmap::IndexSet;

use super::slot::{CHANGED_FILES, DECISIONS, NOTES};
use super::transcript::backwards;
use super::{Part, PartKind, Transcript, Writer, writer};
use crate::{Item, Json, Members, Result, json};

/// The member that says what the conversation is about.
pub const TOPIC: &str = "currentTopic";
/// The member that says what is being done.
pub const TASK: &str = "inProgressTask";
/// The member that lists files.
pub const FILES: &str = "modifiedFiles";
/// The member that lists decisions. All are kept, and the last ten are shown.
pub const RECENT_DECISIONS: &str = "recentDecisions";
/// The member that lists messages. The last five are kept.
pub const RECENT_MESSAGES: &str = "recentMessages";

const DECISIONS_SHOWN: usize = 10;
const MESSAGES_KEPT: usize = 5;

/// Words in the names of tools that change the file which their input names.
const EDITING: [&str; 7] = ["write", "edit", "patch", "replace", "create", "delete", "remove"];
const PATH_ARGUMENTS: [&str; 6] =
    ["file_path", "filePath", "path", "notebook_path", "filename", "file"];
const PATCH_HEADERS: [&str; 4] =
    ["*** Add File: ", "*** Update File: ", "*** Delete File: ", "*** Move to: "];

impl Transcript {
    /// The notes, as one JSON object.
    pub fn notes(&self) -> Result<Members> {
        self.notes_with(DECISIONS_SHOWN)
    }

    pub(crate) fn notes_with(&self, most_decisions: usize) -> Result<Members> {
        let (mut notes, decisions) = (self.stored_notes()?, self.checkpoint().slot(DECISIONS));
        if let Some(shown) = notes.get_mut(RECENT_DECISIONS) {
            let last = decisions.read(decisions.len().saturating_sub(most_decisions)..)?;
            *shown = Json::of(&last.iter().map(json::read).collect::<Result<Vec<Json>>>()?);
        }
        Ok(notes)
    }

    /// The files that the conversation has changed, the most recent first.
    pub fn changed_files(&self) -> Result<Vec<String>> {
        let mut paths = self.recorded_files()?;
        paths.extend(self.files_edited_in_messages()?);
        Ok(paths.into_iter().collect())
    }

    /// Those that were recorded as they were changed.
    pub(crate) fn recorded_files(&self) -> Result<IndexSet<String>> {
        let slot = self.checkpoint().slot(CHANGED_FILES);
        let paths = backwards(&slot, 0)
            .map(|found| Ok(String::from_utf8_lossy(found?.1.bytes()).into_owned()));
        paths.collect()
    }

    fn stored_notes(&self) -> Result<Members> {
        self.checkpoint().slot(NOTES).get(0)?.as_ref().map_or(Ok(Members::new()), json::read)
    }
}

impl Writer<'_, '_> {
    /// Merges members into the notes: decisions and messages are appended, and any other replaced.
    pub fn merge_notes(&mut self, update: &Members) -> Result<()> {
        let mut notes =
            self.before().map(|before| before.stored_notes()).transpose()?.unwrap_or_default();
        for (name, value) in update {
            let merged = match name.as_str() {
                RECENT_DECISIONS => {
                    self.draft.append(
                        DECISIONS,
                        list(Some(value)).iter().map(|one| Item::from(one.as_str())),
                    )?;
                    Json::of(&[(); 0])
                }
                RECENT_MESSAGES => {
                    let all = [list(notes.get(name)), list(Some(value))].concat();
                    Json::of(&&all[all.len().saturating_sub(MESSAGES_KEPT)..])
                }
                _ => value.clone(),
            };
            notes.insert(name.clone(), merged);
        }
        notes.insert("timestamp".into(), Json::of(&writer::now()));
        self.replace_notes(&notes)
    }

    pub(crate) fn replace_notes(&mut self, notes: &Members) -> Result<()> {
        self.draft.splice(NOTES, .., (!notes.is_empty()).then(|| json::write(notes)).transpose()?)
    }

    /// Clears the notes. The history keeps them.
    pub fn clear_notes(&mut self) -> Result<()> {
        self.draft.clear(NOTES).and(self.draft.clear(DECISIONS))
    }

    /// Adds the files that the conversation has changed to the notes' list, dropping none.
    pub fn note_changed_files(&mut self) -> Result<()> {
        let Some(before) = self.before() else { return Ok(()) };
        let mut files = list(before.stored_notes()?.get(FILES));
        let (known, count): (IndexSet<String>, _) =
            (files.iter().map(Json::to_text).collect(), files.len());
        files.extend(
            before
                .changed_files()?
                .iter()
                .rev()
                .filter(|path| !known.contains(*path))
                .map(Json::of),
        );
        if files.len() == count {
            Ok(())
        } else {
            self.merge_notes(&[(FILES.into(), Json::of(&files))].into())
        }
    }

    /// Records that the conversation has changed these files.
    pub fn add_changed_files(&mut self, paths: impl IntoIterator<Item = String>) -> Result<()> {
        self.draft.append(CHANGED_FILES, paths.into_iter().collect::<IndexSet<String>>())
    }

    pub(super) fn note_edited_files<'p>(
        &mut self,
        parts: impl Iterator<Item = &'p Part>,
    ) -> Result<()> {
        let done = parts.filter(|part| !part.is_pending() && part.error.is_null());
        self.add_changed_files(done.flat_map(Part::edited_paths))
    }
}

impl Part {
    /// The paths that a tool call says it will change, going by its name and input.
    pub fn edited_paths(&self) -> Vec<String> {
        let name = self.name.as_deref().unwrap_or("").to_lowercase();
        if self.kind != PartKind::Tool || !EDITING.iter().any(|word| name.contains(word)) {
            return Vec::new();
        }
        let arguments = self
            .input
            .decode::<Members>()
            .unwrap_or_else(|| [(String::new(), self.input.clone())].into());
        if let Some(path) = PATH_ARGUMENTS.iter().find_map(|name| arguments.get(*name)?.decode()) {
            return vec![path];
        }
        let patches: Vec<String> = arguments.values().filter_map(Json::decode).collect();
        let header = |line: &str| {
            PATCH_HEADERS.iter().find_map(|start| Some(line.strip_prefix(start)?.trim().to_owned()))
        };
        patches.iter().flat_map(|patch| patch.lines()).filter_map(header).collect()
    }
}

/// A single value counts as a list of one.
pub(super) fn list(value: Option<&Json>) -> Vec<Json> {
    let value = value.filter(|value| !value.is_null());
    value.map(|value| value.decode().unwrap_or_else(|| vec![value.clone()])).unwrap_or_default()
}
