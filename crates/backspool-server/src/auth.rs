//! Who is calling, and whom they may act as.

use axum::extract::{FromRequestParts, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use backspool::tokens::{Bearer, Tokens};
use backspool::{DEFAULT_OWNER, Owner, Store};
use serde::Deserialize;
use utoipa::IntoParams;

use crate::error::{ApiError, ApiResult, blocking};
use crate::extract::Query;
use crate::{App, guard};

pub const COOKIE: &str = "backspool_token";
const GUEST: &str = "guest";

/// An authenticated caller. Handlers reach the store only through one.
#[derive(Clone)]
pub struct Caller {
    store: Store,
    bearer: Bearer,
    token: Option<String>,
}

/// The user that a request acts as.
pub struct ActingAs(pub Owner);

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct UserQuery {
    /// The user to act as. Only the owner's token may name another; its default is `local`.
    user_id: Option<String>,
}

impl Caller {
    pub fn acting_as(&self, user: Option<&str>) -> ApiResult<Owner> {
        let name = match (&self.bearer, user) {
            (Bearer::Owner, _) => user.unwrap_or(DEFAULT_OWNER),
            (Bearer::User(own), Some(other)) if own != other => {
                return Err(ApiError::forbidden(format!("This request can act only as {own:?}")));
            }
            (Bearer::User(own), _) => own,
        };
        Ok(self.store.owner(name)?)
    }

    /// For a request that lasts: whether its token has not been revoked or run out since.
    pub fn is_still_admitted(&self) -> ApiResult<bool> {
        let checked =
            self.token.as_ref().map(|token| Tokens::of(&self.store).check(token)).transpose()?;
        Ok(checked.is_none_or(|bearer| bearer.is_some()))
    }

    pub fn whole_store(&self) -> ApiResult<&Store> {
        match self.bearer {
            Bearer::Owner => Ok(&self.store),
            Bearer::User(_) => Err(ApiError::forbidden("This needs the owner's token")),
        }
    }
}

pub async fn require_token(
    State(app): State<App>,
    request: Request,
    next: Next,
) -> ApiResult<Response> {
    admit(app, false, request, next).await
}

pub async fn allow_guest(
    State(app): State<App>,
    request: Request,
    next: Next,
) -> ApiResult<Response> {
    let guest = app.config.guest;
    admit(app, guest, request, next).await
}

async fn admit(app: App, guest: bool, mut request: Request, next: Next) -> ApiResult<Response> {
    let token = presented_token(request.headers()).map(str::to_owned);
    let bearer = match &token {
        Some(token) => check(&app, token).await?,
        None if guest => Bearer::User(GUEST.to_owned()),
        None => {
            return Err(unauthorized("This needs a token: `backspool token` prints the owner's"));
        }
    };
    request.extensions_mut().insert(Caller { store: app.store, bearer, token });
    Ok(next.run(request).await)
}

pub async fn check(app: &App, token: &str) -> ApiResult<Bearer> {
    let (store, token) = (app.store.clone(), token.to_owned());
    let bearer = blocking(move || Ok(Tokens::of(&store).check(&token)?)).await?;
    bearer.ok_or_else(|| unauthorized("The token is unknown, revoked or expired"))
}

/// A malformed `Authorization` header is a wrong token, so that it never passes for a guest.
fn presented_token(headers: &HeaderMap) -> Option<&str> {
    if let Some(value) = headers.get(header::AUTHORIZATION) {
        let credentials = value.to_str().ok().and_then(|value| value.split_once(' '));
        let bearer = credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        return Some(bearer.map_or("", |(_, token)| token.trim()));
    }
    let cookies = headers.get_all(header::COOKIE).iter().filter_map(|value| value.to_str().ok());
    let mut cookies = cookies.flat_map(|value| value.split(';'));
    let token = cookies.find_map(|cookie| cookie.trim().strip_prefix(COOKIE)?.strip_prefix('='));
    token.filter(|_| guard::is_from_own_page(headers))
}

fn unauthorized(detail: &str) -> ApiError {
    ApiError::new(StatusCode::UNAUTHORIZED, detail)
}

impl<S: Send + Sync> FromRequestParts<S> for Caller {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> ApiResult<Self> {
        parts.extensions.get().cloned().ok_or_else(|| unauthorized("This needs a token"))
    }
}

impl<S: Send + Sync> FromRequestParts<S> for ActingAs {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> ApiResult<Self> {
        let Query(UserQuery { user_id }) = Query::from_request_parts(parts, state).await?;
        Caller::from_request_parts(parts, state).await?.acting_as(user_id.as_deref()).map(Self)
    }
}
