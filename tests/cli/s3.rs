//! The command line and the real `merge` function on moto.

use serde_json::json;
use support::{Aws, Function, unique};

use crate::examples::{SLACK_THREADS, assert_equals_slack_export};
use crate::sandbox::Sandbox;

async fn slack_in_a_bucket(aws: &Aws) -> (Sandbox, String) {
    let (mut sandbox, bucket) = (Sandbox::example("slack"), aws.bucket("cli").await);
    sandbox.environment.extend(aws.environment());
    for (key, bytes) in sandbox.contents("raw") {
        aws.put(&bucket, &format!("raw/{key}"), bytes).await;
    }
    (sandbox, bucket)
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs moto"]
async fn the_merge_function_makes_the_slack_csvs_and_then_leaves_them_alone() {
    let aws = Aws::moto().await;
    let (sandbox, bucket) = slack_in_a_bucket(&aws).await;
    let storage = ["raw", "silver", "error", "csv", "state"].map(|name| format!("{name} = 's3://{bucket}/{name}'\n"));
    sandbox.edit("silversmith.toml", "[storage]\n", &format!("[storage]\n{}", storage.concat()));
    sandbox.run(&format!("publish s3://{bucket}/config")).exits(0);
    let configuration = format!("s3://{bucket}/config/silversmith.toml");
    sandbox.run(&format!("check --config {configuration}")).exits(0).mentions("0 errors, 0 warnings");
    // The function, since the command would merge too.
    sandbox.write("timer.json", "{}");
    let swept = sandbox.run(&format!("invoke sweep --event timer.json --config {configuration}")).exits(0).json();
    assert_eq!([&swept["accepted"], &swept["ignored"]], [5, 2]);

    let environment = aws.environment().into_iter().chain([("SILVERSMITH_CONFIG", configuration)]);
    let mut function = Function::start("merge", environment);
    assert_eq!(function.invoke(&json!({})).unwrap()["written"], 3);
    for thread in SLACK_THREADS {
        assert_equals_slack_export(thread, &aws.get(&bucket, &format!("csv/Messages/{thread}.csv")).await.unwrap());
    }
    let reads_silver = |request: &support::Request| request.path.contains("/silver/");
    assert_eq!(function.take_requests().await.iter().filter(|request| reads_silver(request)).count(), 5);

    assert_eq!(function.invoke(&json!({})).unwrap()["unchanged"], 3);
    for request in function.take_requests().await {
        assert!(["GET", "HEAD"].contains(&request.method.as_str()) && !reads_silver(&request), "{}", request.path);
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs moto"]
async fn run_convert_and_init_read_from_s3() {
    let aws = Aws::moto().await;
    let (sandbox, bucket) = slack_in_a_bucket(&aws).await;
    sandbox.run(&format!("run s3://{bucket}/raw")).exits(0);
    assert_equals_slack_export("general", sandbox.read("data/csv/Messages/general.csv").as_bytes());
    assert_eq!(aws.keys(&bucket, "raw/").await.len(), 7);
    let converted = sandbox.run(&format!("convert s3://{bucket}/raw/random/2019-02-05.json")).exits(0);
    assert_equals_slack_export("random", converted.stdout.as_bytes());
    sandbox.run(&format!("convert s3://{bucket}/gone.json")).exits(2).mentions("there is no object");
    sandbox.run(&format!("init s3://{bucket}/raw/general --config new.toml")).exits(0).mentions("5 records in 3 files");
}

#[test]
#[ignore = "needs moto"]
fn check_names_a_bucket_that_does_not_exist() {
    let bucket = unique("absent");
    let mut sandbox = Sandbox::with(&[("silversmith.toml", &format!("storage.silver = 's3://{bucket}'"))]);
    sandbox.environment.push(("AWS_ENDPOINT_URL", support::services::moto()));
    sandbox.run("check").exits(2).mentions("error    silver: ").mentions(&bucket).mentions("1 error,");
}

#[tokio::test]
#[ignore = "needs SeaweedFS and moto"]
async fn certificates_are_checked_over_https_and_a_proxy_is_used_over_http() {
    let aws = Aws::seaweedfs().await;
    let bucket = aws.bucket("transport").await;
    aws.put(&bucket, "a.json", r#"{"a": 1}"#).await;
    let convert = |endpoint: String, setting: Option<(&'static str, String)>| {
        let mut sandbox = Sandbox::with(&[]);
        let fixed = [("AWS_MAX_ATTEMPTS", "1"), ("NO_PROXY", ""), ("no_proxy", "")];
        sandbox.environment.extend(fixed.map(|(name, value)| (name, value.to_owned())));
        sandbox.environment.extend(setting.into_iter().chain([("AWS_ENDPOINT_URL", endpoint)]));
        sandbox.run(&format!("convert s3://{bucket}/a.json"))
    };
    let trusting = Some(("SSL_CERT_FILE", support::services::ca().display().to_string()));
    assert_eq!(convert(support::services::seaweedfs_over_tls(), trusting).exits(0).stdout, "a\n1\n");
    convert(support::services::seaweedfs_over_tls(), None).exits(2).mentions("UnknownIssuer");
    // Only the server that stands in for the proxy has the object.
    assert_eq!(
        convert(support::services::moto(), Some(("HTTP_PROXY", aws.endpoint.clone()))).exits(0).stdout,
        "a\n1\n"
    );
}
