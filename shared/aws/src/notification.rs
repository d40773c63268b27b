//! Finds the objects that a notification announces, whatever it is wrapped in, and decodes their keys.

use percent_encoding::percent_decode_str;
use serde_json::Value;

const LONGEST_KEY: usize = 1024;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the event is not an S3 notification (direct, or through SQS, SNS or EventBridge) or a Batch request")]
    Unknown,
    #[error("the event has no text at {0}")]
    Lacks(&'static str),
    #[error("the event is about {object}, but this function watches {watched}")]
    Elsewhere { object: String, watched: String },
    #[error("{0}")]
    Failed(String),
}

#[derive(Debug)]
pub(super) struct Announced {
    pub bucket: String,
    /// Each key that the event can mean. Every one is tried, so that "not found" under one is never taken for done.
    pub readings: Vec<String>,
}

impl Announced {
    /// S3's own notifications are form-encoded.
    fn form_encoded(bucket: &str, key: &str) -> Self {
        let key = percent_decoded(&key.replace('+', " ")).unwrap_or_else(|| key.to_owned());
        Self { bucket: bucket.to_owned(), readings: vec![key] }
    }

    /// For EventBridge and Batch Operations, AWS's documents disagree on whether and how keys are encoded.
    pub fn ambiguous(bucket: &str, key: &str) -> Self {
        let readings = [percent_decoded(&key.replace('+', " ")), percent_decoded(key), Some(key.to_owned())];
        // S3 answers a key that cannot exist with an error instead of "not found".
        let can_exist = |key: &String| key.len() <= LONGEST_KEY && !key.contains('\0');
        let mut readings: Vec<String> = readings.into_iter().flatten().filter(can_exist).collect();
        readings.dedup();
        Self { bucket: bucket.to_owned(), readings }
    }
}

fn percent_decoded(key: &str) -> Option<String> {
    percent_decode_str(key).decode_utf8().ok().map(String::from)
}

pub(super) fn text_at<'a>(event: &'a Value, pointer: &'static str) -> Result<&'a str, Error> {
    event.pointer(pointer).and_then(Value::as_str).ok_or(Error::Lacks(pointer))
}

/// The objects in a notification that travelled as the text of an SQS or SNS message.
pub(super) fn announced_in_text(text: &str) -> Result<Vec<Announced>, Error> {
    announced(&serde_json::from_str(text).map_err(|_| Error::Unknown)?)
}

pub(super) fn announced(event: &Value) -> Result<Vec<Announced>, Error> {
    if let Some(records) = event["Records"].as_array() {
        let found: Result<Vec<_>, Error> = records.iter().map(announced_in_record).collect();
        Ok(found?.into_iter().flatten().collect())
    } else if event["Type"] == "Notification" {
        announced_in_text(text_at(event, "/Message")?)
    } else if event["Event"] == "s3:TestEvent" {
        Ok(Vec::new())
    } else if event["source"] == "aws.s3" {
        if !matches!(text_at(event, "/detail-type")?, "Object Created" | "Object Restore Completed") {
            return Ok(Vec::new());
        }
        Ok(vec![Announced::ambiguous(text_at(event, "/detail/bucket/name")?, text_at(event, "/detail/object/key")?)])
    } else {
        Err(Error::Unknown)
    }
}

fn announced_in_record(record: &Value) -> Result<Vec<Announced>, Error> {
    if record.get("Sns").is_some() {
        return announced_in_text(text_at(record, "/Sns/Message")?);
    }
    let object = Announced::form_encoded(text_at(record, "/s3/bucket/name")?, text_at(record, "/s3/object/key")?);
    let is_new = |name: &str| name.contains("ObjectCreated") || name.contains("ObjectRestore:Completed");
    Ok(if record["eventName"].as_str().is_none_or(is_new) { vec![object] } else { Vec::new() })
}
