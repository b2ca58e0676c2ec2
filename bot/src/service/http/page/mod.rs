//! The web page. It is rendered here, and its script only asks again and calls the API.

mod agents;
mod incident;
mod lists;

use std::sync::Arc;

use askama::Template;
use axum::{
    Router,
    http::{HeaderMap, HeaderValue, StatusCode, header},
    response::{Html, IntoResponse, Response},
    routing::get,
};
use sha2::{Digest, Sha256};

use super::{
    Api,
    problem::{Answer, Problem},
};
use crate::render::html::STYLE;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src data:; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

pub fn routes() -> Router<Arc<Api>> {
    let asset = |kind: &'static str, text: &'static str| {
        get(async move || ([(header::CONTENT_TYPE, kind), (header::CACHE_CONTROL, "no-cache")], text))
    };
    Router::new()
        .route("/", get(lists::incidents))
        .route("/operate", get(lists::operate))
        .route("/runs/{id}", get(incident::show))
        .route("/assets/page.css", asset("text/css", STYLE))
        .route("/assets/page.js", asset("text/javascript", include_str!("../../../../assets/page.js")))
}

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignIn;

#[derive(Template)]
#[template(path = "problem.html")]
struct Mishap {
    message: String,
}

impl From<askama::Error> for Problem {
    fn from(error: askama::Error) -> Self {
        anyhow::Error::from(error).into()
    }
}

/// A page that is as it was is not sent again.
fn respond(headers: &HeaderMap, rendered: Answer<String>) -> Response {
    let (status, html) = match rendered {
        Ok(html) => (StatusCode::OK, html),
        Err(problem) if problem.status == StatusCode::UNAUTHORIZED => (problem.status, SignIn.to_string()),
        Err(Problem { status, message, .. }) => {
            (status, Mishap { message: coroner_investigator::say::capitalised(&message) }.to_string())
        }
    };
    let version = HeaderValue::try_from(format!("\"{}\"", hex::encode(&Sha256::digest(&html)[..12])))
        .expect("hex is plain");
    let is_known = status == StatusCode::OK && headers.get(header::IF_NONE_MATCH) == Some(&version);
    let mut response = if is_known {
        StatusCode::NOT_MODIFIED.into_response()
    } else {
        (status, Html(html)).into_response()
    };
    let fixed = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::CACHE_CONTROL, "no-store"),
        (header::REFERRER_POLICY, "no-referrer"),
    ];
    response.headers_mut().extend(
        fixed
            .map(|(name, value)| (name, HeaderValue::from_static(value)))
            .into_iter()
            .chain([(header::ETAG, version)]),
    );
    response
}
