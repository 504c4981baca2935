//! Health, signing in, and tokens.

use axum::Json;
use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Redirect, Response};
use backspool::SignedDuration;
use backspool::tokens::{NewToken, Tokens};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::reply;
use crate::App;
use crate::auth::{self, Caller};
use crate::error::{ApiResult, blocking};
use crate::extract::{Body, Query};

#[derive(Serialize, ToSchema)]
pub struct Health {
    /// Always `ok`.
    status: &'static str,
}

/// Tells whether the server can read its store.
#[utoipa::path(get, path = "/healthz", tag = "service", security(()), responses((status = OK, body = Health)))]
pub async fn health(State(app): State<App>) -> ApiResult<Json<Health>> {
    blocking(move || Ok(app.store.settings().get("health")?)).await?;
    Ok(Json(Health { status: "ok" }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct SignIn {
    /// The token that the cookie is to hold.
    token: Option<String>,
}

/// Signs a browser in: sets a cookie, and redirects so that the token leaves the address bar.
#[utoipa::path(get, path = "/", tag = "service", security(()), params(SignIn), responses((status = SEE_OTHER)))]
pub async fn sign_in(State(app): State<App>, Query(query): Query<SignIn>) -> ApiResult<Response> {
    let home = Redirect::to("/threads");
    let Some(token) = query.token else { return Ok(home.into_response()) };
    let token = token.trim();
    auth::check(&app, token).await?;
    let cookie = format!("{}={token}; Path=/; HttpOnly; SameSite=Strict", auth::COOKIE);
    Ok(([(header::SET_COOKIE, cookie)], home).into_response())
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct TokenRequest {
    /// The user that the token is to act as.
    user_id: String,
    /// Its lifetime in seconds. The default is an hour.
    expires_in: Option<u32>,
}

/// Makes an expiring token for one user. Only the owner may.
#[utoipa::path(
    post, path = "/v1/tokens", tag = "service",
    request_body = TokenRequest, responses((status = OK, body = NewToken))
)]
pub async fn create_token(caller: Caller, body: Body) -> ApiResult<Response> {
    reply(move || {
        let tokens = Tokens::of(caller.whole_store()?);
        let TokenRequest { user_id, expires_in } = body.parse()?;
        let lifetime = SignedDuration::from_secs(expires_in.unwrap_or(3600).into());
        Ok(tokens.create(&user_id, Some(lifetime))?)
    })
    .await
}
