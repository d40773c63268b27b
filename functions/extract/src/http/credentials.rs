//! An API's secrets, and the origins to which its requests may go.
//!
//! Secrets are added to a request only as it is sent, and only for the API's own origin. A server can still put one
//! into a link, in any encoding, so links are never shown, are stored only sealed, and lead only to listed origins.

use std::sync::{Mutex, MutexGuard, PoisonError};

use base64::prelude::{BASE64_STANDARD, Engine};
use pipeline::Platform;
use pipeline::config::api::{Api, Auth};
use pipeline::secret::{ExposeSecret, MaybeSecret, SecretRef, SecretString};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use url::{Origin, Url};

use super::reason;
use super::request::{Request, retain_query, set_query};
use crate::error::PullError;

/// A shorter secret, such as the password "X" that some APIs ask for, equals other parameters by chance.
const SHORTEST_RECOGNISABLE: usize = 6;
/// The label of a bearer token, whether configured or granted.
pub const TOKEN: &str = "token";

pub struct Credentials {
    platform: Platform,
    origin: Origin,
    /// None if the requests hold nothing to protect, and so may go anywhere.
    other_origins: Option<Vec<Origin>>,
    headers: HeaderMap,
    /// Names of query parameters, each with its secret's label.
    params: Vec<(String, String)>,
    /// By label. A renewed token comes after those that it replaced.
    secrets: Mutex<Vec<(String, SecretString)>>,
}

impl Credentials {
    pub async fn resolve(api: &Api, platform: &Platform) -> Result<Self, PullError> {
        let mut upgraded = api.url.clone();
        let upgraded = upgraded.set_scheme("https").map(|()| upgraded.origin());
        let mut this = Self {
            platform: platform.clone(),
            origin: api.url.origin(),
            other_origins: (api.has_secrets() || api.posts() || !api.origins.is_empty())
                .then(|| api.origins.iter().map(Url::origin).chain(upgraded).collect()),
            headers: HeaderMap::new(),
            params: Vec::new(),
            secrets: Mutex::default(),
        };
        for (name, value) in &api.headers {
            this.add_header(name, value).await?;
        }
        for (name, value) in &api.params {
            if let MaybeSecret::Secret(reference) = value {
                this.add_param(name, reference).await?;
            }
        }
        match &api.auth {
            Some(Auth::Bearer(reference)) => {
                let token = this.read(TOKEN, reference).await?;
                this.headers.insert(AUTHORIZATION, bearer(&token)?);
            }
            Some(Auth::Basic { username, password }) => {
                let username = this.text("username", username).await?;
                let password = this.text("password", password).await?;
                let header = this.basic(username.expose_secret(), password.expose_secret())?;
                this.headers.insert(AUTHORIZATION, header);
            }
            Some(Auth::ApiKey { header, param, value }) => {
                if let Some(name) = header {
                    this.add_header(name, &MaybeSecret::Secret(value.clone())).await?;
                }
                if let Some(name) = param {
                    this.add_param(name, value).await?;
                }
            }
            Some(Auth::Oauth2(_)) | None => {}
        }
        Ok(this)
    }

    pub async fn text(&self, label: &str, value: &MaybeSecret) -> Result<SecretString, PullError> {
        match value {
            MaybeSecret::Plain(text) => Ok(text.as_str().into()),
            MaybeSecret::Secret(reference) => self.read(label, reference).await,
        }
    }

    pub async fn read(&self, label: &str, reference: &SecretRef) -> Result<SecretString, PullError> {
        let secret = self.platform.secret(reference).await.map_err(|error| PullError::Setup(error.to_string()))?;
        self.remember(label, secret.expose_secret());
        Ok(secret)
    }

    pub fn remember(&self, label: &str, secret: &str) {
        let mut secrets = self.secrets();
        if !secrets.iter().any(|(known, value)| known == label && value.expose_secret() == secret) {
            secrets.push((label.to_owned(), secret.into()));
        }
    }

    /// All secrets as one text, from which a key can be made. Ask before the first request, which may add tokens.
    pub fn key_material(&self) -> String {
        self.secrets().iter().flat_map(|(_, secret)| [secret.expose_secret(), "\n"]).collect()
    }

    pub fn basic(&self, username: &str, password: &str) -> Result<HeaderValue, PullError> {
        let encoded = BASE64_STANDARD.encode(format!("{username}:{password}"));
        self.remember("basic", &encoded);
        header_value("Authorization", &format!("Basic {encoded}"))
    }

