//! The template, linted and held against the code.

use std::fs;
use std::process::Command;

use serde_json::Value;
use support::{repository, services};

use crate::policy::{allows, named};
use crate::stack::{folder_with, of_type, render};

const EVERYTHING: [&str; 2] = ["EnableExtract=true", "EnableLoad=true"];

fn resolved(parameters: &[&str]) -> Value {
    serde_json::from_str(&render(&[&["resolved"], parameters].concat())).unwrap()
}

fn function_sources() -> String {
    let folders = ["shared", "functions"].map(|folder| walkdir::WalkDir::new(repository().join(folder)));
    let files = folders.into_iter().flatten().map(|entry| entry.unwrap().into_path());
    files
        .filter(|path| path.extension().is_some_and(|it| it == "rs"))
        .map(|it| fs::read_to_string(it).unwrap())
        .collect()
}

/// A dependency cycle shows only after the transform.
#[test]
#[ignore = "needs the tools of `make test`"]
fn it_lints_before_and_after_the_transform() {
    let folder = folder_with(&[("transformed.json", &render(&["transformed"]))]);
    let templates = [repository().join("infra/template.yaml"), folder.path().join("transformed.json")];
    let output = Command::new(services::tools().join("cfn-lint")).args(templates).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
}

/// Each of these would otherwise fail halfway through a deployment, or give a stack that quietly does something else.
#[test]
#[ignore = "needs the tools of `make test`"]
fn mistaken_parameters_are_refused_at_once() {
    let refused = |parameters: &[&str]| -> Vec<String> {
        let refusals: Vec<String> = serde_json::from_str(&render(&[&["refusals"], parameters].concat())).unwrap();
        refusals.iter().map(|refusal| refusal.split(' ').next().unwrap().to_owned()).collect()
    };
    let right = [
        "ExistingRawBucket=my.raw-1",
        "ExistingRawPrefix=in coming/day=1/",
        "LoadSecretArns=arn:aws:secretsmanager:us-east-1:123456789012:secret:db-*,arn:aws:secretsmanager:*",
        "LoadSubnetIds=subnet-0a,subnet-0b",
        "LoadSecurityGroupIds=sg-0a",
    ];
    assert_eq!(refused(&right), [""; 0]);
    let malformed = [
        "ExistingRawBucket=s3://raw",
        "ExistingRawPrefix=/in/",
        "ExtractSecretArns=token",
        "LoadSecretArns=arn:a, arn:b",
        "LoadSubnetIds=subnet-0a, subnet-0b",
        "LoadSecurityGroupIds=default",
    ];
    assert_eq!(refused(&malformed), malformed.map(|parameter| parameter.split_once('=').unwrap().0));
    let incomplete = ["ExistingRawPrefix=in/", "LoadSecurityGroupIds=sg-0a"];
    assert_eq!(refused(&incomplete), ["ExistingRawPrefix", "LoadSecurityGroupIds"]);
}

#[test]
#[ignore = "needs the tools of `make test`"]
fn its_functions_are_the_ones_that_are_packaged() {
    let resources = resolved(&EVERYTHING);
    let mut names = Vec::new();
    for (id, function) in of_type(&resources, "AWS::Lambda::Function") {
        let name = id.to_lowercase();
        assert_eq!(function["Code"]["S3Key"], format!("../target/functions/{name}/bootstrap.zip"));
        assert_eq!((&function["Runtime"], &function["Handler"]), (&"provided.al2023".into(), &"bootstrap".into()));
        assert!(support::binary(&name).is_file());
        names.push(name);
    }
    let makefile = fs::read_to_string(repository().join("Makefile")).unwrap();
    assert!(makefile.contains(&format!("FUNCTIONS := {}\n", names.join(" "))), "{names:?}");
    assert!(makefile.contains("--lambda-dir target/functions "));
    assert!(
        makefile.contains(&format!(
            "ARCH ?= {}\n",
            resources["Ingest"]["Properties"]["Architectures"][0].as_str().unwrap()
        ))
    );

    let by_default = resolved(&[]);
    let ids: Vec<&str> = of_type(&by_default, "AWS::Lambda::Function").map(|(id, _)| id).collect();
    assert_eq!(ids, ["Ingest", "Sweep", "Merge"]);
    assert!(by_default["CsvBucket"]["Properties"]["NotificationConfiguration"].is_null());
}

