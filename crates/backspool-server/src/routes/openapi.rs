//! The description of the API, most of which is generated from the handlers.

use std::sync::Arc;

use axum::{Extension, Json};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{Content, OpenApi, Ref, ResponseBuilder};

use crate::error::ApiError;

#[derive(utoipa::OpenApi)]
#[openapi(info(title = "Backspool"), components(schemas(ApiError)), security(("token" = [])))]
struct Frame;

/// Adds what all routes have in common.
pub fn complete(routes: OpenApi) -> OpenApi {
    let mut api = <Frame as utoipa::OpenApi>::openapi().merge_from(routes);
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    api.components.get_or_insert_default().add_security_scheme("token", bearer);
    let body = Content::new(Some(Ref::from_schema_name("ApiError")));
    let failure =
        ResponseBuilder::new().description("A failure").content("application/json", body).build();
    for (url, path) in &mut api.paths.paths {
        let operations =
            [&mut path.get, &mut path.post, &mut path.put, &mut path.patch, &mut path.delete];
        for operation in operations.into_iter().flatten() {
            // The routes under `/api` repeat others, and ids must not.
            operation.operation_id.take_if(|_| url.starts_with("/api/"));
            operation.responses.responses.insert("default".to_owned(), failure.clone().into());
        }
    }
    api
}

/// This description.
#[utoipa::path(get, path = "/openapi.json", tag = "service", responses((status = OK, body = Object)))]
pub async fn describe(Extension(api): Extension<Arc<OpenApi>>) -> Json<Arc<OpenApi>> {
    Json(api)
}
