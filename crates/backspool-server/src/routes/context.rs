//! `/v1/context`: saving and loading a conversation whole.

use axum::response::Response;
use backspool::conversation::{Context, ContextRef, Conversation};
use backspool::{JsonObject, JsonObjectRef, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::reply;
use crate::App;
use crate::auth::{ActingAs, Caller, UserQuery};
use crate::error::ApiResult;
use crate::extract::{Body, Path};

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(save_context)).routes(routes!(load_context))
}

#[derive(Deserialize, ToSchema)]
struct SaveContext<'a> {
    conversation_id: String,
    user_id: String,
    #[serde(borrow)]
    #[schema(value_type = Vec<JsonObject>)]
    messages: Vec<JsonObjectRef<'a>>,
    #[serde(borrow)]
    #[schema(value_type = Vec<JsonObject>)]
    chat_messages: Vec<JsonObjectRef<'a>>,
    /// Absent or null leaves the document as it is; an empty string clears it.
    current_blog_content: Option<String>,
    /// As for `current_blog_content`.
    current_blog_image: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct ContextSaved {
    /// Always `saved`.
    status: &'static str,
    message_count: usize,
    #[schema(value_type = String, format = DateTime)]
    timestamp: Timestamp,
}

/// Saves a conversation. Only what changed is stored, and what it replaces stays in the history.
#[utoipa::path(
    post, path = "/v1/context/save", tag = "context",
    request_body = SaveContext, responses((status = OK, body = ContextSaved))
)]
async fn save_context(caller: Caller, body: Body) -> ApiResult<Response> {
    reply(move || {
        let request: SaveContext = body.parse()?;
        let thread = caller.acting_as(Some(&request.user_id))?.thread(&request.conversation_id)?;
        let context = ContextRef {
            messages: &request.messages,
            chat_messages: &request.chat_messages,
            document: request.current_blog_content.as_deref(),
            image: request.current_blog_image.as_deref(),
        };
        Conversation::new(thread).save_context_ref(context)?;
        let message_count = context.messages.len();
        Ok(ContextSaved { status: "saved", message_count, timestamp: Timestamp::now() })
    })
    .await
}

#[derive(Serialize, ToSchema)]
struct LoadedContext {
    /// Null if nothing has been saved.
    context: Option<Provenance>,
    messages: Vec<JsonObject>,
    chat_messages: Vec<JsonObject>,
    current_blog_content: String,
    current_blog_image: Option<String>,
    message_count: usize,
}

/// Which state was loaded.
#[derive(Serialize, ToSchema)]
struct Provenance {
    conversation_id: String,
    user_id: String,
    checkpoint_id: String,
    #[schema(value_type = String, format = DateTime)]
    updated_at: Timestamp,
}

/// Loads a conversation. One that was never saved is empty.
#[utoipa::path(
    get, path = "/v1/context/load/{conversation_id}", tag = "context",
    params(("conversation_id" = String, Path), UserQuery), responses((status = OK, body = LoadedContext))
)]
async fn load_context(ActingAs(owner): ActingAs, Path(name): Path<String>) -> ApiResult<Response> {
    reply(move || {
        let loaded = Conversation::new(owner.thread(&name)?).thread().read_head(|head| {
            let context = head.map(Context::at).transpose()?.unwrap_or_default();
            Ok(LoadedContext {
                context: head.map(|head| Provenance {
                    conversation_id: name.clone(),
                    user_id: owner.name().to_owned(),
                    checkpoint_id: head.id().to_string(),
                    updated_at: head.created_at(),
                }),
                message_count: context.messages.len(),
                messages: context.messages,
                chat_messages: context.chat_messages,
                current_blog_content: context.document.unwrap_or_default(),
                current_blog_image: context.image,
            })
        });
        Ok(loaded?)
    })
    .await
}
