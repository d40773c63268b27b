//! One HTTP exchange, within the API's timeout, retries, rate limit and size cap, and the run's deadline.

use std::error::Error;
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBuilder};
use jiff::fmt::rfc2822::DateTimeParser;
use jiff::{SignedDuration, Timestamp};
use pipeline::config::api::Api;
use reqwest::header::{AGE, DATE, HeaderMap, RETRY_AFTER};
use reqwest::{RequestBuilder, StatusCode};
use url::Url;

use crate::fault::Fault;

/// A server that asks for more is better left to the next run.
const LONGEST_WAIT: Duration = Duration::from_secs(15 * 60);
/// How far a server that sends no `Date` may lag behind this machine.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(15);

pub struct Transport {
    /// With whether it has the certificates for HTTPS.
    http: Option<(reqwest::Client, bool)>,
    pub requests: u64,
    pub retried: u64,
    retries: usize,
    timeout: Duration,
    max_page_mb: u16,
    spacing: Duration,
    next_slot: Instant,
    deadline: Option<Instant>,
}

pub struct Response {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    /// By the server's clock, no later than the moment at which it read its data.
    pub clock: Timestamp,
}

enum Attempt {
    Answered(Response),
    TooLarge,
}

impl Transport {
    pub fn new(api: &Api, deadline: Option<Instant>) -> Self {
        Self {
            http: None,
            requests: 0,
            retried: 0,
            retries: api.retries,
            timeout: api.timeout.0,
            max_page_mb: api.max_page_mb,
            spacing: api.requests_per_second.map_or(Duration::ZERO, |rate| Duration::from_secs_f64(1.0 / rate)),
            next_slot: Instant::now(),
            deadline,
        }
    }

    /// Certificates are loaded at the first HTTPS URL, so that plain HTTP works on a machine that has none.
    pub fn http(&mut self, url: &Url) -> Result<reqwest::Client, Fault> {
        let is_https = url.scheme() == "https";
        if let Some((http, _)) = self.http.as_ref().filter(|(_, has_certificates)| *has_certificates || !is_https) {
            return Ok(http.clone());
        }
        let builder = reqwest::Client::builder()
            .user_agent(concat!("silversmith/", env!("CARGO_PKG_VERSION")))
            // reqwest would take custom headers along to another origin.
            .redirect(reqwest::redirect::Policy::none())
            .timeout(self.timeout);
        let http = if is_https { builder } else { builder.tls_certs_only([]) }.build();
        let http = http.map_err(|error| Fault::Setup(format!("cannot set up HTTPS: {}", root_cause(&error))))?;
        self.http = Some((http.clone(), is_https));
        Ok(http)
    }

