//! Publishing a configuration, and how running functions take it up.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::stack::{Deployed, Stack, folder_with};

const AT_ONCE: [(&str, &str); 1] = [("SILVERSMITH_RELOAD_SECONDS", "0")];
const CONFIGURATION: &str = "[datasets.all]\nschema = 'schemas/record.json'\n";
const RECORD: &str = r#"{"properties": {"n": {"$ref": "n.json"}}}"#;

async fn ingest_file(stack: &Stack, ingest: &mut Deployed<'_>, key: &str) -> Result<Value, Value> {
    stack.put("raw", key, r#"{"n": 5, "m": 6}"#).await;
    ingest.invoke(&stack.notification(key)).await
}

fn loads(ingest: &Deployed<'_>) -> usize {
    ingest.function.logs().matches("loaded the configuration").count()
}

async fn wait_for_first_load(ingest: &Deployed<'_>) {
    let started = Instant::now();
    while loads(ingest) == 0 {
        assert!(started.elapsed() < Duration::from_secs(60), "nothing is loaded before the first event");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

#[tokio::test]
#[ignore = "needs moto"]
async fn a_late_first_event_uses_the_early_load_unless_there_was_an_edit() {
    let stack = Stack::create(&[]).await;
    stack.publish_files(&[("silversmith.toml", "")]);
    let (mut before, mut after) = (stack.start_with("Ingest", &AT_ONCE), stack.start_with("Ingest", &AT_ONCE));
    wait_for_first_load(&before).await;
    wait_for_first_load(&after).await;
    // Longer than an unfinished load is trusted.
    tokio::time::sleep(Duration::from_millis(2100)).await;
    ingest_file(&stack, &mut before, "a.json").await.unwrap();
    stack.put("config", "silversmith.toml", "tables.m.columns.m = '$.m'").await;
    ingest_file(&stack, &mut after, "b.json").await.unwrap();
    assert_eq!(stack.keys("csv").await, ["m/b.json.csv", "records/a.json.csv"]);
    assert_eq!([loads(&before), loads(&after)], [1, 2]);
}

#[tokio::test]
#[ignore = "needs moto"]
async fn a_stack_without_a_configuration_moves_nothing_and_says_why() {
    let stack = Stack::create(&[]).await;
    let mut ingest = stack.start("Ingest");
    let error = ingest_file(&stack, &mut ingest, "a.json").await.unwrap_err();
    assert_eq!(error["errorType"], "Configuration");
    let message = error["errorMessage"].as_str().unwrap();
    assert!(message.contains(&stack.bucket("config")) && message.contains("silversmith publish"), "{message}");
    // Timers and the buckets' test events come before anyone can publish, and must raise no alarm.
    let mut sweep = stack.start("Sweep");
    sweep.tick().await.unwrap();
    let test = json!({ "Records": [{ "messageId": "1", "body": crate::samples::sample("s3-test").to_string() }] });
    assert_eq!(ingest.invoke(&test).await.unwrap(), json!({ "batchItemFailures": [] }));
    stack.put("state", "history/earlier", "").await;
    assert_eq!(sweep.tick().await.unwrap_err(), error);
    assert_eq!(stack.keys("raw").await, ["a.json"]);

    stack.publish_files(&[("silversmith.toml", "")]);
    assert_eq!(ingest.invoke(&stack.notification("a.json")).await.unwrap()["accepted"], 1);
}

#[tokio::test]
#[ignore = "needs moto"]
async fn edits_take_effect_in_a_running_function() {
    let stack = Stack::create(&[]).await;
    stack.publish_files(&[("any-name.toml", CONFIGURATION), ("schemas/record.json", RECORD), ("schemas/n.json", "{}")]);
    assert_eq!(stack.keys("config").await, ["schemas/n.json", "schemas/record.json", "silversmith.toml"]);
    let mut ingest = stack.start_with("Ingest", &AT_ONCE);
    wait_for_first_load(&ingest).await;
    for key in ["a.json", "b.json"] {
        assert_eq!(ingest_file(&stack, &mut ingest, key).await.unwrap()["accepted"], 1);
    }
    assert_eq!(loads(&ingest), 1);

    stack.put("config", "schemas/n.json", r#"{"maximum": 4}"#).await;
    assert_eq!(ingest_file(&stack, &mut ingest, "c.json").await.unwrap()["reasons"]["schema"], 1);

    stack.put("config", "schemas/n.json", r#"{"maximum": "#).await;
    assert_eq!(ingest_file(&stack, &mut ingest, "d.json").await.unwrap_err()["errorType"], "Configuration");
    assert_eq!(stack.keys("raw").await, ["d.json"]);

    stack
        .put("config", "silversmith.toml", "[datasets.all]\n[tables.m]\ndataset = 'all'\ncolumns = { m = '$.m' }")
        .await;
    assert_eq!(ingest.invoke(&stack.notification("d.json")).await.unwrap()["accepted"], 1);
    assert_eq!(stack.text("csv", "m/d.json.csv").await, "m\n6\n");
}

#[tokio::test]
#[ignore = "needs moto"]
async fn the_published_configuration_is_not_mistaken_for_the_edited_one() {
    let stack = Stack::create(&[]).await;
    stack.publish_files(&[("silversmith.toml", "")]);
    let output = stack.try_publish(format!("s3://{}/silversmith.toml", stack.bucket("config")).as_ref());
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(2) && message.contains("onto itself"), "{message}");
}

#[tokio::test]
#[ignore = "needs moto"]
async fn a_configuration_that_would_not_work_is_not_published() {
    let stack = Stack::create(&[]).await;
    let foreign = stack.aws.bucket("foreign").await;
    stack.aws.put(&foreign, "s.json", "{}").await;
    let with_foreign_schema = format!("[datasets.all]\nschema = 's3://{foreign}/s.json'");
    let cases = [
        (with_foreign_schema.as_str(), "outside the configuration's folder"),
        ("[datasets.all]\nshcema = 'x'", "shcema"),
        (CONFIGURATION, "n.json"),
        ("[datasets.all]\nschema = '../outside.json'", "outside the configuration's folder"),
    ];
    for (configuration, expected) in cases {
        let files =
            [("in/silversmith.toml", configuration), ("in/schemas/record.json", RECORD), ("outside.json", "{}")];
        let output = stack.try_publish(&folder_with(&files).path().join(files[0].0));
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && message.contains(expected), "{message}");
    }
    assert_eq!(stack.keys("config").await, [""; 0]);
}