    async fn add_header(&mut self, name: &str, value: &MaybeSecret) -> Result<(), PullError> {
        let text = self.text(&format!("header {name}"), value).await?;
        if let (MaybeSecret::Secret(_), Some((_scheme, token))) = (value, text.expose_secret().split_once(' ')) {
            self.remember(&format!("token in header {name}"), token);
        }
        self.headers.insert(header_name(name)?, header_value(name, text.expose_secret())?);
        Ok(())
    }

    async fn add_param(&mut self, name: &str, reference: &SecretRef) -> Result<(), PullError> {
        let label = format!("param {name}");
        self.read(&label, reference).await?;
        self.params.push((name.to_owned(), label));
        Ok(())
    }

    pub fn belong_to(&self, url: &Url) -> bool {
        url.origin() == self.origin
    }

    /// The URL and headers to send. Another origin gets no configured header at all, since any may be a credential.
    pub fn apply(&self, request: &Request, access_token: Option<&SecretString>) -> Result<(Url, HeaderMap), PullError> {
        let mut url = request.url.clone();
        if !self.belong_to(&url) {
            if self.other_origins.as_ref().is_some_and(|listed| !listed.contains(&url.origin())) {
                return Err(self.unlisted(&url));
            }
            return Ok((url, HeaderMap::new()));
        }
        for (name, label) in self.params.iter().chain(&request.echoed) {
            if let Some((_, secret)) = self.secrets().iter().rfind(|(known, _)| known == label) {
                set_query(&mut url, name, secret.expose_secret());
            }
        }
        let mut headers = self.headers.clone();
        for (name, text) in &request.headers {
            headers.insert(header_name(name)?, header_value(name, text)?);
        }
        if let Some(token) = access_token {
            headers.insert(AUTHORIZATION, bearer(token)?);
        }
        Ok((url, headers))
    }

    fn unlisted(&self, url: &Url) -> PullError {
        let mut origin = url.origin().ascii_serialization();
        if reason::resembles_secret(&origin, &self.secrets()) {
            origin = "another origin".to_owned();
        }
        PullError::Unproven(format!(
            "not followed to {origin}, since a link or the request's body can hold a credential. If you trust that \
             origin, list it in `origins`"
        ))
    }

    /// The request for a next link or a redirect. Parameters that hold a secret are taken out, so that `apply` can put
    /// in the current secret, and only for the API's own origin.
    pub fn follow(&self, from: &Request, link: &str) -> Result<Request, PullError> {
        let url = from.url.join(link).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut url = url.ok_or_else(|| {
            PullError::Unproven("it leads on to something that is not an http:// or https:// URL".to_owned())
        })?;
        // Both calls succeed on any http URL.
        let _ = (url.set_username(""), url.set_password(None));
        url.set_fragment(None);
        let (mut echoed, secrets) = (Vec::new(), self.secrets());
        retain_query(&mut url, |name, value| {
            let echo = secrets.iter().find(|(_, secret)| {
                let secret = secret.expose_secret();
                // A server that echoes without encoding turns `+` into a space.
                secret.len() >= SHORTEST_RECOGNISABLE && secret.replace('+', " ") == value.replace('+', " ")
            });
            echoed.extend(echo.map(|(label, _)| (name.to_owned(), label.clone())));
            echo.is_none() && !self.params.iter().any(|(ours, _)| ours == name)
        });
        Ok(Request { url, echoed, ..from.clone() })
    }

    /// The API's own short words for an error.
    pub fn reason(&self, error: &serde_json::Value) -> Option<String> {
        reason::of(error, &self.secrets())
    }

    /// As ` (invalid_auth)`, or nothing.
    pub fn reason_in_brackets(&self, error: &serde_json::Value) -> String {
        self.reason(error).map(|reason| format!(" ({reason})")).unwrap_or_default()
    }

    /// As [`Self::reason_in_brackets`], from the body of a refusal.
    pub fn reason_in_body(&self, body: &[u8]) -> String {
        self.reason_in_brackets(&reason::parse(body))
    }

    fn secrets(&self) -> MutexGuard<'_, Vec<(String, SecretString)>> {
        self.secrets.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn bearer(token: &SecretString) -> Result<HeaderValue, PullError> {
    header_value("Authorization", &format!("Bearer {}", token.expose_secret()))
}

fn header_name(name: &str) -> Result<HeaderName, PullError> {
    HeaderName::try_from(name).map_err(|_| PullError::Setup(format!("{name:?} is no header name")))
}

fn header_value(name: &str, text: &str) -> Result<HeaderValue, PullError> {
    let mut value = HeaderValue::from_str(text).map_err(|_| {
        PullError::Setup(format!("the value for the header {name} holds a line break or control character"))
    })?;
    value.set_sensitive(true);
    Ok(value)
}
