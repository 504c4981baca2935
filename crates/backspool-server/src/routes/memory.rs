//! What an agent keeps beside its messages: todos, the document, and the model's context.

use axum::response::Response;
use backspool::conversation::{Conversation, Format, ModelContext, Todo, Transcript, slot};
use backspool::{Checkpoint, Error, Json, JsonObject, Members};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::target::{At, Target, ThreadPath};
use crate::App;
use crate::auth::UserQuery;
use crate::error::ApiResult;
use crate::extract::{Body, Query};

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(get_todos, set_todos, edit_todos))
        .routes(routes!(get_document, set_document))
        .routes(routes!(model_context))
}

/// A body's one value, given bare or as the only member of an object.
fn unwrapped<T: DeserializeOwned>(body: &Json, names: &[&str]) -> backspool::Result<T> {
    let wrapper = body.decode::<Members>().filter(|members| members.len() == 1);
    let inner =
        wrapper.as_ref().and_then(|members| names.iter().find_map(|name| members.get(*name)));
    serde_json::from_str(inner.unwrap_or(body).as_str())
        .map_err(|error| Error::invalid(format!("Bad `{}`: {error}", names[0])))
}

/// Reads the todos.
#[utoipa::path(
    get, path = "/v1/threads/{name}/todos", tag = "conversations",
    params(ThreadPath, UserQuery, At), responses((status = OK, body = Vec<Todo>))
)]
async fn get_todos(target: Target, Query(at): Query<At>) -> ApiResult<Response> {
    target.read(at, Transcript::todos).await
}

/// Replaces the todos. One with no `id` keeps that of an old todo with the same `content`.
#[utoipa::path(
    put, path = "/v1/threads/{name}/todos", tag = "conversations",
    params(ThreadPath, UserQuery), request_body = Vec<Todo>, responses((status = OK, body = Vec<Todo>))
)]
async fn set_todos(target: Target, body: Body) -> ApiResult<Response> {
    target
        .write("todos", body, |writer, body| {
            writer.set_todos(&unwrapped::<Vec<_>>(body, &["todos"])?)
        })
        .await
}

/// Edits todos by `id`, or adds those with none. `reorder` moves one: its `type` is `top`, `last`,
/// or `before` or `after` another `id`.
#[utoipa::path(
    patch, path = "/v1/threads/{name}/todos", tag = "conversations",
    params(ThreadPath, UserQuery), request_body = Vec<JsonObject>, responses((status = OK, body = Vec<Todo>))
)]
async fn edit_todos(target: Target, body: Body) -> ApiResult<Response> {
    target
        .write("todos", body, |writer, body| {
            writer.edit_todos(&unwrapped::<Vec<_>>(body, &["todos"])?)
        })
        .await
}

#[derive(Serialize, ToSchema)]
struct Document {
    content: String,
}

/// Reads the document.
#[utoipa::path(
    get, path = "/v1/threads/{name}/document", tag = "conversations",
    params(ThreadPath, UserQuery, At), responses((status = OK, body = Document))
)]
async fn get_document(target: Target, Query(At { at }): Query<At>) -> ApiResult<Response> {
    target
        .reply(move |thread| {
            let thread = Conversation::new(thread).thread().clone();
            // One that has only versions has an empty document, and one that is not there has none.
            thread.info()?;
            let chosen = at.map(|at| thread.get(&at)).transpose()?;
            Ok(thread.read_head(|head| {
                let content =
                    chosen.as_ref().or(head).map(|shown| shown.slot(slot::DOCUMENT).text());
                Ok((
                    Document { content: content.transpose()?.unwrap_or_default() },
                    head.map(Checkpoint::id),
                ))
            })?)
        })
        .await
}

/// Saves the document.
#[utoipa::path(
    put, path = "/v1/threads/{name}/document", tag = "conversations",
    params(ThreadPath, UserQuery), request_body = Document, responses((status = OK, body = Document))
)]
async fn set_document(target: Target, body: Body) -> ApiResult<Response> {
    target
        .write("document", body, |writer, body| {
            let content: String = unwrapped(body, &["content", "document"])?;
            writer.set_document(&content).map(|()| Document { content })
        })
        .await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct ForModel {
    /// Whose API the messages are for. The default is `openai`.
    #[param(inline)]
    format: Option<Format>,
}

/// Gives what to send to a model: everything since the last compaction, after its summary.
#[utoipa::path(
    get, path = "/v1/threads/{name}/context", tag = "conversations",
    params(ThreadPath, UserQuery, At, ForModel), responses((status = OK, body = ModelContext))
)]
async fn model_context(
    target: Target,
    Query(at): Query<At>,
    Query(ForModel { format }): Query<ForModel>,
) -> ApiResult<Response> {
    target.read(at, move |transcript| transcript.context(format.unwrap_or_default())).await
}
