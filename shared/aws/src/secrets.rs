//! Secrets from AWS Secrets Manager.

use async_trait::async_trait;
use aws_sdk_secretsmanager::Client;
use aws_sdk_secretsmanager::error::DisplayErrorContext;
use pipeline::platform::SecretStore;

use crate::sdk_config;

pub struct SecretsManager;

#[async_trait]
impl SecretStore for SecretsManager {
    async fn read(&self, id: &str) -> Result<String, String> {
        let reply = Client::new(sdk_config().await).get_secret_value().secret_id(id).send().await.map_err(|error| {
            // Only the service's own error is safe to show in full: the others hold the raw response.
            match error.as_service_error() {
                Some(refusal) => format!("could not be read: {refusal}"),
                None if error.raw_response().is_some() => format!("could not be read: {error}"),
                None => format!("could not be read: {}", DisplayErrorContext(&error)),
            }
        })?;
        Ok(reply.secret_string.ok_or("is binary, not text")?)
    }
}
