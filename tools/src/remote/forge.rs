//! GitHub and GitLab: what was deployed, which pull request a commit came in, and issues and pull requests on request.

use std::time::{Duration, Instant};

use reqwest::blocking::Response;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    CHANGES_SINCE, Change, Fetch, Fetched,
    http::{self, Access, Client, Failure},
    labels::{self, Labels, Within},
    list, time_of,
};
use crate::{secret::Secret, time::timestamp};

const PATIENCE: Duration = Duration::from_secs(30);
const MOST_PAGES: usize = 20;
/// Each of GitHub's takes a call of its own, and it forgets that one succeeded 90 days later.
const MOST_DEPLOYS: usize = 12;
const MOST_STATUS_CALLS: usize = 30;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Forge {
    /// `owner/name`.
    github: Option<String>,
    /// The project's path.
    gitlab: Option<String>,
    api_url: Option<String>,
    pub token: Option<Secret>,
    /// Deployments to this environment count as deploys.
    environment: Option<String>,
    /// Published releases count as deploys.
    #[serde(default)]
    releases: bool,
}

/// A connection to one project.
struct Project<'a> {
    forge: &'a Forge,
    client: Client,
    path: Vec<&'a str>,
}

impl Forge {
    pub fn name(&self) -> &'static str {
        if self.github.is_some() { "GitHub" } else { "GitLab" }
    }

    pub fn tells_of_deploys(&self) -> bool {
        self.environment.is_some() || self.releases
    }

    /// With an alert's labels in its project and environment.
    pub fn filled(&self, labels: &Labels) -> Result<Self, String> {
        let fill = |template: &Option<String>| {
            template.as_deref().map(|text| labels::fill(text, labels, Within::Word)).transpose()
        };
        Ok(Self {
            github: fill(&self.github)?,
            gitlab: fill(&self.gitlab)?,
            environment: fill(&self.environment)?,
            ..self.clone()
        })
    }

    fn project(&self, deadline: Instant) -> Result<Project<'_>, String> {
        let (usual, path) = match (&self.github, &self.gitlab) {
            (Some(name), None) => {
                ("https://api.github.com", ["repos"].into_iter().chain(name.split('/')).collect())
            }
            (None, Some(path)) => ("https://gitlab.com/api/v4", vec!["projects", path]),
            _ => {
                return Err(
                    "a forge needs either `github = \"OWNER/NAME\"` or `gitlab = \"GROUP/NAME\"`".into()
                );
            }
        };
        let access = Access { token: self.token.clone(), ..Access::default() };
        Ok(Project {
            forge: self,
            client: Client::new(self.api_url.as_deref().unwrap_or(usual), &access, deadline)?,
            path,
        })
    }

    /// The project's page, which also shows that the token can read it.
    pub fn page(&self) -> Result<String, String> {
        let project = self.project(Instant::now() + PATIENCE)?;
        address(&project.client.json(project.client.get(&project.path))?)
    }

    pub(super) fn deploys(&self, fetch: &Fetch) -> Result<Fetched, String> {
        let (project, window) = (self.project(fetch.deadline)?, fetch.wanted.window);
        let (since, mut changes) = (window.since - CHANGES_SINCE, Vec::new());
        let mut add = |time: Option<i64>, revision: &Value| {
            let change = revision.as_str().map(|revision| Change::Deploy { revision: revision.into() });
            changes.extend(time.filter(|time| *time < window.until).zip(change));
        };
        let is_old = |item: &Value| {
            time_of(&item["updated_at"]).or(time_of(&item["created_at"])).is_some_and(|time| time < since)
        };
        if let Some(environment) = &self.environment {
            // There is no bound in time, since the deploy before the last may be of any age.
            let newest_first = [("status", "success"), ("order_by", "updated_at"), ("sort", "desc")];
            let query = [
                &[("environment", &**environment)][..],
                if self.gitlab.is_some() { &newest_first[..] } else { &[] },
            ]
            .concat();
            let all = project.pages(&["deployments"], &query, is_old)?;
            let mut live = 0;
            let earlier = all.iter().filter(|deploy| time_of(&deploy["created_at"]) < Some(window.until));
            for deploy in earlier.take(if self.github.is_some() { MOST_STATUS_CALLS } else { usize::MAX }) {
                if self.gitlab.is_some() {
                    add(
                        time_of(&deploy["deployable"]["finished_at"]).or(time_of(&deploy["updated_at"])),
                        &deploy["sha"],
                    );
                    continue;
                }
                // GitHub's deployment is only a request. Its outcome and time are in its statuses.
                let statuses =
                    project.pages(&["deployments", &deploy["id"].to_string(), "statuses"], &[], |_| false)?;
                let successes = statuses.iter().filter(|status| status["state"] == "success");
                let time = successes.filter_map(|status| time_of(&status["created_at"])).min();
                add(time, &deploy["sha"]);
                live += usize::from(time.is_some());
                if live == MOST_DEPLOYS {
                    break;
                }
            }
        }
        if self.releases {
            for release in project
                .pages(&["releases"], &[], is_old)?
                .iter()
                .filter(|release| release["prerelease"] != true)
            {
                add(
                    time_of(&release["published_at"]).or(time_of(&release["released_at"])),
                    &release["tag_name"],
                );
            }
        }
        Fetched::of_changes(fetch.name, fetch.service(), changes)
    }

    /// The page of the pull or merge request that brought a commit.
    pub fn pull_request_of(&self, commit: &str) -> Result<Option<String>, String> {
        let project = self.project(Instant::now() + Duration::from_secs(3))?;
        let path: &[&str] = if self.github.is_some() {
            &["commits", commit, "pulls"]
        } else {
            &["repository", "commits", commit, "merge_requests"]
        };
        // GitLab also lists those that were closed, and those that took it on to another branch.
        let all = project.pages(path, &[], |_| true)?;
        all.iter()
            .min_by_key(|request| time_of(&request["merged_at"]).unwrap_or(i64::MAX))
            .map(address)
            .transpose()
    }

    /// Opens each issue, given as a marker, a title and a body, unless one with its marker is there. Gives their pages.
    pub fn file_issues(&self, issues: &[[String; 3]], since: i64) -> Result<Vec<String>, String> {
        let (project, since) = (self.project(Instant::now() + 4 * PATIENCE)?, timestamp(since).to_string());
        let (field, query) = if self.github.is_some() {
            ("body", [("state", "all"), ("since", &*since)])
        } else {
            ("description", [("scope", "all"), ("updated_after", &*since)])
        };
        let existing = project.pages(&["issues"], &query, |_| false)?;
        let file = |[marker, title, body]: &[String; 3]| {
            let marker = format!("<!-- coroner {marker} -->");
            match existing
                .iter()
                .find(|issue| issue[field].as_str().is_some_and(|text| text.contains(&marker)))
            {
                Some(issue) => address(issue),
                None => {
                    let issue =
                        json!({"title": unmentioned(title), field: format!("{}\n\n{marker}", inert(body))});
                    address(&http::json_of(project.create("issues", &issue)?)?)
                }
            }
        };
        issues.iter().map(file).collect()
    }

    /// Opens a draft, unless the branch has one. Gives its page, and whether the plan allowed it to be a draft.
    pub fn open_pull_request(
        &self,
        branch: &str,
        base: &str,
        title: &str,
        body: &str,
    ) -> Result<(String, bool), String> {
        let (title, body) = (unmentioned(title), inert(body));
        let project = self.project(Instant::now() + PATIENCE)?;
        let head = format!("{}:{branch}", project.path[1]);
        let (kind, query, mut new) = if self.github.is_some() {
            (
                "pulls",
                ("head", &*head),
                json!({"head": branch, "base": base, "title": title, "body": body, "draft": true}),
            )
        } else {
            let title = format!("Draft: {title}");
            (
                "merge_requests",
                ("source_branch", branch),
                json!({"source_branch": branch, "target_branch": base, "title": title, "description": body}),
            )
        };
        let earlier = project.pages(&[kind], &[query, ("state", "all")], |_| true)?;
        let was_refused = |request: &&Value| request["state"] == "closed" && request["merged_at"].is_null();
        let request = match earlier.into_iter().find(|request| !was_refused(&request)) {
            Some(request) => request,
            None => http::json_of(match project.create(kind, &new) {
                Err(failure)
                    if failure.status == 422
                        && failure.body.contains("Draft pull requests are not supported") =>
                {
                    new["draft"] = false.into();
                    project.create(kind, &new)?
                }
                created => created?,
            })?,
        };
        Ok((address(&request)?, request["draft"] != false))
    }
}

