//! Gets the response to a request: signs it, follows redirects, and renews an expired token.

mod credentials;
mod oauth;
mod placeholders;
mod rate_limit;
mod reason;
mod request;
mod token_file;
mod transport;

use std::sync::Arc;

use pipeline::Platform;
use pipeline::config::api::Api;
use pipeline::secret::SecretString;
use reqwest::StatusCode;
use reqwest::header::{ACCEPT, CONTENT_TYPE, LOCATION};

pub use credentials::Credentials;
use oauth::Grant;
pub use oauth::Grants;
pub use placeholders::{ParentValues, Unusable, fill_text};
pub use rate_limit::RateLimit;
pub use request::{Request, text_of};
pub use transport::{Response, Transport};

use crate::error::PullError;

const MAX_REDIRECTS: usize = 10;

/// One for each API. Many requests may use it at once.
pub struct Client {
    pub transport: Transport,
    pub credentials: Credentials,
    grant: Option<Arc<Grant>>,
}

impl Client {
    pub async fn new(api: &Api, platform: &Platform, grants: &Grants, transport: Transport) -> Result<Self, PullError> {
        let credentials = Credentials::resolve(api, platform).await?;
        let grant = match api.oauth() {
            Some(settings) => Some(grants.get(settings, &credentials).await?),
            None => None,
        };
        Ok(Self { transport, credentials, grant })
    }

    /// Also gives the request as redirected, against which relative links resolve.
    pub async fn fetch(&self, request: &Request) -> Result<(Request, Response), PullError> {
        let mut current = request.clone();
        let mut was_repeated = false;
        for _ in 0..=MAX_REDIRECTS {
            let response = self.send_signed(&current).await?;
            was_repeated |= response.was_repeated;
            let location = response.headers.get(LOCATION).map(|link| String::from_utf8_lossy(link.as_bytes()));
            match (response.status.as_u16(), location) {
                // 202 only promises a result, and 206 is part of one.
                (200 | 201 | 203 | 204, _) => return Ok((current, Response { was_repeated, ..response })),
                (303, Some(link)) => current = Request { body: None, ..self.credentials.follow(&current, &link)? },
                // POST stays POST, since without its body it would ask for other records.
                (301 | 302 | 307 | 308, Some(link)) => current = self.credentials.follow(&current, &link)?,
                (code, _) => {
                    let hint = match code {
                        401 | 403 if self.credentials.belong_to(&current.url) => ": check `auth`",
                        401 | 403 => ": credentials are sent only to the origin of `url`",
                        _ => "",
                    };
                    let reason = self.credentials.reason_in_body(&response.body);
                    return Err(PullError::Refused { status: response.status, detail: reason + hint });
                }
            }
        }
        Err(PullError::Unproven(format!("more than {MAX_REDIRECTS} redirects")))
    }

    async fn send_signed(&self, request: &Request) -> Result<Response, PullError> {
        let Some(grant) = self.grant.as_ref().filter(|_| self.credentials.belong_to(&request.url)) else {
            return self.send(request, None).await;
        };
        let token = grant.access_token(&self.transport, &self.credentials, None).await?;
        let first = self.send(request, Some(&token)).await?;
        if first.status != StatusCode::UNAUTHORIZED {
            return Ok(first);
        }
        let token = grant.access_token(&self.transport, &self.credentials, Some(&token)).await?;
        let second = self.send(request, Some(&token)).await?;
        Ok(Response { was_repeated: first.was_repeated || second.was_repeated, ..second })
    }

    async fn send(&self, request: &Request, access_token: Option<&SecretString>) -> Result<Response, PullError> {
        let (url, headers) = self.credentials.apply(request, access_token)?;
        let http = self.transport.http(&url)?;
        let build = || {
            let builder = match &request.body {
                Some(body) => http.post(url.clone()).header(CONTENT_TYPE, "application/json").body(body.to_string()),
                None => http.get(url.clone()),
            };
            builder.header(ACCEPT, "application/json").headers(headers.clone())
        };
        self.transport.send(&self.credentials, build).await
    }
}
