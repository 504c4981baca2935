//! Backspool's HTTP API and workbench. Handlers parse, call the library and reply: the rules live there.

mod assistant;
mod auth;
mod error;
mod extract;
mod guard;
mod live;
mod logging;
mod metrics;
mod model;
mod routes;
mod server;
mod workbench;

use std::sync::Arc;

use axum::{Router, middleware};
use backspool::Store;
use tower_http::catch_panic::CatchPanicLayer;

pub use crate::guard::Origin;
use crate::live::Live;
pub use crate::model::Model;
pub use crate::server::Server;

/// The most bytes in a request's body.
pub const MAX_BODY: usize = 64 << 20;

/// How a server is set up.
#[derive(Clone, Default)]
pub struct Config {
    /// Lets a request with no token act as the user `guest`, on the guest routes only.
    pub guest: bool,
    /// Other sites whose pages may call it.
    pub allowed_origins: Vec<Origin>,
    /// Names, besides `localhost` and IP addresses, that it answers to.
    pub allowed_hosts: Vec<String>,
    /// The model that replies and summarises.
    pub model: Option<Model>,
    /// How a shell calls `backspool` on this store, for the commands that pages show its owner.
    pub program: Option<String>,
}

#[derive(Clone)]
struct App {
    store: Store,
    config: Arc<Config>,
    live: Live,
    metrics: Arc<metrics::Metrics>,
}

fn router(store: Store, config: Config, live: Live) -> Router {
    let app = App { store, config: Arc::new(config), live, metrics: Arc::default() };
    routes::all(&app)
        .layer(CatchPanicLayer::custom(|_| error::panicked()))
        .layer(guard::cors(&app.config))
        .layer(middleware::from_fn_with_state(app.clone(), guard::check))
        .layer(middleware::from_fn(extract::keep_connection_usable))
        .layer(middleware::from_fn_with_state(app.clone(), logging::log_request))
        .with_state(app)
}
