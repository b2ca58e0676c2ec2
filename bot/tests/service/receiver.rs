//! A server that notes what is posted to it.

use std::sync::{Arc, Mutex};

use axum::{
    body::Bytes,
    http::{HeaderMap, StatusCode, Uri},
};

#[derive(Clone)]
pub struct Post {
    pub path: String,
    pub headers: HeaderMap,
    pub body: String,
}

pub struct Receiver {
    pub url: String,
    posts: Arc<Mutex<Vec<Post>>>,
    _runtime: tokio::runtime::Runtime,
}

impl Receiver {
    /// `reply` gets the path, and how many posts it has had before.
    pub fn start(reply: impl Fn(&str, usize) -> (u16, String) + Clone + Send + Sync + 'static) -> Self {
        let (runtime, posts) =
            (tokio::runtime::Runtime::new().unwrap(), Arc::new(Mutex::new(Vec::<Post>::new())));
        let (listener, noted) =
            (runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap(), posts.clone());
        let url = format!("http://{}", listener.local_addr().unwrap());
        let router = axum::Router::new().fallback(move |uri: Uri, headers: HeaderMap, body: Bytes| {
            let mut posts = noted.lock().unwrap();
            let (status, text) =
                reply(uri.path(), posts.iter().filter(|post| post.path == uri.path()).count());
            posts.push(Post {
                path: uri.path().into(),
                headers,
                body: String::from_utf8_lossy(&body).into(),
            });
            std::future::ready((StatusCode::from_u16(status).unwrap(), text))
        });
        runtime.spawn(axum::serve(listener, router).into_future());
        Self { url, posts, _runtime: runtime }
    }

    pub fn posts(&self, path: &str) -> Vec<Post> {
        self.posts.lock().unwrap().iter().filter(|post| post.path == path).cloned().collect()
    }
}
