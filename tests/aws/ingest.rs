//! `ingest`, with events that moto delivered.

use std::fs;

use aws_sdk_s3::types::{EventBridgeConfiguration, NotificationConfiguration};
use serde_json::{Value, json};
use support::{Aws, repository};

use crate::stack::Stack;

pub const READING: &str = r#"{"name": "Oslo", "dt": 1, "main": {"temp": -2.50}}"#;

#[tokio::test]
#[ignore = "needs moto"]
async fn uploads_reach_silver_or_error_through_the_queue() {
    let (stack, samples) = (Stack::weather().await, repository().join("examples/weather/raw"));
    stack.upload(&samples).await;
    let mut ingest = stack.start("Ingest");
    ingest.drain_cleanly().await;

    assert_eq!(stack.keys("raw").await, [""; 0]);
    assert_eq!(stack.keys("silver").await, ["clean.json", "single-quoted.json", "utf-16.json"]);
    assert_eq!(stack.text("silver", "clean.json").await, fs::read_to_string(samples.join("clean.json")).unwrap());
    let table = stack.text("csv", "weather/clean.json.csv").await;
    assert_eq!(table.lines().nth(1), Some("Sydney,1700000000,151.2070,-33.8679,21.50,64,9.3,clear sky,true"));
    assert_eq!(stack.text("error", "invalid.json").await, fs::read_to_string(samples.join("invalid.json")).unwrap());
    let report: Value = serde_json::from_str(&stack.text("error", "invalid.json.error.json").await).unwrap();
    assert_eq!((&report["reason"], &report["errors"][0]["pointer"]), (&json!("schema"), &json!("/main/humidity")));

    assert_eq!(["Files", "Rejections", "Failures"].map(|name| ingest.metric(name, None)), [5, 2, 0]);
    assert_eq!(["schema", "truncated"].map(|reason| ingest.metric("Rejections", Some(reason))), [1, 1]);
    assert!(["Records", "Repairs", "Bytes"].iter().all(|name| ingest.metric(name, None) > 0));
}

