//! A real git server behind HTTP, with GitHub's and GitLab's APIs beside it.

use std::{
    io::Write,
    path::Path,
    process::{Command, Stdio},
    sync::{Arc, Mutex},
};

use axum::response::Response;

use crate::{
    receiver::{Post, Receiver, ok, status},
    *,
};

pub const TOKEN: &str = "the-forges-token";

pub struct Forge {
    pub server: Receiver,
    /// The issues and pull requests that were opened, each with its kind.
    pub opened: Arc<Mutex<Vec<(String, Value)>>>,
    kind: &'static str,
}

impl Forge {
    /// Serves a copy of the demo's repository. The first of each listing is throttled, and the first pull request's reply is lost.
    pub fn start(bot: &Bot, kind: &'static str) -> Self {
        bot.git(&[
            "clone", "-q", "--bare", "--config", "http.receivepack=true", ".", "../served/shop/checkout.git",
        ]);
        let (root, opened) = (bot.path("served"), Arc::new(Mutex::new(Vec::<(String, Value)>::new())));
        let (noted, revisions) =
            (opened.clone(), ["v2.4.0", "v2.4.1"].map(|tag| bot.git(&["rev-parse", tag])));
        let server = Receiver::serve(move |post, before| {
            let is_github = kind == "github";
            let project =
                if is_github { "/api/repos/shop/checkout" } else { "/api/projects/shop%2Fcheckout" };
            let page = |path: &str| json!({if is_github { "html_url" } else { "web_url" }: format!("http://{}/shop/checkout{path}", post.header("host"))});
            let Some(path) = post.path.strip_prefix(project) else { return serve_git(&root, post) };
            if post.header("authorization") != format!("Bearer {TOKEN}")
                || post.header("user-agent").is_empty()
            {
                return status(
                    401,
                    format!(
                        "Bad credentials: {}",
                        post.header("authorization").trim_start_matches("Bearer ")
                    ),
                );
            }
            let deploy = |id: usize, time: &str, sha: &str| json!({"id": id, "sha": sha, "created_at": time, "updated_at": time, "deployable": null});
            match (post.method.as_str(), path, post.query.get("page").map(String::as_str)) {
                (_, "", _) => ok(page("")),
                (_, "/deployments", _) if before == 0 && is_github => {
                    status(403, ([("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "1")], "rate limit"))
                }
                (_, "/deployments", _) if before == 0 => status(429, ([("retry-after", "0")], "Retry later")),
                (_, "/deployments", _)
                    if post.query["environment"] != "production"
                        || (!is_github && post.query["sort"] != "desc") =>
                {
                    ok(json!([]))
                }
                (_, "/deployments", Some("1")) => {
                    // GitHub lists a deployment that failed too.
                    let failed = is_github.then(|| deploy(3, "2026-06-08T14:20:00Z", &revisions[0]));
                    let listed: Value = failed
                        .into_iter()
                        .chain([deploy(2, "2026-06-08T14:02:00Z", &revisions[1])])
                        .collect();
                    status(
                        200,
                        ([("link", "<http://elsewhere.invalid/?page=2>; rel=\"next\"")], listed.to_string()),
                    )
                }
                (_, "/deployments", _) => ok(json!([deploy(1, "2026-06-06T14:02:00Z", &revisions[0])])),
                (_, "/deployments/3/statuses", _) => {
                    ok(json!([{"state": "failure", "created_at": "2026-06-08T14:21:00Z"}]))
                }
                (_, "/deployments/2/statuses", _) => {
                    ok(json!([{"state": "success", "created_at": "2026-06-08T14:02:00Z"}]))
                }
                (_, "/deployments/1/statuses", _) => ok(
                    json!([{"state": "inactive", "created_at": "2026-06-08T14:02:00Z"}, {"state": "success", "created_at": "2026-06-06T14:02:00Z"}]),
                ),
                (_, path, _) if path.contains("/commits/") => {
                    let mut requests = json!([page("/pull/9"), page("/pull/8"), page("/pull/7")]);
                    (requests[1]["merged_at"], requests[2]["merged_at"]) =
                        ("2026-06-08T13:00:00Z".into(), "2026-06-07T13:00:00Z".into());
                    ok(requests)
                }
                ("GET", path, _) => ok(noted
                    .lock()
                    .unwrap()
                    .iter()
                    .filter(|(kind, _)| kind == path)
                    .map(|(_, item)| item.clone())
                    .collect()),
                (_, path, _) => {
                    let (mut opened, mut item) = (noted.lock().unwrap(), post.json());
                    item.as_object_mut()
                        .unwrap()
                        .extend(page(&format!("{path}/{}", opened.len() + 1)).as_object().unwrap().clone());
                    opened.push((path.into(), item.clone()));
                    if path == "/issues" { ok(item) } else { status(502, "the reply was lost") }
                }
            }
        });
        Self { server, opened, kind }
    }

    /// For a service.
    pub fn settings(&self, token: &str) -> String {
        let (url, kind) = (&self.server.url, self.kind);
        format!(
            "repos = [{{ url = '{url}/shop/checkout.git', token = '{token}' }}]\n\
            forge = {{ {kind} = 'shop/checkout', api_url = '{url}/api', token = '{token}', environment = 'production' }}"
        )
    }
}

fn serve_git(root: &Path, post: &Post) -> Response {
    // As GitLab does.
    if !post.path.contains(".git/") {
        return status(301, ([("location", post.path.replace("/info/", ".git/info/"))], ""));
    }
    // x-access-token and the token.
    if post.header("authorization") != "Basic eC1hY2Nlc3MtdG9rZW46dGhlLWZvcmdlcy10b2tlbg==" {
        return status(401, ([("www-authenticate", "Basic")], ""));
    }
    let mut backend = Command::new("git");
    backend
        .arg("http-backend")
        .env("GIT_PROJECT_ROOT", root)
        .env("QUERY_STRING", serde_urlencoded::to_string(&post.query).unwrap());
    backend.envs([
        ("GIT_HTTP_EXPORT_ALL", "1"),
        ("PATH_INFO", &post.path),
        ("REQUEST_METHOD", post.method.as_str()),
    ]);
    backend.envs(
        [
            ("CONTENT_TYPE", "content-type"),
            ("HTTP_CONTENT_ENCODING", "content-encoding"),
            ("GIT_PROTOCOL", "git-protocol"),
        ]
        .map(|(name, header)| (name, post.header(header))),
    );
    let mut child = backend.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(&post.bytes).unwrap();
    let output = child.wait_with_output().unwrap().stdout;
    let end = output.windows(4).position(|window| window == b"\r\n\r\n").unwrap();
    let kind = String::from_utf8_lossy(&output[..end])
        .lines()
        .find_map(|line| line.strip_prefix("Content-Type: ").map(String::from));
    status(200, ([("content-type", kind.unwrap_or_default())], output[end + 4..].to_vec()))
}

fn forge_at(server: &Receiver, kind: &str) -> coroner_tools::remote::Forge {
    #[expect(deprecated, reason = "it is the one that the program builds")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    serde_json::from_value(json!({kind: "shop/checkout", "api_url": server.url})).unwrap()
}

#[test]
fn a_plan_without_drafts_gets_a_plain_pull_request_and_a_closed_one_does_not_count() {
    let server = Receiver::serve(|post, _| match post.json()["draft"].as_bool() {
        None => {
            ok(json!([{"state": "closed", "merged_at": null, "html_url": "http://forge.example/pull/1"}]))
        }
        Some(true) => {
            status(422, r#"{"message":"Draft pull requests are not supported in this repository."}"#)
        }
        Some(false) => ok(json!({"draft": false, "html_url": "http://forge.example/pull/2"})),
    });
    let opened = forge_at(&server, "github").open_pull_request("fix", "main", "Revert", "Why");
    assert_eq!(opened, Ok(("http://forge.example/pull/2".into(), false)));
}

#[test]
fn an_issue_runs_no_quick_action_and_mentions_nobody() {
    let server = Receiver::serve(|post, _| {
        ok(if post.method == "GET" { json!([]) } else { json!({"web_url": "http://forge.example/1"}) })
    });
    forge_at(&server, "gitlab")
        .file_issues(&[["1", "Ask @all", "/close and ask \\@all"].map(String::from)], 0)
        .unwrap();
    let sent = server.posts("/issues").pop().unwrap().json();
    assert!(
        sent["description"].as_str().unwrap().starts_with("\\/close") && !sent.to_string().contains("@all"),
        "{sent}"
    );
}
