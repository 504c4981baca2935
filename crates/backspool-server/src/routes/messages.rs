//! A conversation's messages and steps.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use backspool::conversation::live::StepAddress;
use backspool::conversation::{Conversation, NewMessage, Part, Step};
use backspool::{JsonObject, Members};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::target::{At, Page, Paging, Target, ThreadPath, commit};
use crate::App;
use crate::auth::UserQuery;
use crate::error::{ApiError, ApiResult, blocking};
use crate::extract::{Body, Path, Query};

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(list_messages, add_message))
        .routes(routes!(get_message, update_message))
        .routes(routes!(branch))
        .routes(routes!(add_step))
        .routes(routes!(get_step, update_step))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct MessagePath {
    /// The message's id.
    id: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct StepPath {
    /// The message's id.
    id: String,
    /// The step's index in it, from 0.
    index: usize,
}

/// Lists the newest messages, in order. The next page has those before them.
#[utoipa::path(
    get, path = "/v1/threads/{name}/messages", tag = "conversations",
    params(ThreadPath, UserQuery, At, Paging), responses((status = OK, body = Page<NewMessage>))
)]
async fn list_messages(
    target: Target,
    Query(at): Query<At>,
    Query(paging): Query<Paging>,
) -> ApiResult<Response> {
    let (below, limit) = (paging.below()? as usize, paging.limit()?);
    target
        .read(at, move |transcript| {
            let end = transcript.message_count().min(below);
            let start = end.saturating_sub(limit);
            Ok(Page {
                items: transcript.messages(start..end)?,
                next: (start > 0).then(|| start.to_string()),
            })
        })
        .await
}

/// Adds a message. The first write creates the thread.
#[utoipa::path(
    post, path = "/v1/threads/{name}/messages", tag = "conversations",
    params(ThreadPath, UserQuery), request_body = NewMessage, responses((status = OK, body = NewMessage))
)]
async fn add_message(target: Target, body: Body) -> ApiResult<Response> {
    target.write("message", body, |writer, message| writer.add_message(message)).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Branch {
    /// The message's place in the conversation, from 0.
    index: usize,
    /// What it is to say.
    content: String,
}

/// Rewords an earlier message, and goes on from there. What came after it stays in the history.
#[utoipa::path(
    post, path = "/v1/threads/{name}/branch", tag = "conversations",
    params(ThreadPath, UserQuery), request_body = Branch, responses((status = OK, body = NewMessage))
)]
async fn branch(target: Target, body: Body) -> ApiResult<Response> {
    target
        .write("branch", body, |writer, Branch { index, content }| writer.branch(*index, content))
        .await
}

/// Reads a message, with its steps.
#[utoipa::path(
    get, path = "/v1/threads/{name}/messages/{id}", tag = "conversations",
    params(ThreadPath, MessagePath, UserQuery, At), responses((status = OK, body = NewMessage))
)]
async fn get_message(
    target: Target,
    Path(path): Path<MessagePath>,
    Query(at): Query<At>,
) -> ApiResult<Response> {
    target.read(at, move |transcript| transcript.message(&path.id)).await
}

/// Replaces some members of a message, such as `status`.
#[utoipa::path(
    patch, path = "/v1/threads/{name}/messages/{id}", tag = "conversations",
    params(ThreadPath, MessagePath, UserQuery), request_body = JsonObject, responses((status = OK, body = NewMessage))
)]
async fn update_message(
    target: Target,
    Path(MessagePath { id }): Path<MessagePath>,
    body: Body,
) -> ApiResult<Response> {
    target
        .write("message update", body, move |writer, changes: &Members| {
            writer.update_message(&id, changes)?;
            let before = writer.before().expect("the message was found in it");
            let mut message = before.message(&id)?;
            message.members.extend(changes.clone());
            Ok(message)
        })
        .await
}

