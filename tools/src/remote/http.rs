//! One way to call an outside service: its credentials, a deadline, and retries that wait as long as they are told.

use std::{
    io::Read,
    path::PathBuf,
    time::{Duration, Instant},
};

use reqwest::{
    Method, Url,
    blocking::{RequestBuilder, Response},
    header::HeaderMap,
};
use serde_json::{Map, Value};

use super::take;
use crate::{redact::excerpt, secret::Secret};

const LARGEST_REPLY: u64 = 256 << 20;
const PAUSES: [Duration; 3] =
    [Duration::from_millis(200), Duration::from_millis(500), Duration::from_secs(1)];

#[derive(Clone, Debug, Default)]
pub struct Access {
    pub token: Option<Secret>,
    pub api_key: Option<Secret>,
    pub user: Option<String>,
    pub password: Option<Secret>,
    /// Certificates to trust, in PEM.
    pub ca_file: Option<PathBuf>,
}

impl Access {
    pub(super) fn take(table: &mut Map<String, Value>) -> Result<Self, String> {
        Ok(Self {
            token: take(table, "token")?,
            api_key: take(table, "api_key")?,
            user: take(table, "user")?,
            password: take(table, "password")?,
            ca_file: take(table, "ca_file")?,
        })
    }
}

pub struct Client {
    inner: reqwest::blocking::Client,
    base: Url,
    authorization: Option<String>,
    deadline: Instant,
}

#[derive(Debug)]
pub struct Failure {
    /// 0 where there was no reply.
    pub status: u16,
    pub body: String,
    /// How long the server asked to be left alone.
    pub wait: Option<Duration>,
    pub message: String,
}

impl From<Failure> for String {
    fn from(failure: Failure) -> Self {
        failure.message
    }
}

impl Failure {
    pub fn unanswered(error: impl std::error::Error) -> Self {
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        let cause = causes.last().map(ToString::to_string).unwrap_or_default();
        Self {
            status: 0,
            body: String::new(),
            wait: None,
            message: format!("it does not answer: {}", excerpt(&cause, 200)),
        }
    }

    fn of(response: Response) -> Self {
        let (status, wait) = (response.status(), asked_wait(response.headers()));
        let mut bytes = Vec::new();
        let _ = response.take(64 << 10).read_to_end(&mut bytes);
        let body = crate::bytes::text(&bytes);
        // GitHub asks for a minute where it names no time.
        let wait = wait.or(body.contains("secondary rate limit").then_some(Duration::from_secs(60)));
        let advice = match status.as_u16() {
            401 => "; check its token, which may have expired",
            403 if wait.is_none() => "; check what its token may do, and that it has not expired",
            301..=308 => "; give the address that it redirects to",
            _ => "",
        };
        // Kubernetes and the forges put the reason after a preamble that would use up its room.
        let document: Value = serde_json::from_str(&body).unwrap_or_default();
        let reason = document["message"].as_str().filter(|_| document["errors"].is_null()).unwrap_or(&body);
        let said = excerpt(&reason.split_whitespace().collect::<Vec<_>>().join(" "), 200);
        Self {
            status: status.as_u16(),
            message: format!("it answered {status}{advice} ({said})"),
            body,
            wait,
        }
    }

    /// GitHub throttles with 403 too.
    pub fn may_pass(&self) -> bool {
        matches!(self.status, 0 | 408 | 429 | 500 | 502..=504 | 529)
            || (self.status == 403 && self.wait.is_some())
    }
}

fn asked_wait(headers: &HeaderMap) -> Option<Duration> {
    let header = |name: &str| headers.get(name)?.to_str().ok();
    let number = |name: &str| header(name)?.parse::<f64>().ok();
    let now = jiff::Timestamp::now().as_second() as f64;
    let date = || jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(header("retry-after")?).ok();
    let reset = |prefix: &str| {
        number(&format!("{prefix}-reset")).filter(|_| number(&format!("{prefix}-remaining")) == Some(0.0))
    };
    let seconds = (number("retry-after-ms").map(|millis| millis / 1000.0))
        .or_else(|| number("retry-after"))
        .or_else(|| Some(date()?.as_second() as f64 - now))
        .or_else(|| Some(reset("x-ratelimit").or(reset("ratelimit"))? - now))?;
    Duration::try_from_secs_f64(seconds.max(0.0)).ok()
}

