//! `sweep`, alone and in front of the ingest queue.

use std::time::Duration;

use aws_sdk_sqs::types::SendMessageBatchRequestEntry;
use serde_json::json;
use support::Function;

use crate::ingest::READING;
use crate::samples::sample;
use crate::stack::Stack;

const ANY_AGE: [(&str, &str); 1] = [("SILVERSMITH_MIN_AGE_SECONDS", "0")];

/// Files whose own events were lost.
async fn strand(stack: &Stack, count: usize) -> Vec<String> {
    let keys: Vec<String> = (0..count).map(|n| format!("day {n:02}+%.json")).collect();
    for key in &keys {
        stack.put("raw", key, READING).await;
    }
    while !stack.receive("IngestQueue", 10).await.is_empty() {}
    keys
}

/// As it runs outside the template: with no queue, and a role that lets it do the work itself.
fn standalone(stack: &Stack) -> Function {
    let variables = stack.resources["Ingest"]["Properties"]["Environment"]["Variables"].as_object().unwrap();
    let variables = variables.iter().map(|(name, value)| (name.as_str(), value.as_str().unwrap().to_owned()));
    Function::start("sweep", variables.chain(stack.aws.environment()))
}

#[tokio::test]
#[ignore = "needs moto"]
async fn stragglers_are_handed_to_the_queue_and_fresh_uploads_are_not() {
    let stack = Stack::create(&[]).await;
    stack.publish_files(&[("silversmith.toml", "storage.ignore = ['notes.txt']")]);
    stack.put("raw", "notes.txt", "left alone").await;
    let keys = strand(&stack, 23).await;

    let reply = stack.start("Sweep").tick().await.unwrap();
    assert_eq!((&reply["waiting"], &reply["handed_over"]), (&json!(23), &json!(0)));

    let mut sweep = stack.start_with("Sweep", &ANY_AGE);
    assert_eq!(sweep.tick().await.unwrap()["handed_over"], 23);
    assert_eq!(sweep.metric("HandedOver", None), 23);
    stack.start("Ingest").drain_cleanly().await;
    assert_eq!(stack.keys("silver").await, keys);
    assert_eq!(stack.keys("raw").await, ["notes.txt"]);
}

#[tokio::test]
#[ignore = "needs moto"]
async fn a_backlog_is_not_queued_twice() {
    let stack = Stack::weather().await;
    strand(&stack, 1).await;
    let entry = |id: u8| SendMessageBatchRequestEntry::builder().id(id.to_string()).message_body("{}").build().unwrap();
    for _ in 0..101 {
        let request = stack.aws.sqs.send_message_batch().queue_url(stack.queue_url("IngestQueue"));
        request.set_entries(Some((0..10).map(entry).collect())).send().await.unwrap();
    }
    let reply = stack.start_with("Sweep", &ANY_AGE).tick().await.unwrap();
    assert_eq!((&reply["handed_over"], &reply["stopped"]), (&json!(0), &json!(true)));
}

#[tokio::test]
#[ignore = "needs moto"]
async fn without_time_it_stops_cleanly_and_the_next_sweep_goes_on() {
    let stack = Stack::weather().await;
    let keys = strand(&stack, 12).await;
    let mut sweep = standalone(&stack);
    assert_eq!(sweep.invoke_within(&sample("schedule"), Duration::ZERO).unwrap()["stopped"], true);
    assert_eq!(stack.keys("raw").await, keys);
    assert_eq!(sweep.invoke(&sample("schedule")).unwrap()["accepted"], 12);
    assert_eq!(stack.keys("silver").await, keys);
}

#[tokio::test]
#[ignore = "needs moto"]
async fn a_file_that_keeps_failing_starves_no_other() {
    let stack = Stack::weather().await;
    let keys = strand(&stack, 12).await;
    // Its silver file is from a later release, which this one must not touch.
    stack.put("raw", "a.json", READING).await;
    let silver = stack.aws.s3.put_object().bucket(stack.bucket("silver")).key("a.json");
    silver.metadata("silversmith-format", "999").send().await.unwrap();

    let error = standalone(&stack).invoke(&sample("schedule")).unwrap_err();
    assert!(error["errorMessage"].as_str().unwrap().contains("a.json"), "{error}");
    assert_eq!(stack.keys("raw").await, ["a.json"]);
    assert_eq!(stack.keys("csv").await.iter().filter(|key| key.contains("day")).count(), keys.len());
}

#[tokio::test]
#[ignore = "needs moto"]
async fn what_a_sweep_announces_does_not_pile_up_when_it_fails() {
    let stack = Stack::weather().await;
    let keys = strand(&stack, 3).await;
    stack.aws.s3.delete_bucket().bucket(stack.bucket("csv")).send().await.unwrap();
    let (mut sweep, mut ingest) = (stack.start_with("Sweep", &ANY_AGE), stack.start("Ingest"));
    sweep.tick().await.unwrap();
    ingest.drain_cleanly().await;
    assert_eq!((stack.keys("raw").await, ingest.metric("Failures", None)), (keys.clone(), 3));

    stack.aws.s3.create_bucket().bucket(stack.bucket("csv")).send().await.unwrap();
    sweep.tick().await.unwrap();
    ingest.drain_cleanly().await;
    assert_eq!(stack.keys("silver").await, keys);
}

#[tokio::test]
#[ignore = "needs moto"]
async fn an_archived_object_waits_until_it_is_restored() {
    let (stack, key) = (Stack::weather().await, "cold.json");
    let (s3, raw) = (&stack.aws.s3, stack.bucket("raw"));
    let put = s3.put_object().bucket(&raw).key(key).body(READING.as_bytes().to_vec().into());
    put.storage_class("GLACIER".into()).send().await.unwrap();
    let (mut sweep, mut ingest) = (stack.start_with("Sweep", &ANY_AGE), stack.start("Ingest"));
    ingest.drain_cleanly().await;
    let reply = sweep.tick().await.unwrap();
    assert_eq!((&reply["archived"], &reply["handed_over"], ingest.metric("Archived", None)), (&json!(1), &json!(0), 1));

    let request = aws_sdk_s3::types::RestoreRequest::builder().days(1).build();
    s3.restore_object().bucket(&raw).key(key).restore_request(request).send().await.unwrap();
    assert_eq!(sweep.tick().await.unwrap()["handed_over"], 1);
    ingest.drain_cleanly().await;
    assert_eq!((stack.keys("raw").await, stack.keys("silver").await), (vec![], vec![key.to_owned()]));
}

#[tokio::test]
#[ignore = "needs moto"]
async fn with_keep_raw_each_upload_is_taken_once_and_stays() {
    let stack = Stack::create(&["KeepRaw=true"]).await;
    stack.publish_files(&[("silversmith.toml", "")]);
    strand(&stack, 1).await;
    stack.put("raw", "announced.json", READING).await;
    stack.start("Ingest").drain_cleanly().await;
    let mut sweep = stack.start_with("Sweep", &ANY_AGE);
    assert_eq!(sweep.tick().await.unwrap()["accepted"], 1);
    assert_eq!(sweep.tick().await.unwrap()["accepted"], 0);
    let keys = stack.keys("raw").await;
    assert_eq!((keys.len(), &keys), (2, &stack.keys("silver").await));
}