/// Adds a step to a message. It is `active` unless it says otherwise.
#[utoipa::path(
    post, path = "/v1/threads/{name}/messages/{id}/steps", tag = "conversations",
    params(ThreadPath, MessagePath, UserQuery), request_body = Step, responses((status = OK, body = Step))
)]
async fn add_step(
    target: Target,
    Path(path): Path<MessagePath>,
    body: Body,
) -> ApiResult<Response> {
    target.write("step", body, move |writer, step| writer.add_step(&path.id, step)).await
}

/// Reads a step, with the todos as they were when it began.
#[utoipa::path(
    get, path = "/v1/threads/{name}/messages/{id}/steps/{index}", tag = "conversations",
    params(ThreadPath, StepPath, UserQuery, At), responses((status = OK, body = Step))
)]
async fn get_step(
    target: Target,
    Path(path): Path<StepPath>,
    Query(at): Query<At>,
) -> ApiResult<Response> {
    target.read(at, move |transcript| transcript.step(&path.id, path.index)).await
}

/// Any other member, such as `status`, `usage` or `parts`, replaces the step's own.
#[derive(ToSchema)]
struct StepPatch {
    /// Text, or `{type, content}` for text or reasoning. By itself it is answered 202, sent to
    /// readers at once, and stored within a second.
    delta: Option<Part>,
    /// Parts to add. One with the `toolId` of a call fills that call in.
    #[schema(required = false)]
    append: Vec<Part>,
    #[schema(ignore, value_type = Object)]
    members: Members,
}

#[derive(Serialize, ToSchema)]
struct Accepted {
    /// Always `accepted`.
    status: &'static str,
}

impl StepPatch {
    fn parse(body: &Body) -> ApiResult<Self> {
        fn member<T: DeserializeOwned>(name: &str, json: &backspool::Json) -> ApiResult<T> {
            serde_json::from_str(json.as_str())
                .map_err(|error| ApiError::invalid(format!("Bad `{name}`: {error}")))
        }
        let mut members: Members = body.parse()?;
        let delta = members.shift_remove("delta").map(|delta| {
            delta
                .decode::<String>()
                .map_or_else(|| member("delta", &delta), |text| Ok(Part::text(text)))
        });
        let append = members.shift_remove("append").map(|parts| member("append", &parts));
        Ok(Self {
            delta: delta.transpose()?,
            append: append.transpose()?.unwrap_or_default(),
            members,
        })
    }
}

/// Streams into a step, adds parts to it, or ends it.
#[utoipa::path(
    patch, path = "/v1/threads/{name}/messages/{id}/steps/{index}", tag = "conversations",
    params(ThreadPath, StepPath, UserQuery), request_body = StepPatch,
    responses((status = OK, body = Step), (status = ACCEPTED, body = Accepted))
)]
async fn update_step(
    target: Target,
    Path(StepPath { id, index }): Path<StepPath>,
    body: Body,
) -> ApiResult<Response> {
    match StepPatch::parse(&body)? {
        // A condition can be judged only by a commit, and a signature must not be lost.
        StepPatch { delta: Some(delta), append, members }
            if append.is_empty()
                && members.is_empty()
                && !delta.extra.contains_key("signature")
                && !target.is_conditional =>
        {
            let (conversation, relay) =
                (Conversation::new(target.thread.clone()), target.live.relay.clone());
            blocking(move || {
                Ok(relay.push(&conversation, StepAddress { message_id: id, index }, delta)?)
            })
            .await?;
            target.live.ring(&target.thread);
            Ok((StatusCode::ACCEPTED, Json(Accepted { status: "accepted" })).into_response())
        }
        StepPatch { delta, append, members } => {
            let change = move |step: &mut Step| {
                step.merge(&members)?;
                delta.iter().chain(&append).try_for_each(|part| step.append(part))
            };
            target
                .reply(move |thread| {
                    commit(thread, "step update", |writer| writer.update_step(&id, index, &change))
                })
                .await
        }
    }
}
