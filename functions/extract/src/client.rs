//! Gets the answer to a request: signs it, follows redirects, and renews an expired token.

use std::time::Instant;

use pipeline::Platform;
use pipeline::config::api::{Api, Auth, OAuth2};
use reqwest::StatusCode;
use reqwest::header::{ACCEPT, CONTENT_TYPE, LOCATION};

use crate::credentials::Credentials;
use crate::fault::Fault;
use crate::oauth;
use crate::request::Request;
use crate::transport::{Response, Transport};

const MAX_REDIRECTS: usize = 10;

pub struct Client<'a> {
    pub transport: Transport,
    pub credentials: Credentials,
    oauth: Option<&'a OAuth2>,
    renew_token_at: Option<Instant>,
}

impl<'a> Client<'a> {
    pub async fn new(api: &'a Api, platform: &Platform, deadline: Option<Instant>) -> Result<Self, Fault> {
        let oauth = match &api.auth {
            Some(Auth::Oauth2(settings)) => Some(&**settings),
            _ => None,
        };
        let credentials = Credentials::resolve(api, platform).await?;
        Ok(Self { transport: Transport::new(api, deadline), credentials, oauth, renew_token_at: Some(Instant::now()) })
    }

    /// Also gives the request as redirected, against which relative links resolve.
    pub async fn fetch(&mut self, request: &Request) -> Result<(Request, Response), Fault> {
        let mut current = request.clone();
        for _ in 0..=MAX_REDIRECTS {
            let response = self.send_signed(&current).await?;
            let location = response.headers.get(LOCATION).map(|link| String::from_utf8_lossy(link.as_bytes()));
            match (response.status.as_u16(), location) {
                // Not 202 or 206: those are promises and parts.
                (200 | 201 | 203 | 204, _) => return Ok((current, response)),
                (303, Some(link)) => current = Request { body: None, ..self.credentials.follow(&current, &link)? },
                // POST stays POST, since without its body it would ask for other records.
                (301 | 302 | 307 | 308, Some(link)) => current = self.credentials.follow(&current, &link)?,
                (code, _) => {
                    let hint = match code {
                        401 | 403 if self.credentials.belong_to(&current.url) => ": check `auth`",
                        401 | 403 => ": credentials are sent only to the origin of `url`",
                        _ => "",
                    };
                    return Err(Fault::Refused { url: current.url.into(), status: response.status, hint });
                }
            }
        }
        Err(Fault::unproven(&request.url, format!("more than {MAX_REDIRECTS} redirects")))
    }

    async fn send_signed(&mut self, request: &Request) -> Result<Response, Fault> {
        let Some(settings) = self.oauth.filter(|_| self.credentials.belong_to(&request.url)) else {
            return self.send(request).await;
        };
        if self.renew_token_at.is_some_and(|due| due <= Instant::now()) {
            self.renew_token_at = oauth::renew(settings, &mut self.transport, &mut self.credentials).await?;
        }
        let response = self.send(request).await?;
        if response.status != StatusCode::UNAUTHORIZED {
            return Ok(response);
        }
        self.renew_token_at = oauth::renew(settings, &mut self.transport, &mut self.credentials).await?;
        self.send(request).await
    }

    async fn send(&mut self, request: &Request) -> Result<Response, Fault> {
        let (url, headers) = self.credentials.apply(request)?;
        let http = self.transport.http(&url)?;
        let build = || {
            let builder = match &request.body {
                Some(body) => http.post(url.clone()).header(CONTENT_TYPE, "application/json").body(body.to_string()),
                None => http.get(url.clone()),
            };
            builder.header(ACCEPT, "application/json").headers(headers.clone())
        };
        self.transport.send(&request.url, build).await
    }
}
