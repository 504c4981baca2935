//! Forking the chat: a new transcript that the client can resume, and a new thread to record it.

use std::fs::{DirBuilder, File};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use backspool::conversation::Transcript;
use backspool::conversation::slot::MESSAGES;
use backspool::folder::Folder;
use backspool::{Checkpoint, Error, Item, Result, Sequence, Thread};
use regex::bytes::Regex;

use super::{History, Prompt};
use crate::client::Revival;
use crate::mark::Moment;
use crate::mirror::{self, Mirror};
use crate::retention;
use crate::session::{State, thread_of};

/// A conversation that a rewind has made.
pub struct Resumable {
    /// What the client calls it.
    pub id: String,
    /// The command that takes it up, in the project's folder.
    pub command: String,
    /// The fork that records it.
    pub thread: Thread,
}

/// The part of a transcript that comes before a prompt.
pub struct Cut {
    prompt: Checkpoint,
    state: State,
    source: Sequence,
    lines: Vec<Item>,
}

impl Cut {
    pub fn find(history: &History, prompt: &Prompt) -> Result<Self> {
        let mut state = history.session.state.clone();
        // The client's transcript lags its hooks, so the copy may lack the very end.
        let head = history.session.thread.commit(|draft| {
            draft.set_label("transcript");
            draft.skip_if_unchanged();
            state = State::at(draft.head())?.unwrap_or(state.clone());
            match state.mirror.catch_up(draft, u64::MAX)?.is_empty() {
                true => Ok(()),
                false => state.store(draft),
            }
        })?;
        let (mut source, adapter) = (head.slot(mirror::SLOT), state.client.adapter());
        let mut lines = source.read(..)?;
        let anchored = match &history.marks[prompt.index].mark.moment {
            Moment::Prompt { anchor: Some(anchor) } => adapter.lines_before(anchor, &lines),
            _ => None,
        };
        match anchored {
            Some(before) => lines.truncate(before),
            None => {
                source = prompt.checkpoint.slot(mirror::SLOT);
                lines = source.read(..)?;
            }
        }
        let cut = Self { prompt: prompt.checkpoint.clone(), state, source, lines };
        if cut.state.mirror.path.is_none() || cut.lines.is_empty() && !cut.is_blank() {
            return Err(Error::not_found(
                "the client kept no transcript of this conversation, so only --files-only can be rewound",
            ));
        }
        Ok(cut)
    }

    pub fn revive(self, folder: &Folder) -> Result<Resumable> {
        let (old, id) = (&self.state, uuid::Uuid::new_v4().to_string());
        let resumption = old.client.adapter().resume(&Revival {
            old_path: old.mirror.path.as_deref().unwrap_or(Path::new("")),
            old_id: &old.id,
            id: &id,
            todos: &Transcript::at(&self.prompt).todos()?,
            is_blank: self.is_blank(),
        });
        let mut state = State::new(old.client, &id, &old.root);
        state.former_ids = [&old.former_ids[..], std::slice::from_ref(&old.id)].concat();
        for (path, text) in &resumption.companions {
            create(path, |file| file.write_all(text.as_bytes()))?;
        }
        if let Some(path) = &resumption.transcript {
            self.write_transcript(path, &state)?;
            state.mirror = Mirror::of_whole(path)?;
        }
        let thread =
            self.prompt.thread().fork(&self.prompt, thread_of(folder, old.client, &id)?.name())?;
        thread.commit(|draft| {
            draft.set_label("rewind");
            draft.remove(MESSAGES, draft.len(MESSAGES).saturating_sub(1)..)?;
            // The lines are shared as they are, and get the new id only when they are written out.
            draft.share(mirror::SLOT, self.source.value())?;
            draft.remove(
                mirror::SLOT,
                resumption.transcript.as_ref().map_or(0, |_| self.lines.len())..,
            )?;
            state.store(draft)
        })?;
        retention::apply_to(&thread)?;
        Ok(Resumable { id, command: resumption.command, thread })
    }

    /// The transcript decides, since the hooks may have been installed in mid-conversation.
    fn is_blank(&self) -> bool {
        let mark = self.state.client.adapter().profile().reply_mark;
        let has_reply = |line: &Item| memchr::memmem::find(line.bytes(), mark.as_bytes()).is_some();
        self.prompt.slot(MESSAGES).len() <= 1 && !self.lines.iter().any(has_reply)
    }

    /// Only whole strings are renamed: a path that has an old id in it still leads to its file.
    fn write_transcript(&self, path: &Path, new: &State) -> Result<()> {
        let old_ids: Vec<String> = new.former_ids.iter().map(|id| regex::escape(id)).collect();
        let old_id = Regex::new(&format!("\"(?:{})\"", old_ids.join("|")))
            .map_err(|error| Error::invalid(error.to_string()))?;
        let new_id = format!("\"{}\"", new.id);
        create(path, |file| {
            self.lines.iter().try_for_each(|line| {
                file.write_all(&old_id.replace_all(line.bytes(), new_id.as_bytes()))?;
                file.write_all(b"\n")
            })
        })
    }
}

fn create(path: &Path, fill: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) -> Result<()> {
    let write = || {
        DirBuilder::new().recursive(true).mode(0o700).create(path.with_file_name(""))?;
        let mut file =
            BufWriter::new(File::options().write(true).create_new(true).mode(0o600).open(path)?);
        fill(&mut file)?;
        file.into_inner()?.sync_all()
    };
    write().map_err(|error| Error::io("write", path, error))
}