impl Client {
    pub fn new(url: &str, access: &Access, deadline: Instant) -> Result<Self, String> {
        let base = Url::parse(url.trim()).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let base = base.ok_or("its address must start with http:// or https://")?;
        let basic = |user: &String| {
            let password = access.password.as_ref().map(Secret::read).transpose()?.unwrap_or_default();
            Ok::<_, String>(basic_credentials(user, &password))
        };
        let authorization = match (&access.token, &access.api_key, &access.user) {
            (Some(token), ..) => Some(format!("Bearer {}", token.read()?)),
            (_, Some(key), _) => Some(format!("ApiKey {}", key.read()?)),
            (.., user) => user.as_ref().map(basic).transpose()?,
        };
        // A redirect would take the credentials, or the query, somewhere that the operator never named.
        let mut builder = reqwest::blocking::Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(Duration::from_secs(5))
            .user_agent(concat!("coroner/", env!("CARGO_PKG_VERSION")));
        if let Some(path) = &access.ca_file {
            let certificates =
                reqwest::Certificate::from_pem_bundle(crate::secret::read_text(path)?.as_bytes());
            builder = builder.tls_certs_only(
                certificates.map_err(|_| format!("{} holds no certificate", path.display()))?,
            );
        } else if base.scheme() == "http" {
            // Loading the system's certificates takes longer than a whole small investigation.
            builder = builder.tls_certs_only([]);
        }
        Ok(Self { inner: builder.build().map_err(Failure::unanswered)?, base, authorization, deadline })
    }

    /// The path goes below the configured address. Each segment is escaped, so none can leave it.
    pub fn request(&self, method: Method, segments: &[&str]) -> RequestBuilder {
        let mut url = self.base.clone();
        url.path_segments_mut().expect("an HTTP address has a path").pop_if_empty().extend(segments);
        let request = self.inner.request(method, url);
        self.authorization.iter().fold(request, |request, value| request.header("authorization", value))
    }

    pub fn get(&self, segments: &[&str]) -> RequestBuilder {
        self.request(Method::GET, segments)
    }

    pub fn post(&self, segments: &[&str]) -> RequestBuilder {
        self.request(Method::POST, segments)
    }

    /// For a call that is safe to repeat.
    pub fn send(&self, request: RequestBuilder) -> Result<Response, Failure> {
        self.send_while(request, Failure::may_pass)
    }

    pub fn send_while(
        &self,
        request: RequestBuilder,
        again: impl Fn(&Failure) -> bool,
    ) -> Result<Response, Failure> {
        let attempt = || {
            let Some(request) = request.try_clone() else {
                return Err(Failure::unanswered(std::io::Error::other(
                    "a header holds a character that HTTP does not allow",
                )));
            };
            let unanswered = |error: reqwest::Error| Failure::unanswered(error.without_url());
            let (mut request, left) = (request.build().map_err(unanswered)?, self.time_left());
            *request.timeout_mut() = Some(request.timeout().map_or(left, |own| left.min(*own)));
            let response = self.inner.execute(request).map_err(unanswered)?;
            if response.status().is_success() { Ok(response) } else { Err(Failure::of(response)) }
        };
        for usual in PAUSES {
            match attempt() {
                Err(failure) if again(&failure) && failure.wait.unwrap_or(usual) < self.time_left() => {
                    std::thread::sleep(failure.wait.unwrap_or(usual));
                }
                settled => return settled,
            }
        }
        attempt()
    }

    pub fn time_left(&self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now())
    }

    pub fn json(&self, request: RequestBuilder) -> Result<Value, String> {
        json_of(self.send(request)?)
    }
}

/// Into a buffer that pages can share.
pub(super) fn read(response: Response, buffer: &mut Vec<u8>) -> Result<(), Failure> {
    buffer.clear();
    response.take(LARGEST_REPLY).read_to_end(buffer).map(drop).map_err(Failure::unanswered)
}

pub fn json_of(response: Response) -> Result<Value, String> {
    let mut bytes = Vec::new();
    read(response, &mut bytes)?;
    serde_json::from_slice(&bytes)
        .map_err(|error| format!("its reply is not what was expected ({error}); check its address"))
}

/// The value of an Authorization header, which redaction then knows too.
pub(crate) fn basic_credentials(user: &str, password: &str) -> String {
    let encoded = base64::Engine::encode(&base64::prelude::BASE64_STANDARD, format!("{user}:{password}"));
    crate::redact::hide(&encoded);
    format!("Basic {encoded}")
}
