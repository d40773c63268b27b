//! The process's one S3 client, and what S3's refusals mean.

use aws_sdk_s3::Client;
use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};
use pipeline::describe;
use pipeline::store::{Error, Result, Store};
use tokio::sync::OnceCell;

use super::S3;
use crate::sdk_config;

pub async fn shared() -> &'static Client {
    static CLIENT: OnceCell<Client> = OnceCell::const_new();
    CLIENT
        .get_or_init(|| async {
            let config = sdk_config().await;
            // Servers other than AWS rarely have a host name for each bucket.
            let is_custom = has_custom_endpoint().await;
            Client::from_conf(aws_sdk_s3::config::Builder::from(config).force_path_style(is_custom).build())
        })
        .await
}

pub async fn has_custom_endpoint() -> bool {
    let config = sdk_config().await;
    // This finds `AWS_ENDPOINT_URL_S3`, and a profile's `services` section.
    let key = aws_types::service_config::ServiceConfigKey::builder()
        .service_id("S3")
        .env("AWS_ENDPOINT_URL")
        .profile("endpoint_url");
    let for_s3 = config.service_config().zip(key.build().ok()).and_then(|(services, key)| services.load_config(key));
    config.endpoint_url().is_some() || for_s3.is_some()
}

fn status<E>(error: &SdkError<E>) -> Option<u16> {
    error.raw_response().map(|response| response.status().as_u16())
}

/// 409: another conditional request for the key was in flight, and this one was not judged at all.
pub fn is_collision<E>(error: &SdkError<E>) -> bool {
    status(error) == Some(409)
}

pub fn is_unsupported<E>(error: &SdkError<E>) -> bool {
    status(error) == Some(501)
}

/// A missing bucket is a 404 too, and must never pass for a file that is done.
fn is_missing_key<E: ProvideErrorMetadata>(error: &SdkError<E>) -> bool {
    status(error) == Some(404) && matches!(error.code(), None | Some("NoSuchKey" | "NotFound"))
}

/// Reads the answer to a request.
pub trait Answer<T> {
    fn or_error(self, store: &S3, key: &str) -> Result<T>;

    /// For a request to which "no such key" is an answer.
    fn or_absent(self, store: &S3, key: &str) -> Result<Option<T>>;

    /// For a conditional request.
    fn or_conflict(self, store: &S3, key: &str) -> Result<T>;
}

impl<T, E: ProvideErrorMetadata + std::error::Error + 'static> Answer<T> for Result<T, SdkError<E>> {
    fn or_error(self, store: &S3, key: &str) -> Result<T> {
        self.map_err(|error| {
            let cause = match (status(&error), error.code()) {
                (Some(status), Some(code)) => format!("{code} ({status}) {}", error.message().unwrap_or_default()),
                (Some(status), None) if status >= 300 => format!("HTTP status {status}"),
                _ => describe(&error),
            };
            let (place, cause) = (store.location().describe(key), cause.trim_end().into());
            if status(&error) == Some(403) { Error::Denied { place, cause } } else { Error::Failed { place, cause } }
        })
    }

    fn or_absent(self, store: &S3, key: &str) -> Result<Option<T>> {
        match self {
            Err(error) if is_missing_key(&error) => Ok(None),
            other => other.or_error(store, key).map(Some),
        }
    }

    fn or_conflict(self, store: &S3, key: &str) -> Result<T> {
        match self {
            // The code alone tells when a copy or a completion fails inside a 200.
            Err(error)
                if status(&error) == Some(412)
                    || error.code() == Some("PreconditionFailed")
                    || is_missing_key(&error) =>
            {
                Err(Error::Conflict { place: store.location().describe(key) })
            }
            other => other.or_error(store, key),
        }
    }
}