#[test]
#[ignore = "needs the tools of `make test`"]
fn the_code_knows_every_variable_and_metric() {
    let (resources, sources) = (resolved(&EVERYTHING), function_sources());
    let variables = of_type(&resources, "AWS::Lambda::Function")
        .flat_map(|(_, function)| function["Environment"]["Variables"].as_object().unwrap().keys().map(String::as_str));
    let alarms = of_type(&resources, "AWS::CloudWatch::Alarm").filter(|(_, alarm)| alarm["Namespace"] == "silversmith");
    let dashboard: Value =
        serde_json::from_str(resources["Dashboard"]["Properties"]["DashboardBody"].as_str().unwrap()).unwrap();
    let charted =
        dashboard["widgets"].as_array().unwrap().iter().flat_map(|it| it["properties"]["metrics"].as_array().unwrap());
    let metrics = alarms
        .map(|(_, alarm)| &alarm["MetricName"])
        .chain(charted.filter(|it| it[0] == "silversmith").map(|it| &it[1]));
    for name in variables.chain(metrics.map(|name| name.as_str().unwrap())) {
        assert!(sources.contains(&format!("\"{name}\"")), "the code does not know {name}");
    }
}

#[test]
#[ignore = "needs the tools of `make test`"]
fn its_queues_suit_their_functions() {
    let resources = resolved(&EVERYTHING);
    let mappings: Vec<_> = of_type(&resources, "AWS::Lambda::EventSourceMapping").collect();
    assert_eq!(mappings.len(), 2);
    for (id, mapping) in mappings {
        let [function, queue] = ["FunctionName", "EventSourceArn"].map(|field| mapping[field].as_str().unwrap());
        let function_id = crate::policy::logical_id(&resources, function).unwrap();
        for action in ["sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:GetQueueAttributes"] {
            assert!(allows(&resources, function_id, action, queue), "{id}: {action}");
        }
        let [function, queue] = [function, queue].map(|name| &named(&resources, name).unwrap()["Properties"]);
        let number = |value: &Value| value.as_u64().unwrap();
        let window = mapping["MaximumBatchingWindowInSeconds"].as_u64().unwrap_or(0);
        assert!(number(&queue["VisibilityTimeout"]) >= 6 * number(&function["Timeout"]) + window, "{id}");
        assert!(number(&queue["RedrivePolicy"]["maxReceiveCount"]) >= 5, "{id}");
        assert_eq!(mapping["FunctionResponseTypes"][0], "ReportBatchItemFailures", "{id}");
        // A dead letter keeps the age that it had on the first queue.
        let dead_letters = named(&resources, queue["RedrivePolicy"]["deadLetterTargetArn"].as_str().unwrap()).unwrap();
        assert!(
            number(&dead_letters["Properties"]["MessageRetentionPeriod"]) > number(&queue["MessageRetentionPeriod"])
        );
    }
}

#[test]
#[ignore = "needs the tools of `make test`"]
fn its_buckets_are_private_and_outlive_the_stack() {
    let resources = resolved(&[]);
    let buckets: Vec<_> = of_type(&resources, "AWS::S3::Bucket").collect();
    assert_eq!(buckets.len(), 7);
    for (id, bucket) in buckets {
        assert_eq!(resources[id]["DeletionPolicy"], "RetainExceptOnCreate", "{id}");
        assert_eq!(bucket["VersioningConfiguration"]["Status"], "Enabled", "{id}");
        assert!(bucket["BucketEncryption"].is_object(), "{id}");
        let blocks = bucket["PublicAccessBlockConfiguration"].as_object().unwrap();
        assert_eq!(blocks.values().filter(|block| **block == true).count(), 4, "{id}");
        assert!(bucket["LifecycleConfiguration"]["Rules"][0]["AbortIncompleteMultipartUpload"].is_object(), "{id}");

        let name = format!("stack-name-{}", id.to_lowercase());
        let (_, policy) = of_type(&resources, "AWS::S3::BucketPolicy").find(|(_, it)| it["Bucket"] == name).unwrap();
        let statement = &policy["PolicyDocument"]["Statement"][0];
        assert!(statement["Effect"] == "Deny" && statement["Condition"]["Bool"]["aws:SecureTransport"] == false);
        assert_eq!(statement["Resource"][1], format!("arn:aws:s3:::{name}/*"));
    }
}

