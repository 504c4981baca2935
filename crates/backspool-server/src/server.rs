//! Listening, upkeep and stopping.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::time::Duration;

use axum::serve::ListenerExt;
use backspool::{Store, upkeep};
use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::oneshot;

use crate::error::blocking;
use crate::live::Live;
use crate::{Config, router};

/// How long requests in flight get to finish once the server is told to stop.
const GRACE: Duration = Duration::from_secs(20);

const UPKEEP_EVERY: Duration = Duration::from_secs(3600);

/// A server that has its port, and will stop gracefully on SIGINT or SIGTERM.
pub struct Server {
    runtime: Runtime,
    listener: TcpListener,
    signals: [Signal; 2],
}

impl Server {
    /// Takes the port. Clients can connect from now on, and are answered once it runs.
    pub fn bind(address: impl ToSocketAddrs) -> io::Result<Self> {
        // Each request in the store holds a thread and a connection to the catalog.
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .max_blocking_threads(64)
            .enable_all()
            .build()?;
        let _context = runtime.enter();
        let addresses: Vec<SocketAddr> = address.to_socket_addrs()?.collect();
        let listener = runtime.block_on(TcpListener::bind(&addresses[..]))?;
        let signals = [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?];
        Ok(Self { runtime, listener, signals })
    }

    /// Where it listens.
    pub fn address(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// Serves until a signal comes, then lets the requests in flight finish.
    pub fn run(self, store: Store, config: Config) -> io::Result<()> {
        let Self { runtime, listener, signals: [mut interrupt, mut terminate] } = self;
        runtime.spawn(keep_up(store.clone()));
        let live = Live::default();
        let (stop, stopping) = oneshot::channel();
        let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
        let serving = axum::serve(listener, router(store, config, live.clone()))
            .with_graceful_shutdown(async { stopping.await.unwrap_or_default() });
        let deadline = async {
            tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
            tracing::info!("stopping");
            live.stop();
            stop.send(()).ok();
            tokio::time::sleep(GRACE).await;
            tracing::warn!("stopped with requests unanswered");
        };
        let serving = async {
            let served = serving.await;
            live.jobs_done().await;
            served
        };
        let served = runtime.block_on(async {
            tokio::select! { served = serving => served, () = deadline => Ok(()) }
        });
        live.relay.flush_all();
        served
    }
}

/// Applies stored retention policies, and sweeps if they removed anything.
async fn keep_up(store: Store) {
    loop {
        tokio::time::sleep(UPKEEP_EVERY).await;
        let store = store.clone();
        // `blocking` logs a failure, and the next round tries again.
        let chores = blocking(move || {
            let removed = upkeep::apply_stored_policies(&store)?;
            if removed > 0 {
                store.sweep()?;
                tracing::info!(removed, "applied retention");
            }
            Ok(())
        });
        chores.await.ok();
    }
}
