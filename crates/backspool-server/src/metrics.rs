//! What Prometheus is told. No label holds a name of the user's.

use std::time::Duration;

use axum::extract::State;
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Registry, Unit};

use crate::App;
use crate::auth::Caller;
use crate::error::ApiResult;

type Labels = Vec<(&'static str, String)>;

pub struct Metrics {
    registry: Registry,
    requests: Family<Labels, Counter>,
    times: Family<Labels, Histogram, fn() -> Histogram>,
}

impl Default for Metrics {
    fn default() -> Self {
        let buckets: fn() -> Histogram = || Histogram::new(exponential_buckets(0.0005, 2.0, 17));
        let (requests, times) = (Family::default(), Family::new_with_constructor(buckets));
        let mut registry = Registry::with_prefix("backspool_http");
        registry.register("requests", "Requests that were answered", requests.clone());
        registry.register_with_unit(
            "request_duration",
            "Time until the answer began",
            Unit::Seconds,
            times.clone(),
        );
        Self { registry, requests, times }
    }
}

impl Metrics {
    pub fn count(&self, method: &Method, route: Option<&str>, status: StatusCode, time: Duration) {
        // A stranger could make up methods without end, and each would be a series.
        let is_known = [Method::GET, Method::POST, Method::PUT, Method::PATCH, Method::DELETE]
            .contains(method);
        let method = if is_known { method.as_str() } else { "other" };
        let mut labels =
            vec![("method", method.to_owned()), ("route", route.unwrap_or("none").to_owned())];
        self.times.get_or_create(&labels).observe(time.as_secs_f64());
        labels.push(("status", status.as_str().to_owned()));
        self.requests.get_or_create(&labels).inc();
    }
}

/// This server's metrics, for Prometheus. Only the owner may read them.
#[utoipa::path(get, path = "/metrics", tag = "service", responses((status = OK, content_type = "application/openmetrics-text", body = String)))]
pub async fn metrics(State(app): State<App>, caller: Caller) -> ApiResult<Response> {
    caller.whole_store()?;
    let mut text = String::new();
    encode(&mut text, &app.metrics.registry).expect("a string takes any text");
    Ok((
        [(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")],
        text,
    )
        .into_response())
}
