//! An API's secrets: adds them to requests for its own origin, and keeps them out of everything else.

use base64::prelude::{BASE64_STANDARD, Engine};
use pipeline::Platform;
use pipeline::config::api::{Api, Auth};
use pipeline::secret::{ExposeSecret, MaybeSecret, SecretRef, SecretString};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use url::{Origin, Url};

use crate::fault::Fault;
use crate::request::{Request, encode, retain_query, set_query};

/// A shorter secret, such as the password "X" that some APIs ask for, occurs in other text by chance.
const SHORTEST_RECOGNISABLE: usize = 6;
const TOKEN: &str = "token";

pub struct Credentials {
    platform: Platform,
    origin: Origin,
    /// Text that is public anyway, though it may contain a "secret" such as an account's name.
    configured_url: String,
    headers: HeaderMap,
    /// Names of query parameters, each with its secret's label.
    params: Vec<(String, String)>,
    /// By label. A renewed token comes after the ones it replaced, which must stay hidden.
    secrets: Vec<(String, SecretString)>,
}

impl Credentials {
    pub async fn resolve(api: &Api, platform: &Platform) -> Result<Self, Fault> {
        let mut this = Self {
            platform: platform.clone(),
            origin: api.url.origin(),
            configured_url: Request::new(api).url.into(),
            headers: HeaderMap::new(),
            params: Vec::new(),
            secrets: Vec::new(),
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
            Some(Auth::Bearer(reference)) => this.set_token(read(platform, reference).await?)?,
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

    /// Resolves a value, and remembers to hide it if it is a secret.
    pub async fn text(&mut self, label: &str, value: &MaybeSecret) -> Result<SecretString, Fault> {
        match value {
            MaybeSecret::Plain(text) => Ok(text.as_str().into()),
            MaybeSecret::Secret(reference) => {
                let secret = read(&self.platform, reference).await?;
                self.secrets.push((label.to_owned(), secret.clone()));
                Ok(secret)
            }
        }
    }

    pub fn basic(&mut self, username: &str, password: &str) -> Result<HeaderValue, Fault> {
        let encoded = BASE64_STANDARD.encode(format!("{username}:{password}"));
        let header = sensitive("Authorization", &format!("Basic {encoded}"));
        self.secrets.push(("basic".to_owned(), encoded.into()));
        header
    }

    pub fn set_token(&mut self, token: SecretString) -> Result<(), Fault> {
        self.headers.insert(AUTHORIZATION, sensitive("Authorization", &format!("Bearer {}", token.expose_secret()))?);
        self.secrets.push((TOKEN.to_owned(), token));
        Ok(())
    }

    async fn add_header(&mut self, name: &str, value: &MaybeSecret) -> Result<(), Fault> {
        let header = HeaderName::try_from(name).map_err(|_| Fault::Setup(format!("{name:?} is no header name")))?;
        let text = self.text(&format!("header {name}"), value).await?;
        if let (MaybeSecret::Secret(_), Some((_scheme, token))) = (value, text.expose_secret().split_once(' ')) {
            self.secrets.push((format!("token in header {name}"), token.into()));
        }
        self.headers.insert(header, sensitive(name, text.expose_secret())?);
        Ok(())
    }

    async fn add_param(&mut self, name: &str, reference: &SecretRef) -> Result<(), Fault> {
        let label = format!("param {name}");
        self.secrets.push((label.clone(), read(&self.platform, reference).await?));
        self.params.push((name.to_owned(), label));
        Ok(())
    }

    pub fn belong_to(&self, url: &Url) -> bool {
        url.origin() == self.origin
    }

    /// The URL and headers to send. Another origin gets no configured header at all, since any may be a credential.
    pub fn apply(&self, request: &Request) -> Result<(Url, HeaderMap), Fault> {
        let mut url = request.url.clone();
        if !self.belong_to(&url) {
            if self.show_in(url.as_str()) {
                return Err(Fault::unproven(&url, "not followed, since it would take a credential to another origin"));
            }
            return Ok((url, HeaderMap::new()));
        }
        for (name, label) in self.params.iter().chain(&request.echoed) {
            if let Some((_, secret)) = self.secrets.iter().rfind(|(known, _)| known == label) {
                set_query(&mut url, name, secret.expose_secret());
            }
        }
        Ok((url, self.headers.clone()))
    }

    /// The request for a next link or a redirect, with the secrets that the server put in it taken out.
    pub fn follow(&self, from: &Request, link: &str) -> Result<Request, Fault> {
        let mut url =
            from.url.join(link).ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
                Fault::unproven(&from.url, "it leads on to something that is not an http:// or https:// URL")
            })?;
        // Both calls succeed on any http URL.
        let _ = (url.set_username(""), url.set_password(None));
        url.set_fragment(None);
        let mut echoed = Vec::new();
        retain_query(&mut url, |name, value| {
            let is_ours = self.params.iter().any(|(ours, _)| ours == name);
            let echo = self.secrets.iter().find(|(_, secret)| {
                let secret = secret.expose_secret();
                // A server that echoes without encoding turns `+` into a space.
                (is_ours || secret.len() >= SHORTEST_RECOGNISABLE)
                    && secret.replace('+', " ") == value.replace('+', " ")
            });
            echoed.extend(echo.map(|(label, _)| (name.to_owned(), label.clone())));
            echo.is_none()
        });
        Ok(Request { url, body: from.body.clone(), echoed })
    }

    pub fn show_in(&self, text: &str) -> bool {
        self.spellings().any(|secret| text.contains(&secret))
    }

    pub fn redact(&self, text: &str) -> String {
        self.spellings().fold(text.to_owned(), |text, secret| text.replace(&secret, "[secret]"))
    }

    fn spellings(&self) -> impl Iterator<Item = String> {
        let secrets = self.secrets.iter().map(|(_, secret)| secret.expose_secret());
        secrets
            .filter(|secret| secret.len() >= SHORTEST_RECOGNISABLE && !self.configured_url.contains(secret))
            .flat_map(|secret| [secret.to_owned(), encode(secret), encode(secret).replace("%2F", "/")])
    }
}

async fn read(platform: &Platform, reference: &SecretRef) -> Result<SecretString, Fault> {
    platform.secret(reference).await.map_err(|error| Fault::Setup(error.to_string()))
}

fn sensitive(name: &str, text: &str) -> Result<HeaderValue, Fault> {
    let mut value = HeaderValue::from_str(text).map_err(|_| {
        Fault::Setup(format!("the value for the header {name} holds a line break or control character"))
    })?;
    value.set_sensitive(true);
    Ok(value)
}