    /// Gives any answer that another try would not change. `shown` is the URL without its secrets.
    pub async fn send(&mut self, shown: &Url, request: impl Fn() -> RequestBuilder) -> Result<Response, Fault> {
        let mut backoff = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(250))
            .with_max_delay(Duration::from_secs(30))
            .with_max_times(self.retries)
            .with_jitter()
            .build();
        let mut cause = "no answer".to_owned();
        loop {
            let attempt = match self.deadline {
                None => Some(self.attempt(request()).await),
                Some(deadline) if self.next_slot.max(Instant::now()) >= deadline => None,
                Some(deadline) => tokio::time::timeout_at(deadline.into(), self.attempt(request())).await.ok(),
            };
            let url = shown.to_string();
            let (mut status, mut asked) = (None, None);
            cause = match attempt {
                None => return Err(Fault::OutOfTime { url, cause: format!("{cause}, and no time is left") }),
                Some(Ok(Attempt::TooLarge)) => {
                    let advice = "ask for smaller pages, or raise `max_page_mb`";
                    return Err(Fault::unproven(shown, format!("the page is over {} MB: {advice}", self.max_page_mb)));
                }
                Some(Ok(Attempt::Answered(response))) if !may_pass(&response) => return Ok(response),
                Some(Ok(Attempt::Answered(response))) => {
                    (status, asked) = (Some(response.status), retry_after(&response.headers));
                    let wait = asked.map(|wait| format!(" (asked to wait {} s)", wait.as_secs())).unwrap_or_default();
                    format!("HTTP {}{wait}", response.status)
                }
                Some(Err(error)) if error.is_timeout() => format!("no complete answer within {:?}", self.timeout),
                Some(Err(error)) => format!("the connection failed: {}", root_cause(&error.without_url())),
            };
            let wait = backoff.next().map(|wait| wait.max(asked.unwrap_or_default()));
            match wait {
                Some(wait) if wait <= LONGEST_WAIT => self.next_slot = self.next_slot.max(Instant::now() + wait),
                Some(_) => return Err(Fault::OutOfTime { url, cause }),
                None if matches!(status, Some(StatusCode::TOO_MANY_REQUESTS | StatusCode::FORBIDDEN)) => {
                    return Err(Fault::Throttled { url, cause });
                }
                None => return Err(Fault::Unavailable { url, cause }),
            }
            self.retried += 1;
            tracing::debug!(status = status.map(|status| status.as_u16()), ?wait, "retrying a request");
        }
    }

    async fn attempt(&mut self, request: RequestBuilder) -> reqwest::Result<Attempt> {
        if self.next_slot > Instant::now() {
            tokio::time::sleep_until(self.next_slot.into()).await;
        }
        let sent = Instant::now();
        self.next_slot = sent + self.spacing;
        self.requests += 1;
        let mut response = request.send().await?;
        let headers = std::mem::take(response.headers_mut());
        // `Date` is stamped after the query ran, and a cache may have held the answer since.
        let clock = date(&headers, DATE.as_str()).unwrap_or_else(|| Timestamp::now() - CLOCK_SKEW);
        let since = sent.elapsed().saturating_add(seconds(&headers, AGE.as_str()).unwrap_or_default());
        let clock = clock.checked_sub(since).unwrap_or(Timestamp::UNIX_EPOCH);

        let cap = usize::from(self.max_page_mb) << 20;
        let expected = response.content_length().map_or(0, |length| usize::try_from(length).unwrap_or(usize::MAX));
        if expected > cap {
            return Ok(Attempt::TooLarge);
        }
        let mut body = Vec::with_capacity(expected);
        while let Some(chunk) = response.chunk().await? {
            if body.len() + chunk.len() > cap {
                return Ok(Attempt::TooLarge);
            }
            body.extend_from_slice(&chunk);
        }
        Ok(Attempt::Answered(Response { status: response.status(), headers, body, clock }))
    }
}

fn may_pass(response: &Response) -> bool {
    match response.status {
        StatusCode::TOO_MANY_REQUESTS | StatusCode::REQUEST_TIMEOUT => true,
        // Some APIs refuse a client that is too fast this way.
        StatusCode::FORBIDDEN => response.headers.contains_key(RETRY_AFTER) || quota_reset(&response.headers).is_some(),
        status => status.is_server_error(),
    }
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    seconds(headers, RETRY_AFTER.as_str())
        .or_else(|| date(headers, RETRY_AFTER.as_str()).map(|moment| until(moment, headers)))
        .or_else(|| quota_reset(headers))
}

/// When a used-up quota starts again: GitHub and its imitators give a time since 1970, others a number of seconds.
fn quota_reset(headers: &HeaderMap) -> Option<Duration> {
    const A_YEAR: u64 = 365 * 86_400;
    headers.get("x-ratelimit-remaining").filter(|left| *left == "0")?;
    let reset = seconds(headers, "x-ratelimit-reset")?;
    if reset.as_secs() < A_YEAR {
        return Some(reset);
    }
    // Milliseconds since 1970 are out of range here, and left to the usual backoff.
    Some(until(Timestamp::UNIX_EPOCH.checked_add(reset).ok()?, headers))
}

fn until(moment: Timestamp, headers: &HeaderMap) -> Duration {
    let now = date(headers, DATE.as_str()).unwrap_or_else(Timestamp::now);
    moment.duration_since(now).try_into().unwrap_or_default()
}

fn seconds(headers: &HeaderMap, name: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(headers.get(name)?.to_str().ok()?.parse().ok()?).ok()
}

fn date(headers: &HeaderMap, name: &str) -> Option<Timestamp> {
    DateTimeParser::new().relaxed_weekday(true).parse_timestamp(headers.get(name)?.as_bytes()).ok()
}

fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
