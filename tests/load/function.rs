//! The real `load` function, on S3 and Secrets Manager.

use serde_json::{Value, json};
use support::{Aws, Function};

use crate::database::Product;
use crate::families;
use crate::site::Site;

#[test]
#[ignore = "needs moto and PostgreSQL"]
fn events_may_repeat_and_one_bad_file_fails_alone() {
    let site = Site::new(Product::Postgres);
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let aws = runtime.block_on(Aws::moto());
    let (bucket, secret) = (runtime.block_on(aws.bucket("load")), support::unique("url"));
    runtime.block_on(aws.secrets.create_secret().name(&secret).secret_string(site.db.url.as_str()).send()).unwrap();
    let storage = ["raw", "silver", "error", "csv", "state"].map(|name| format!("{name} = \"s3://{bucket}/{name}\"\n"));
    let tables = format!(
        "[datasets.d]\n[tables.t]\ndataset = \"d\"\nload = {{ url = {{ secret = \"{secret}\" }}, types = {{ v = \"integer\" }} }}\n\
         [tables.lost]\ndataset = \"d\"\nload = {{ url = {{ env = \"UNSET\" }} }}\n[tables.plain]\ndataset = \"d\"\n"
    );
    site.write("silversmith.toml", format!("[storage]\n{}{tables}", storage.concat()));
    runtime.block_on(aws.put(&bucket, "raw/a b.json", r#"[{"v": 1}, {"v": 2}]"#));
    runtime.block_on(aws.put(&bucket, "raw/bad.json", r#"{"v": "confidential"}"#));
    assert!(site.command(&["sweep"]).envs(aws.environment()).output().unwrap().status.success());

    let config = ("SILVERSMITH_CONFIG", site.path("silversmith.toml").display().to_string());
    let mut function = Function::start("load", aws.environment().into_iter().chain([config]));
    let notice = |key: &str| {
        let s3 = json!({"bucket": {"name": bucket}, "object": {"key": format!("csv/{key}.json.csv")}});
        json!({"Records": [{"eventSource": "aws:s3", "eventName": "ObjectCreated:Put", "s3": s3}]})
    };
    let message = |key| json!({"eventSource": "aws:sqs", "messageId": key, "body": notice(key).to_string()});
    let batch = json!({"Records": (["lost/a+b", "t/bad", "t/a+b", "t/gone", "plain/a+b"].map(message))});
    for _ in 0..2 {
        let reply = function.invoke(&batch).unwrap();
        assert_eq!(reply["batchItemFailures"], json!([{"itemIdentifier": "lost/a+b"}]));
        assert_eq!(site.db.rows(&["v"]), ["1", "2"]);
    }
    assert_eq!(function.invoke(&notice("t/a+b")).unwrap()["unchanged"], 1);
    assert!(function.invoke(&notice("lost/a+b")).is_err());

    let reports = runtime.block_on(aws.keys(&bucket, "error/"));
    assert_eq!(reports, ["error/_load/t/bad.json.csv.error.json"]);
    let report: Value = serde_json::from_slice(&runtime.block_on(aws.get(&bucket, &reports[0])).unwrap()).unwrap();
    assert_eq!(
        report["errors"][0]["message"],
        "row 1, column \"v\": \"confidential\" is not a number as JSON writes one"
    );
    let logs = function.logs();
    assert!(logs.contains("t/bad.json.csv"), "{logs}");
    assert!(!logs.contains("confidential") && !logs.contains(site.db.url.password().unwrap()), "{logs}");
}

#[test]
#[ignore = "needs moto"]
fn a_family_loads_when_its_last_csv_lands() {
    let site = Site::new(Product::Sqlite);
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let aws = runtime.block_on(Aws::moto());
    let bucket = runtime.block_on(aws.bucket("family"));
    let storage = ["raw", "silver", "error", "csv", "state"].map(|name| format!("{name} = 's3://{bucket}/{name}'\n"));
    let table = format!("[datasets.d]\nschema = 's.json'\n[tables.t]\nnested = true\nload.url = '{}'", site.db.url);
    site.write("s.json", families::schema());
    site.write("silversmith.toml", format!("[storage]\n{}{table}", storage.concat()));
    let ingest = |sku: &str| {
        runtime.block_on(aws.put(&bucket, "raw/a.json", families::order("1", 1, &[sku])));
        assert!(site.command(&["sweep"]).envs(aws.environment()).output().unwrap().status.success());
    };
    let copy = |from: &str, to: &str| {
        runtime
            .block_on(aws.s3.copy_object().copy_source(format!("{bucket}/{from}")).bucket(&bucket).key(to).send())
            .unwrap();
    };
    let config = ("SILVERSMITH_CONFIG", site.path("silversmith.toml").display().to_string());
    let mut function = Function::start("load", aws.environment().into_iter().chain([config]));
    let landed = |table: &str| {
        let s3 = json!({"bucket": {"name": bucket}, "object": {"key": format!("csv/{table}/a.json.csv")}});
        json!({"Records": [{"eventSource": "aws:s3", "eventName": "ObjectCreated:Put", "s3": s3}]})
    };

    // No event announces the first upload, so the timer finds it.
    ingest("old");
    assert_eq!(function.invoke(&json!({})).unwrap()["loaded"], 1);
    let last = "csv/t__lines__off/a.json.csv";
    copy(last, "old.csv");
    ingest("new");
    copy(last, "new.csv");
    copy("old.csv", last);
    for table in ["t", "t__lines"] {
        assert_eq!(function.invoke(&landed(table)).unwrap()["waiting"], 1);
        assert_eq!(families::joined(&site), ["1 old old%"]);
    }
    copy("new.csv", last);
    assert_eq!(function.invoke(&landed("t__lines__off")).unwrap()["loaded"], 1);
    assert_eq!(families::joined(&site), ["1 new new%"]);
}
