//! The routes that may call the server's model.

use axum::extract::State;
use axum::response::Response;
use backspool::Error;
use backspool::conversation::{Compaction, Conversation, NewMessage, slot};
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::target::{Target, ThreadPath, commit};
use crate::assistant::{Reply, summarise};
use crate::auth::UserQuery;
use crate::error::{ApiError, ApiResult, blocking};
use crate::extract::Body;
use crate::{App, Model};

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(reply)).routes(routes!(compact))
}

fn model_for(app: &App, purpose: &str) -> ApiResult<Model> {
    let advice =
        || format!("{purpose} needs a model: start the server with --model-url and --model");
    app.config.model.clone().ok_or_else(|| ApiError::invalid(advice()))
}

/// Has the model answer. Gives its message at once, with an active step that the words stream into.
/// Setting that step's `status` to `abort` stops it.
#[utoipa::path(
    post, path = "/v1/threads/{name}/reply", tag = "conversations",
    params(ThreadPath, UserQuery), responses((status = OK, body = NewMessage))
)]
async fn reply(State(app): State<App>, target: Target) -> ApiResult<Response> {
    let model = model_for(&app, "A reply")?;
    target
        .reply(move |thread| {
            let (reply, message, head) = Reply::begin(&Conversation::new(thread), &model)?;
            tokio::spawn(reply.write(model, app.live));
            Ok((message, Some(head.id())))
        })
        .await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Compact {
    /// The default is to have the server's model write one.
    summary: Option<String>,
    /// How many of the last messages the model still gets. The default is none.
    keep_last: Option<usize>,
}

/// Makes the model's context start again from a summary. The history stays whole.
#[utoipa::path(
    post, path = "/v1/threads/{name}/compact", tag = "conversations",
    params(ThreadPath, UserQuery), request_body = Compact, responses((status = OK, body = Compaction))
)]
async fn compact(State(app): State<App>, target: Target, body: Body) -> ApiResult<Response> {
    let Compact { summary, keep_last } = blocking(move || body.parse()).await?;
    let (summary, summarised) = match summary {
        Some(summary) => (summary, None),
        None => {
            let model = model_for(&app, "Compacting without a `summary`")?;
            let conversation = Conversation::new(target.thread.clone());
            let transcript = blocking(move || {
                app.live.relay.flush(conversation.thread())?;
                Ok(conversation.transcript()?)
            });
            let transcript = transcript.await?;
            (summarise(&model, transcript.clone()).await?, Some(transcript.checkpoint().clone()))
        }
    };
    target
        .reply(move |thread| {
            commit(thread, "compaction", |writer| {
                let changed =
                    summarised.as_ref().map(|then| then.slots_changed_from(writer.draft.head()));
                if changed.is_some_and(|slots| {
                    slots.contains(slot::MESSAGES) || slots.contains(slot::STEPS)
                }) {
                    return Err(Error::conflict(
                        "the conversation went on while it was being summarised",
                    ));
                }
                writer.compact(&summary, keep_last.unwrap_or(0))
            })
        })
        .await
}
