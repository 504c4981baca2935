//! Server-sent events.

use std::convert::Infallible;
use std::time::Duration;

use axum::http::HeaderMap;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use backspool::conversation::live::Subscription;
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use tokio::sync::watch;
use utoipa::IntoParams;

use super::target::{Target, ThreadPath};
use crate::auth::{Caller, UserQuery};
use crate::error::{ApiResult, blocking};
use crate::extract::Query;

/// How often a reader looks for what other processes have written.
const POLL: Duration = Duration::from_millis(200);

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Start {
    /// Where to start, unless `Last-Event-ID` says: an event's id, an `ETag`, or `0` for the very
    /// beginning. The default is now.
    after: Option<String>,
}

struct Reader {
    subscription: Subscription,
    caller: Caller,
    bell: watch::Receiver<bool>,
}

/// Streams what happens to a thread. A client that reconnects misses nothing and sees nothing twice.
#[utoipa::path(
    get, path = "/v1/threads/{name}/events", tag = "conversations",
    params(ThreadPath, UserQuery, Start), responses((status = OK, content_type = "text/event-stream", body = String))
)]
pub async fn events(
    target: Target,
    caller: Caller,
    headers: HeaderMap,
    Query(Start { after }): Query<Start>,
) -> ApiResult<Response> {
    let last_seen =
        headers.get("last-event-id").and_then(|id| id.to_str().ok()).filter(|id| !id.is_empty());
    let cursor = last_seen.or(after.as_deref()).map(str::parse).transpose()?;
    let bell = target.live.listen(&target.thread);
    let subscription =
        blocking(move || Ok(Subscription::new(target.thread, target.live.relay, cursor)?)).await?;
    // An id with no data is no event, but gives a client that drops at once a place to resume from.
    let start =
        Event::default().id(subscription.cursor().to_string()).retry(Duration::from_secs(1));
    let events =
        stream::unfold(Reader { subscription, caller, bell }, Reader::next).flat_map(stream::iter);
    let events = stream::iter([start]).chain(events).map(Ok::<_, Infallible>);
    Ok(([("x-accel-buffering", "no")], Sse::new(events).keep_alive(KeepAlive::default()))
        .into_response())
}

impl Reader {
    /// `None` ends the stream, and the client reconnects.
    async fn next(mut self) -> Option<(Vec<Event>, Self)> {
        while !*self.bell.borrow_and_update() {
            let events;
            (events, self) = blocking(move || Ok((self.poll()?, self))).await.ok()?;
            match events? {
                events if events.is_empty() => {
                    drop(tokio::time::timeout(POLL, self.bell.changed()).await)
                }
                events => return Some((events, self)),
            }
        }
        None
    }

    /// `None` once the reader's token no longer works.
    fn poll(&mut self) -> ApiResult<Option<Vec<Event>>> {
        let events = self.subscription.poll()?;
        if !events.is_empty() && !self.caller.is_still_admitted()? {
            return Ok(None);
        }
        let framed = events.iter().map(|(cursor, event)| {
            // Stored JSON may have line breaks, which are only white space to it.
            let data = serde_json::to_string(event).unwrap_or_default().replace(['\r', '\n'], "");
            Event::default().id(cursor.to_string()).event(&event.kind).data(data)
        });
        Ok(Some(framed.collect()))
    }
}
