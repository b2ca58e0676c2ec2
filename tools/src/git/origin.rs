//! A repository on another machine: mirroring it, pushing to it, and its pages. Git's own client speaks HTTPS and SSH.

use std::{
    fs::File,
    path::{Path, PathBuf},
    process::Command,
    time::{Duration, Instant},
};

use super::{Repo, browse::failed};
use crate::{
    process::{self, Exit},
    redact::redact,
    remote::http::basic_credentials,
    scan::Cancel,
    secret::Secret,
    services::tidy,
};

const PATIENCE: Duration = Duration::from_secs(300);

pub struct Origin<'a> {
    pub url: &'a str,
    pub token: Option<&'a Secret>,
}

/// `https://host/path`, `ssh://…` or `user@host:path`.
pub fn is_url(place: &str) -> bool {
    place.contains("://")
        || place.split_once(':').is_some_and(|(host, _)| host.contains('@') && !host.contains('/'))
}

/// The page of the project that a git URL names, without any credentials.
pub fn web_page(url: &str) -> Option<String> {
    let url = if url.contains("://") { url.into() } else { format!("ssh://{}", url.replacen(':', "/", 1)) };
    let url = reqwest::Url::parse(&url)
        .ok()
        .filter(|url| url.scheme() != "file" && url.host_str().is_some_and(|host| !host.is_empty()))?;
    let site = if url.scheme().starts_with("http") {
        url.origin().ascii_serialization()
    } else {
        format!("https://{}", url.host_str()?)
    };
    Some(site + url.path().trim_end_matches('/').trim_end_matches(".git"))
}

/// An empty repository, with no hooks or settings.
fn scratch() -> Result<tempfile::TempDir, String> {
    let folder = tempfile::tempdir().map_err(|error| error.to_string())?;
    git2::Repository::init_bare(folder.path()).map_err(failed)?;
    Ok(folder)
}