#[tokio::test]
#[ignore = "needs moto"]
async fn logs_carry_keys_and_the_request_id_but_no_contents() {
    let stack = Stack::weather().await;
    stack.put("raw", "wrong.json", r#"{"name": "Oslo", "dt": "confidential", "main": {"temp": 1}}"#).await;
    stack.put("raw", "broken \"quoted\".json", "{confidential: confidential}").await;
    let mut ingest = stack.start_with("Ingest", &[("AWS_LAMBDA_LOG_LEVEL", "TRACE")]);
    ingest.drain_cleanly().await;
    let lines = ingest.log_lines();
    let line = lines.iter().find(|line| line["key"] == "wrong.json").expect("a line about the rejection");
    assert!(line["spans"][0]["requestId"].is_string(), "{line}");
    assert!(!ingest.function.logs().contains("confidential"));
}

#[tokio::test]
#[ignore = "needs moto"]
async fn keys_are_decoded_and_markers_and_repeats_are_harmless() {
    let stack = Stack::weather().await;
    let keys = ["100%25.json", "a b.json", "a+b.json", "día/天気 &=?.json"];
    for key in keys {
        stack.put("raw", key, READING).await;
    }
    stack.put("raw", "día/", "").await;
    let event = json!({ "Records": stack.receive("IngestQueue", 10).await });
    let mut ingest = stack.start("Ingest");
    for _ in 0..2 {
        assert_eq!(ingest.invoke(&event).await.unwrap(), json!({ "batchItemFailures": [] }));
        assert_eq!(stack.keys("silver").await, keys);
        assert_eq!(stack.keys("raw").await, ["día/"]);
        assert_eq!(stack.keys("error").await, [""; 0]);
    }
}

#[tokio::test]
#[ignore = "needs moto"]
async fn an_outage_fails_its_own_message_and_sends_nothing_to_error() {
    let stack = Stack::weather().await;
    stack.put("raw", "good.json", READING).await;
    stack.put("raw", "bad.json", "{").await;
    stack.aws.s3.delete_bucket().bucket(stack.bucket("csv")).send().await.unwrap();
    let mut ingest = stack.start("Ingest");
    let failed = ingest.drain().await;
    assert!(failed.len() == 1 && failed[0].contains("good.json"), "{failed:?}");
    assert_eq!(stack.keys("raw").await, ["good.json"]);
    assert_eq!(stack.keys("error").await, ["bad.json", "bad.json.error.json"]);

    let direct = stack.notification("good.json");
    assert_eq!(ingest.invoke(&direct).await.unwrap_err()["errorType"], "NotDone");
    stack.aws.s3.create_bucket().bucket(stack.bucket("csv")).send().await.unwrap();
    assert_eq!(ingest.invoke(&direct).await.unwrap()["accepted"], 1);
    assert_eq!(stack.keys("csv").await, ["weather/good.json.csv"]);
}

#[tokio::test]
#[ignore = "needs moto"]
async fn a_clean_small_file_costs_five_requests() {
    let stack = Stack::weather().await;
    let mut ingest = stack.start_with("Ingest", &[("SILVERSMITH_RELOAD_SECONDS", "3600")]);
    let (started, mut listings) = (std::time::Instant::now(), 0);
    for number in 0..5 {
        let key = format!("{number}.json");
        stack.put("raw", &key, READING).await;
        assert_eq!(ingest.invoke(&stack.notification(&key)).await.unwrap()["accepted"], 1);
        let looks = ingest.requests.iter().filter(|request| request.query.contains_key("uploads")).count();
        listings += looks as u64;
        // The first invocation also reads the configuration and tests the server's conditions.
        assert!(number == 0 || ingest.requests.len() - looks == 5, "{:#?}", ingest.requests);
    }
    assert!((1..=1 + started.elapsed().as_secs() / 5).contains(&listings), "{listings} looks for multipart uploads");
}

/// Also puts the rarer requests before the role: replacing, keeping what is displaced, and clearing an error.
#[tokio::test]
#[ignore = "needs moto"]
async fn the_newest_good_upload_under_a_key_wins() {
    let stack = Stack::weather().await;
    let mut ingest = stack.start("Ingest");
    let newest = READING.replace("Oslo", "Bergen");
    for text in [READING, "{", "[", &newest] {
        stack.put("raw", "a.json", text).await;
        ingest.drain_cleanly().await;
    }
    assert_eq!(stack.text("silver", "a.json").await, newest);
    assert_eq!(stack.keys("error").await, [""; 0]);
    let mut kept = Vec::new();
    for key in stack.aws.keys(&stack.bucket("state"), "replaced/").await {
        kept.push(stack.text("state", &key).await);
    }
    kept.sort();
    assert_eq!(kept, ["[", "{", READING]);
}

#[tokio::test]
#[ignore = "needs moto"]
async fn a_large_file_goes_in_parts() {
    let stack = Stack::create(&[]).await;
    stack.publish_files(&[("silversmith.toml", "")]);
    let text = "x".repeat(100_000);
    let lines = format!("{{\"text\":\"{text}\"}}\n").repeat(200);
    stack.put("raw", "large.jsonl", lines.clone()).await;
    let mut ingest = stack.start("Ingest");
    assert_eq!(ingest.invoke(&stack.notification("large.jsonl")).await.unwrap()["stats"]["records"], 200);
    assert!(ingest.requests.iter().any(|request| request.query.contains_key("partNumber")));
    assert!(stack.text("silver", "large.jsonl").await == lines);
    assert!(stack.text("csv", "records/large.jsonl.csv").await == format!("text\n{}", format!("{text}\n").repeat(200)));
}

/// Sending a part blocks, which the function's one runtime thread must never do.
#[tokio::test]
#[ignore = "needs moto"]
async fn a_tiny_file_may_make_a_table_that_goes_in_parts() {
    let stack = Stack::create(&[]).await;
    stack.publish_files(&[("silversmith.toml", "tables.t.columns = { text = '$.text', n = '$.n[*]' }")]);
    let (text, mut ingest) = ("x".repeat(10_000), stack.start("Ingest"));
    // The second upload finds a table of the same size in its place.
    for n in [1, 2] {
        stack.put("raw", "a.json", json!({ "text": text, "n": vec![n; 600] }).to_string()).await;
        assert_eq!(ingest.invoke(&stack.notification("a.json")).await.unwrap()["accepted"], 1);
        let rows = format!("{text},{n}\n").repeat(600);
        assert!(stack.text("csv", "t/a.json.csv").await == format!("text,n\n{rows}"));
    }
}

/// A report is written on that very thread, so it must never need a second part.
#[tokio::test]
#[ignore = "needs moto"]
async fn the_largest_report_goes_in_one_request() {
    let stack = Stack::create(&[]).await;
    let schema = r#"{"additionalProperties": {"type": "string"}}"#;
    stack.publish_files(&[("silversmith.toml", "datasets.d.schema = 's.json'"), ("s.json", schema)]);
    // Each of these characters takes six bytes in the report's pointers.
    stack.put("raw", "a.json", format!("{}\n", json!({ "\u{1}".repeat(10_000): 1 })).repeat(110)).await;
    let mut ingest = stack.start("Ingest");
    assert_eq!(ingest.invoke(&stack.notification("a.json")).await.unwrap()["reasons"]["schema"], 1);
    let size = stack.text("error", "a.json.error.json").await.len();
    assert!((2 << 20..5 << 20).contains(&size), "{size}");
}

#[tokio::test]
#[ignore = "needs moto"]
async fn batch_operations_get_a_result_for_each_task() {
    let stack = Stack::weather().await;
    let mut ingest = stack.start("Ingest");
    let raw = stack.bucket("raw");
    for (version, field, bucket) in [("1.0", "s3BucketArn", format!("arn:aws:s3:::{raw}")), ("2.0", "s3Bucket", raw)] {
        stack.put("raw", &format!("{version} é.json"), READING).await;
        stack.put("raw", &format!("{version}+bad.json"), "{").await;
        let tasks = [
            json!({ "taskId": "a", "s3Key": format!("{version}%20%C3%A9.json"), field: bucket }),
            json!({ "taskId": "b", "s3Key": format!("{version}+bad.json"), field: bucket }),
            json!({ "taskId": "c", "s3Key": "x.json", field: "another-bucket" }),
        ];
        let event = json!({ "invocationSchemaVersion": version, "invocationId": "job", "tasks": tasks });
        let reply = ingest.invoke(&event).await.unwrap();

        assert_eq!((&reply["invocationSchemaVersion"], &reply["invocationId"]), (&json!(version), &json!("job")));
        let results = reply["results"].as_array().unwrap();
        let codes: Vec<_> = results.iter().map(|result| json!([result["taskId"], result["resultCode"]])).collect();
        assert_eq!(json!(codes), json!([["a", "Succeeded"], ["b", "Succeeded"], ["c", "PermanentFailure"]]));
        assert!(results[1]["resultString"].as_str().unwrap().ends_with("+bad.json: rejected (truncated)"), "{reply}");
        assert_eq!(stack.keys("raw").await, [""; 0]);
    }
}

async fn call_eventbridge(aws: &Aws, operation: &str, body: Value) {
    let request = reqwest::Client::builder().no_proxy().build().unwrap().post(&aws.endpoint);
    let request = request
        .header("Authorization", "AWS4-HMAC-SHA256 Credential=testing/20260101/us-east-1/events/aws4_request")
        .header("X-Amz-Target", format!("AWSEvents.{operation}"))
        .header("Content-Type", "application/x-amz-json-1.1");
    request.body(body.to_string()).send().await.unwrap().error_for_status().unwrap();
}

#[tokio::test]
#[ignore = "needs moto"]
async fn an_existing_bucket_is_watched_through_eventbridge() {
    let aws = Aws::moto().await;
    let theirs = aws.bucket("theirs").await;
    let events =
        NotificationConfiguration::builder().event_bridge_configuration(EventBridgeConfiguration::builder().build());
    let request = aws.s3.put_bucket_notification_configuration().bucket(&theirs);
    request.notification_configuration(events.build()).send().await.unwrap();
    let stack = Stack::create(&[&format!("ExistingRawBucket={theirs}"), "ExistingRawPrefix=in/"]).await;
    stack.publish_files(&[("silversmith.toml", "")]);
    let rule = &stack.resources["ExistingRawUploads"]["Properties"];
    call_eventbridge(&aws, "PutRule", json!({ "Name": stack.name, "EventPattern": rule["EventPattern"].to_string() }))
        .await;
    call_eventbridge(&aws, "PutTargets", json!({ "Rule": stack.name, "Targets": rule["Targets"] })).await;

    for key in ["in/a b.json", "in/c+d%21.json", "out/e.json"] {
        aws.put(&theirs, key, READING).await;
    }
    stack.start("Ingest").drain_cleanly().await;
    assert_eq!(stack.keys("silver").await, ["a b.json", "c+d%21.json"]);
    assert_eq!(aws.keys(&theirs, "").await, ["out/e.json"]);
}
