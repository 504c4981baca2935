//! `/v1/checkpoints`: versions of a document. What these routes call a checkpoint is a version;
//! they never show the other checkpoints.

use axum::http::StatusCode;
use axum::response::Response;
use backspool::conversation::{Conversation, DocumentVersion, NewVersion, Style};
use backspool::{ErrorKind, JsonObject, Owner, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::reply;
use crate::App;
use crate::auth::{ActingAs, Caller, UserQuery};
use crate::error::{ApiError, ApiResult};
use crate::extract::{Body, Path, Query};

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(create_version))
        .routes(routes!(list_versions))
        .routes(routes!(get_version, delete_version))
        .routes(routes!(restore_version))
}

#[derive(Deserialize, ToSchema)]
struct CreateVersion {
    conversation_id: String,
    user_id: String,
    title: String,
    content: String,
    description: Option<String>,
    tone: Option<String>,
    length: Option<String>,
    /// The default is the conversation's present image.
    image_url: Option<String>,
    /// Comes back intact. Its `messages`, or else its `chatContext`, stand in for the live messages.
    context_snapshot: Option<JsonObject>,
}

#[derive(Serialize, ToSchema)]
struct Document {
    title: String,
    description: Option<String>,
    /// Null only in a list, for a version that is `damaged`.
    content: Option<String>,
    #[serde(flatten)]
    style: Style,
    image_url: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Version {
    id: String,
    version_number: u32,
    #[serde(flatten)]
    document: Document,
    is_active: bool,
    /// Present only in a list, for a version whose content cannot be read.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schema(required = false)]
    damaged: bool,
    #[schema(value_type = String, format = DateTime)]
    created_at: Timestamp,
}

#[derive(Serialize, ToSchema)]
struct VersionInFull {
    #[serde(flatten)]
    version: Version,
    context_snapshot: JsonObject,
    chat_messages_snapshot: Vec<JsonObject>,
}

#[derive(Serialize, ToSchema)]
struct VersionRestored {
    /// Always `restored`.
    status: &'static str,
    checkpoint_id: String,
    version: u32,
    #[serde(flatten)]
    document: Document,
    context_snapshot: JsonObject,
    chat_messages: Vec<JsonObject>,
    all_messages: Vec<JsonObject>,
    messages_count: usize,
    #[schema(value_type = String, format = DateTime)]
    restored_at: Timestamp,
}

#[derive(Serialize, ToSchema)]
struct VersionDeleted {
    /// Always `deleted`.
    status: &'static str,
    checkpoint_id: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Destination {
    /// The conversation to restore into. Any but the version's own receives a copy.
    conversation_id: Option<String>,
}

impl Version {
    fn new(saved: &DocumentVersion, active: Option<u32>) -> backspool::Result<Self> {
        Ok(Self::with_content(saved, active, Some(saved.document()?), saved.image()?))
    }

    /// A damaged version must not hide the sound ones.
    fn listed(saved: &DocumentVersion, active: Option<u32>) -> backspool::Result<Self> {
        match Self::new(saved, active) {
            Err(error) if error.kind() == ErrorKind::Damaged => {
                tracing::error!(%error, "a version is damaged");
                Ok(Self::with_content(saved, active, None, None))
            }
            read => read,
        }
    }

    fn with_content(
        saved: &DocumentVersion,
        active: Option<u32>,
        content: Option<String>,
        image_url: Option<String>,
    ) -> Self {
        let version = saved.version();
        let document = Document {
            title: version.title.clone(),
            description: Some(version.description.clone()).filter(|text| !text.is_empty()),
            content,
            style: saved.style().clone(),
            image_url,
        };
        Self {
            id: saved.checkpoint().id().to_string(),
            version_number: version.number,
            damaged: document.content.is_none(),
            document,
            is_active: active == Some(version.number),
            created_at: saved.checkpoint().created_at(),
        }
    }
}

/// Saves a version and makes it the active one. The live context stays as it is.
#[utoipa::path(
    post, path = "/v1/checkpoints/create", tag = "versions",
    request_body = CreateVersion, responses((status = OK, body = Version))
)]
async fn create_version(caller: Caller, body: Body) -> ApiResult<Response> {
    reply(move || {
        let request: CreateVersion = body.parse()?;
        let thread = caller.acting_as(Some(&request.user_id))?.thread(&request.conversation_id)?;
        let saved = Conversation::new(thread).create_version(&NewVersion {
            title: request.title,
            description: request.description.unwrap_or_default(),
            document: request.content,
            image: request.image_url,
            style: Style { tone: request.tone, length: request.length },
            snapshot: request.context_snapshot,
        })?;
        Ok(Version::new(&saved, Some(saved.version().number))?)
    })
    .await
}

