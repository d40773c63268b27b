//! One Microsoft Entra token for all requests to an account. The Azure CLI takes a second to give one.

use std::sync::Arc;

use async_trait::async_trait;
use azure_core::credentials::{AccessToken, TokenCredential};
use azure_core::error::{Error, ErrorKind};
use azure_core::http::policies::{Policy, PolicyResult};
use azure_core::http::{Context, Request};
use azure_core::time::{Duration, OffsetDateTime};
use pipeline::describe;
use tokio::sync::Mutex;

const SCOPE: &str = "https://storage.azure.com/.default";
const RENEW_BEFORE_EXPIRY: Duration = Duration::minutes(3);

#[derive(Debug)]
pub struct Token {
    source: Arc<dyn TokenCredential>,
    /// What to do when `source` gives none.
    advice: &'static str,
    current: Mutex<Option<AccessToken>>,
}

impl Token {
    pub fn new(source: Arc<dyn TokenCredential>, advice: &'static str) -> Self {
        Self { source, advice, current: Mutex::default() }
    }

    /// The value of an `Authorization` header.
    pub async fn bearer(&self) -> azure_core::Result<String> {
        let mut current = self.current.lock().await;
        let token = match current.take() {
            Some(token) if token.expires_on - OffsetDateTime::now_utc() > RENEW_BEFORE_EXPIRY => token,
            _ => self.source.get_token(&[SCOPE], None).await.map_err(|error| {
                // The SDK's further lines point to its own troubleshooting page.
                let cause = describe(&error).lines().next().unwrap_or_default().to_owned();
                Error::with_message(ErrorKind::Credential, format!("{} ({cause})", self.advice))
            })?,
        };
        Ok(format!("Bearer {}", current.insert(token).token.secret()))
    }
}

#[async_trait]
impl Policy for Token {
    async fn send(&self, context: &Context, request: &mut Request, next: &[Arc<dyn Policy>]) -> PolicyResult {
        request.insert_header("authorization", self.bearer().await?);
        next[0].send(context, request, &next[1..]).await
    }
}
