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
    /// Messages that wait for a retry are not counted, so files that keep failing cannot hold up the others.
    async fn has_backlog(&self) -> Result<bool, BoxError> {
        let name = QueueAttributeName::ApproximateNumberOfMessages;
        let request = self.client.get_queue_attributes().queue_url(&self.url).attribute_names(name.clone());
        let reply = request.send().await.map_err(failed)?;
        let waiting = reply.attributes().and_then(|attributes| attributes.get(&name)?.parse::<u64>().ok());
        Ok(waiting.is_some_and(|waiting| waiting > BACKLOG))
    }

    /// One message for each object, so that each is retried alone.
    async fn send(&self, objects: &[Object]) -> Result<(), BoxError> {
        let mut request = self.client.send_message_batch().queue_url(&self.url);
        for (index, object) in objects.iter().enumerate() {
            let body = events::notification(&self.bucket, &format!("{}{}", self.prefix, object.key));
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
