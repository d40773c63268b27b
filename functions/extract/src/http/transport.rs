//! One HTTP exchange, within the API's timeout, retries, rate limit and size cap, and the run's deadline.

use std::error::Error;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBuilder};
use jiff::fmt::rfc2822::DateTimeParser;
use jiff::{SignedDuration, Timestamp};
use pipeline::config::api::Api;
use reqwest::header::{AGE, DATE, HeaderMap, RETRY_AFTER};
use reqwest::{RequestBuilder, StatusCode};
use url::Url;

use super::credentials::Credentials;
use super::rate_limit::RateLimit;
use crate::error::PullError;

/// A server that asks for more is better left to the next run.
const LONGEST_WAIT: Duration = Duration::from_secs(15 * 60);
/// How far a server that sends no `Date` may lag behind this machine.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(15);
/// GitHub asks for at least this after its secondary rate limit, which may come with no header to say so.
const SECONDARY_LIMIT_WAIT: Duration = Duration::from_secs(60);

pub struct Transport {
    plain: OnceLock<Result<reqwest::Client, String>>,
    secure: OnceLock<Result<reqwest::Client, String>>,
    pub requests: AtomicU64,
    pub retried: AtomicU64,
    retries: usize,
    timeout: Duration,
    max_page_mb: u16,
    rate_limit: Arc<RateLimit>,
    deadline: Option<Instant>,
}

pub struct Response {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    /// By the server's clock, no later than the moment at which it read its data.
    pub clock: Timestamp,
    /// The server may have acted on an earlier attempt, whose response was lost.
    pub was_repeated: bool,
}

enum Attempt {
    Answered(Response),
    TooLarge,
}

impl Transport {
    pub fn new(api: &Api, rate_limit: Arc<RateLimit>, deadline: Option<Instant>) -> Self {
        Self {
            plain: OnceLock::new(),
            secure: OnceLock::new(),
            requests: AtomicU64::new(0),
            retried: AtomicU64::new(0),
            retries: api.retries,
            timeout: api.timeout.0,
            max_page_mb: api.max_page_mb,
            rate_limit,
            deadline,
        }
    }

    /// Certificates are loaded at the first HTTPS URL, so that plain HTTP works on a machine that has none.
    pub fn http(&self, url: &Url) -> Result<&reqwest::Client, PullError> {
        let is_https = url.scheme() == "https";
        let built = if is_https { &self.secure } else { &self.plain }.get_or_init(|| {
            let builder = reqwest::Client::builder()
                .user_agent(concat!("silversmith/", env!("CARGO_PKG_VERSION")))
                // reqwest would take custom headers along to another origin.
                .redirect(reqwest::redirect::Policy::none())
                .timeout(self.timeout);
            if is_https { builder } else { builder.tls_certs_only([]) }.build().map_err(|error| root_cause(&error))
        });
        built.as_ref().map_err(|cause| PullError::Setup(format!("cannot set up HTTPS: {cause}")))
    }

    /// Retries until there is a response that another attempt would not change. `credentials` say what errors hide.
    pub async fn send(
        &self,
        credentials: &Credentials,
        request: impl Fn() -> RequestBuilder,
    ) -> Result<Response, PullError> {
        self.send_with_retries(credentials, request, self.deadline).await
    }

    /// As [`Self::send`], but the deadline does not cut off an attempt that has begun: its response may be the only
    /// copy of a new refresh token.
    pub async fn send_to_the_end(
        &self,
        credentials: &Credentials,
        request: impl Fn() -> RequestBuilder,
    ) -> Result<Response, PullError> {
        self.send_with_retries(credentials, request, None).await
    }

