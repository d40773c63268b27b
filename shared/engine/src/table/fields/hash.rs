//! The secret that values are hashed with.

use std::fmt;
use std::sync::{Arc, Mutex, OnceLock};

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use crate::error::SetupError;
use crate::sync::lock;

/// A key for HMAC-SHA-256. Clones share it, so it can be supplied after the tables that use it are made.
/// A job that needs a key without a secret fails, and rejects nothing.
#[derive(Clone, Default)]
pub struct HashKey(Arc<Shared>);

#[derive(Default)]
struct Shared {
    keyed: OnceLock<Hmac<Sha256>>,
    /// Why there is no secret.
    excuse: Mutex<String>,
}

impl HashKey {
    /// Gives the key its secret, unless it has one, or says why there is none.
    pub fn supply(&self, secret: Result<&[u8], String>) {
        match secret {
            Ok(secret) => drop(self.0.keyed.set(Hmac::new_from_slice(secret).expect("HMAC takes a key of any length"))),
            Err(why) => *lock(&self.0.excuse) = why,
        }
    }

    /// Fails until the key has its secret.
    pub fn check(&self) -> Result<(), SetupError> {
        match (self.0.keyed.get(), lock(&self.0.excuse).as_str()) {
            (Some(_), _) => Ok(()),
            (None, "") => Err(SetupError::Secret("`hash` has not been given its secret".to_owned())),
            (None, why) => Err(SetupError::Secret(format!("`hash` needs its secret, but {why}"))),
        }
    }

    /// In hex. `None` without a secret.
    pub(super) fn hash(&self, text: &str) -> Option<String> {
        Some(hex::encode(self.0.keyed.get()?.clone().chain_update(text).finalize().into_bytes()))
    }
}

impl fmt::Debug for HashKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HashKey").finish_non_exhaustive()
    }
}
