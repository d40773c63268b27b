//! Several functions on the same objects at once, on SeaweedFS, which honours every condition.

use std::collections::BTreeMap;

use aws::events::notification;
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use support::{Aws, Function};

use crate::samples::sample;

const OBJECTS: usize = 2_000;
const LOCATIONS: [&str; 5] = ["raw", "silver", "error", "csv", "state"];

fn key(n: usize) -> String {
    format!("{n:04}.json")
}

/// Clean, repaired and cut-off files, in a bucket of their own.
async fn backlog(aws: &Aws) -> String {
    let bucket = aws.bucket("race").await;
    let text = |n: usize| match n % 10 {
        0 => format!("{{\"n\": {n}"),
        1..5 => format!("{{'n': {n}}}"),
        _ => format!("{{\"n\": {n}}}"),
    };
    let upload = async |n| aws.put(&bucket, &format!("raw/{}", key(n)), text(n)).await;
    stream::iter(0..OBJECTS).for_each_concurrent(16, &upload).await;
    bucket
}

fn start(name: &str, aws: &Aws, bucket: &str) -> Function {
    let locations = LOCATIONS.map(|it| (format!("SILVERSMITH_{}", it.to_uppercase()), format!("s3://{bucket}/{it}")));
    Function::start(name, locations.into_iter().chain(aws.environment().map(|(name, value)| (name.into(), value))))
}

/// Announces the objects in batches, and like SQS repeats the messages that failed.
fn announce(mut ingest: Function, bucket: &str, objects: impl Iterator<Item = usize>) {
    let message =
        |n| json!({ "messageId": key(n), "body": notification(bucket, &format!("raw/{}", key(n))).to_string() });
    for batch in objects.map(message).collect::<Vec<_>>().chunks(10) {
        let done =
            (0..5).any(|_| ingest.invoke(&json!({ "Records": batch })).unwrap()["batchItemFailures"] == json!([]));
        assert!(done, "{}", ingest.logs());
    }
}

/// Every object's text, less the upload's own time, which is in a report and in the name of a kept original.
async fn contents(aws: &Aws, bucket: &str) -> BTreeMap<String, String> {
    let read = async |key: String| {
        let mut text = String::from_utf8(aws.get(bucket, &key).await.unwrap()).unwrap();
        if key.ends_with(".error.json") {
            let mut report: Value = serde_json::from_str(&text).unwrap();
            report["uploaded"].take();
            text = report.to_string();
        }
        // The note's counts are those of whichever batch came first.
        if key.starts_with("state/fields/") {
            let note: Value = serde_json::from_str(&text).unwrap();
            text = format!("{:?}", Vec::from_iter(note["records"]["fields"].as_object().unwrap().keys()));
        }
        match key.rsplit_once('/').filter(|_| key.starts_with("state/originals/")) {
            Some((folder, name)) => (format!("{folder}/{}", name.split_once('-').unwrap().1), text),
            None => (key, text),
        }
    };
    // A recheck note is a random stamp that asks a later sweep to look at a key, and that sweep removes it.
    let keys = aws.keys(bucket, "").await.into_iter().filter(|key| !key.starts_with("state/recheck/"));
    stream::iter(keys).map(read).buffer_unordered(16).collect().await
}

#[tokio::test]
#[ignore = "needs SeaweedFS"]
async fn four_ingests_and_a_sweep_leave_what_one_process_leaves() {
    let aws = Aws::seaweedfs().await;
    let (alone, raced) = (backlog(&aws).await, backlog(&aws).await);
    announce(start("ingest", &aws, &alone), &alone, 0..OBJECTS);

    let mut sweep = start("sweep", &aws, &raced);
    let ingests = [0, 1, 2, 3].map(|worker| (worker, start("ingest", &aws, &raced)));
    std::thread::scope(|scope| {
        // Two workers get each object, and all five go through the keys in the same order, so that they collide.
        for (worker, ingest) in ingests {
            let raced = &raced;
            scope.spawn(move || announce(ingest, raced, (worker % 2..OBJECTS).step_by(2)));
        }
        sweep.invoke(&sample("schedule")).unwrap();
    });

    let (expected, found) = (contents(&aws, &alone).await, contents(&aws, &raced).await);
    let counts = LOCATIONS.map(|location| expected.keys().filter(|key| key.starts_with(location)).count());
    // State has the originals of the repaired files, and the note of the dataset's fields.
    assert_eq!(counts, [0, OBJECTS / 10 * 9, OBJECTS / 10 * 2, OBJECTS / 10 * 9, OBJECTS / 10 * 4 + 1]);
    let differing = expected.keys().chain(found.keys()).filter(|key| expected.get(*key) != found.get(*key));
    let differing: Vec<_> = differing.take(5).map(|key| (key, expected.get(key), found.get(key))).collect();
    assert!(differing.is_empty(), "{differing:#?}");
}
