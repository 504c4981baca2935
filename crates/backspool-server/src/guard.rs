//! Keeps other sites' pages out. A server on loopback is within reach of every page that its user
//! visits, directly or through a name that is made to resolve to it.

use std::str::FromStr;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderName, HeaderValue, header};
use axum::middleware::Next;
use axum::response::Response;
use tower_http::cors::{AllowHeaders, AllowMethods, CorsLayer};
use url::{Host, Url};

use crate::error::{ApiError, ApiResult};
use crate::{App, Config};

/// A site, as a browser names it: scheme, host and port.
#[derive(Clone, Debug)]
pub struct Origin(HeaderValue);

impl FromStr for Origin {
    type Err = String;

    /// Any URL on the site will do.
    fn from_str(text: &str) -> Result<Self, String> {
        let origin = Url::parse(text).ok().map(|url| url.origin()).filter(url::Origin::is_tuple);
        let value = origin.and_then(|origin| origin.ascii_serialization().parse().ok());
        value.map(Self).ok_or_else(|| "expected a URL such as http://localhost:3000".to_owned())
    }
}

pub fn cors(config: &Config) -> CorsLayer {
    CorsLayer::new()
        .allow_origin(
            config.allowed_origins.iter().map(|origin| origin.0.clone()).collect::<Vec<_>>(),
        )
        .allow_methods(AllowMethods::mirror_request())
        .allow_headers(AllowHeaders::mirror_request())
        // Some clients always ask for this. It grants nothing: see `is_from_own_page`.
        .allow_credentials(true)
        .expose_headers([header::ETAG])
        .max_age(Duration::from_secs(600))
}

pub async fn check(State(app): State<App>, request: Request, next: Next) -> ApiResult<Response> {
    let headers = request.headers();
    if let Some(host) = text(headers, &header::HOST).filter(|host| !knows_host(&app.config, host)) {
        tracing::warn!(host, "refused a host name; to allow it, pass --allow-host NAME");
        return Err(ApiError::forbidden("This host name is not allowed: see --allow-host"));
    }
    if let Some(origin) = foreign_origin(headers)
        && !app.config.allowed_origins.iter().any(|allowed| allowed.0 == origin)
    {
        tracing::warn!(origin, "refused an origin; to allow it, pass --allow-origin URL");
        return Err(ApiError::forbidden("This origin is not allowed: see --allow-origin"));
    }
    let mut response = next.run(request).await;
    for (name, value) in
        [(header::X_CONTENT_TYPE_OPTIONS, "nosniff"), (header::CACHE_CONTROL, "no-store")]
    {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    Ok(response)
}

/// Browsers send a host's cookies from pages on any of its ports, so a cookie counts only when
/// this holds.
pub fn is_from_own_page(headers: &HeaderMap) -> bool {
    let site = text(headers, &HeaderName::from_static("sec-fetch-site"));
    foreign_origin(headers).is_none() && matches!(site, None | Some("same-origin" | "none"))
}

fn foreign_origin(headers: &HeaderMap) -> Option<&str> {
    let host = text(headers, &header::HOST);
    let is_own =
        |origin: &str| origin.split_once("://").is_some_and(|(_, site)| Some(site) == host);
    text(headers, &header::ORIGIN).filter(|origin| !is_own(origin))
}

/// An address cannot be made to resolve elsewhere, so only names need allowing.
fn knows_host(config: &Config, authority: &str) -> bool {
    match Url::parse(&format!("http://{authority}")).as_ref().map(Url::host) {
        Ok(Some(Host::Domain(name))) => {
            name == "localhost"
                || config.allowed_hosts.iter().any(|allowed| allowed.eq_ignore_ascii_case(name))
        }
        Ok(Some(Host::Ipv4(_) | Host::Ipv6(_))) => true,
        _ => false,
    }
}

/// A header that is not ASCII reads as empty, which matches nothing.
fn text<'h>(headers: &'h HeaderMap, name: &HeaderName) -> Option<&'h str> {
    headers.get(name).map(|value| value.to_str().unwrap_or(""))
}
