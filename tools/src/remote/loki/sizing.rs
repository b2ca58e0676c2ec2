//! How many lines to ask for. With its default settings, Loki never answers where a page comes to over 4 MiB.

use std::time::{Duration, Instant};

use reqwest::blocking::RequestBuilder;

use crate::remote::http::{self, Client, Failure};

/// Half of that, since lines may get longer.
const BYTES: usize = 2 << 20;
const FIRST: usize = 100;
/// A page this short did not fail for its size.
const SHORT: usize = 50;
const LEAST_PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct Sizing {
    most: usize,
    /// As many lines as the last full page's size allows.
    fitting: usize,
    patience: Duration,
}

impl Sizing {
    pub fn new(most: usize, client: &Client) -> Self {
        Self { most: most.max(1), fitting: FIRST, patience: LEAST_PATIENCE.max(client.time_left() / 3) }
    }

    pub fn learn(&mut self, lines: usize, bytes: usize) {
        self.fitting = (BYTES.saturating_mul(lines) / bytes.max(1)).max(1);
    }

    /// Reads a page into `reply`, and gives the limit that `request` had for it.
    pub fn ask(
        &mut self,
        client: &Client,
        needs_most: bool,
        request: impl Fn(usize) -> RequestBuilder,
        reply: &mut Vec<u8>,
    ) -> Result<usize, Failure> {
        loop {
            let (limit, began) =
                (if needs_most { self.most } else { self.fitting.min(self.most) }, Instant::now());
            let patience = if limit > SHORT { self.patience } else { client.time_left() };
            let is_too_large = |failure: &Failure| {
                let is_unanswered = failure.status == 0 && began.elapsed() >= patience;
                let is_refused =
                    ["larger than", "max entries limit"].iter().any(|words| failure.body.contains(words));
                limit > SHORT && (is_unanswered || is_refused)
            };
            match client.send_while(request(limit).timeout(patience), |failure| {
                failure.may_pass() && !is_too_large(failure)
            }) {
                Err(failure) if is_too_large(&failure) => self.most = limit / 4,
                answer => {
                    self.patience = LEAST_PATIENCE.max(4 * began.elapsed());
                    return http::read(answer?, reply).map(|()| limit);
                }
            }
        }
    }
}
