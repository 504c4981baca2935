//! Importing an export that is uploaded.

use std::io::{BufReader, Seek};
use std::time::Duration;

use axum::body::Body;
use axum::http::StatusCode;
use axum::response::Response;
use backspool::interchange::Importer;
use futures_util::StreamExt;
use serde::Deserialize;
use tokio::io::AsyncWriteExt;
use utoipa::IntoParams;

use super::reply;
use crate::auth::{ActingAs, UserQuery};
use crate::error::{ApiError, ApiResult};
use crate::extract::Query;

const MAX_UPLOAD: usize = 4 << 30;

/// How long a client may send nothing.
const SILENCE: Duration = Duration::from_secs(120);

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Upload {
    /// The file's name, which names a conversation that has no title.
    file: Option<String>,
}

/// Imports a zip, JSON or JSON Lines file of chats, as `backspool import` does.
#[utoipa::path(
    post, path = "/v1/import", tag = "conversations", params(UserQuery, Upload),
    request_body(content = Vec<u8>, content_type = "application/octet-stream"), responses((status = OK, body = Object))
)]
pub async fn import(
    ActingAs(owner): ActingAs,
    Query(upload): Query<Upload>,
    body: Body,
) -> ApiResult<Response> {
    let mut file = spool(body).await?;
    reply(move || {
        file.rewind().map_err(backspool::Error::from)?;
        let mut importer = Importer::new(owner, None);
        importer.import_from(upload.file.as_deref().unwrap_or("import"), BufReader::new(file))?;
        Ok(importer.finish())
    })
    .await
}

/// A zip is read from its end, and may be far larger than memory.
async fn spool(body: Body) -> ApiResult<std::fs::File> {
    let mut file = tokio::fs::File::from_std(tempfile::tempfile().map_err(backspool::Error::from)?);
    let (mut pieces, mut size) = (body.into_data_stream(), 0);
    let too_slow = |_| ApiError::new(StatusCode::REQUEST_TIMEOUT, "The file came too slowly");
    while let Some(piece) = tokio::time::timeout(SILENCE, pieces.next()).await.map_err(too_slow)? {
        let piece = piece.map_err(|error| {
            ApiError::new(StatusCode::BAD_REQUEST, format!("The file broke off: {error}"))
        })?;
        size += piece.len();
        if size > MAX_UPLOAD {
            let detail =
                format!("The file is over {} GiB: use `backspool import`", MAX_UPLOAD >> 30);
            return Err(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, detail));
        }
        file.write_all(&piece).await.map_err(backspool::Error::from)?;
    }
    file.flush().await.map_err(backspool::Error::from)?;
    Ok(file.into_std().await)
}
