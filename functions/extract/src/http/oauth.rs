//! OAuth2's client credentials and refresh token grants (RFC 6749, sections 4.4 and 6).

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use jiff::Timestamp;
use pipeline::config::api::OAuth2;
use pipeline::secret::{ExposeSecret, SecretString};
use pipeline::store::Store;
use reqwest::header::{ACCEPT, AUTHORIZATION};
use serde_json::Value;
use tokio::sync::Mutex;

use super::credentials::{Credentials, TOKEN};
use super::request::{encode, text_of};
use super::token_file::{TokenFile, Tokens};
use super::transport::{Response, Transport};
use crate::error::PullError;

const REFRESH_TOKEN: &str = "refresh token";

/// The grants of one run. APIs with equal settings share one, since a new token may revoke the last.
pub struct Grants {
    state: Arc<dyn Store>,
    known: Mutex<Vec<Arc<Grant>>>,
}

impl Grants {
    pub fn new(state: &Arc<dyn Store>) -> Self {
        Self { state: Arc::clone(state), known: Mutex::default() }
    }

    pub async fn get(&self, settings: &OAuth2, credentials: &Credentials) -> Result<Arc<Grant>, PullError> {
        // Also for a grant that is shared, since each API must know which secrets to hide.
        let read = async |label, reference: &Option<_>| match reference {
            Some(reference) => credentials.read(label, reference).await.map(Some),
            None => Ok(None),
        };
        let client_id = credentials.text("client id", &settings.client_id).await?;
        let client_secret = read("client secret", &settings.client_secret).await?;
        let refresh_token = read(REFRESH_TOKEN, &settings.refresh_token).await?;

        let mut known = self.known.lock().await;
        if let Some(grant) = known.iter().find(|grant| grant.settings == *settings) {
            return Ok(Arc::clone(grant));
        }
        let file = refresh_token.map(|token| TokenFile::new(&self.state, token));
        let (settings, current) = (settings.clone(), Mutex::default());
        let grant = Arc::new(Grant { settings, client_id, client_secret, file, current, failure: OnceLock::new() });
        known.push(Arc::clone(&grant));
        Ok(grant)
    }
}

pub struct Grant {
    settings: OAuth2,
    client_id: SecretString,
    client_secret: Option<SecretString>,
    /// Only for the refresh token grant.
    file: Option<TokenFile>,
    /// Locked during a renewal, so that requests which run side by side cause only one.
    current: Mutex<Tokens>,
    /// Why no token was granted. The requests that waited for it fail with this, and do not each ask again.
    failure: OnceLock<String>,
}

impl Grant {
    /// A token that has not expired, and is not the one that the API has just `refused`.
    pub async fn access_token(
        &self,
        transport: &Transport,
        credentials: &Credentials,
        refused: Option<&SecretString>,
    ) -> Result<SecretString, PullError> {
        let is_usable = |tokens: &Tokens| {
            tokens.access.as_deref().is_some_and(|token| Some(token) != refused.map(ExposeSecret::expose_secret))
                && tokens.renew_at.is_none_or(|due| Timestamp::now() < due)
                && tokens.audience == self.audience()
        };
        let mut current = self.current.lock().await;
        if !is_usable(&current) {
            if let Some(failure) = self.failure.get() {
                return Err(PullError::Setup(failure.clone()));
            }
            *current = match &self.file {
                None => self.exchange(transport, credentials, None).await?,
                Some(file) => {
                    file.renew(is_usable, |refresh| self.exchange(transport, credentials, Some(refresh))).await?
                }
            };
        }
        let token = current.access.as_deref().unwrap_or_default();
        credentials.remember(TOKEN, token);
        Ok(token.into())
    }

    /// What an access token was asked for. One refresh token can serve APIs that need different ones.
    fn audience(&self) -> String {
        serde_json::json!([self.settings.token_url, self.settings.scope, self.settings.params]).to_string()
    }

    async fn exchange(
        &self,
        transport: &Transport,
        credentials: &Credentials,
        refresh_token: Option<String>,
    ) -> Result<Tokens, PullError> {
        let (settings, id) = (&self.settings, self.client_id.expose_secret());
        let mut form = match &refresh_token {
            Some(token) => {
                credentials.remember(REFRESH_TOKEN, token);
                vec![("grant_type", "refresh_token"), ("refresh_token", token)]
            }
            None => vec![("grant_type", "client_credentials")],
        };
        form.extend(settings.scope.as_deref().map(|scope| ("scope", scope)));
        form.extend(settings.params.iter().map(|(name, value)| (name.as_str(), value.as_str())));

        // The standard allows the client's credentials in a header or in the form, and many servers take only one.
        let secret = self.client_secret.as_ref().map(ExposeSecret::expose_secret);
        let basic = secret.map(|secret| credentials.basic(&encode(id), &encode(secret))).transpose()?;
        let mut with_client = form.clone();
        with_client.extend([("client_id", id)].into_iter().chain(secret.map(|secret| ("client_secret", secret))));
        let attempts = basic.map(|basic| (Some(basic), form)).into_iter().chain([(None, with_client)]);

        let http = transport.http(&settings.token_url)?;
        let (mut refusals, mut advice) = (Vec::new(), "");
        for (basic, form) in attempts {
            let asked = Timestamp::now();
            let build = || {
                let post = http.post(settings.token_url.clone()).header(ACCEPT, "application/json").form(&form);
                basic.iter().fold(post, |post, basic| post.header(AUTHORIZATION, basic))
            };
            let Response { status, body, .. } = match transport.send_to_the_end(credentials, build).await {
                Ok(response) => response,
                Err(error @ PullError::OutOfTime(_)) if refusals.is_empty() => return Err(error),
                Err(error) => {
                    refusals.push(error.to_string());
                    break;
                }
            };
            let reply: Value = serde_json::from_slice(&body).unwrap_or_default();
            let text = |name: &str| reply[name].as_str().filter(|text| !text.is_empty()).map(str::to_owned);
            if let Some(access) = text("access_token").filter(|_| status.is_success()) {
                let renew_at = lifetime(&reply["expires_in"]).and_then(|lifetime| asked.checked_add(lifetime).ok());
                let refresh = text("refresh_token").or_else(|| refresh_token.clone());
                return Ok(Tokens { refresh, access: Some(access), renew_at, audience: self.audience() });
            }
            let reason = credentials.reason(&reply).map(|reason| format!(", {reason}")).unwrap_or_default();
            refusals.push(format!("HTTP {status}{reason}"));
            if refresh_token.is_some() && reply["error"] == "invalid_grant" {
                advice = ": the refresh token has expired, or was spent with another `state`. Configure a new one";
            }
            // Slack and GitHub refuse a client with status 200.
            if !matches!(status.as_u16(), 200 | 400 | 401 | 403) {
                break;
            }
        }
        refusals.dedup();
        let (url, refusals) = (&settings.token_url, refusals.join("; then, with the client in the form: "));
        let endpoint = url.origin().ascii_serialization() + url.path();
        let failure =
            self.failure.get_or_init(|| format!("{endpoint}: no access token was granted ({refusals}){advice}"));
        Err(PullError::Setup(failure.clone()))
    }
}

/// How long to use a token: a little less than it lasts.
fn lifetime(expires_in: &Value) -> Option<Duration> {
    let lifetime = Duration::try_from_secs_f64(text_of(expires_in).parse().ok()?).ok()?;
    Some(lifetime - (lifetime / 4).min(Duration::from_secs(60)))
}
