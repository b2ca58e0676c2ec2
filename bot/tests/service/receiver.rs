//! A server that notes what it is sent, and answers as a test says.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use axum::{
    body::Bytes,
    extract::DefaultBodyLimit,
    http::{HeaderMap, Method, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use serde_json::Value;

#[derive(Clone)]
pub struct Post {
    pub method: Method,
    pub path: String,
    pub query: HashMap<String, String>,
    pub headers: HeaderMap,
    pub body: String,
    pub bytes: Bytes,
}

impl Post {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }
}

pub struct Receiver {
    pub url: String,
    posts: Arc<Mutex<Vec<Post>>>,
    runtime: Option<tokio::runtime::Runtime>,
}

pub fn status(code: u16, body: impl IntoResponse) -> Response {
    (StatusCode::from_u16(code).unwrap(), body).into_response()
}

pub fn ok(body: Value) -> Response {
    axum::Json(body).into_response()
}

impl Receiver {
    /// `reply` gets the path, and how many posts it has had before.
    pub fn start(reply: impl Fn(&str, usize) -> (u16, String) + Send + Sync + 'static) -> Self {
        Self::serve(move |post, before| {
            let (code, text) = reply(&post.path, before);
            status(code, text)
        })
    }

    /// `reply` may block.
    pub fn serve(reply: impl Fn(&Post, usize) -> Response + Send + Sync + 'static) -> Self {
        Self::with_routes(axum::Router::new(), reply)
    }

    pub fn with_routes(
        routes: axum::Router,
        reply: impl Fn(&Post, usize) -> Response + Send + Sync + 'static,
    ) -> Self {
        let (runtime, posts, reply) = (
            tokio::runtime::Runtime::new().unwrap(),
            Arc::new(Mutex::new(Vec::<Post>::new())),
            Arc::new(reply),
        );
        let (listener, noted) =
            (runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap(), posts.clone());
        let url = format!("http://{}", listener.local_addr().unwrap());
        let router =
            routes.fallback(async move |method: Method, uri: Uri, headers: HeaderMap, bytes: Bytes| {
                let query = serde_urlencoded::from_str(uri.query().unwrap_or_default()).unwrap();
                let post = Post {
                    method,
                    path: uri.path().into(),
                    query,
                    headers,
                    body: String::from_utf8_lossy(&bytes).into(),
                    bytes,
                };
                let before = {
                    let mut posts = noted.lock().unwrap();
                    posts.push(post.clone());
                    posts.iter().filter(|earlier| earlier.path == post.path).count() - 1
                };
                tokio::task::spawn_blocking(move || reply(&post, before))
                    .await
                    .unwrap_or(status(500, "the fake failed"))
            });
        runtime.spawn(axum::serve(listener, router.layer(DefaultBodyLimit::disable())).into_future());
        Self { url, posts, runtime: Some(runtime) }
    }

    pub fn posts(&self, path: &str) -> Vec<Post> {
        self.posts.lock().unwrap().iter().filter(|post| post.path.ends_with(path)).cloned().collect()
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        self.runtime.take().unwrap().shutdown_background();
    }
}
