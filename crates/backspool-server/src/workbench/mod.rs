//! The workbench's pages. Each view is a URL that is rendered here, whole; the scripts in `assets`
//! fetch it again when something changes, and make every write through the public API.

mod address;
mod changes;
mod chat;
mod curves;
mod details;
mod dialogs;
mod document;
mod files;
mod frame;
mod history;
mod markdown;
mod rail;
mod thread_list;
mod thread_page;
mod turns;
mod values;
mod view;

use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use self::address::Address;
use self::thread_list::Filter;
use self::view::View;
use crate::App;
use crate::auth::{self, Caller};
use crate::error::{ApiError, ApiResult, blocking};
use crate::extract::{Path, Query};

/// Nothing inline runs, and nothing is fetched from anywhere else.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
    img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

macro_rules! assets {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("assets/", $name)))),*] };
}

const ASSETS: [(&str, &str); 13] = assets![
    "actions.js",
    "api.js",
    "chat.js",
    "editor.js",
    "live.js",
    "main.js",
    "notices.js",
    "page.js",
    "threads.js",
    "base.css",
    "layout.css",
    "content.css",
    "icon.svg"
];

pub fn pages(app: &App) -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(threads_page))
        .routes(routes!(thread_page))
        .route_layer(middleware::from_fn_with_state(app.clone(), auth::require_token))
        .route_layer(middleware::from_fn(as_page))
}

/// Gives a page its policy, and turns a failure into a page too.
pub async fn as_page(request: Request, next: Next) -> Response {
    let response = next.run(request).await;
    let response = match response.extensions().get::<ApiError>() {
        Some(error) => (response.status(), frame::failure(error)).into_response(),
        None => response,
    };
    let policies =
        [(header::CONTENT_SECURITY_POLICY, POLICY), (header::REFERRER_POLICY, "same-origin")];
    (policies, response).into_response()
}

/// The page that lists threads.
#[utoipa::path(
    get, path = "/threads", tag = "workbench",
    params(Filter), responses((status = OK, content_type = "text/html", body = String))
)]
async fn threads_page(caller: Caller, Query(filter): Query<Filter>) -> ApiResult<maud::Markup> {
    blocking(move || thread_list::render(&caller, &filter)).await
}

/// The page of one thread.
#[utoipa::path(
    get, path = "/thread", tag = "workbench",
    params(Address), responses((status = OK, content_type = "text/html", body = String))
)]
async fn thread_page(
    State(app): State<App>,
    caller: Caller,
    Query(address): Query<Address>,
) -> ApiResult<maud::Markup> {
    blocking(move || Ok(thread_page::render(&View::open(&app.config, &caller, address)?)?)).await
}

/// A script, style sheet or picture of the workbench's.
#[utoipa::path(
    get, path = "/assets/{file}", tag = "workbench", security(()),
    params(("file" = String, Path)), responses((status = OK, content_type = "text/*", body = String))
)]
pub async fn asset(Path(file): Path<String>) -> ApiResult<Response> {
    let found = ASSETS.iter().find(|(name, _)| *name == file);
    let (_, content) =
        found.ok_or_else(|| ApiError::new(StatusCode::NOT_FOUND, "No such asset"))?;
    let media_type = match file.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        _ => "image/svg+xml",
    };
    Ok(([(header::CONTENT_TYPE, media_type)], *content).into_response())
}
