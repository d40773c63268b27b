//! OAuth2's client credentials grant (RFC 6749, section 4.4).

use std::time::{Duration, Instant};

use pipeline::config::api::OAuth2;
use pipeline::secret::{ExposeSecret, MaybeSecret};
use reqwest::StatusCode;
use reqwest::header::{ACCEPT, AUTHORIZATION};
use serde_json::Value;

use crate::credentials::Credentials;
use crate::fault::Fault;
use crate::request::{encode, text_of};
use crate::transport::{Response, Transport};

/// The only part of a refusal that is shown, since servers are known to echo credentials in the rest.
const ERROR_CODES: [&str; 6] = [
    "invalid_request",
    "invalid_client",
    "invalid_grant",
    "unauthorized_client",
    "unsupported_grant_type",
    "invalid_scope",
];

/// Gets a new token into `credentials`, and says when to renew it, if the server tells.
pub async fn renew(
    settings: &OAuth2,
    transport: &mut Transport,
    credentials: &mut Credentials,
) -> Result<Option<Instant>, Fault> {
    let id = credentials.text("client id", &settings.client_id).await?;
    let secret = credentials.text("client secret", &MaybeSecret::Secret(settings.client_secret.clone())).await?;
    let basic = credentials.basic(&encode(id.expose_secret()), &encode(secret.expose_secret()))?;
    let mut form = vec![("grant_type", "client_credentials")];
    form.extend(settings.scope.as_deref().map(|scope| ("scope", scope)));
    form.extend(settings.params.iter().map(|(name, value)| (name.as_str(), value.as_str())));

    let (http, url) = (transport.http(&settings.token_url)?, &settings.token_url);
    let post = || http.post(url.clone()).header(ACCEPT, "application/json");
    let asked = Instant::now();
    let mut response = transport.send(url, || post().header(AUTHORIZATION, basic.clone()).form(&form)).await?;
    // The standard allows the credentials in either place, and many servers take only one.
    if matches!(response.status, StatusCode::BAD_REQUEST | StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
        form.extend([("client_id", id.expose_secret()), ("client_secret", secret.expose_secret())]);
        response = transport.send(url, || post().form(&form)).await?;
    }

    let Response { status, body, .. } = response;
    let reply: Value = serde_json::from_slice(&body).unwrap_or_default();
    let Some(token) = reply["access_token"].as_str().filter(|token| status.is_success() && !token.is_empty()) else {
        let code = ERROR_CODES.iter().find(|code| reply["error"] == **code);
        let code = code.map(|code| format!(", {code}")).unwrap_or_default();
        return Err(Fault::Setup(format!("{url}: no access token was granted (HTTP {status}{code})")));
    };
    credentials.set_token(token.into())?;
    let lifetime = text_of(&reply["expires_in"]).parse().ok().and_then(|s| Duration::try_from_secs_f64(s).ok());
    Ok(lifetime.and_then(|lifetime| asked.checked_add(lifetime - (lifetime / 4).min(Duration::from_secs(60)))))
}
