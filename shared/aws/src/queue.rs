//! Announces objects on the ingest queue, as S3 does for a new upload.

use std::sync::Arc;

use async_trait::async_trait;
use aws_sdk_sqs::Client;
use aws_sdk_sqs::types::{QueueAttributeName, SendMessageBatchRequestEntry};
use pipeline::describe;
use pipeline::platform::IngestQueue;
use pipeline::store::{BoxError, Location, Object};

use crate::{events, sdk_config};

/// More waiting messages than a queue holds when `ingest` keeps up.
const BACKLOG: u64 = 1_000;
/// Half of the messages that a queue can have in flight. At its limit it delivers nothing, not even new uploads.
const MOST_IN_FLIGHT: u64 = 60_000;

struct Queue {
    client: Client,
    url: String,
    bucket: String,
    prefix: String,
}

/// The queue that `SILVERSMITH_QUEUE_URL` names, if it is set.
pub async fn ingest_queue(raw: &Location) -> Result<Option<Arc<dyn IngestQueue>>, BoxError> {
    let Some(url) = std::env::var("SILVERSMITH_QUEUE_URL").ok().filter(|url| !url.is_empty()) else { return Ok(None) };
    let Location::S3 { bucket, prefix } = raw.clone() else {
        return Err("SILVERSMITH_QUEUE_URL needs raw to be in S3, where `ingest` can reach it".into());
    };
    Ok(Some(Arc::new(Queue { client: Client::new(sdk_config().await), url, bucket, prefix })))
}

#[async_trait]
impl IngestQueue for Queue {
    /// Messages that wait for a retry count only near the queue's limit, so that failing files hold up no others.
    async fn has_backlog(&self) -> Result<bool, BoxError> {
        let limits = [
            (QueueAttributeName::ApproximateNumberOfMessages, BACKLOG),
            (QueueAttributeName::ApproximateNumberOfMessagesNotVisible, MOST_IN_FLIGHT),
        ];
        let names = limits.iter().map(|(name, _)| name.clone()).collect();
        let request = self.client.get_queue_attributes().queue_url(&self.url).set_attribute_names(Some(names));
        let counts = request.send().await.map_err(failed)?.attributes.unwrap_or_default();
        let count = |name| counts.get(name).and_then(|count| count.parse::<u64>().ok()).unwrap_or(0);
        Ok(limits.iter().any(|(name, limit)| count(name) > *limit))
    }

    /// One message for each object, so that each fails alone.
    async fn send(&self, objects: &[Object]) -> Result<(), BoxError> {
        let mut request = self.client.send_message_batch().queue_url(&self.url);
        for (index, object) in objects.iter().enumerate() {
            let body = events::notification_from_sweep(&self.bucket, &format!("{}{}", self.prefix, object.key));
            let entry = SendMessageBatchRequestEntry::builder().id(index.to_string()).message_body(body.to_string());
            request = request.entries(entry.build().map_err(failed)?);
        }
        // SQS answers 200 even when it took only some.
        match request.send().await.map_err(failed)?.failed().first() {
            Some(refused) => Err(format!("it refused a message with {}", refused.code()).into()),
            None => Ok(()),
        }
    }
}

fn failed(error: impl std::error::Error) -> BoxError {
    describe(&error).into()
}
