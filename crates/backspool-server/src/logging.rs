use std::time::Instant;

use axum::extract::{MatchedPath, Request, State};
use axum::middleware::Next;
use axum::response::Response;

use crate::App;

/// Logs the route's pattern, never the URL: names and tokens may be in that.
pub async fn log_request(State(app): State<App>, request: Request, next: Next) -> Response {
    let (started, method) = (Instant::now(), request.method().clone());
    let route = request.extensions().get::<MatchedPath>().cloned();
    let response = next.run(request).await;
    let (route, time) = (route.as_ref().map(MatchedPath::as_str), started.elapsed());
    app.metrics.count(&method, route, response.status(), time);
    tracing::info!(
        %method,
        route,
        status = response.status().as_u16(),
        micros = time.as_micros() as u64,
        "request"
    );
    response
}
