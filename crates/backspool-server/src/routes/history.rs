//! The history of a thread of any kind: the routes that mirror the commands.

use axum::response::Response;
use backspool::compare::{Comparison, baseline, compare};
use backspool::summary::{CheckpointSummary, ThreadSummary};
use backspool::{Checkpoint, CheckpointId, Selector, Thread};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::target::{Page, Paging, Target, ThreadPath};
use super::threads::{DELETED, Deleted};
use crate::App;
use crate::auth::UserQuery;
use crate::error::ApiResult;
use crate::extract::{Body, Path, Query};

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(list_checkpoints))
        .routes(routes!(list_thread_versions, save_version))
        .routes(routes!(delete_thread_version))
        .routes(routes!(diff))
        .routes(routes!(restore))
        .routes(routes!(undo))
        .routes(routes!(fork))
}

/// Lists every checkpoint, newest first.
#[utoipa::path(
    get, path = "/v1/threads/{name}/checkpoints", tag = "history",
    params(ThreadPath, UserQuery, Paging), responses((status = OK, body = Page<CheckpointSummary>))
)]
async fn list_checkpoints(target: Target, Query(paging): Query<Paging>) -> ApiResult<Response> {
    target
        .reply(move |thread| {
            let found = thread.checkpoints_before(paging.below()?);
            summaries(&thread, &paging, found, |last| last.position.to_string())
        })
        .await
}

/// Lists the versions, newest first.
#[utoipa::path(
    get, path = "/v1/threads/{name}/versions", tag = "history",
    params(ThreadPath, UserQuery, Paging), responses((status = OK, body = Page<CheckpointSummary>))
)]
async fn list_thread_versions(target: Target, Query(paging): Query<Paging>) -> ApiResult<Response> {
    target
        .reply(move |thread| {
            let found = thread.versions_before(paging.below()?);
            summaries(&thread, &paging, found, |last| last.version.unwrap_or(0).to_string())
        })
        .await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct SaveVersion {
    title: Option<String>,
    description: Option<String>,
}

/// Saves the present state as a version, and makes it the active one.
#[utoipa::path(
    post, path = "/v1/threads/{name}/versions", tag = "history",
    params(ThreadPath, UserQuery), request_body = SaveVersion, responses((status = OK, body = CheckpointSummary))
)]
async fn save_version(target: Target, body: Body) -> ApiResult<Response> {
    target
        .reply(move |thread| {
            let SaveVersion { title, description } = body.parse()?;
            let saved = thread
                .save_version(&title.unwrap_or_default(), &description.unwrap_or_default())?;
            Ok((CheckpointSummary::of(&saved)?, saved.parent()))
        })
        .await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct VersionPath {
    /// The version's number, or its id.
    version: String,
}

/// Deletes a version. The history around it remains.
#[utoipa::path(
    delete, path = "/v1/threads/{name}/versions/{version}", tag = "history",
    params(ThreadPath, VersionPath, UserQuery), responses((status = OK, body = Deleted))
)]
async fn delete_thread_version(
    target: Target,
    Path(path): Path<VersionPath>,
) -> ApiResult<Response> {
    target
        .reply(move |thread| {
            let head = thread.info()?.head;
            thread.delete_version(&thread.get(&path.version)?)?;
            Ok((DELETED, head))
        })
        .await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Sides {
    /// The old side: a version (`v3`) or a checkpoint's id. The default is the active version.
    from: Option<String>,
    /// The new side. The default is the present state.
    to: Option<String>,
}

/// Compares two checkpoints.
#[utoipa::path(
    get, path = "/v1/threads/{name}/diff", tag = "history",
    params(ThreadPath, UserQuery, Sides), responses((status = OK, body = Comparison))
)]
async fn diff(target: Target, Query(Sides { from, to }): Query<Sides>) -> ApiResult<Response> {
    target
        .reply(move |thread| {
            let info = thread.info()?;
            let old = from.map_or_else(|| baseline(&thread), |from| thread.get(&from))?;
            let new = thread.get(to.as_deref().unwrap_or("latest"))?;
            Ok((compare(info.kind, &old, &new)?, info.head))
        })
        .await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Restore {
    /// A version (`v3`) or a checkpoint's id.
    #[schema(value_type = String)]
    r#ref: Ref,
    /// Restores only these. The default is all.
    slots: Option<Vec<String>>,
}

/// Goes back to a checkpoint, by adding one that has its state. No working folder is touched.
#[utoipa::path(
    post, path = "/v1/threads/{name}/restore", tag = "history",
    params(ThreadPath, UserQuery), request_body = Restore, responses((status = OK, body = CheckpointSummary))
)]
async fn restore(target: Target, body: Body) -> ApiResult<Response> {
    target
        .reply(move |thread| {
            let Restore { r#ref, slots } = body.parse()?;
            let source = thread.select(&r#ref.selector()?)?;
            new_head(&match slots {
                Some(slots) => thread.restore_slots(&source, &slots)?,
                None => thread.restore(&source)?,
            })
        })
        .await
}

/// Takes back the last restore. A second undo redoes it.
#[utoipa::path(
    post, path = "/v1/threads/{name}/undo", tag = "history",
    params(ThreadPath, UserQuery), responses((status = OK, body = CheckpointSummary))
)]
async fn undo(target: Target) -> ApiResult<Response> {
    target.reply(|thread| new_head(&thread.undo()?)).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Fork {
    /// The new thread's name.
    name: String,
    /// Where it starts: a version (`v3`) or a checkpoint's id. The default is the present state.
    #[schema(value_type = Option<String>)]
    r#ref: Option<Ref>,
}

/// Starts a new thread from a checkpoint. The `ETag` is the new thread's.
#[utoipa::path(
    post, path = "/v1/threads/{name}/fork", tag = "history",
    params(ThreadPath, UserQuery), request_body = Fork, responses((status = OK, body = ThreadSummary))
)]
async fn fork(target: Target, body: Body) -> ApiResult<Response> {
    target
        .reply(move |thread| {
            let Fork { name, r#ref } = body.parse()?;
            let source = thread.select(&r#ref.map_or(Ok(Selector::Latest), Ref::selector)?)?;
            let info = thread.fork(&source, &name)?.info()?;
            Ok((ThreadSummary::from(&info), info.head))
        })
        .await
}

fn summaries(
    thread: &Thread,
    paging: &Paging,
    found: impl Iterator<Item = backspool::Result<Checkpoint>>,
    cursor: impl Fn(&CheckpointSummary) -> String,
) -> ApiResult<(Page<CheckpointSummary>, Option<CheckpointId>)> {
    let info = thread.info()?;
    let summaries = found.map(|found| Ok(CheckpointSummary::new(&found?, &info)));
    Ok((paging.page(summaries, cursor)?, info.head))
}

fn new_head(head: &Checkpoint) -> ApiResult<(CheckpointSummary, Option<CheckpointId>)> {
    Ok((CheckpointSummary::of(head)?, Some(head.id())))
}

/// A REF in a body, where a version may be a plain number.
#[derive(Deserialize)]
#[serde(untagged, expecting = "`ref` must be text, or a version's number")]
enum Ref {
    Number(u32),
    Text(String),
}

impl Ref {
    fn selector(self) -> backspool::Result<Selector> {
        match self {
            Self::Number(number) => Ok(Selector::Version(number)),
            Self::Text(text) => text.parse(),
        }
    }
}
