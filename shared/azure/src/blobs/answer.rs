//! What Blob Storage's refusals mean. Several share a status, so only the error code tells.

use azure_core::error::ErrorKind;
use pipeline::describe;
use pipeline::store::{Error, Result};

use super::Blobs;

pub fn code(error: &azure_core::Error) -> Option<&str> {
    match error.kind() {
        ErrorKind::HttpResponse { error_code, .. } => error_code.as_deref(),
        _ => None,
    }
}

fn advice(code: &str) -> &'static str {
    match code {
        "AuthenticationFailed" | "InvalidAuthenticationInfo" => "check the key, or that the SAS has not expired",
        "AuthorizationFailure" => "check the key or SAS, and the account's firewall",
        "AuthorizationPermissionMismatch" => "the sign-in needs the role Storage Blob Data Contributor, or a wider SAS",
        "KeyBasedAuthenticationNotPermitted" => "the account takes no keys: unset them, and use `az login`",
        "ContainerNotFound" => "create the container",
        "BlobArchived" | "BlobBeingRehydrated" => "it cannot be read until it is rehydrated to an online tier",
        "LeaseIdMissing" => "another program holds a lease on it",
        "SnapshotsPresent" => "silversmith deletes no snapshots: remove them, or set `keep_raw`",
        "BlobImmutableDueToPolicy" | "BlobImmutableDueToLegalHold" => "for uploads that must stay, set `keep_raw`",
        "InvalidBlobType" => "an append blob or a page blob is in the way",
        "PathConflict" | "PathIsDirectory" => "in a Data Lake account, a name cannot be both a file and a directory",
        _ => "",
    }
}

/// Reads the answer to a request.
pub trait Answer<T> {
    fn or_error(self, store: &Blobs, key: &str) -> Result<T>;

    /// For a request to which "no such blob" is an answer. A missing container is a 404 too, and is not.
    fn or_absent(self, store: &Blobs, key: &str) -> Result<Option<T>>;

    /// For a conditional request.
    fn or_conflict(self, store: &Blobs, key: &str) -> Result<T>;
}

impl<T> Answer<T> for azure_core::Result<T> {
    fn or_error(self, store: &Blobs, key: &str) -> Result<T> {
        self.map_err(|error| {
            let status = error.http_status().map(u16::from);
            // The body of a refusal is left out: it may quote the signature.
            let cause = match (status, code(&error)) {
                (Some(status), Some(code)) if !advice(code).is_empty() => {
                    format!("{code} ({status}): {}", advice(code))
                }
                (Some(status), Some(code)) => format!("{code} ({status})"),
                (Some(status), None) => format!("HTTP status {status}"),
                (None, _) => unanswered(&error),
            };
            let (place, cause) = (store.describe(key), cause.into());
            if matches!(status, Some(401 | 403)) || *error.kind() == ErrorKind::Credential {
                Error::Denied { place, cause }
            } else {
                Error::Failed { place, cause }
            }
        })
    }

    fn or_absent(self, store: &Blobs, key: &str) -> Result<Option<T>> {
        match self {
            Err(error) if code(&error) == Some("BlobNotFound") => Ok(None),
            other => other.or_error(store, key).map(Some),
        }
    }

    fn or_conflict(self, store: &Blobs, key: &str) -> Result<T> {
        match self {
            Err(error) if matches!(code(&error), Some("ConditionNotMet" | "BlobAlreadyExists" | "BlobNotFound")) => {
                Err(Error::Conflict { place: store.describe(key) })
            }
            other => other.or_error(store, key),
        }
    }
}

/// Why a request got no whole answer. The HTTP client's own message quotes the URL, and with it any SAS.
pub fn unanswered(error: &azure_core::Error) -> String {
    let chain = || std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    match chain().find_map(|cause| cause.downcast_ref::<reqwest::Error>()) {
        Some(failure) => {
            let server = failure.url().map_or("the server".to_owned(), |url| url.origin().ascii_serialization());
            let cause = chain().last().filter(|cause| !cause.is::<reqwest::Error>());
            format!("no answer from {server}{}", cause.map(|cause| format!(": {cause}")).unwrap_or_default())
        }
        None => chain().last().map(describe).unwrap_or_default(),
    }
}
