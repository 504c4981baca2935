//! A turn is ended by its last step, by its message's status, or by both. Readers are told once.

use super::events::Event;
use crate::conversation::{Message, Status, Step, Transcript};
use crate::{ErrorKind, Result, json};

/// The endings of one checkpoint.
pub struct Endings {
    /// The conversation before it.
    pub before: Option<Transcript>,
    /// Those that have been told so far, by message.
    pub told: Vec<(String, Status)>,
}

impl Endings {
    pub fn of_message(&mut self, old: &Message, new: &Message) -> Result<Option<Event>> {
        let (id, was) = (new.id(), old.get("status").unwrap_or(Status::Active));
        let Some(status) = new.get("status").filter(|&status| status != was) else {
            return Ok(None);
        };
        let last = self.look_back(|before| {
            let last = before.last_step(&id, &before.find_message(&id)?.1)?;
            last.map(|(_, item)| json::read::<Step>(&item)).transpose()
        })?;
        let is_told = was == Status::Active && last.as_ref().and_then(ending_of) == Some(status);
        Ok(self.tell(id, Some(status).filter(|_| !is_told)))
    }

    pub fn of_step(&mut self, id: &str, old: Option<&Step>, new: &Step) -> Result<Option<Event>> {
        let status = ending_of(new).filter(|&status| old.and_then(ending_of) != Some(status));
        // A step that is added after its message has ended is another turn.
        let is_told = status.is_some()
            && old.is_some()
            && status
                == self.look_back(|before| {
                    Ok(Message::from_item(&before.find_message(id)?.1)?.get("status"))
                })?;
        Ok(self.tell(id.to_owned(), status.filter(|_| !is_told)))
    }

    fn look_back<T>(
        &self,
        read: impl FnOnce(&Transcript) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        match self.before.as_ref().map_or(Ok(None), read) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            found => found,
        }
    }

    fn tell(&mut self, message_id: String, status: Option<Status>) -> Option<Event> {
        let kind = match status? {
            Status::Active => return None,
            Status::Completed => "complete",
            Status::Error => "error",
            Status::Abort => "abort",
        };
        let (event, ending) =
            (Event::new(kind).with("messageId", &message_id), (message_id, status?));
        (!self.told.contains(&ending)).then(|| {
            self.told.push(ending);
            event
        })
    }
}

fn ending_of(step: &Step) -> Option<Status> {
    step.ends_turn().then_some(step.status)
}
