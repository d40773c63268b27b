//! A storage account: its endpoint, its credentials, and the SDK's clients for it.

mod settings;
mod shared_key;
mod token;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use azure_core::http::policies::Policy;
use azure_core::http::{ClientOptions, ExponentialRetryOptions, RetryOptions, Transport};
use azure_identity::{AzureCliCredential, ManagedIdentityCredential, ManagedIdentityCredentialOptions, UserAssignedId};
use azure_storage_blob::{BlobClient, BlobClientOptions, BlobContainerClient, BlobContainerClientOptions};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use pipeline::describe;
use pipeline::secret::{ExposeSecret, SecretString};
use url::Url;

pub use settings::Settings;
use settings::{SignIn, is_loopback};
use shared_key::SharedKey;
use token::Token;

const ESCAPED_IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.').remove(b'~');

pub struct Account {
    endpoint: Url,
    credential: Credential,
    options: ClientOptions,
    /// How long after its last change an empty blob or an append blob may still be written to.
    pub unfinished_for: Duration,
}

enum Credential {
    Key(Arc<SharedKey>),
    Sas(SecretString),
    Token(Arc<Token>),
}

impl Account {
    /// Contacts nothing.
    pub fn new(settings: &Settings, host: Option<&str>) -> Result<Self, String> {
        let (endpoint, sign_in) = settings.resolve(host)?;
        let credential = Credential::new(sign_in).map_err(|error| describe(&error))?;
        let signer: Option<Arc<dyn Policy>> = match &credential {
            Credential::Key(key) => Some(key.clone()),
            Credential::Token(token) => Some(token.clone()),
            Credential::Sas(_) => None,
        };
        let options =
            ClientOptions { per_try_policies: signer.into_iter().collect(), ..options(is_loopback(&endpoint))? };
        Ok(Self { endpoint, credential, options, unfinished_for: settings.unfinished_for()? })
    }

    pub fn container(&self, container: &str) -> azure_core::Result<BlobContainerClient> {
        let options = BlobContainerClientOptions { client_options: self.options.clone(), ..Default::default() };
        BlobContainerClient::new(self.url(container), None, Some(options))
    }

    pub fn blob(&self, container: &str, name: &str) -> azure_core::Result<BlobClient> {
        let options = BlobClientOptions { client_options: self.options.clone(), ..Default::default() };
        BlobClient::new(self.blob_url(container, name), None, Some(options))
    }

    /// The URL, and any `Authorization` value, with which the server itself may read a blob.
    pub async fn copy_source(&self, container: &str, name: &str) -> azure_core::Result<(String, Option<String>)> {
        let mut url = self.blob_url(container, name);
        match &self.credential {
            Credential::Key(key) => url.set_query(Some(&key.read_signature(container, name))),
            Credential::Sas(_) => {}
            Credential::Token(token) => return Ok((url.into(), Some(token.bearer().await?))),
        }
        Ok((url.into(), None))
    }

    /// The SDK's own way drops tabs and line breaks from a name, and would reach another blob.
    fn blob_url(&self, container: &str, name: &str) -> Url {
        let mut encoded = utf8_percent_encode(name, ESCAPED_IN_PATH).to_string();
        if name.split('/').any(|segment| matches!(segment, "." | "..")) {
            // As segments of the URL's path, these would be resolved.
            encoded = encoded.replace('/', "%2F");
        }
        self.url(&format!("{container}/{encoded}"))
    }

    fn url(&self, path: &str) -> Url {
        let mut url = self.endpoint.clone();
        url.set_path(&format!("{}/{path}", self.endpoint.path().trim_end_matches('/')));
        if let Credential::Sas(sas) = &self.credential {
            url.set_query(Some(sas.expose_secret()));
        }
        url
    }
}

impl Credential {
    fn new(sign_in: SignIn) -> Result<Self, azure_core::Error> {
        let token = match sign_in {
            SignIn::Key(key) => return Ok(Self::Key(Arc::new(key))),
            SignIn::Sas(sas) => return Ok(Self::Sas(sas)),
            SignIn::AzureCli => Token::new(
                AzureCliCredential::new(None)?,
                "sign in with `az login`, or set AZURE_STORAGE_KEY or AZURE_STORAGE_SAS_TOKEN for this account",
            ),
            SignIn::ManagedIdentity { client_id } => {
                let options = ManagedIdentityCredentialOptions {
                    user_assigned_id: client_id.map(UserAssignedId::ClientId),
                    // The identity's endpoint is on this machine.
                    client_options: options(true).map_err(std::io::Error::other)?,
                };
                Token::new(ManagedIdentityCredential::new(Some(options))?, "the managed identity gave no token")
            }
        };
        Ok(Self::Token(Arc::new(token)))
    }
}

fn options(is_local: bool) -> Result<ClientOptions, String> {
    // Decompressing a blob that has a Content-Encoding would change its bytes and its length.
    let http = reqwest::Client::builder()
        .no_gzip()
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(Duration::from_secs(5))
        .read_timeout(Duration::from_secs(120));
    let http = if is_local { http.no_proxy() } else { http }.build().map_err(|error| describe(&error))?;
    let retry = RetryOptions::exponential(ExponentialRetryOptions { max_retries: 3, ..Default::default() });
    Ok(ClientOptions { transport: Some(Transport::new(Arc::new(http))), retry, ..Default::default() })
}

impl fmt::Debug for Account {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Account").field("endpoint", &self.endpoint.as_str()).finish_non_exhaustive()
    }
}
