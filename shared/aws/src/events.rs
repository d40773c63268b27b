//! Events about new objects: which keys to work on, and the reply that each sender expects.

use indexmap::IndexSet;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use pipeline::invocation::{Handled, Results};
use pipeline::store::Location;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

pub use super::notification::Error;
use super::notification::{Announced, announced, announced_in_text, text_at};

const SWEEP: &str = "silversmith-sweep";

/// One event, reduced to keys in the watched location.
#[derive(Debug)]
struct Delivery {
    sender: Sender,
    items: Vec<Item>,
}

#[derive(Debug)]
enum Sender {
    /// S3, SNS or EventBridge, which retry the whole event if the invocation fails.
    Direct,
    Queue,
    Batch {
        schema_version: String,
        invocation_id: String,
    },
}

/// What succeeds or fails alone: a message, a task, or an object of a direct event.
#[derive(Debug)]
struct Item {
    id: String,
    keys: Result<Vec<String>, Error>,
    /// A sweep announced it, and the next sweep will again. If the queue retried it too, each sweep would add a
    /// message for every file that keeps failing, until the queue could deliver no others.
    is_from_sweep: bool,
}

#[derive(Debug)]
pub struct Reply<S> {
    pub summary: S,
    /// How many messages or tasks failed.
    pub failed: usize,
    /// SQS and Batch Operations get exactly the fields that they define.
    prescribed: Option<Value>,
}

impl<S: Serialize> Serialize for Reply<S> {
    fn serialize<T: Serializer>(&self, serializer: T) -> Result<T::Ok, T::Error> {
        match &self.prescribed {
            Some(reply) => reply.serialize(serializer),
            None => self.summary.serialize(serializer),
        }
    }
}

/// Gives `handle` the keys in `watched` that `event` announces, and words its answer as the sender expects.
///
/// The event is an S3 notification (direct, or through SQS, SNS or EventBridge) or an S3 Batch Operations request.
pub async fn answer<S>(
    event: &Value,
    watched: &Location,
    handle: impl AsyncFnOnce(Vec<String>) -> Handled<S>,
) -> Result<Reply<S>, Error> {
    let delivery = Delivery::parse(event, watched)?;
    delivery.reply(handle(delivery.keys().into_iter().collect()).await)
}

/// Whether a timer sent the event. One that was given no input of its own may send an empty object.
pub fn is_schedule(event: &Value) -> bool {
    event["detail-type"] == "Scheduled Event" || event.is_null() || event.as_object().is_some_and(|all| all.is_empty())
}

impl Delivery {
    fn parse(event: &Value, watched: &Location) -> Result<Self, Error> {
        let (sender, items): (_, Result<Vec<Item>, Error>) = if let Some(tasks) = event["tasks"].as_array() {
            let schema_version = text_at(event, "/invocationSchemaVersion")?.to_owned();
            let invocation_id = text_at(event, "/invocationId")?.to_owned();
            let items = tasks.iter().map(|task| Item::new(text_at(task, "/taskId"), keys_of_task(task, watched)));
            (Sender::Batch { schema_version, invocation_id }, items.collect())
        } else if let Some(messages) = event["Records"].as_array().filter(|all| all.iter().any(is_queue_message)) {
            let items = messages.iter().map(|message| {
                let objects = text_at(message, "/body").and_then(announced_in_text);
                let item =
                    Item::new(text_at(message, "/messageId"), objects.and_then(|objects| keys_in(watched, &objects)))?;
                Ok(Item { is_from_sweep: body_of(message)["sender"] == SWEEP, ..item })
            });
            (Sender::Queue, items.collect())
        } else {
            let objects = announced(event)?;
            (Sender::Direct, objects.chunks(1).map(|object| Item::new(Ok(""), keys_in(watched, object))).collect())
        };
        Ok(Self { sender, items: items? })
    }

    /// Each key once, in order of arrival.
    fn keys(&self) -> IndexSet<String> {
        self.items.iter().filter_map(|item| item.keys.as_ref().ok()).flatten().cloned().collect()
    }

    fn reply<S>(&self, Handled { summary, results }: Handled<S>) -> Result<Reply<S>, Error> {
        let verdicts: Vec<_> = self.items.iter().map(|item| (&item.id, item.verdict(&results))).collect();
        let failures: Vec<_> = verdicts.iter().filter(|(_, (code, _))| *code != ResultCode::Succeeded).collect();
        let prescribed = match &self.sender {
            Sender::Direct => match failures.first() {
                Some((_, (_, why))) => return Err(Error::Failed(why.clone())),
                None => None,
            },
            Sender::Queue => {
                let failures: Vec<Value> = failures.iter().map(|(id, _)| json!({ "itemIdentifier": id })).collect();
                Some(json!({ "batchItemFailures": failures }))
            }
            Sender::Batch { schema_version, invocation_id } => {
                let results = verdicts
                    .iter()
                    .map(|(id, (code, text))| json!({ "taskId": id, "resultCode": code, "resultString": text }));
                Some(json!({
                    "invocationSchemaVersion": schema_version,
                    "invocationId": invocation_id,
                    "treatMissingKeysAs": ResultCode::PermanentFailure,
                    "results": results.collect::<Vec<_>>(),
                }))
            }
        };
        Ok(Reply { summary, failed: failures.len(), prescribed })
    }
}

