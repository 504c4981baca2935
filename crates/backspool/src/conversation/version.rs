//! Versions of a document, each with the conversation that led to it.

use serde::{Deserialize, Serialize};

use super::context::{set_text, text};
use super::slot::{CHAT_MESSAGES, DOCUMENT, IMAGE, MESSAGES};
use super::snapshot::{self, Gap, Snapshot};
use super::{Context, Conversation};
use crate::{Checkpoint, CheckpointId, Draft, Error, JsonObject, Kind, Owner, Result, Version};

const SNAPSHOT: &str = "@snapshot";

/// What [`Conversation::create_version`] saves.
#[derive(Clone, Debug, Default)]
pub struct NewVersion {
    /// What to call it.
    pub title: String,
    /// More about it, or nothing.
    pub description: String,
    /// The document.
    pub document: String,
    /// The document's image. `None` takes the live one.
    pub image: Option<String>,
    /// How the document is written.
    pub style: Style,
    /// The client's own state, which comes back intact. If it has `messages`, or failing that
    /// `chatContext`, the version holds those in place of the live messages.
    pub snapshot: Option<JsonObject>,
}

/// How a document is written, in its author's words.
#[derive(Clone, Debug, Default, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Style {
    /// Such as "formal".
    pub tone: Option<String>,
    /// Such as "short".
    pub length: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Metadata {
    #[serde(flatten)]
    style: Style,
    gaps: Vec<Gap>,
}

/// A version of a conversation, however it was saved.
pub struct DocumentVersion {
    checkpoint: Checkpoint,
    version: Version,
    metadata: Metadata,
}

impl Conversation {
    /// Saves a version and makes it the active one. The live context stays as it is.
    pub fn create_version(&self, new: &NewVersion) -> Result<DocumentVersion> {
        let snapshot =
            new.snapshot.as_ref().map(|whole| Snapshot::take_apart(whole, &new.document));
        let snapshot = snapshot.transpose()?;
        let gaps = snapshot.as_ref().map(|snapshot| snapshot.gaps.clone()).unwrap_or_default();
        let metadata = Metadata { style: new.style.clone(), gaps };
        DocumentVersion::new(self.thread.commit(|draft| {
            draft.make_version(&new.title, &new.description)?;
            draft.leave_head();
            draft.set_metadata(&metadata)?;
            draft.may_resemble_last_version()?;
            set_text(draft, DOCUMENT, Some(&new.document))?;
            set_text(draft, IMAGE, new.image.as_deref())?;
            snapshot.as_ref().map_or(Ok(()), |snapshot| set_snapshot(draft, snapshot))
        })?)
    }

    /// Every version, newest first.
    pub fn versions(&self) -> impl Iterator<Item = Result<DocumentVersion>> {
        self.thread.versions().map(|version| DocumentVersion::new(version?))
    }
}

fn set_snapshot(draft: &mut Draft, snapshot: &Snapshot) -> Result<()> {
    draft.set_bytes(SNAPSHOT, snapshot.remainder.as_bytes())?;
    let Some(messages) = snapshot.messages.as_ref().or(snapshot.chat_messages.as_ref()) else {
        return Ok(());
    };
    draft.set(MESSAGES, messages)?;
    let live = draft.head().map(|head| head.slot(MESSAGES).value().clone()).unwrap_or_default();
    match &snapshot.chat_messages {
        Some(chat_messages) => draft.set(CHAT_MESSAGES, chat_messages),
        None => match draft.value(MESSAGES)? {
            same if same == live => Ok(()),
            // The live chat messages belong to other messages, and would contradict these.
            other => draft.share(CHAT_MESSAGES, &other),
        },
    }
}

impl DocumentVersion {
    /// The version with this id, if it is a version of one of `owner`'s conversations.
    pub fn find(owner: &Owner, id: CheckpointId) -> Result<Option<Self>> {
        match owner.find(id)?.filter(|found| found.version().is_some()) {
            Some(found) if found.thread().info()?.kind == Kind::Conversation => {
                Self::new(found).map(Some)
            }
            _ => Ok(None),
        }
    }

    fn new(checkpoint: Checkpoint) -> Result<Self> {
        let version = checkpoint.version().cloned();
        let version =
            version.ok_or_else(|| Error::not_found(format!("{checkpoint} is no version")))?;
        Ok(Self { version, metadata: checkpoint.metadata()?.unwrap_or_default(), checkpoint })
    }

    /// The checkpoint that it is.
    pub fn checkpoint(&self) -> &Checkpoint {
        &self.checkpoint
    }

    /// Its number, title and description.
    pub fn version(&self) -> &Version {
        &self.version
    }

    /// Its tone and length.
    pub fn style(&self) -> &Style {
        &self.metadata.style
    }

    /// Its document.
    pub fn document(&self) -> Result<String> {
        self.checkpoint.slot(DOCUMENT).text()
    }

    /// Its image.
    pub fn image(&self) -> Result<Option<String>> {
        text(&self.checkpoint, IMAGE)
    }

    /// Its context, and the snapshot that it was saved with. If there was none, one is made up of
    /// the context.
    pub fn context_and_snapshot(&self) -> Result<(Context, JsonObject)> {
        #[derive(Serialize)]
        struct Standard<'a> {
            user_id: &'a str,
            conversation_id: &'a str,
            messages: &'a [JsonObject],
            #[serde(rename = "chatContext")]
            chat_context: &'a [JsonObject],
            current_blog: &'a str,
        }
        let (context, thread) = (Context::at(&self.checkpoint)?, self.checkpoint.thread());
        let snapshot = match text(&self.checkpoint, SNAPSHOT)? {
            Some(remainder) => snapshot::put_together(remainder, &self.metadata.gaps, &context)?,
            None => JsonObject::wrap(&Standard {
                user_id: thread.owner().name(),
                conversation_id: thread.name(),
                messages: &context.messages,
                chat_context: &context.chat_messages,
                current_blog: context.document.as_deref().unwrap_or(""),
            }),
        };
        Ok((context, snapshot))
    }
}
