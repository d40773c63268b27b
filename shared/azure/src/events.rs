//! Event Grid's events about blobs, bare or as the Functions host passes them on: which keys to work on.

use base64::prelude::{BASE64_STANDARD, Engine};
use pipeline::invocation::{Announced, Handled};
use pipeline::store::{Location, Version};
use serde_json::Value;

/// A blob is new, has a new name, or may have come back from the archive tier.
pub const EVENT_TYPES: [&str; 3] =
    ["Microsoft.Storage.BlobCreated", "Microsoft.Storage.BlobRenamed", "Microsoft.Storage.BlobTierChanged"];
/// These create the empty blob with which an upload begins. Another event follows at its end.
pub const UPLOAD_STARTS: [&str; 2] = ["CreateFile", "SftpCreate"];
/// The host serialises a message twice, and the message may be Base64.
const MOST_WRAPPINGS: usize = 4;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the message is not an event about a blob, in Event Grid's schema or as a CloudEvent")]
    Unknown,
    #[error("the event is about {subject:?}, but this function watches {watched}")]
    Elsewhere { subject: String, watched: String },
    #[error("{0}")]
    Failed(String),
}

pub fn is_timer(invocation: &Value) -> bool {
    trigger(invocation).is_ok_and(|trigger| trigger.get("IsPastDue").is_some())
}

/// What set off an invocation by the Functions host, unwrapped. Anything else is its own trigger.
pub fn trigger(invocation: &Value) -> Result<Value, Error> {
    let bindings = invocation["Data"].as_object();
    let mut value = bindings.and_then(|bindings| bindings.values().next()).unwrap_or(invocation).clone();
    for _ in 0..=MOST_WRAPPINGS {
        let Value::String(text) = &value else { return Ok(value) };
        let json = BASE64_STANDARD.decode(text).unwrap_or_else(|_| text.clone().into());
        value = serde_json::from_slice(&json).map_err(|_| Error::Unknown)?;
    }
    Err(Error::Unknown)
}

/// Gives `handle` the keys in `watched` that `invocation` announces. It fails if one must be tried again.
pub async fn answer<S>(
    invocation: &Value,
    watched: &Location,
    handle: impl AsyncFnOnce(Announced) -> Handled<S>,
) -> Result<S, Error> {
    let Handled { summary, results } = handle(announced(invocation, watched)?).await;
    match results.iter().find_map(|(key, result)| Some((key, result.as_ref().err()?))) {
        Some((key, error)) => Err(Error::Failed(format!("{key}: {error}"))),
        None => Ok(summary),
    }
}

fn announced(invocation: &Value, watched: &Location) -> Result<Announced, Error> {
    let trigger = trigger(invocation)?;
    let events = trigger.as_array().map_or(std::slice::from_ref(&trigger), Vec::as_slice);
    let mut announced = Announced::new();
    for event in events {
        let Some(key) = key(event, watched)? else { continue };
        // Some events quote the ETag. That of a rename has none.
        let version = event["data"]["eTag"].as_str().map(|tag| Version(tag.trim_matches('"').to_owned()));
        announced.entry(key.to_owned()).or_default().extend(version);
    }
    Ok(announced)
}

/// The key comes from `subject`, which is not percent-encoded. Whether `data.url` is, Microsoft does not say.
fn key<'a>(event: &'a Value, watched: &Location) -> Result<Option<&'a str>, Error> {
    let field = |event_grid: &str, cloud_events: &str| event[event_grid].as_str().or(event[cloud_events].as_str());
    let kind = field("eventType", "type").ok_or(Error::Unknown)?;
    if !EVENT_TYPES.contains(&kind) || event["data"]["api"].as_str().is_some_and(|api| UPLOAD_STARTS.contains(&api)) {
        return Ok(None);
    }
    let subject = event["subject"].as_str().ok_or(Error::Unknown)?;
    let path = subject.strip_prefix("/blobServices/default/containers/");
    let (container, name) = path.and_then(|path| path.split_once("/blobs/")).ok_or(Error::Unknown)?;
    let account = field("topic", "source").and_then(|topic| topic.rsplit('/').next());
    let is_elsewhere = |host: &Option<String>| {
        let own = host.as_deref().and_then(|host| host.split('.').next());
        own.zip(account).is_some_and(|(own, account)| !own.eq_ignore_ascii_case(account))
    };
    let key = match watched {
        // A folder stands in for any container, so that events can be tried without a server.
        Location::Folder(_) => Some(name),
        // Another prefix is no mistake in the wiring: one subscription may cover the whole container.
        Location::Azure { host, container: own, prefix } if own == container && !is_elsewhere(host) => {
            name.strip_prefix(prefix.as_str())
        }
        _ => return Err(Error::Elsewhere { subject: subject.to_owned(), watched: watched.to_string() }),
    };
    Ok(key.filter(|key| !key.is_empty()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn event(kind: &str, api: &str, path: &str) -> Value {
        json!({
            "topic": "/subscriptions/s/resourceGroups/g/providers/Microsoft.Storage/storageAccounts/acme",
            "subject": format!("/blobServices/default/containers/{path}"),
            "eventType": format!("Microsoft.Storage.{kind}"),
            "data": { "api": api },
        })
    }

    fn keys_in(watched: &str, event: &Value) -> Result<Vec<String>, Error> {
        Ok(announced(event, &Location::parse(watched).unwrap())?.into_keys().collect())
    }

    #[test]
    fn a_key_is_found_in_every_wrapping_and_is_not_decoded() {
        let bare = event("BlobCreated", "PutBlob", "raw/blobs/in/a+b%20/blobs/é");
        let (text, encoded) = (bare.to_string(), BASE64_STANDARD.encode(bare.to_string()));
        for message in
            [json!([bare, bare]), json!(text), json!(json!(text).to_string()), json!(json!(encoded).to_string())]
        {
            let invocation = json!({ "Data": { "message": message } });
            assert_eq!(keys_in("az://raw/in", &invocation).unwrap(), ["a+b%20/blobs/é"]);
        }
    }

    #[test]
    fn only_the_end_of_an_upload_counts() {
        let events = [
            event("BlobCreated", "CreateFile", "raw/blobs/in/begun"),
            event("BlobCreated", "SftpCreate", "raw/blobs/in/begun"),
            event("BlobDeleted", "DeleteBlob", "raw/blobs/in/gone"),
            event("BlobCreated", "PutBlob", "raw/blobs/out/other"),
            event("BlobCreated", "FlushWithClose", "raw/blobs/in/closed"),
            event("BlobRenamed", "RenameFile", "raw/blobs/in/renamed"),
        ];
        assert_eq!(keys_in("az://raw/in", &json!(events)).unwrap(), ["closed", "renamed"]);
    }

    #[test]
    fn an_event_from_elsewhere_or_of_no_known_form_is_an_error() {
        let event = event("BlobCreated", "PutBlob", "raw/blobs/k");
        assert!(keys_in("https://acme.blob.core.windows.net/raw", &event).is_ok());
        for watched in ["az://other", "https://other.blob.core.windows.net/raw", "s3://raw"] {
            assert!(matches!(keys_in(watched, &event), Err(Error::Elsewhere { .. })), "{watched}");
        }
        for message in [json!("not JSON"), json!({}), json!(null), json!([7])] {
            assert!(matches!(keys_in("az://raw", &json!({ "Data": { "m": message } })), Err(Error::Unknown)));
        }
    }
}
