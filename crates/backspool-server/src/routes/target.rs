//! What the routes under `/v1/threads/{name}` have in common.

use axum::Json;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use backspool::{CheckpointId, Thread};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::auth::ActingAs;
use crate::error::{ApiError, ApiResult, blocking};
use crate::extract::Path;

const DEFAULT_PAGE: usize = 100;
const MAX_PAGE: usize = 1000;

/// The thread that a request names. Its writes honour the request's `If-Match`.
pub struct Target(Thread);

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
            let (answer, head) = work(self.0)?;
            Ok((head.map(|head| [(header::ETAG, format!("\"{head}\""))]), Json(answer))
                .into_response())
        })
        .await
    }
}

impl<S: Send + Sync> FromRequestParts<S> for Target {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> ApiResult<Self> {
        let ActingAs(owner) = ActingAs::from_request_parts(parts, state).await?;
        let Path(ThreadPath { name }) = Path::from_request_parts(parts, state).await?;
        let thread = owner.thread(&name)?;
        let Some(tag) = parts.headers.get(header::IF_MATCH).filter(|tag| *tag != "*") else {
            return Ok(Self(thread));
        };
        // Proxies that compress weaken a tag, and it still names the same head.
        let tag = tag.to_str().unwrap_or("").trim_start_matches("W/").trim_matches('"');
        let no_head = |_| ApiError::new(StatusCode::PRECONDITION_FAILED, "If-Match names no head");
        Ok(Self(thread.if_head(Some(tag.parse().map_err(no_head)?))))
    }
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
    items: Vec<T>,
    /// The `cursor` for the next page, or null after the last.
    next: Option<String>,
}

impl Paging {
    /// The cursor of a list that counts down.
    pub fn below(&self) -> ApiResult<u32> {
        let parsed = self.cursor.as_deref().map_or(Ok(u32::MAX), str::parse);
        parsed.map_err(|_| ApiError::invalid("The cursor is not one that this list gave"))
    }

    pub fn page<T>(
        &self,
        items: impl Iterator<Item = backspool::Result<T>>,
        cursor: impl Fn(&T) -> String,
    ) -> ApiResult<Page<T>> {
        let limit = self.limit.unwrap_or(DEFAULT_PAGE);
        if !(1..=MAX_PAGE).contains(&limit) {
            return Err(ApiError::invalid(format!("The limit must be from 1 to {MAX_PAGE}")));
        }
        let mut items = items.take(limit + 1).collect::<Result<Vec<T>, _>>()?;
        let next = (items.len() > limit).then(|| cursor(&items[limit - 1]));
        items.truncate(limit);
        Ok(Page { items, next })
    }
}
