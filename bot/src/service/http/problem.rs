//! Every error that the API answers with, as versioned JSON.

use axum::{
    Json,
    extract::rejection::{BytesRejection, QueryRejection},
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use coroner_investigator::report::VERSION;
use coroner_tools::redact::excerpt;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::{service::telemetry::trouble, store::Refusal};

pub type Answer<T> = Result<T, Problem>;

pub struct Problem {
    pub status: StatusCode,
    pub message: String,
    /// Another editor's text, and its version.
    conflict: Option<(String, i64)>,
}

impl Problem {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into(), conflict: None }
    }

    pub fn bad(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    /// Alertmanager tries again after a 503, but not after a 429.
    pub fn for_a_sender(self) -> Self {
        if self.status == StatusCode::TOO_MANY_REQUESTS {
            Self { status: StatusCode::SERVICE_UNAVAILABLE, ..self }
        } else {
            self
        }
    }
}

/// Whatever its content type: another site's form can send neither a key nor the page's header.
pub fn parse<T: DeserializeOwned>(body: &[u8]) -> Answer<T> {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    serde_json::from_slice(body)
        .map_err(|error| Problem::bad(format!("the body is not the JSON expected: {error}")))
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let kind = self.status.canonical_reason().unwrap_or_default().to_lowercase().replace(' ', "_");
        let mut body =
            json!({"version": VERSION, "error": {"kind": kind, "message": excerpt(&self.message, 1000)}});
        if let Some((theirs, version)) = self.conflict {
            (body["error"]["theirs"], body["error"]["version"]) = (theirs.into(), version.into());
        }
        let mut response = (self.status, Json(body)).into_response();
        response.headers_mut().extend(match self.status {
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                Some((header::RETRY_AFTER, HeaderValue::from(1)))
            }
            _ => None,
        });
        response
    }
}

/// The store failed. Why is for the operator's log, and not for the caller.
impl From<anyhow::Error> for Problem {
    fn from(error: anyhow::Error) -> Self {
        trouble("answering a request", &error);
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "the database is not available; try again")
    }
}

impl From<Refusal> for Problem {
    fn from(refusal: Refusal) -> Self {
        let is_full = matches!(refusal, Refusal::QueueFull | Refusal::LaneFull);
        let problem = Self::new(
            if is_full { StatusCode::TOO_MANY_REQUESTS } else { StatusCode::CONFLICT },
            refusal.to_string(),
        );
        Self {
            conflict: if let Refusal::Overtaken { theirs, version, .. } = refusal {
                Some((theirs, version))
            } else {
                None
            },
            ..problem
        }
    }
}

impl From<BytesRejection> for Problem {
    fn from(rejection: BytesRejection) -> Self {
        let is_large = rejection.status() == StatusCode::PAYLOAD_TOO_LARGE;
        Self::new(
            rejection.status(),
            if is_large { "a body may be 64 KiB, or 4 MiB of alerts".into() } else { rejection.body_text() },
        )
    }
}

impl From<QueryRejection> for Problem {
    fn from(rejection: QueryRejection) -> Self {
        Self::bad(rejection.body_text())
    }
}
