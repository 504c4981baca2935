//! `/v1/threads`: listing, reading and deleting threads of any kind.

use std::collections::BTreeMap;

use axum::response::Response;
use backspool::contents::Contents;
use backspool::summary::ThreadSummary;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::reply;
use super::target::{At, Page, Paging, Target, ThreadPath};
use crate::App;
use crate::auth::{ActingAs, UserQuery};
use crate::error::ApiResult;
use crate::extract::Query;

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(list_threads))
        .routes(routes!(get_thread, delete_thread))
        .routes(routes!(thread_size))
}

/// Lists a user's threads by name.
#[utoipa::path(
    get, path = "/v1/threads", tag = "threads",
    params(UserQuery, Paging), responses((status = OK, body = Page<ThreadSummary>))
)]
async fn list_threads(
    ActingAs(owner): ActingAs,
    Query(paging): Query<Paging>,
) -> ApiResult<Response> {
    reply(move || {
        let threads = owner.threads_after(paging.cursor.as_deref().unwrap_or(""));
        paging.page(threads.map(|info| Ok(ThreadSummary::from(&info?))), |last| last.name.clone())
    })
    .await
}

/// A thread's state, with one member for each slot.
#[derive(Serialize, ToSchema)]
struct ThreadState {
    thread: ThreadSummary,
    /// The id of the checkpoint that was read.
    checkpoint: Option<String>,
    #[serde(flatten)]
    #[schema(value_type = BTreeMap<String, Value>)]
    slots: BTreeMap<String, Contents>,
}

/// Reads a thread's state.
#[utoipa::path(
    get, path = "/v1/threads/{name}", tag = "threads",
    params(ThreadPath, UserQuery, At), responses((status = OK, body = ThreadState))
)]
async fn get_thread(target: Target, Query(At { at }): Query<At>) -> ApiResult<Response> {
    let read = move |thread: backspool::Thread| {
        let info = thread.info()?;
        let chosen = at.map(|at| thread.get(&at)).transpose()?;
        Ok(thread.read_head(|head| {
            let shown = chosen.as_ref().or(head);
            let slots = Contents::read_all(info.kind, shown)?;
            let checkpoint = shown.map(|shown| shown.id().to_string());
            let state = ThreadState { thread: (&info).into(), checkpoint, slots };
            Ok((state, head.map(backspool::Checkpoint::id)))
        })?)
    };
    target.reply(read).await
}

#[derive(Serialize, ToSchema)]
struct Size {
    /// What it shares with another thread counts for both.
    bytes: u64,
}

/// Measures what a thread's whole history takes in the store.
#[utoipa::path(
    get, path = "/v1/threads/{name}/size", tag = "threads",
    params(ThreadPath, UserQuery), responses((status = OK, body = Size))
)]
async fn thread_size(target: Target) -> ApiResult<Response> {
    target.reply(|thread| Ok((Size { bytes: thread.stored_size()? }, thread.info()?.head))).await
}

#[derive(Serialize, ToSchema)]
pub struct Deleted {
    /// Always `deleted`.
    status: &'static str,
}

pub const DELETED: Deleted = Deleted { status: "deleted" };

/// Deletes a thread, with every checkpoint.
#[utoipa::path(
    delete, path = "/v1/threads/{name}", tag = "threads",
    params(ThreadPath, UserQuery), responses((status = OK, body = Deleted))
)]
async fn delete_thread(target: Target) -> ApiResult<Response> {
    target.reply(|thread| Ok(thread.delete().map(|()| (DELETED, None))?)).await
}
