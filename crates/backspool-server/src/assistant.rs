//! Has the model reply and summarise. A reply goes through the same steps and events as any agent's.

use std::pin::pin;
use std::time::Duration;

use axum::http::StatusCode;
use backspool::conversation::live::StepAddress;
use backspool::conversation::{
    Conversation, Format, Message, NewMessage, PartKind, Status, Step, Transcript, slot,
};
use backspool::{Checkpoint, Error, Json, Timestamp};
use futures_util::{StreamExt, TryStreamExt};
use serde_json::json;

use crate::Model;
use crate::error::{ApiError, ApiResult, blocking};
use crate::live::Live;
use crate::model::Delta;

/// How often a reply looks whether it has been stopped, perhaps through another server.
const LOOK_EVERY: Duration = Duration::from_millis(400);

const SUMMARISE: &str = "Summarise our conversation so far, for an assistant that must carry on with it \
    and will see nothing else. Keep the goals, decisions, facts and open questions. Give only the summary.";

const BROKE_OFF: &str = "The model's reply broke off.";

/// A reply whose message is stored, and whose words are yet to come.
pub struct Reply {
    conversation: Conversation,
    address: StepAddress,
    asked: Vec<Json>,
}

/// How a reply ended.
struct Ending {
    status: Status,
    last: Delta,
}

impl Reply {
    /// Adds a message with one active step.
    pub fn begin(
        conversation: &Conversation,
        model: &Model,
    ) -> backspool::Result<(Self, Message, Checkpoint)> {
        let ((message, asked), head) = conversation.write("message", |writer| {
            let before = writer.before().filter(|before| before.message_count() > 0);
            let before = before.ok_or_else(|| Error::conflict("there is no message to answer"))?;
            let last = before.messages(before.message_count() - 1..before.message_count())?;
            if last.iter().any(|last| last.status() == Status::Active) {
                return Err(Error::conflict(
                    "a reply is still being written: wait for it, or stop it",
                ));
            }
            let start_time = Some(Timestamp::now().as_millisecond().into());
            let step = Step { model: Some(model.name().to_owned()), start_time, ..Step::default() };
            let new = NewMessage { steps: vec![step], ..NewMessage::new("assistant", "") };
            Ok((
                writer.add_message(&NewMessage { content: Json::default(), ..new })?,
                question(&before)?,
            ))
        })?;
        let address = StepAddress { message_id: message.id(), index: 0 };
        Ok((
            Self { conversation: Conversation::new(head.thread().clone()), address, asked },
            message,
            head,
        ))
    }

    /// Whatever happens, the step is ended, with the words that had come.
    pub async fn write(self, model: Model, live: Live) {
        let _under_way = live.keep_running().await;
        let (Ending { status, last }, failure) = match self.relay(&model, &live).await {
            Ok(ending) => (ending, Json::default()),
            // Not a part, which the model would be given as something that it had said.
            Err(cause) => (
                Ending { status: Status::Error, last: Delta::default() },
                Json::of(&json!({"error": cause})),
            ),
        };
        let ended = blocking(move || {
            let Self { conversation, address, .. } = self;
            live.relay.flush(conversation.thread())?;
            conversation.update_step(&address.message_id, address.index, |step| {
                if step.status == Status::Active {
                    step.metadata = failure.clone();
                    (step.status, step.finish_reason, step.usage) =
                        (status, last.finish_reason.clone(), last.usage.clone());
                }
                Ok(())
            })?;
            live.ring(conversation.thread());
            Ok(())
        });
        // Either the step has been restored away, or the store's failure has been logged.
        ended.await.ok();
    }

    async fn relay(&self, model: &Model, live: &Live) -> Result<Ending, String> {
        let (mut deltas, mut last) = (pin!(model.ask(&self.asked)), Delta::default());
        let (mut looks, stopping) =
            (tokio::time::interval(LOOK_EVERY), live.listen(self.conversation.thread()));
        loop {
            let (conversation, address, live) =
                (self.conversation.clone(), self.address.clone(), live.clone());
            let goes_on = tokio::select! {
                delta = deltas.next() => {
                    let Some(Delta { parts, finish_reason, usage }) = delta.transpose()? else { break };
                    (last.finish_reason, last.usage) = (finish_reason.or(last.finish_reason), usage.or(last.usage));
                    blocking(move || {
                        parts.into_iter().try_for_each(|part| live.relay.push(&conversation, address.clone(), part))?;
                        live.ring(conversation.thread());
                        Ok(true)
                    }).await
                }
                _ = looks.tick() => blocking(move || {
                    Ok(conversation.transcript()?.step(&address.message_id, address.index)?.status == Status::Active)
                }).await,
            };
            if !goes_on.map_err(|error| error.detail().to_owned())? || *stopping.borrow() {
                return Ok(Ending { status: Status::Abort, last });
            }
        }
        last.finish_reason.as_ref().ok_or(BROKE_OFF)?;
        Ok(Ending { status: Status::Completed, last })
    }
}

/// The model's summary of its present context.
pub async fn summarise(model: &Model, transcript: Transcript) -> ApiResult<String> {
    let mut asked = blocking(move || Ok(transcript.context(Format::OpenAi)?.messages)).await?;
    asked.push(said("user", SUMMARISE));
    let failed = |cause: String| ApiError::new(StatusCode::BAD_GATEWAY, cause);
    let advise = |cause| {
        failed(format!("{cause} If the context is too long for it, write the summary yourself."))
    };
    let deltas: Vec<Delta> = model.ask(&asked).try_collect().await.map_err(advise)?;
    let texts =
        deltas.iter().flat_map(|delta| &delta.parts).filter(|part| part.kind == PartKind::Text);
    let summary: String = texts.filter_map(|part| part.content.as_deref()).collect();
    // Half a summary would pass for a whole one.
    match deltas.iter().rev().find_map(|delta| delta.finish_reason.as_deref()) {
        None | Some("length" | "content_filter") => Err(failed(BROKE_OFF.into())),
        _ if summary.trim().is_empty() => Err(failed("The model wrote no summary.".into())),
        _ => Ok(summary),
    }
}

/// The document and the context. A reply at the end is left off: some servers would continue it.
fn question(transcript: &Transcript) -> backspool::Result<Vec<Json>> {
    let mut messages = transcript.context(Format::OpenAi)?.messages;
    let is_reply = |last: &mut Json| {
        last.decode::<serde_json::Value>().is_some_and(|last| last["role"] == "assistant")
    };
    while messages.pop_if(is_reply).is_some() {}
    let document = transcript.checkpoint().slot(slot::DOCUMENT).text()?;
    if !document.is_empty() {
        messages.insert(
            0,
            said("system", &format!("The user is writing this document:\n\n{document}")),
        );
    }
    Ok(messages)
}

fn said(role: &str, content: &str) -> Json {
    Json::of(&json!({"role": role, "content": content}))
}