    async fn send_with_retries(
        &self,
        credentials: &Credentials,
        request: impl Fn() -> RequestBuilder,
        cut_off: Option<Instant>,
    ) -> Result<Response, PullError> {
        let backoff = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(250))
            .with_max_delay(Duration::from_secs(30))
            .with_max_times(self.retries)
            .with_jitter();
        let (mut cause, mut was_repeated) = ("no answer".to_owned(), false);
        let mut failures = 0;
        loop {
            let out_of_time = || PullError::OutOfTime(format!("{cause}, and no time is left"));
            let turn = self.rate_limit.take_turn(self.deadline).await.ok_or_else(out_of_time)?;
            let attempt = match cut_off {
                None => self.attempt(request()).await,
                Some(moment) => {
                    tokio::time::timeout_at(moment.into(), self.attempt(request())).await.map_err(|_| out_of_time())?
                }
            };
            // Throttling is counted for the whole origin, so that no request gives up while others are let through.
            let throttles = match &attempt {
                Ok(Attempt::Answered(response)) if is_throttled(response) => Some(turn.throttled()),
                _ => None,
            };
            let earlier_tries = throttles.unwrap_or(failures);
            let (mut status, mut asked) = (None, None);
            cause = match attempt {
                Ok(Attempt::TooLarge) => {
                    let advice = "ask for smaller pages, or raise `max_page_mb`";
                    return Err(PullError::Unproven(format!("the page is over {} MB: {advice}", self.max_page_mb)));
                }
                Ok(Attempt::Answered(response)) if !is_temporary(&response) => {
                    turn.answered();
                    return Ok(Response { was_repeated, ..response });
                }
                Ok(Attempt::Answered(response)) => {
                    (status, asked) = (Some(response.status), retry_after(&response.headers));
                    if asked.is_none() && is_secondary_limit(&response) {
                        asked = Some(SECONDARY_LIMIT_WAIT * (1 << earlier_tries.min(16)));
                    }
                    let wait = asked.map(|wait| format!(" (asked to wait {} s)", wait.as_secs())).unwrap_or_default();
                    let reason = credentials.reason_in_body(&response.body);
                    format!("HTTP {}{reason}{wait}", response.status)
                }
                Err(error) if error.is_timeout() => format!("no complete answer within {:?}", self.timeout),
                Err(error) => format!("the connection failed: {}", root_cause(&error.without_url())),
            };
            drop(turn);
            let is_throttled = throttles.is_some();
            failures += usize::from(!is_throttled);
            was_repeated |= !is_throttled;
            let wait = match backoff.build().nth(earlier_tries).map(|wait| wait.max(asked.unwrap_or_default())) {
                Some(wait) if wait <= LONGEST_WAIT => wait,
                Some(_) => return Err(PullError::OutOfTime(cause)),
                None if is_throttled => return Err(PullError::Throttled(cause)),
                None => return Err(PullError::Unavailable(cause)),
            };
            self.retried.fetch_add(1, Relaxed);
            tracing::debug!(status = status.map(|status| status.as_u16()), ?wait, "retrying a request");
            // A rate limit holds for all requests to the API. Any other trouble may concern only this one.
            if is_throttled || asked.is_some() {
                self.rate_limit.pause(wait);
            } else if self.deadline.is_some_and(|deadline| Instant::now() + wait >= deadline) {
                return Err(PullError::OutOfTime(format!("{cause}, and no time is left")));
            } else {
                tokio::time::sleep(wait).await;
            }
        }
    }

    async fn attempt(&self, request: RequestBuilder) -> reqwest::Result<Attempt> {
        let sent = Instant::now();
        self.requests.fetch_add(1, Relaxed);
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
        Ok(Attempt::Answered(Response { status: response.status(), headers, body, clock, was_repeated: false }))
    }
}

fn is_temporary(response: &Response) -> bool {
    is_throttled(response) || response.status == StatusCode::REQUEST_TIMEOUT || response.status.is_server_error()
}

fn is_throttled(response: &Response) -> bool {
    match response.status {
        StatusCode::TOO_MANY_REQUESTS => true,
        // Some APIs refuse a client that is too fast this way.
        StatusCode::FORBIDDEN => {
            response.headers.contains_key(RETRY_AFTER)
                || quota_reset(&response.headers).is_some()
                || is_secondary_limit(response)
        }
        _ => false,
    }
}

fn is_secondary_limit(response: &Response) -> bool {
    let body = String::from_utf8_lossy(&response.body).to_lowercase();
    body.contains("secondary rate limit") || body.contains("abuse detection mechanism")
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
