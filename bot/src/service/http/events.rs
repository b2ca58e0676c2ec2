//! A run's events as they happen. They come from the database, so any replica can serve them.

use std::sync::Arc;

use axum::{
    extract::{Path, State},
    http::{HeaderMap, StatusCode},
    response::{
        IntoResponse, Response, Sse,
        sse::{Event, KeepAlive},
    },
};
use futures_util::{StreamExt, TryStreamExt};

use super::{
    Api,
    access::Known,
    problem::{Answer, Problem},
};
use crate::service::keys::Right;

/// Stream a run's events, until no worker has it. Each event's id is its sequence number.
#[utoipa::path(get, path = "/api/runs/{id}/events",
    params(("Last-Event-ID" = Option<u32>, Header, description = "Start after this event")),
    responses((status = 200, description = "Server-sent events", body = String, content_type = "text/event-stream"),
        (status = 204, description = "There will be no more")))]
pub async fn stream(
    State(api): State<Arc<Api>>,
    known: Known,
    Path(id): Path<String>,
    headers: HeaderMap,
) -> Answer<Response> {
    let (run, store) = (api.run(&id, known.to(Right::Read)?).await?, &api.service.store);
    let after = headers.get("last-event-id").map_or(Some(0), |id| id.to_str().ok()?.parse().ok());
    let after = after.ok_or_else(|| Problem::bad("Last-Event-ID must be an event's number"))?;
    // This is what stops a browser from reconnecting.
    if run.is_settled() && store.events(&id, after).await?.is_empty() {
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    let seat = api.streams.clone().try_acquire_owned();
    let seat = seat.map_err(|_| {
        Problem::new(StatusCode::TOO_MANY_REQUESTS, "too many streams are open; try again later")
    })?;
    let events = store.follow(id, after).and_then(move |entry| {
        let _held_while_streaming = &seat;
        std::future::ready(Event::default().id(entry.seq.to_string()).json_data(&entry).map_err(Into::into))
    });
    let events = events.take_until(api.service.stopping.clone().cancelled_owned());
    Ok(Sse::new(events).keep_alive(KeepAlive::default()).into_response())
}
