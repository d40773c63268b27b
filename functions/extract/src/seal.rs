//! Encrypts what must be stored but may hold a credential, under a key made from the API's own secrets.
//!
//! Whoever can open such text already has those secrets, so there is no other key to manage.

use std::num::NonZeroU32;

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use aws_lc_rs::{pbkdf2, rand};
use base64::prelude::{BASE64_STANDARD, Engine};
use pipeline::secret::{ExposeSecret, SecretString};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::PullError;

const SALT_LEN: usize = 16;
/// A secret may be a short password, which a fast derivation would let a reader of the state guess.
const ROUNDS: NonZeroU32 = NonZeroU32::new(100_000).unwrap();

/// Base64 of a random salt, a random nonce, and the value as JSON under AES-256-GCM.
pub fn seal(secret: &SecretString, value: &impl Serialize) -> Result<String, PullError> {
    let attempt = || {
        let (mut salt, mut nonce, mut text) = ([0; SALT_LEN], [0; NONCE_LEN], serde_json::to_vec(value).ok()?);
        rand::fill(&mut salt).and_then(|()| rand::fill(&mut nonce)).ok()?;
        key(secret, &salt)?.seal_in_place_append_tag(Nonce::from(&nonce), Aad::empty(), &mut text).ok()?;
        Some(BASE64_STANDARD.encode([&salt[..], &nonce, &text].concat()))
    };
    attempt().ok_or_else(|| PullError::Setup("the state cannot be encrypted".to_owned()))
}

/// None if the text was sealed with another secret, or has been changed.
pub fn open<T: DeserializeOwned>(secret: &SecretString, sealed: &str) -> Option<T> {
    let mut bytes = BASE64_STANDARD.decode(sealed).ok()?;
    let (salt, rest) = bytes.split_first_chunk_mut::<SALT_LEN>()?;
    let (nonce, text) = rest.split_first_chunk_mut::<NONCE_LEN>()?;
    serde_json::from_slice(key(secret, salt)?.open_in_place(Nonce::from(&*nonce), Aad::empty(), text).ok()?).ok()
}

fn key(secret: &SecretString, salt: &[u8]) -> Option<LessSafeKey> {
    let mut key = [0; 32];
    pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, ROUNDS, salt, secret.expose_secret().as_bytes(), &mut key);
    UnboundKey::new(&AES_256_GCM, &key).ok().map(LessSafeKey::new)
}