#[derive(Debug, PartialEq, Serialize)]
enum ResultCode {
    Succeeded,
    TemporaryFailure,
    PermanentFailure,
}

impl Item {
    fn new(id: Result<&str, Error>, keys: Result<Vec<String>, Error>) -> Result<Self, Error> {
        let id = id?.to_owned();
        if let Err(error) = &keys {
            tracing::error!(id, %error, "part of the event cannot be used");
        }
        Ok(Self { id, keys, is_from_sweep: false })
    }

    fn verdict(&self, results: &Results<String>) -> (ResultCode, String) {
        let keys = match &self.keys {
            Ok(keys) => keys,
            Err(error) => return (ResultCode::PermanentFailure, error.to_string()),
        };
        let labels: Result<Vec<String>, String> = keys
            .iter()
            .map(|key| match results.get(key) {
                Some(Ok(outcome)) => Ok(format!("{key}: {outcome}")),
                Some(Err(error)) => Err(format!("{key}: {error}")),
                None => Err(format!("{key}: not tried")),
            })
            .collect();
        match labels {
            Ok(labels) => (ResultCode::Succeeded, labels.join("; ")),
            Err(why) if self.is_from_sweep => (ResultCode::Succeeded, why),
            Err(why) => (ResultCode::TemporaryFailure, why),
        }
    }
}

/// The notification that S3 would send for a new object.
pub fn notification(bucket: &str, key: &str) -> Value {
    let key = utf8_percent_encode(key, NON_ALPHANUMERIC).to_string();
    let s3 = json!({ "bucket": { "name": bucket }, "object": { "key": key } });
    json!({ "Records": [{ "eventSource": "aws:s3", "eventName": "ObjectCreated:Put", "s3": s3 }] })
}

/// The message with which a sweep announces an object.
pub(crate) fn notification_from_sweep(bucket: &str, key: &str) -> Value {
    let mut notification = notification(bucket, key);
    notification["sender"] = SWEEP.into();
    notification
}

pub(crate) fn is_timer(event: &Value) -> bool {
    event["detail-type"] == "Scheduled Event"
}

/// Whether the event holds nothing but the test that S3 sends when a notification is set up.
pub(crate) fn is_bucket_test(event: &Value) -> bool {
    let is_test = |event: &Value| event["Event"] == "s3:TestEvent";
    is_test(event)
        || event["Records"].as_array().is_some_and(|all| all.iter().all(|message| is_test(&body_of(message))))
}

fn body_of(message: &Value) -> Value {
    message["body"].as_str().and_then(|body| serde_json::from_str(body).ok()).unwrap_or_default()
}

fn is_queue_message(record: &Value) -> bool {
    record.get("messageId").is_some()
}

fn keys_of_task(task: &Value, watched: &Location) -> Result<Vec<String>, Error> {
    // Version 2.0 names the bucket, and 1.0 gives its ARN.
    let bucket = text_at(task, "/s3Bucket").or_else(|_| text_at(task, "/s3BucketArn"))?;
    let bucket = bucket.rsplit_once(':').map_or(bucket, |(_, name)| name);
    let object = Announced::ambiguous(bucket, text_at(task, "/s3Key")?);
    // Somebody listed this object, so passing over it is no success.
    if object.readings.iter().all(|key| relative_key(watched, bucket, key).is_none()) {
        return Err(elsewhere(watched, &object));
    }
    keys_in(watched, &[object])
}

/// Another bucket is a mistake in the wiring. Another prefix is not: one notification may cover the whole bucket.
fn keys_in(watched: &Location, objects: &[Announced]) -> Result<Vec<String>, Error> {
    let mut keys = Vec::new();
    for object in objects {
        if matches!(watched, Location::S3 { bucket, .. } if *bucket != object.bucket) {
            return Err(elsewhere(watched, object));
        }
        let inside = object.readings.iter().filter_map(|key| relative_key(watched, &object.bucket, key));
        keys.extend(inside.filter(|key| !key.is_empty()).map(str::to_owned));
    }
    Ok(keys)
}

