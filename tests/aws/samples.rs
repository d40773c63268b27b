//! The events in `events/`, on `examples/weather` in folders.

use std::fs;

use serde_json::{Value, json};
use support::{Function, repository};
use tempfile::TempDir;

const INGEST_SAMPLES: [&str; 7] = ["s3", "sqs", "sns", "sns-in-sqs", "eventbridge", "batch-1.0", "batch-2.0"];

pub fn sample(name: &str) -> Value {
    serde_json::from_slice(&fs::read(repository().join(format!("events/{name}.json"))).unwrap()).unwrap()
}

fn weather() -> TempDir {
    let folder = TempDir::new().unwrap();
    support::copy_folder(repository().join("examples/weather"), &folder);
    folder
}

fn invoke(function: &str, sample: &str, folder: &TempDir) -> Value {
    let event = repository().join(format!("events/{sample}.json"));
    let mut command = support::command("silversmith");
    let output = command.args(["invoke", function, "--event"]).arg(event).current_dir(folder).output().unwrap();
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{sample}: {output:?}"))
}

#[test]
fn each_sample_moves_its_file() {
    for name in INGEST_SAMPLES {
        let folder = weather();
        let reply = invoke("ingest", name, &folder);
        match name {
            "sqs" | "sns-in-sqs" => assert_eq!(reply, json!({ "batchItemFailures": [] })),
            "batch-1.0" | "batch-2.0" => assert_eq!(reply["results"][0]["resultCode"], "Succeeded"),
            _ => assert_eq!(reply["accepted"], 1, "{name}"),
        }
        assert!(folder.path().join("data/csv/weather/single-quoted.json.csv").is_file(), "{name}");
        assert!(!folder.path().join("raw/single-quoted.json").exists(), "{name}");
        assert!(folder.path().join("raw/clean.json").exists(), "{name}");
    }
}

#[test]
fn a_test_event_moves_nothing_and_a_timer_everything() {
    let folder = weather();
    assert_eq!(invoke("ingest", "s3-test", &folder)["accepted"], 0);
    let reply = invoke("sweep", "schedule", &folder);
    assert_eq!((&reply["accepted"], &reply["rejected"]), (&json!(3), &json!(2)));
}

#[test]
fn no_sample_is_left_untried() {
    let entries = fs::read_dir(repository().join("events")).unwrap();
    assert_eq!(entries.filter(|entry| entry.as_ref().unwrap().path().is_file()).count(), INGEST_SAMPLES.len() + 2);
}

#[test]
fn an_unknown_event_is_an_error_and_the_function_goes_on() {
    let folder = weather();
    let mut ingest = Function::start("ingest", [("SILVERSMITH_CONFIG", folder.path().join("silversmith.toml"))]);
    for event in [json!({ "hello": "world" }), json!(null), json!({ "Records": [7] })] {
        assert_eq!(ingest.invoke(&event).unwrap_err()["errorType"], "NotDone");
    }
    assert_eq!(ingest.invoke(&sample("s3")).unwrap()["accepted"], 1);
}

#[test]
fn a_function_that_is_told_nothing_says_so() {
    let error = Function::start("sweep", [("SILVERSMITH_CONFIG", "")]).invoke(&sample("schedule")).unwrap_err();
    assert!(error["errorMessage"].as_str().unwrap().contains("set SILVERSMITH_CONFIG"), "{error}");
}
