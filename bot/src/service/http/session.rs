//! Signing in to the page with a key, for a cookie.

use std::sync::Arc;

use axum::{
    extract::State,
    http::{HeaderMap, StatusCode, header},
    response::IntoResponse,
};
use coroner_tools::time::{DAY, Micros, SECOND};
use headers::{Authorization, Cookie, HeaderMapExt, authorization::Bearer};
use sha2::{Digest, Sha256};

use super::{
    Api,
    access::Known,
    problem::{Answer, Problem},
};
use crate::service::keys::{Caller, Right};

const COOKIE: &str = "coroner_session";
const LIFE: Micros = 7 * DAY;

/// The cookie's token, and the id that it is stored under.
fn token(headers: &HeaderMap) -> Option<(String, String)> {
    let token = headers.typed_get::<Cookie>()?.get(COOKIE)?.to_owned();
    Some((token.clone(), hex::encode(Sha256::digest(token))))
}

/// A session ends with its key: it is the key's holder only while the key is the same.
pub async fn caller(api: &Api, headers: &HeaderMap) -> anyhow::Result<Option<Arc<Caller>>> {
    let Some((token, id)) = token(headers) else { return Ok(None) };
    Ok(api.service.store.session(&id).await?.and_then(|proof| api.keys.proven_by(&token, &proof)))
}

pub async fn open(State(api): State<Arc<Api>>, headers: HeaderMap) -> Answer<impl IntoResponse> {
    let key =
        headers.typed_get::<Authorization<Bearer>>().and_then(|key| Some((api.keys.find(key.token())?, key)));
    let (caller, key) =
        key.ok_or_else(|| Problem::new(StatusCode::UNAUTHORIZED, "That is not a valid key."))?;
    Known(caller).to(Right::Read)?;
    let token = crate::service::keys::random_token()?;
    api.service
        .store
        .open_session(
            hex::encode(Sha256::digest(&token)),
            crate::service::keys::proof(&token, &Sha256::digest(key.token()).into()),
            LIFE,
        )
        .await?;
    let is_secure =
        headers.get(header::ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https:"));
    // Lax, so that a link from chat arrives signed in.
    let cookie = format!(
        "{COOKIE}={token}; Path=/; HttpOnly; SameSite=Lax; Max-Age={}{}",
        LIFE / SECOND,
        if is_secure { "; Secure" } else { "" }
    );
    Ok((StatusCode::NO_CONTENT, [(header::SET_COOKIE, cookie)]))
}

pub async fn close(State(api): State<Arc<Api>>, _: Known, headers: HeaderMap) -> Answer<impl IntoResponse> {
    if let Some((_, id)) = token(&headers) {
        api.service.store.close_session(id).await?;
    }
    Ok((StatusCode::NO_CONTENT, [(header::SET_COOKIE, format!("{COOKIE}=; Path=/; Max-Age=0"))]))
}
