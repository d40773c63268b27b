//! The newest refresh token, kept sealed in `state/extract/tokens/`.
//!
//! A server that rotates refresh tokens takes each one once, and may revoke them all if it sees one twice. So a run
//! locks the file before it spends the token, which also proves that it will be able to store the next one.

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use aws_lc_rs::hmac;
use backon::{ExponentialBuilder, Retryable};
use jiff::Timestamp;
use pipeline::document::Document;
use pipeline::secret::{ExposeSecret, SecretString};
use pipeline::store::{Condition, Store};
use serde::{Deserialize, Serialize};

use crate::error::PullError;
use crate::seal;
use crate::state_file::{Nonce, StateFile};

/// The holder of the lock rewrites the file this often, to show that it is alive.
const HEARTBEAT: Duration = Duration::from_secs(2);
/// A lock that has not been rewritten for this long was left by a run that died.
const ABANDONED_AFTER: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(100);

#[derive(Default, Serialize, Deserialize)]
pub struct Tokens {
    pub refresh: Option<String>,
    /// Stored too, so that overlapping runs share it and do not revoke each other's.
    pub access: Option<String>,
    pub renew_at: Option<Timestamp>,
    pub audience: String,
}

#[derive(Default, Serialize, Deserialize)]
struct Contents {
    #[serde(skip_deserializing)]
    nonce: Nonce,
    is_locked: bool,
    /// Sealed [`Tokens`]. None while the configured refresh token is still the newest.
    tokens: Option<String>,
}

impl Document for Contents {}

pub struct TokenFile {
    store: Arc<dyn Store>,
    key: String,
    /// The token in the configuration. It names the file and seals it, so configuring a new one starts afresh.
    configured: SecretString,
}

impl TokenFile {
    pub fn new(store: &Arc<dyn Store>, configured: SecretString) -> Self {
        let name = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, configured.expose_secret().as_bytes()), b"file name");
        let key = format!("extract/tokens/{}.json", hex::encode(&name.as_ref()[..16]));
        Self { store: Arc::clone(store), key, configured }
    }

    /// The stored tokens if they are usable, and otherwise what `exchange` gets for the newest refresh token.
    pub async fn renew<Exchange: Future<Output = Result<Tokens, PullError>>>(
        &self,
        is_usable: impl Fn(&Tokens) -> bool,
        exchange: impl FnOnce(String) -> Exchange,
    ) -> Result<Tokens, PullError> {
        let mut file = StateFile::new(&self.store, self.key.clone(), "delete it, and configure a new `refresh_token`");
        let (mut contents, stored) = loop {
            let mut contents = wait_until_unlocked(&mut file).await?;
            let stored = match &contents.tokens {
                Some(sealed) => seal::open(&self.configured, sealed).ok_or_else(|| file.damaged("it does not open"))?,
                None => Tokens::default(),
            };
            if is_usable(&stored) {
                return Ok(stored);
            }
            contents.is_locked = true;
            match file.write(&contents).await {
                Ok(()) => break (contents, stored),
                Err(PullError::Superseded) => {}
                Err(error) => return Err(error),
            }
        };

        let mut exchange = pin!(exchange(stored.refresh.unwrap_or_else(|| self.configured.expose_secret().to_owned())));
        let granted = loop {
            match tokio::time::timeout(HEARTBEAT, &mut exchange).await {
                Ok(granted) => break granted,
                // A heartbeat that fails is no reason to drop a token that is on its way.
                Err(_) => drop(file.write(&contents).await),
            }
        };
        contents.is_locked = false;
        let Ok(tokens) = &granted else {
            // If this fails, the lock counts as abandoned soon.
            let _ = file.write(&contents).await;
            return granted;
        };
        // Unconditional: even if another run has taken the lock over, this is the only refresh token that still works.
        contents.tokens = Some(seal::seal(&self.configured, tokens)?);
        let save = || file.write_if(&contents, Condition::Any);
        save.retry(ExponentialBuilder::new().with_max_times(4)).await.map_err(|error| {
            PullError::Setup(format!("the new refresh token could not be stored, and the old may be spent: {error}"))
        })?;
        granted
    }
}

/// Compares versions, not times, since the other run's clock may differ from ours.
async fn wait_until_unlocked(file: &mut StateFile) -> Result<Contents, PullError> {
    let (mut version, mut unchanged_since) = (Condition::Absent, Instant::now());
    loop {
        let contents: Contents = file.read().await?.unwrap_or_default();
        if file.expected != version {
            (version, unchanged_since) = (file.expected.clone(), Instant::now());
        }
        if !contents.is_locked || unchanged_since.elapsed() >= ABANDONED_AFTER {
            return Ok(contents);
        }
        tokio::time::sleep(POLL).await;
    }
}
