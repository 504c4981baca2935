//! Every route, grouped by who may call it.

mod context;
mod events;
mod history;
mod import;
mod memory;
mod messages;
mod model;
mod notes;
mod openapi;
mod service;
mod target;
mod threads;
mod versions;

use std::sync::Arc;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json, Router, middleware};
use serde::Serialize;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::error::{ApiError, ApiResult, blocking};
use crate::{App, auth, metrics, workbench};

pub fn all(app: &App) -> Router<App> {
    let for_anyone = OpenApiRouter::new()
        .routes(routes!(service::sign_in))
        .route_layer(middleware::from_fn(workbench::as_page))
        .routes(routes!(service::health))
        .routes(routes!(workbench::asset));
    let for_guests = OpenApiRouter::new()
        .merge(context::routes())
        .merge(versions::routes())
        .merge(notes::routes())
        .nest("/api", notes::routes())
        .route_layer(middleware::from_fn_with_state(app.clone(), auth::allow_guest));
    let for_users = OpenApiRouter::new()
        .merge(threads::routes())
        .merge(history::routes())
        .merge(messages::routes())
        .merge(memory::routes())
        .merge(model::routes())
        .routes(routes!(import::import))
        .routes(routes!(events::events))
        .routes(routes!(service::create_token))
        .routes(routes!(metrics::metrics))
        .routes(routes!(openapi::describe))
        .route_layer(middleware::from_fn_with_state(app.clone(), auth::require_token));

    let (router, paths) = for_anyone
        .merge(for_guests)
        .merge(for_users)
        .merge(workbench::pages(app))
        .split_for_parts();
    router
        .layer(Extension(Arc::new(openapi::complete(paths))))
        .fallback(async || ApiError::new(StatusCode::NOT_FOUND, "No such route: see /openapi.json"))
        .method_not_allowed_fallback(async || {
            ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "This route does not take that method")
        })
}

/// Does a request's work, and writes its JSON, on a worker thread.
async fn reply<T: Serialize>(
    work: impl FnOnce() -> ApiResult<T> + Send + 'static,
) -> ApiResult<Response> {
    blocking(|| Ok(Json(work()?).into_response())).await
}
