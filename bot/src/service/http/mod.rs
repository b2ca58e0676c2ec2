//! The HTTP interface. Handlers verify, store and answer; workers do the rest.

mod access;
mod alerts;
mod events;
mod following;
mod operation;
mod page;
mod problem;
mod remarks;
mod runs;
mod session;

use std::{
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, MatchedPath, Request},
    http::{HeaderValue, StatusCode, header},
    middleware::{Next, from_fn},
    response::Response,
    routing::{get, post},
    serve::{Listener, ListenerExt},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::Semaphore,
    task::JoinSet,
};
use tokio_util::sync::CancellationToken;
use tower_http::timeout::TimeoutLayer;
use utoipa::{
    OpenApi,
    openapi::security::{Http, HttpAuthScheme, SecurityScheme},
};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{Service, keys::Keys};
use problem::Problem;

const LARGEST_BODY: usize = 64 << 10;
const MOST_STREAMS: usize = 256;
/// For a request to arrive whole and be answered.
const PATIENCE: Duration = Duration::from_secs(30);
/// For the next request's headers. It outlasts the minute for which proxies keep an idle connection.
const IDLE: Duration = Duration::from_secs(75);

/// What the API's handlers share.
struct Api {
    service: Arc<Service>,
    keys: Keys,
    signers: access::Signers,
    streams: Arc<Semaphore>,
}

#[derive(OpenApi)]
#[openapi(info(title = "Coroner"), security(("key" = [])))]
struct Document;

pub fn api(service: &Arc<Service>) -> anyhow::Result<Router> {
    let (keys, signers) = (Keys::load(&service.settings)?, access::Signers::load(&service.settings)?);
    let api = Api { service: service.clone(), keys, signers, streams: Semaphore::new(MOST_STREAMS).into() };
    let (router, mut document) = OpenApiRouter::with_openapi(Document::openapi())
        .routes(routes!(runs::submit, runs::list))
        .routes(routes!(runs::read))
        .routes(routes!(runs::postmortem))
        .routes(routes!(runs::cancel))
        .routes(routes!(runs::decide))
        .routes(routes!(runs::retry))
        .routes(routes!(runs::audit))
        .routes(routes!(events::stream))
        .routes(routes!(alerts::post))
        .routes(routes!(alerts::list))
        .routes(routes!(remarks::judge))
        .routes(routes!(remarks::note))
        .routes(routes!(remarks::edit))
        .routes(routes!(remarks::change))
        .routes(routes!(following::ask_about))
        .routes(routes!(following::ask))
        .routes(routes!(following::again))
        .routes(routes!(following::fix))
        .routes(routes!(following::propose))
        .routes(routes!(following::issues))
        .routes(routes!(following::demo))
        .route("/api/session", post(session::open).delete(session::close))
        .merge(page::routes().into())
        .with_state(Arc::new(api))
        .merge(operation::routes(service))
        .split_for_parts();
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("key", bearer);
    Ok(router.route("/api/openapi.json", get(Json(serde_json::to_value(document)?))))
}

pub fn probes(service: &Arc<Service>) -> Router {
    operation::routes(service).into()
}

/// Until the process is told to stop, and then for as long as it may drain.
pub async fn answer(service: Arc<Service>, listener: TcpListener, router: Router) {
    let router = router
        .fallback(async || {
            Problem::new(StatusCode::NOT_FOUND, "there is no such path; see /api/openapi.json")
        })
        .layer(DefaultBodyLimit::max(LARGEST_BODY))
        .layer(TimeoutLayer::with_status_code(StatusCode::SERVICE_UNAVAILABLE, PATIENCE))
        .layer(from_fn(observe));
    tracing::info!(address = listener.local_addr().ok().map(|address| address.to_string()), "listening");
    let (mut listener, mut connections) =
        (listener.tap_io(|stream| drop(stream.set_nodelay(true))), JoinSet::new());
    while let Some((stream, _)) = service.stopping.run_until_cancelled(listener.accept()).await {
        connections.spawn(converse(stream, router.clone(), service.stopping.clone()));
        while connections.try_join_next().is_some() {}
    }
    drop(listener);
    let _ = tokio::time::timeout(service.settings.queue.drain.0, connections.join_all()).await;
}

/// `axum::serve` would wait for a request's headers for ever.
async fn converse(stream: TcpStream, router: Router, stopping: CancellationToken) {
    let mut http = hyper::server::conn::http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(IDLE);
    let mut connection = pin!(http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router)));
    if stopping.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}

async fn observe(request: Request, next: Next) -> Response {
    let route = request.extensions().get::<MatchedPath>().map_or("other", MatchedPath::as_str).to_owned();
    let began = Instant::now();
    let mut response = next.run(request).await;
    response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    let labels = [("route", route), ("status", response.status().as_str().into())];
    metrics::histogram!("coroner_http_request_duration_seconds", &labels).record(began.elapsed());
    response
}
