//! Signing with a storage account's key, which Microsoft's SDK for Rust leaves to its users.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use azure_core::http::policies::{Policy, PolicyResult};
use azure_core::http::{Context, Request};
use azure_core::time::{OffsetDateTime, to_rfc7231};
use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use jiff::{SignedDuration, Timestamp};
use sha2::Sha256;
use url::form_urlencoded::Serializer;

/// In the order in which they are signed.
const STANDARD_HEADERS: [&str; 11] = [
    "content-encoding",
    "content-language",
    "content-length",
    "content-md5",
    "content-type",
    "date",
    "if-modified-since",
    "if-match",
    "if-none-match",
    "if-unmodified-since",
    "range",
];
const SAS_VERSION: &str = "2020-12-06";

#[derive(Clone)]
pub struct SharedKey {
    account: String,
    mac: Hmac<Sha256>,
}

impl SharedKey {
    pub fn new(account: &str, key: &[u8]) -> Self {
        Self { account: account.to_owned(), mac: Hmac::new_from_slice(key).expect("HMAC takes a key of any length") }
    }

    fn sign(&self, text: &str) -> String {
        BASE64_STANDARD.encode(self.mac.clone().chain_update(text).finalize().into_bytes())
    }

    /// A query that lets the server read one blob for an hour, as the source of a copy.
    pub fn read_signature(&self, container: &str, name: &str) -> String {
        let expiry = (Timestamp::now() + SignedDuration::from_hours(1)).strftime("%FT%TZ").to_string();
        let resource = format!("/blob/{}/{container}/{name}", self.account);
        // The empty lines are the start, and the policy, address, protocol and overrides that are not used.
        let signature = self.sign(&format!("r\n\n{expiry}\n{resource}\n\n\n\n{SAS_VERSION}\nb\n\n\n\n\n\n\n"));
        let pairs = [("sv", SAS_VERSION), ("sr", "b"), ("sp", "r"), ("se", &expiry), ("sig", &signature)];
        Serializer::new(String::new()).extend_pairs(pairs).finish()
    }

    fn text_to_sign(&self, request: &Request) -> String {
        let length = request.body().len().filter(|&length| length > 0).map(|length| length.to_string());
        let mut headers: BTreeMap<&str, &str> =
            request.headers().iter().map(|(name, value)| (name.as_str(), value.as_str().trim())).collect();
        headers.insert("content-length", length.as_deref().unwrap_or_default());

        let mut lines = vec![request.method().as_ref().to_owned()];
        lines.extend(STANDARD_HEADERS.map(|name| headers.get(name).copied().unwrap_or_default().to_owned()));
        let mut own: Vec<_> = headers.iter().filter(|(name, _)| name.starts_with("x-ms-")).collect();
        // Azure sorts an underscore before the digits.
        own.sort_by_cached_key(|(name, _)| name.replace('_', " "));
        lines.extend(own.into_iter().map(|(name, value)| format!("{name}:{value}")));
        lines.push(format!("/{}{}", self.account, request.url().path()));
        let query: BTreeMap<_, _> =
            request.url().query_pairs().map(|(name, value)| (name.to_lowercase(), value)).collect();
        lines.extend(query.iter().map(|(name, value)| format!("{name}:{value}")));
        lines.join("\n")
    }
}

#[async_trait]
impl Policy for SharedKey {
    async fn send(&self, context: &Context, request: &mut Request, next: &[Arc<dyn Policy>]) -> PolicyResult {
        request.insert_header("x-ms-date", to_rfc7231(&OffsetDateTime::now_utc()));
        let signature = self.sign(&self.text_to_sign(request));
        request.insert_header("authorization", format!("SharedKey {}:{signature}", self.account));
        next[0].send(context, request, &next[1..]).await
    }
}

impl fmt::Debug for SharedKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("SharedKey").field("account", &self.account).finish_non_exhaustive()
    }
}