/// A folder stands in for whichever bucket an event names, so that events can be tried without a server.
fn relative_key<'a>(watched: &Location, bucket: &str, key: &'a str) -> Option<&'a str> {
    match watched {
        Location::Folder(_) => Some(key),
        _ => watched.key_of(bucket, key),
    }
}

fn elsewhere(watched: &Location, object: &Announced) -> Error {
    Error::Elsewhere {
        object: format!("s3://{}/{}", object.bucket, object.readings.first().map_or("", String::as_str)),
        watched: watched.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use pipeline::Deadline;
    use pipeline::invocation::for_each_key;

    use super::*;

    fn parse(event: &Value) -> Delivery {
        Delivery::parse(event, &Location::parse("s3://raw/in").unwrap()).unwrap()
    }

    fn keys(event: &Value) -> Vec<String> {
        parse(event).keys().into_iter().collect()
    }

    fn record(name: &str, key: &str) -> Value {
        json!({ "eventName": name, "s3": { "bucket": { "name": "raw" }, "object": { "key": key } } })
    }

    async fn reply_when_bad_fails(event: &Value) -> Result<Value, Error> {
        let work = |key: String| async move {
            assert_ne!(key, "panics");
            if key == "bad" { Err(std::io::Error::other("down")) } else { Ok(()) }
        };
        let handle = async |keys| {
            Handled::new("summary", for_each_key(keys, Deadline::none(), 2, work).await, |()| "done".to_owned())
        };
        answer(event, &Location::parse("s3://raw/in").unwrap(), handle).await.map(|reply| json!(reply))
    }

    #[test]
    fn notification_keys_are_form_decoded_and_taken_once() {
        let put = |key| record("ObjectCreated:Put", key);
        let removal = record("ObjectRemoved:Delete", "in/gone");
        let event =
            json!({ "Records": [put("in/a+b%2B%C3%A9"), put("in/a+b%2B%C3%A9"), put("out/x"), put("in/"), removal] });
        assert_eq!(keys(&event), ["a b+é"]);
    }

    #[test]
    fn our_own_notification_keeps_any_key() {
        for key in ["a+b c", "100%25", "//../é\n"] {
            assert_eq!(keys(&notification("raw", &format!("in/{key}"))), [key]);
        }
    }

    #[test]
    fn an_ambiguous_key_has_every_reading() {
        let detail = json!({ "bucket": { "name": "raw" }, "object": { "key": "in/a+b%21" } });
        let event = json!({ "source": "aws.s3", "detail-type": "Object Created", "detail": detail });
        assert_eq!(keys(&event), ["a b!", "a+b!", "a+b%21"]);
    }

    #[test]
    fn a_reading_that_cannot_be_a_key_is_dropped() {
        let readings = |key: &str| Announced::ambiguous("raw", key).readings;
        assert_eq!(readings(&"%C3%A9".repeat(500)), ["é".repeat(500)]);
        assert_eq!(readings("100%00"), ["100%00"]);
    }

    #[tokio::test]
    async fn each_message_fails_alone() {
        let bodies = [
            notification("raw", "in/good").to_string(),
            notification("raw", "in/bad").to_string(),
            "not JSON".to_owned(),
            notification("other", "in/good").to_string(),
            notification("raw", "in/bad").to_string(),
            notification("raw", "in/panics").to_string(),
            json!({ "Event": "s3:TestEvent" }).to_string(),
            notification_from_sweep("raw", "in/bad").to_string(),
        ];
        let messages: Vec<Value> =
            bodies.iter().enumerate().map(|(id, body)| json!({ "messageId": id.to_string(), "body": body })).collect();
        let failed = ["1", "2", "3", "4", "5"].map(|id| json!({ "itemIdentifier": id }));
        let reply = reply_when_bad_fails(&json!({ "Records": messages })).await.unwrap();
        assert_eq!(reply, json!({ "batchItemFailures": failed }));
    }

    #[tokio::test]
    async fn a_direct_event_fails_whole() {
        assert_eq!(reply_when_bad_fails(&notification("raw", "in/good")).await.unwrap(), "summary");
        assert_eq!(reply_when_bad_fails(&notification("raw", "in/bad")).await.unwrap_err().to_string(), "bad: down");
    }

    #[tokio::test]
    async fn batch_tasks_say_whether_a_retry_can_help() {
        let tasks = ["in/good", "in/bad", "out/x"].map(|key| json!({ "taskId": key, "s3Bucket": "raw", "s3Key": key }));
        let event = json!({ "invocationSchemaVersion": "2.0", "invocationId": "i", "tasks": tasks });
        let reply = reply_when_bad_fails(&event).await.unwrap();
        let codes: Vec<&Value> = reply["results"].as_array().unwrap().iter().map(|task| &task["resultCode"]).collect();
        assert_eq!(codes, ["Succeeded", "TemporaryFailure", "PermanentFailure"]);
    }
}