#[test]
#[ignore = "needs the tools of `make test`"]
fn its_roles_are_narrow() {
    let resources = resolved(&[&EVERYTHING[..], &["ExistingRawBucket=theirs", "ExistingRawPrefix=in/"]].concat());
    let who_may = |action, path: &str| -> Vec<&str> {
        let functions = of_type(&resources, "AWS::Lambda::Function").map(|(id, _)| id);
        functions.filter(|id| allows(&resources, id, action, &format!("arn:aws:s3:::{path}"))).collect()
    };
    assert_eq!(who_may("s3:DeleteObject", "theirs/in/a"), ["Ingest", "Sweep"]);
    assert_eq!(who_may("s3:PutObject", "theirs/in/a"), ["Ingest", "Extract"]);
    assert_eq!(who_may("s3:PutObject", "stack-name-silverbucket/a"), ["Ingest", "Sweep"]);
    assert_eq!(who_may("s3:PutObject", "stack-name-csvbucket/a"), ["Ingest", "Sweep", "Merge"]);
    assert_eq!(who_may("s3:PutObject", "stack-name-parquetbucket/a"), ["Ingest", "Sweep", "Merge"]);
    assert_eq!(who_may("s3:GetObject", "stack-name-statebucket/odd/a"), ["Ingest", "Sweep", "Merge", "Load"]);
    for (action, path) in [
        ("s3:GetObject", "theirs/elsewhere"),
        ("s3:DeleteObjectVersion", "stack-name-silverbucket/a"),
        ("s3:DeleteObjectVersion", "theirs/in/a"),
        ("s3:PutObject", "stack-name-configbucket/silversmith.toml"),
    ] {
        assert_eq!(who_may(action, path), [""; 0], "{action} on {path}");
    }
}

#[test]
#[ignore = "needs the tools of `make test`"]
fn with_keep_raw_the_pipeline_can_only_read_raw() {
    let resources = resolved(&["ExistingRawBucket=theirs", "KeepRaw=true"]);
    for (id, function) in of_type(&resources, "AWS::Lambda::Function") {
        assert_eq!(function["Environment"]["Variables"]["SILVERSMITH_KEEP_RAW"], "true");
        for action in ["s3:DeleteObject", "s3:PutObject"] {
            assert!(!allows(&resources, id, action, "arn:aws:s3:::theirs/a"), "{id}: {action}");
        }
    }
}

#[test]
#[ignore = "needs the tools of `make test`"]
fn originals_are_kept_for_the_retention_and_old_tables_for_a_day() {
    let resources = resolved(&["RetentionDays=30"]);
    let rules = |id: &str| resources[id]["Properties"]["LifecycleConfiguration"]["Rules"].as_array().unwrap().clone();
    assert_eq!(rules("CsvBucket")[0]["NoncurrentVersionExpiration"]["NoncurrentDays"], 1);
    assert_eq!(rules("SilverBucket")[0]["NoncurrentVersionExpiration"]["NoncurrentDays"], "30");
    let expiring = rules("StateBucket").into_iter().filter(|rule| rule["ExpirationInDays"] == "30");
    assert_eq!(expiring.map(|rule| rule["Prefix"].clone()).collect::<Vec<_>>(), ["replaced/", "originals/"]);
}

#[test]
#[ignore = "needs the tools of `make test`"]
fn each_function_has_an_alarm_that_sees_its_longest_invocation_fail() {
    let resources = resolved(&EVERYTHING);
    for (id, function) in of_type(&resources, "AWS::Lambda::Function") {
        let alarm = &resources[format!("{id}ErrorsAlarm")]["Properties"];
        let [period, periods] = ["Period", "EvaluationPeriods"].map(|name| alarm[name].as_u64().unwrap());
        assert!(period * (periods - 1) > function["Timeout"].as_u64().unwrap(), "{id}");
        assert_eq!(alarm["DatapointsToAlarm"], 1, "{id}");
    }
    assert_eq!(of_type(&resources, "AWS::Scheduler::Schedule").count(), 4, "all but ingest have a timer");
}
