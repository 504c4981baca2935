//! For applications that hold a conversation in memory, and save all of it each time.

use super::slot::{CHAT_MESSAGES, DOCUMENT, IMAGE, MESSAGES};
use super::{Conversation, Writer};
use crate::{Checkpoint, Draft, JsonObject, JsonObjectRef, Result};

/// A conversation as a whole.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Context {
    /// Every message.
    pub messages: Vec<JsonObject>,
    /// The messages as the application sends them to its model.
    pub chat_messages: Vec<JsonObject>,
    /// The document. Saving `None` leaves it as it is; an empty one loads as `None`.
    pub document: Option<String>,
    /// The document's image, as a URL. `None` is as for `document`.
    pub image: Option<String>,
}

/// A [`Context`] that borrows its messages, such as from a request's body, and so spares copying them.
#[derive(Clone, Copy, Debug, Default)]
pub struct ContextRef<'a> {
    /// As [`Context::messages`].
    pub messages: &'a [JsonObjectRef<'a>],
    /// As [`Context::chat_messages`].
    pub chat_messages: &'a [JsonObjectRef<'a>],
    /// As [`Context::document`].
    pub document: Option<&'a str>,
    /// As [`Context::image`].
    pub image: Option<&'a str>,
}

impl Context {
    /// The context as it was at a checkpoint.
    pub fn at(checkpoint: &Checkpoint) -> Result<Self> {
        Ok(Self {
            messages: objects(checkpoint, MESSAGES)?,
            chat_messages: objects(checkpoint, CHAT_MESSAGES)?,
            document: text(checkpoint, DOCUMENT)?,
            image: text(checkpoint, IMAGE)?,
        })
    }
}

impl Conversation {
    /// Saves the context, storing only what changed. What it replaces stays in the history, so a
    /// writer with an old copy destroys nothing. Saving the same context again adds no checkpoint.
    pub fn save_context(&self, context: &Context) -> Result<Checkpoint> {
        self.save_context_ref(ContextRef {
            messages: &context.messages.iter().map(Into::into).collect::<Vec<_>>(),
            chat_messages: &context.chat_messages.iter().map(Into::into).collect::<Vec<_>>(),
            document: context.document.as_deref(),
            image: context.image.as_deref(),
        })
    }

    /// [`save_context`](Self::save_context), for one that is borrowed.
    pub fn save_context_ref(&self, context: ContextRef) -> Result<Checkpoint> {
        let saved = self.write("context", |Writer { draft, .. }| {
            if draft.follows_an_aside() {
                draft.may_resemble_last_version()?;
            }
            draft.set(MESSAGES, context.messages)?;
            draft.set(CHAT_MESSAGES, context.chat_messages)?;
            set_text(draft, DOCUMENT, context.document)?;
            set_text(draft, IMAGE, context.image)
        });
        Ok(saved?.1)
    }

    /// The present context, which is empty if nothing has been saved.
    pub fn load_context(&self) -> Result<Context> {
        self.thread.read_head(|head| head.map_or_else(|| Ok(Context::default()), Context::at))
    }
}

pub(super) fn set_text(draft: &mut Draft, slot: &str, text: Option<&str>) -> Result<()> {
    text.map_or(Ok(()), |text| draft.set_bytes(slot, text.as_bytes()))
}

pub(super) fn text(checkpoint: &Checkpoint, slot: &str) -> Result<Option<String>> {
    Ok(Some(checkpoint.slot(slot).text()?).filter(|text| !text.is_empty()))
}

fn objects(checkpoint: &Checkpoint, slot: &str) -> Result<Vec<JsonObject>> {
    checkpoint.slot(slot).iter().map(|item| JsonObject::from_item(&item?)).collect()
}