impl Origin<'_> {
    /// Brings the mirror under `folder` up to date. If that fails, an older mirror is still given, with the reason.
    pub fn mirror(&self, folder: &Path, cancel: &Cancel) -> Result<(PathBuf, Option<String>), String> {
        let name = web_page(self.url).unwrap_or_else(|| redact(self.url));
        let path = folder.join(name.split(['/', ':']).map(tidy).collect::<Vec<_>>().join("+") + ".git");
        let locked = std::fs::create_dir_all(folder).and_then(|()| File::create(path.with_extension("lock")));
        let _turn = locked
            .and_then(|lock| lock.lock().map(|()| lock))
            .map_err(|error| format!("{} cannot be written to: {error}", folder.display()))?;
        let mirror = git2::Repository::init_bare(&path).map_err(failed)?;
        let refs =
            ["+refs/heads/*:refs/remotes/origin/*", "+refs/tags/*:refs/tags/*", "+HEAD:refs/coroner/head"];
        let fetch = |refs: &[&str]| {
            self.git(&path, &[&["fetch", "--quiet", "--prune", "--", self.url], refs].concat(), cancel)
        };
        let mut fetched = fetch(&refs);
        // On a bare server, HEAD often names a branch that was never pushed.
        for branch in ["main", "master"] {
            if fetched.as_ref().is_err_and(|error| error.contains("remote ref HEAD")) {
                fetched = fetch(&[refs[0], refs[1], &refs[2].replace("HEAD", branch)]).or(fetched);
            }
        }
        let head = mirror.refname_to_id("refs/coroner/head");
        match (fetched.map_err(|error| format!("{name} cannot be fetched: {error}")), head) {
            (fetched, Ok(head)) => {
                mirror.set_head_detached(head).map_err(failed)?;
                Ok((path, fetched.err().map(|error| format!("{error}; an older copy was used"))))
            }
            (fetched, Err(error)) => Err(fetched.err().unwrap_or_else(|| failed(error))),
        }
    }

    fn list(&self, name: &str, cancel: &Cancel) -> Result<String, String> {
        self.git(scratch()?.path(), &["ls-remote", "--symref", "--", self.url, name], cancel)
    }

    /// The branch that its HEAD names.
    pub fn default_branch(&self, cancel: &Cancel) -> Result<String, String> {
        let listed = self.list("HEAD", cancel)?;
        let branch = listed.strip_prefix("ref: refs/heads/").and_then(|rest| rest.split_whitespace().next());
        branch.map(String::from).ok_or("it has no default branch".into())
    }

    pub fn tip(&self, branch: &str, cancel: &Cancel) -> Result<Option<String>, String> {
        Ok(self.list(&format!("refs/heads/{branch}"), cancel)?.split_whitespace().next().map(String::from))
    }

    /// Pushes from an empty repository that borrows the objects, so that the real one's hooks and settings run nothing.
    pub fn push(&self, repo: &Repo, commit: &str, branch: &str, cancel: &Cancel) -> Result<(), String> {
        let scratch = scratch()?;
        let objects = repo.git.commondir().join("objects");
        std::fs::write(
            scratch.path().join("objects/info/alternates"),
            objects.as_os_str().as_encoded_bytes(),
        )
        .map_err(|error| error.to_string())?;
        // Without this, git would look for the parents that a shallow clone lacks.
        let _ = std::fs::copy(repo.git.commondir().join("shallow"), scratch.path().join("shallow"));
        let refspec = format!("{commit}:refs/heads/{branch}");
        self.git(scratch.path(), &["push", "--quiet", "--", self.url, &refspec], cancel).map(drop)
    }

    fn git(&self, git_dir: &Path, arguments: &[&str], cancel: &Cancel) -> Result<String, String> {
        let mut git = Command::new("git");
        git.arg("--git-dir")
            .arg(git_dir)
            .args(["-c", "core.hooksPath=/dev/null", "-c", "gc.autoDetach=false"])
            .args(arguments);
        git.envs([
            ("LC_ALL", "C"),
            ("GIT_TERMINAL_PROMPT", "0"),
            ("GIT_ALLOW_PROTOCOL", "https:http:ssh:git:file"),
            ("SSH_ASKPASS_REQUIRE", "never"),
        ]);
        if let Some(token) = self.token {
            // In the environment, since anyone can read a command line.
            let header = format!("Authorization: {}", basic_credentials("x-access-token", &token.read()?));
            git.envs([
                ("GIT_CONFIG_COUNT", "2"),
                ("GIT_CONFIG_KEY_0", "http.extraHeader"),
                ("GIT_CONFIG_VALUE_0", &header),
            ]);
            git.envs([("GIT_CONFIG_KEY_1", "http.followRedirects"), ("GIT_CONFIG_VALUE_1", "false")]);
        }
        let finished = process::run(git, Instant::now() + PATIENCE, 1 << 20, cancel)
            .map_err(|error| format!("git cannot be run: {error}"))?;
        match finished.exit {
            // GitLab redirects to this spelling, and a token follows no redirect.
            Exit::Code(1..)
                if !self.url.ends_with(".git")
                    && process::tail(&finished.stderr, 300).contains("error: 301") =>
            {
                let url = format!("{}.git", self.url.trim_end_matches('/'));
                let arguments: Vec<&str> =
                    arguments.iter().map(|word| if *word == self.url { &url } else { *word }).collect();
                Origin { url: &url, ..*self }.git(git_dir, &arguments, cancel)
            }
            Exit::Code(0) => Ok(process::tail(&finished.stdout, 1000)),
            Exit::Code(_) => Err(process::tail(&finished.stderr, 300).replace('`', "'").replace('\n', " ")),
            _ => Err("git took too long".into()),
        }
    }
}

impl Repo {
    pub fn origin_url(&self) -> Option<String> {
        Some(crate::bytes::text(self.git.find_remote("origin").ok()?.url_bytes()))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_page_has_no_credentials() {
        for url in [
            "git@example.com:a/b.git",
            "https://ann:secret@example.com/a/b",
            "ssh://git@example.com:2222/a/b.git",
        ] {
            assert_eq!(super::web_page(url).as_deref(), Some("https://example.com/a/b"));
        }
        assert_eq!(super::web_page("/srv/b.git"), None);
    }
}
