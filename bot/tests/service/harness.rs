//! An installation in a temporary folder, with the demo's incident as its service `checkout-service`.

use std::{
    fs::File,
    path::PathBuf,
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use reqwest::blocking::{Client, RequestBuilder};
use serde_json::{Value, json};

pub const KEY: &str = "the-admin-key";
pub const SERVICE: &str = "checkout-service";
/// When the demo's incident begins.
pub const ONSET: &str = "2026-06-08T14:32:00Z";

const SERVICES: &str = r#"
[services.checkout-service]
logs = ["logs"]
repo = "repo"
labels = { team = "pay*" }
[services.tiny]
logs = ["tiny.log"]
[services.stuck]
logs = ["gate"]
"#;

#[derive(Clone, Copy, PartialEq)]
pub enum Size {
    Embedded,
    Cluster,
}

/// Killed when dropped.
pub struct Process {
    pub child: Child,
    pub log: PathBuf,
}

impl Process {
    pub fn start(mut command: Command, log: PathBuf) -> Self {
        Self {
            child: command.stdout(Stdio::null()).stderr(File::create(&log).unwrap()).spawn().unwrap(),
            log,
        }
    }

    pub fn said(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap()
    }

    /// The first line of its log with this message.
    #[track_caller]
    pub fn says(&self, message: &str) -> Value {
        let lines =
            || self.said().lines().filter_map(|line| serde_json::from_str(line).ok()).collect::<Vec<Value>>();
        eventually(|| lines().into_iter().find(|line| line["message"] == message))
    }

    pub fn signal(&self, name: &str) {
        assert!(
            Command::new("sh")
                .args(["-c", &format!("kill -{name} {}", self.child.id())])
                .status()
                .unwrap()
                .success()
        );
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
        if std::thread::panicking() {
            let said = self.said();
            eprintln!(
                "{}:\n{}",
                self.log.display(),
                &said[said.floor_char_boundary(said.len().saturating_sub(3000))..]
            );
        }
    }
}

pub struct Bot {
    pub server: Option<Process>,
    pub workers: Vec<Process>,
    pub env: Vec<(&'static str, String)>,
    pub url: String,
    pub client: Client,
    size: Size,
    home: tempfile::TempDir,
}

impl Bot {
    pub fn start(size: Size, settings: &str) -> Self {
        let mut bot = Self::prepare(size, settings);
        bot.boot();
        bot
    }

    pub fn prepare(size: Size, settings: &str) -> Self {
        #[expect(deprecated, reason = "it is the one that the program builds")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let client = Client::builder().no_proxy().timeout(Duration::from_secs(120)).build().unwrap();
        let (home, env) = (tempfile::tempdir().unwrap(), vec![("CORONER_API_KEY", KEY.into())]);
        let mut bot = Self { server: None, workers: Vec::new(), env, url: String::new(), client, size, home };
        std::fs::write(bot.path("coroner.toml"), format!("{settings}\n{SERVICES}")).unwrap();
        std::fs::write(
            bot.path("tiny.log"),
            "2026-06-08T14:00:00Z INFO up\n2026-06-08T14:40:00Z INFO still up\n",
        )
        .unwrap();
        bot.close_gate();
        // The demo writes its incident before it starts to investigate.
        bot.command(&["demo", "--timeout", "1ns"]).output().unwrap();
        let demo = std::fs::read_dir(bot.path("data/demo")).unwrap().next().unwrap().unwrap().path();
        ["logs", "repo"].iter().for_each(|name| std::fs::rename(demo.join(name), bot.path(name)).unwrap());
        std::fs::remove_dir_all(bot.path("data")).unwrap();
        if size == Size::Cluster {
            let [postgresql, rabbitmq] =
                ["CORONER_TEST_POSTGRESQL", "CORONER_TEST_RABBITMQ"].map(|name| std::env::var(name).unwrap());
            let name = format!("test_{}", uuid::Uuid::now_v7().simple());
            let create = ["-qX", &format!("{postgresql}/postgres"), "-c", &format!("CREATE DATABASE {name}")];
            assert!(Command::new("psql").args(create).status().unwrap().success());
            bot.env.extend([
                ("CORONER_DATABASE_URL", format!("{postgresql}/{name}")),
                ("CORONER_AMQP_URL", rabbitmq),
                ("CORONER_AMQP_QUEUE", name),
            ]);
        }
        bot
    }

    /// Starts a server and whatever else it takes to run jobs, in place of any before.
    pub fn boot(&mut self) {
        self.workers.clear();
        self.serve();
        if self.size == Size::Cluster {
            self.add_worker();
        }
    }

    pub fn serve(&mut self) {
        self.server = None;
        let (server, url) = self.replica();
        (self.server, self.url) = (Some(server), url);
    }

    pub fn replica(&self) -> (Process, String) {
        let server = self.spawn(&["serve", "--listen", "127.0.0.1:0"]);
        let url = format!("http://{}", server.says("listening")["address"].as_str().unwrap());
        (server, url)
    }

    pub fn add_worker(&mut self) {
        let worker = self.spawn(&["worker"]);
        worker.says("working");
        self.workers.push(worker);
    }

    /// The process that runs the jobs.
    pub fn worker(&mut self) -> &mut Process {
        self.workers.first_mut().or(self.server.as_mut()).unwrap()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_coroner"));
        command
            .args(arguments)
            .env_clear()
            .envs(self.env.iter().cloned())
            .envs([("TZ", "UTC"), ("USER", "sam")]);
        command
            .envs([("CORONER_DATA_DIR", self.path("data")), ("CORONER_CONFIG", self.path("coroner.toml"))]);
        command
    }

    fn spawn(&self, arguments: &[&str]) -> Process {
        Process::start(
            self.command(arguments),
            self.path(&format!("{}-{}.log", arguments[0], uuid::Uuid::now_v7())),
        )
    }

    /// Makes the logs of the service `stuck` a pipe that nobody writes to, so that its runs hang.
    pub fn close_gate(&self) {
        assert!(Command::new("mkfifo").arg(self.path("gate")).status().unwrap().success());
    }

    /// Lets the runs that hang there finish, and later ones pass.
    pub fn open_gate(&self) {
        let mut pipe = File::options().read(true).write(true).open(self.path("gate")).unwrap();
        std::fs::copy(self.path("tiny.log"), self.path("gate.new")).unwrap();
        std::fs::rename(self.path("gate.new"), self.path("gate")).unwrap();
        std::io::copy(&mut File::open(self.path("tiny.log")).unwrap(), &mut pipe).unwrap();
    }

    pub fn request(&self, method: &str, path: &str) -> RequestBuilder {
        self.client.request(method.parse().unwrap(), format!("{}{path}", self.url))
    }

    pub fn call(&self, key: &str, method: &str, path: &str, body: &Value) -> (u16, Value) {
        let request = self.request(method, path).bearer_auth(key);
        answer(if body.is_null() { request } else { request.json(body) })
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        succeeded(self.call(KEY, "GET", path, &Value::Null))
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: Value) -> Value {
        succeeded(self.call(KEY, "POST", path, &body))
    }

    /// The new run's path.
    #[track_caller]
    pub fn submit(&self, service: &str, user: &str) -> String {
        path_of(
            &self.post("/api/runs", json!({"description": "it is slow", "service": service, "user": user}))["id"],
        )
    }

    #[track_caller]
    pub fn reaches(&self, run: &str, status: &str) -> Value {
        eventually(|| Some(self.get(run)).filter(|run| run["status"] == status))
    }

    /// The run once no worker has it, whatever the critic made of it.
    #[track_caller]
    pub fn reported(&self, run: &str) -> Value {
        let run = eventually(|| {
            Some(self.get(run)).filter(|run| run["status"] != "queued" && run["status"] != "running")
        });
        assert!(run["report"].is_object(), "{run}");
        run
    }

    /// Every page of a list.
    pub fn all(&self, what: &str, filter: &str) -> Vec<Value> {
        let (mut all, mut before) = (Vec::new(), String::new());
        loop {
            let page = self.get(&format!("/api/{what}?limit=200&{filter}{before}"));
            all.extend(page[what].as_array().unwrap().clone());
            let Some(next) = page["next"].as_str() else { return all };
            before = format!("&before={next}");
        }
    }

    /// Waits for the run to end.
    pub fn events(&self, run: &str) -> Vec<Value> {
        events_in(
            &self.request("GET", &format!("{run}/events")).bearer_auth(KEY).send().unwrap().text().unwrap(),
        )
    }

    pub fn planted_commit(&self) -> String {
        self.git(&["log", "--format=%H", "-Sfor item in"])
    }

    /// In the demo's repository.
    #[track_caller]
    pub fn git(&self, arguments: &[&str]) -> String {
        let mut git = Command::new("git");
        git.args(["-c", "user.name=Sam", "-c", "user.email=sam@example.invalid"])
            .env("GIT_CONFIG_GLOBAL", "/dev/null");
        let output = git.args(arguments).current_dir(self.path("repo")).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim().into()
    }

    /// Adds to the end of the settings.
    pub fn configure(&self, more: &str) {
        let settings = std::fs::read_to_string(self.path("coroner.toml")).unwrap();
        std::fs::write(self.path("coroner.toml"), format!("{settings}\n{more}\n")).unwrap();
    }

    /// A command's exit code and its JSON.
    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> (i32, Value) {
        let output = self.command(arguments).args(["--format", "json"]).output().unwrap();
        let document = serde_json::from_slice(&output.stdout);
        (
            output.status.code().unwrap(),
            document.unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr))),
        )
    }
}

