use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use backspool::ErrorKind;
use serde::Serialize;
use utoipa::ToSchema;

pub type ApiResult<T> = Result<T, ApiError>;

/// Why a request failed.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct ApiError {
    #[serde(skip)]
    status: StatusCode,
    /// The cause, for people.
    detail: String,
}

impl ApiError {
    pub fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        Self { status, detail: detail.into() }
    }

    pub fn status(&self) -> StatusCode {
        self.status
    }

    pub fn detail(&self) -> &str {
        &self.detail
    }

    pub fn invalid(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, detail)
    }

    pub fn forbidden(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::FORBIDDEN, detail)
    }
}

impl From<backspool::Error> for ApiError {
    fn from(error: backspool::Error) -> Self {
        use StatusCode as Status;
        // The store's own troubles name its files, so they go to the log and not to the caller.
        let (status, detail) = match error.kind() {
            ErrorKind::NotFound => return Self::new(Status::NOT_FOUND, error.to_string()),
            ErrorKind::Invalid => return Self::invalid(error.to_string()),
            ErrorKind::Conflict => return Self::new(Status::CONFLICT, error.to_string()),
            ErrorKind::Stale => return Self::new(Status::PRECONDITION_FAILED, error.to_string()),
            ErrorKind::Busy | ErrorKind::Overtaken => {
                (Status::SERVICE_UNAVAILABLE, "The store is locked or out of reach; try again")
            }
            ErrorKind::Full => (Status::INSUFFICIENT_STORAGE, "The store's disk is full"),
            ErrorKind::Damaged => {
                (Status::INTERNAL_SERVER_ERROR, "Stored data is damaged; run `backspool verify`")
            }
            ErrorKind::Unsupported => {
                (Status::INTERNAL_SERVER_ERROR, "The store needs a newer server")
            }
            ErrorKind::Io | ErrorKind::Interrupted => {
                (Status::INTERNAL_SERVER_ERROR, "The store failed; the server's log has the cause")
            }
        };
        tracing::error!(%error, "the store failed");
        Self::new(status, detail)
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let advice = match self.status {
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
            StatusCode::SERVICE_UNAVAILABLE => Some((header::RETRY_AFTER, "1")),
            _ => None,
        };
        let advice = advice.map(|(name, value)| [(name, HeaderValue::from_static(value))]);
        // The extension lets the workbench make a page of it.
        (self.status, advice, Extension(self.clone()), Json(self)).into_response()
    }
}

pub fn panicked() -> Response {
    internal().into_response()
}

fn internal() -> ApiError {
    ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, "The server failed; its log has the cause")
}

/// Runs work on the store, which is synchronous, on a worker thread.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> ApiResult<T> + Send + 'static,
) -> ApiResult<T> {
    tokio::task::spawn_blocking(work).await.map_err(|_| internal())?
}
