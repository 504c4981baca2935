//! Notes that outlive compaction. What these routes call a checkpoint is a conversation's notes.

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::response::Response;
use backspool::conversation::{Briefing, Conversation, Reader, Transcript, Writer};
use backspool::{JsonObject, Members};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::reply;
use crate::App;
use crate::auth::{ActingAs, UserQuery};
use crate::error::{ApiError, ApiResult, blocking};
use crate::extract::{Body, Query};

const DEFAULT_BUDGET: usize = 10_000;

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(get_notes, merge_notes, clear_notes))
        .routes(routes!(pre_compact))
        .routes(routes!(post_compact))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct ThreadQuery {
    /// The conversation. The default is `default`.
    thread: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Budget {
    /// The most bytes to return. The default is 10,000.
    budget: Option<usize>,
}

#[derive(Serialize, ToSchema)]
struct Done {
    /// Always true.
    ok: bool,
}

struct Noted(Conversation);

impl Noted {
    /// A conversation that does not exist has nothing to change, and is not created.
    fn change_if_there(
        &self,
        change: impl Fn(&mut Writer) -> backspool::Result<()>,
    ) -> backspool::Result<()> {
        self.0.thread().head()?.map_or(Ok(()), |_| self.0.write("notes", &change).map(drop))
    }

    fn brief(&self, reader: Reader, Budget { budget }: &Budget) -> ApiResult<String> {
        let thread = self.0.thread();
        let recall = backspool::conversation::recall_command(thread, "backspool");
        let briefing =
            Briefing { reader, budget: budget.unwrap_or(DEFAULT_BUDGET), recall: &recall };
        Ok(thread.read_head(|head| briefing.write(head.map(Transcript::at).as_ref()))?)
    }
}

impl FromRequestParts<App> for Noted {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> ApiResult<Self> {
        let ActingAs(owner) = ActingAs::from_request_parts(parts, app).await?;
        let Query(ThreadQuery { thread }) = Query::from_request_parts(parts, app).await?;
        Ok(Self(Conversation::new(owner.thread(thread.as_deref().unwrap_or("default"))?)))
    }
}

/// Reads the notes, which are `{}` if there are none.
#[utoipa::path(get, path = "/checkpoint", tag = "notes", params(ThreadQuery, UserQuery), responses((status = OK, body = JsonObject)))]
async fn get_notes(Noted(conversation): Noted) -> ApiResult<Response> {
    reply(move || {
        Ok(conversation.thread().read_head(|head| {
            head.map_or(Ok(Members::new()), |head| Transcript::at(head).notes())
        })?)
    })
    .await
}

/// Merges into the notes. `recentDecisions` and `recentMessages` are appended to; any other member
/// is replaced.
#[utoipa::path(
    post, path = "/checkpoint", tag = "notes",
    params(ThreadQuery, UserQuery), request_body = JsonObject, responses((status = OK, body = Done))
)]
async fn merge_notes(Noted(conversation): Noted, body: Body) -> ApiResult<Response> {
    reply(move || {
        let update: Members = body.parse()?;
        conversation.write("notes", |writer| writer.merge_notes(&update))?;
        Ok(Done { ok: true })
    })
    .await
}

/// Clears the notes. The history keeps them.
#[utoipa::path(delete, path = "/checkpoint", tag = "notes", params(ThreadQuery, UserQuery), responses((status = OK, body = Done)))]
async fn clear_notes(noted: Noted) -> ApiResult<Response> {
    reply(move || {
        Ok(noted.change_if_there(|writer| writer.clear_notes()).map(|()| Done { ok: true })?)
    })
    .await
}

/// Adds the files that the conversation has changed to its notes, and says what a summary must keep.
#[utoipa::path(get, path = "/pre-compact", tag = "notes", params(ThreadQuery, UserQuery, Budget), responses((status = OK, body = String)))]
async fn pre_compact(noted: Noted, Query(budget): Query<Budget>) -> ApiResult<String> {
    blocking(move || {
        noted.change_if_there(|writer| writer.note_changed_files())?;
        noted.brief(Reader::Summariser, &budget)
    })
    .await
}

/// Gives an agent its bearings after a compaction.
#[utoipa::path(get, path = "/post-compact", tag = "notes", params(ThreadQuery, UserQuery, Budget), responses((status = OK, body = String)))]
async fn post_compact(noted: Noted, Query(budget): Query<Budget>) -> ApiResult<String> {
    blocking(move || noted.brief(Reader::Agent, &budget)).await
}
