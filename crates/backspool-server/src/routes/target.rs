//! What the routes under `/v1/threads/{name}` have in common.

use axum::Json;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use backspool::conversation::{Conversation, Transcript, Writer};
use backspool::{Checkpoint, CheckpointId, Thread};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::App;
use crate::auth::ActingAs;
use crate::error::{ApiError, ApiResult, blocking};
use crate::extract::{Body, Path};
use crate::live::Live;

const DEFAULT_PAGE: usize = 100;
const MAX_PAGE: usize = 1000;

/// The thread that a request names. Its writes honour the request's `If-Match`, or `If-None-Match: *`.
pub struct Target {
    pub thread: Thread,
    pub live: Live,
    /// Whether the request has an `If-Match`.
    pub is_conditional: bool,
    writes: bool,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct ThreadPath {
    /// The thread's name.
    name: String,
}

impl Target {
    /// `work` also gives the head that its answer belongs to, which becomes the `ETag`. Reading the
    /// head afterwards would not do: it may have moved by then.
    pub async fn reply<T: Serialize>(
        self,
        work: impl FnOnce(Thread) -> ApiResult<(T, Option<CheckpointId>)> + Send + 'static,
    ) -> ApiResult<Response> {
        blocking(move || {
            // Deltas that are still in memory came before this request. A read can do without them.
            self.live
                .relay
                .flush(&self.thread)
                .or_else(|error| if self.writes { Err(error) } else { Ok(()) })?;
            let (answer, head) = work(self.thread.clone())?;
            if self.writes {
                self.live.ring(&self.thread);
            }
            Ok((head.map(|head| [(header::ETAG, format!("\"{head}\""))]), Json(answer))
                .into_response())
        })
        .await
    }

    /// Makes one write to a conversation, whose answer `change` gives. The body is parsed on the
    /// worker thread.
    pub async fn write<T: Serialize, B: DeserializeOwned>(
        self,
        label: &'static str,
        body: Body,
        change: impl Fn(&mut Writer, &B) -> backspool::Result<T> + Send + 'static,
    ) -> ApiResult<Response> {
        self.reply(move |thread| {
            let request: B = body.parse()?;
            commit(thread, label, |writer| change(writer, &request))
        })
        .await
    }

    /// Reads a conversation, as it is now or was `at` a checkpoint.
    pub async fn read<T: Serialize>(
        self,
        At { at }: At,
        read: impl Fn(&Transcript) -> backspool::Result<T> + Send + 'static,
    ) -> ApiResult<Response> {
        self.reply(move |thread| {
            let conversation = Conversation::new(thread);
            let chosen = at.map(|at| conversation.thread().get(&at)).transpose()?;
            Ok(conversation.thread().read_head(|head| {
                let transcript = chosen
                    .as_ref()
                    .or(head)
                    .map_or_else(|| conversation.transcript(), |state| Ok(Transcript::at(state)))?;
                Ok((read(&transcript)?, head.map(Checkpoint::id)))
            })?)
        })
        .await
    }
}

/// One write to a conversation, in the form that [`Target::reply`] wants.
pub fn commit<T>(
    thread: Thread,
    label: &str,
    change: impl FnMut(&mut Writer) -> backspool::Result<T>,
) -> ApiResult<(T, Option<CheckpointId>)> {
    let (answer, head) = Conversation::new(thread).write(label, change)?;
    Ok((answer, Some(head.id())))
}

impl FromRequestParts<App> for Target {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> ApiResult<Self> {
        let ActingAs(owner) = ActingAs::from_request_parts(parts, app).await?;
        let Path(ThreadPath { name }) = Path::from_request_parts(parts, app).await?;
        let mut thread = owner.thread(&name)?;
        let tag = parts.headers.get(header::IF_MATCH).filter(|tag| *tag != "*");
        if let Some(tag) = tag {
            // Proxies that compress weaken a tag, and it still names the same head.
            let tag = tag.to_str().unwrap_or("").trim_start_matches("W/").trim_matches('"');
            let no_head =
                |_| ApiError::new(StatusCode::PRECONDITION_FAILED, "If-Match names no head");
            thread = thread.if_head(Some(tag.parse().map_err(no_head)?));
        }
        if parts.headers.get(header::IF_NONE_MATCH).is_some_and(|tag| tag == "*") {
            thread = thread.if_head(None);
        }
        Ok(Self {
            thread,
            live: app.live.clone(),
            is_conditional: tag.is_some(),
            writes: !parts.method.is_safe(),
        })
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct At {
    /// A version (`v3`), `latest`, or a checkpoint's id. The default is the present state.
    pub at: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// How many to return: 100 by default, and 1,000 at most.
    limit: Option<usize>,
    /// The `next` of the page before.
    pub cursor: Option<String>,
}

/// Part of a list.
#[derive(Serialize, ToSchema)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// The `cursor` for the next page, or null after the last.
    pub next: Option<String>,
}

impl Paging {
    /// The cursor of a list that counts down.
    pub fn below(&self) -> ApiResult<u32> {
        let parsed = self.cursor.as_deref().map_or(Ok(u32::MAX), str::parse);
        parsed.map_err(|_| ApiError::invalid("The cursor is not one that this list gave"))
    }

    pub fn limit(&self) -> ApiResult<usize> {
        let limit =
            Some(self.limit.unwrap_or(DEFAULT_PAGE)).filter(|limit| (1..=MAX_PAGE).contains(limit));
        limit.ok_or_else(|| ApiError::invalid(format!("The limit must be from 1 to {MAX_PAGE}")))
    }

    pub fn page<T>(
        &self,
        items: impl Iterator<Item = backspool::Result<T>>,
        cursor: impl Fn(&T) -> String,
    ) -> ApiResult<Page<T>> {
        let limit = self.limit()?;
        let mut items = items.take(limit + 1).collect::<Result<Vec<T>, _>>()?;
        let next = (items.len() > limit).then(|| cursor(&items[limit - 1]));
        items.truncate(limit);
        Ok(Page { items, next })
    }
}
