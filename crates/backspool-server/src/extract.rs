//! Axum's extractors, with this API's errors and limits.

use std::time::Duration;

use axum::body::{Bytes, HttpBody};
use axum::extract::{self, FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::MAX_BODY;
use crate::error::{ApiError, ApiResult};

/// How long a client may take to send a body.
const BODY_TIME: Duration = Duration::from_secs(120);

const SMALL_BODY: usize = 64 << 10;

/// The most that is set aside for a body on the client's word alone.
const RESERVED: usize = 16 << 20;

/// A request's body, not yet parsed: parsing a large one belongs on a worker thread.
pub struct Body(Bytes);

pub struct Query<T>(pub T);

pub struct Path<T>(pub T);

impl Body {
    /// The content type is not consulted. The check on origins is what keeps other sites out.
    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> ApiResult<T> {
        let json = self.0.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.0);
        // No body at all is an object with no members.
        let json = if json.is_empty() { b"{}" } else { json };
        serde_json::from_slice(json)
            .map_err(|error| ApiError::invalid(format!("Bad body: {error}")))
    }
}

fn declared_len(request: &Request) -> Option<usize> {
    request.headers().get(header::CONTENT_LENGTH)?.to_str().ok()?.parse().ok()
}

/// A connection whose request was answered with its body unread is closed, and a client that has
/// reused it by then fails. So a small body is always read, and otherwise the client is told.
pub async fn keep_connection_usable(request: Request, next: Next) -> ApiResult<Response> {
    match declared_len(&request) {
        Some(1..=SMALL_BODY) => {
            let (parts, body) = request.into_parts();
            let Body(bytes) = Body::from_request(Request::new(body), &()).await?;
            Ok(next.run(Request::from_parts(parts, bytes.into())).await)
        }
        _ if request.body().is_end_stream() => Ok(next.run(request).await),
        _ => {
            let response = next.run(request).await;
            let close =
                (!response.status().is_success()).then_some([(header::CONNECTION, "close")]);
            Ok((close, response).into_response())
        }
    }
}

impl<S: Send + Sync> FromRequest<S> for Body {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &S) -> ApiResult<Self> {
        let too_large = || {
            let detail = format!("The body is over the limit of {} MiB", MAX_BODY >> 20);
            ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, detail)
        };
        if declared_len(&request) > Some(MAX_BODY) {
            return Err(too_large());
        }
        // Copied as it arrives, so that the connection reuses one small buffer.
        let declared = declared_len(&request).unwrap_or(0);
        let mut body = Vec::with_capacity(declared.min(RESERVED));
        let mut pieces = request.into_body().into_data_stream();
        let receive = async {
            while let Some(piece) = pieces.next().await {
                let piece = piece.map_err(|error| {
                    ApiError::new(StatusCode::BAD_REQUEST, format!("The body broke off: {error}"))
                })?;
                if body.len() + piece.len() > MAX_BODY {
                    return Err(too_large());
                }
                if body.len() + piece.len() > body.capacity() {
                    // Doubling would reach a size that the allocator maps afresh for each request.
                    body.reserve_exact(declared.saturating_sub(body.len()));
                }
                body.extend_from_slice(&piece);
            }
            Ok(Self(body.into()))
        };
        let too_slow = |_| ApiError::new(StatusCode::REQUEST_TIMEOUT, "The body came too slowly");
        tokio::time::timeout(BODY_TIME, receive).await.map_err(too_slow)?
    }
}

impl<S: Send + Sync, T: DeserializeOwned> FromRequestParts<S> for Query<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> ApiResult<Self> {
        let query = extract::Query::try_from_uri(&parts.uri);
        query.map(|query| Self(query.0)).map_err(|error| ApiError::invalid(error.body_text()))
    }
}

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for Path<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> ApiResult<Self> {
        let path = extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Self(path.0)).map_err(|error| ApiError::invalid(error.body_text()))
    }
}