pub fn free_address() -> String {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string()
}

pub fn answer(request: RequestBuilder) -> (u16, Value) {
    let response = request.send().unwrap();
    let (status, text) = (response.status().as_u16(), response.text().unwrap());
    (status, serde_json::from_str(&text).unwrap_or(text.into()))
}

#[track_caller]
fn succeeded((status, body): (u16, Value)) -> Value {
    assert!(status < 300, "{status}: {body}");
    body
}

pub fn path_of(id: &Value) -> String {
    format!("/api/runs/{}", id.as_str().unwrap())
}

pub fn events_in(stream: &str) -> Vec<Value> {
    stream
        .lines()
        .filter_map(|line| line.strip_prefix("data: "))
        .map(|data| serde_json::from_str(data).unwrap())
        .collect()
}

pub fn of_type<'a>(events: &'a [Value], types: &[&str]) -> Vec<&'a Value> {
    events.iter().filter(|event| types.iter().any(|name| event["type"] == *name)).collect()
}

#[track_caller]
pub fn eventually<T>(mut look: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(90);
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(Instant::now() < deadline, "it never happened");
        std::thread::sleep(Duration::from_millis(25));
    }
}

/// One alert as Alertmanager lists it. Times are of the demo's day.
pub fn alert(name: &str, labels: Value, starts: &str, ends: Option<&str>) -> Value {
    let mut alert = json!({
        "status": if ends.is_some() { "resolved" } else { "firing" }, "labels": labels,
        "annotations": {"summary": "p95 latency is high"}, "startsAt": format!("2026-06-08T{starts}:00Z"),
        "endsAt": ends.map_or("0001-01-01T00:00:00Z".into(), |ends| format!("2026-06-08T{ends}:00Z")),
    });
    alert["labels"]["alertname"] = name.into();
    alert
}

pub fn group(alerts: &[Value]) -> Value {
    json!({"version": "4", "groupKey": "{}:{}", "truncatedAlerts": 0, "receiver": "coroner", "alerts": alerts})
}

pub fn hmac(secret: &str, text: &str) -> String {
    use hmac::{KeyInit, Mac};
    hex::encode(
        hmac::Hmac::<sha2::Sha256>::new_from_slice(secret.as_bytes())
            .unwrap()
            .chain_update(text)
            .finalize()
            .into_bytes(),
    )
}