/// Lists a conversation's versions, newest first.
#[utoipa::path(
    get, path = "/v1/checkpoints/list/{conversation_id}", tag = "versions",
    params(("conversation_id" = String, Path), UserQuery), responses((status = OK, body = Vec<Version>))
)]
async fn list_versions(ActingAs(owner): ActingAs, Path(name): Path<String>) -> ApiResult<Response> {
    reply(move || {
        let conversation = Conversation::new(owner.thread(&name)?);
        if !conversation.thread().exists()? {
            return Ok(Vec::new());
        }
        let active = conversation.thread().info()?.active_version;
        let versions = conversation.versions().map(|saved| Version::listed(&saved?, active));
        let deleted_meanwhile = |error: &backspool::Error| error.kind() == ErrorKind::NotFound;
        Ok(versions
            .filter(|read| !read.as_ref().is_err_and(deleted_meanwhile))
            .collect::<Result<_, _>>()?)
    })
    .await
}

/// Reads a version, with its messages.
#[utoipa::path(
    get, path = "/v1/checkpoints/{id}", tag = "versions",
    params(("id" = String, Path), UserQuery), responses((status = OK, body = VersionInFull))
)]
async fn get_version(ActingAs(owner): ActingAs, Path(id): Path<String>) -> ApiResult<Response> {
    with_version(owner, id, |_, saved| {
        let (context, context_snapshot) = saved.context_and_snapshot()?;
        let version = Version::new(saved, saved.checkpoint().thread().info()?.active_version)?;
        Ok(VersionInFull {
            version,
            context_snapshot,
            chat_messages_snapshot: context.chat_messages,
        })
    })
    .await
}

/// Restores a version in one transaction. `POST /v1/threads/{name}/undo` takes it back.
#[utoipa::path(
    post, path = "/v1/checkpoints/{id}/restore", tag = "versions",
    params(("id" = String, Path), UserQuery, Destination), responses((status = OK, body = VersionRestored))
)]
async fn restore_version(
    ActingAs(owner): ActingAs,
    Path(id): Path<String>,
    Query(Destination { conversation_id }): Query<Destination>,
) -> ApiResult<Response> {
    with_version(owner, id, move |owner, saved| {
        // Read first: a version that turns out to be damaged must not replace a sound state.
        let (context, context_snapshot) = saved.context_and_snapshot()?;
        let version = Version::new(saved, None)?;
        let name = conversation_id.as_deref().filter(|name| !name.is_empty());
        let thread = owner.thread(name.unwrap_or(saved.checkpoint().thread().name()))?;
        Conversation::new(thread).thread().restore(saved.checkpoint())?;
        Ok(VersionRestored {
            status: "restored",
            checkpoint_id: version.id,
            version: version.version_number,
            document: version.document,
            context_snapshot,
            chat_messages: context.chat_messages,
            messages_count: context.messages.len(),
            all_messages: context.messages,
            restored_at: Timestamp::now(),
        })
    })
    .await
}

/// Deletes a version. Its number is never used again.
#[utoipa::path(
    delete, path = "/v1/checkpoints/{id}", tag = "versions",
    params(("id" = String, Path), UserQuery), responses((status = OK, body = VersionDeleted))
)]
async fn delete_version(ActingAs(owner): ActingAs, Path(id): Path<String>) -> ApiResult<Response> {
    with_version(owner, id, |_, saved| {
        let checkpoint = saved.checkpoint();
        checkpoint.thread().delete_version(checkpoint)?;
        Ok(VersionDeleted { status: "deleted", checkpoint_id: checkpoint.id().to_string() })
    })
    .await
}

/// Every way of not being there gets one answer, so that it tells nothing of other users.
async fn with_version<T: Serialize>(
    owner: Owner,
    id: String,
    work: impl FnOnce(&Owner, &DocumentVersion) -> backspool::Result<T> + Send + 'static,
) -> ApiResult<Response> {
    reply(move || {
        let found = id.parse().and_then(|id| DocumentVersion::find(&owner, id));
        match found.and_then(|saved| saved.map(|saved| work(&owner, &saved)).transpose()) {
            Ok(Some(result)) => Ok(result),
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error.into()),
            _ => Err(ApiError::new(StatusCode::NOT_FOUND, "Checkpoint not found")),
        }
    })
    .await
}