/// A backslash does not stop a mention, but an invisible character does.
fn unmentioned(text: &str) -> String {
    text.replace('@', "@\u{2060}")
}

/// Markdown that mentions nobody outside its code spans, and has no line that GitLab would run as a quick action.
fn inert(markdown: &str) -> String {
    let line = |line: &str| if line.starts_with('/') { format!("\\{line}") } else { line.into() };
    markdown.replace("\\@", &unmentioned("@")).lines().map(line).collect::<Vec<_>>().join("\n")
}

impl Project<'_> {
    /// Until the last page, or one that ends in an item that is `enough`. Only the page's number is taken from a link.
    fn pages(
        &self,
        path: &[&str],
        query: &[(&str, &str)],
        enough: impl Fn(&Value) -> bool,
    ) -> Result<Vec<Value>, String> {
        let mut items = Vec::new();
        for page in 1..=MOST_PAGES {
            let request = self
                .client
                .get(&[&self.path, path].concat())
                .query(query)
                .query(&[("per_page", 100), ("page", page)]);
            let response = self.client.send(request).map_err(|failure| match failure.status {
                404 => format!("{} has no such project, or the token may not read it", self.forge.name()),
                _ => failure.message,
            })?;
            let has_more = response
                .headers()
                .get_all("link")
                .iter()
                .any(|link| link.to_str().is_ok_and(|link| link.contains("rel=\"next\"")));
            items.extend_from_slice(list(&http::json_of(response)?));
            if !has_more || items.last().is_none_or(&enough) {
                return Ok(items);
            }
        }
        Err(format!("{} lists more than {MOST_PAGES} pages of {}", self.forge.name(), path[0]))
    }

    /// There is no idempotency key, so only a call that was plainly throttled is repeated.
    fn create(&self, kind: &str, body: &Value) -> Result<Response, Failure> {
        let request = self.client.post(&[&self.path[..], &[kind]].concat()).json(body);
        self.client.send_while(request, |failure| {
            failure.status == 429 || (failure.status == 403 && failure.wait.is_some())
        })
    }
}

fn address(item: &Value) -> Result<String, String> {
    let url =
        item["html_url"].as_str().or(item["web_url"].as_str()).and_then(|url| reqwest::Url::parse(url).ok());
    url.filter(|url| url.scheme().starts_with("http"))
        .map(String::from)
        .ok_or("its reply has no address".into())
}
