//! The real handler under the stand-in host, from a blob or an API to rows in PostgreSQL.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use support::{Azurite, FunctionsHost, services};

use crate::script::{Script, answer};
use crate::variables;

async fn start(azurite: &Azurite, more: &[(&str, &str)]) -> FunctionsHost {
    let configuration = azurite.url("config/silversmith.toml");
    let own = variables(&[("SILVERSMITH_CONFIG", &configuration), ("SILVERSMITH_RELOAD_SECONDS", "0")]);
    FunctionsHost::start([azurite.environment(), own, variables(more)].concat()).await
}

/// A new database, and its URL.
async fn database() -> (tokio_postgres::Client, String) {
    let connect = async |url: &str| {
        let (client, connection) = tokio_postgres::connect(url, tokio_postgres::NoTls).await.unwrap();
        tokio::spawn(connection);
        client
    };
    let (mut url, name) = (url::Url::parse(&services::postgres()).unwrap(), support::unique("azure"));
    connect(url.as_str()).await.batch_execute(&format!("CREATE DATABASE {name}")).await.unwrap();
    url.set_path(&name);
    url.set_query(Some("sslmode=disable"));
    (connect(url.as_str()).await, url.into())
}

async fn values(database: &tokio_postgres::Client) -> Vec<String> {
    database.query("SELECT v::text FROM t ORDER BY 1", &[]).await.unwrap().iter().map(|row| row.get(0)).collect()
}

const LOADING: &str = "[datasets.d]\n[tables.t]\ndataset = 'd'\nload = { url = { env = 'DB' } }\n";

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Azurite and PostgreSQL"]
async fn a_blob_becomes_rows_and_one_bad_message_fails_alone() {
    let (azurite, (database, url)) = (Azurite::new().await, database().await);
    azurite.put("config/silversmith.toml", LOADING).await;
    azurite.put("raw/a b+é.json", "[{'v': 1}, {'v': 2}]").await;
    azurite.put("raw/cut.json", r#"{"v": "confidential"#).await;
    azurite.put("raw/unannounced.json", r#"{"v": 3}"#).await;
    let host = start(&azurite, &[("DB", &url)]).await;

    let message = |name| azurite.event(name).to_string();
    let messages = [
        BASE64_STANDARD.encode(message("raw/a b+é.json")),
        "not an event".to_owned(),
        message("raw/cut.json"),
        message("raw/cut.json").replace(&azurite.container, "elsewhere"),
        message("raw/gone.json"),
    ];
    let results = futures::future::join_all(messages.iter().map(|message| host.deliver("ingest", message))).await;
    assert_eq!(results.iter().map(Result::is_ok).collect::<Vec<_>>(), [true, false, true, false, true], "{results:?}");
    for _ in 0..2 {
        host.deliver("load", &message("csv/t/a b+é.json.csv")).await.unwrap();
        assert_eq!(values(&database).await, ["1", "2"]);
    }
    assert_eq!(azurite.names("error/").await, ["error/cut.json", "error/cut.json.error.json"]);

    // The timers make up for lost events.
    for timer in ["sweep", "merge", "extract", "load_all"] {
        host.timer(timer).await.unwrap();
    }
    assert_eq!(values(&database).await, ["1", "2", "3"]);

    let logs = host.logs();
    let metrics = logs.lines().filter(|line| line.starts_with(r#"{"metrics":"#));
    let rejections =
        metrics.filter_map(|line| serde_json::from_str::<Value>(line).unwrap()["metrics"]["Rejections"].as_u64());
    assert_eq!(rejections.sum::<u64>(), 1);
    assert!(logs.lines().any(|line| line.contains("cut.json") && line.contains("invocation-")), "{logs}");
    assert!(!logs.contains("confidential") && !logs.contains("not-a-secret"), "{logs}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Azurite and PostgreSQL"]
async fn data_factory_runs_each_step_and_reads_its_summary() {
    let (azurite, (database, url)) = (Azurite::new().await, database().await);
    // The timer's minimum age must not hide the files that the pipeline has just copied.
    let host = start(&azurite, &[("DB", &url), ("SILVERSMITH_MIN_AGE_SECONDS", "900")]).await;
    let (status, reply) = host.step("sweep", "{}").await;
    assert!(status == 500 && reply["error"].as_str().unwrap().contains("no configuration"), "{reply}");

    let api = Script::new([answer(200, "content-type: application/json\r\n", r#"[{"v": 7}]"#)]);
    let apis = format!("[apis.wanted]\nurl = '{0}'\n[apis.other]\nurl = '{0}'\n", api.endpoint);
    azurite.put("config/silversmith.toml", apis + LOADING).await;
    azurite.put("raw/cut.json", "{").await;
    for (step, body, pointer, expected) in [
        ("extract", r#"{"apis": ["wanted"]}"#, "/summary/apis/0/records", 1),
        ("sweep", "", "/summary/rejected", 1),
        ("merge", "{}", "/summary/written", 0),
        ("load", "{}", "/summary/rows", 1),
    ] {
        let (status, reply) = host.step(step, body).await;
        assert_eq!(
            (status, &reply["done"], reply.pointer(pointer)),
            (200, &json!(true), Some(&json!(expected))),
            "{reply}"
        );
    }
    assert_eq!(values(&database).await, ["7"]);
    azurite.put("raw/begun.json", "").await;
    let (_, reply) = host.step("sweep", "").await;
    assert_eq!((&reply["done"], &reply["waiting"]), (&json!(true), &json!(1)), "{reply}");
    assert_eq!([host.step("unknown", "{}").await.0, host.step("sweep", "{oops").await.0], [404, 400]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Azurite"]
async fn a_key_vault_reference_that_was_not_resolved_is_not_used_as_the_secret() {
    let (azurite, api) = (Azurite::new().await, Script::new([answer(200, "", "[]")]));
    let toml = format!("[apis.a]\nurl = '{}'\nauth = {{ bearer = {{ env = 'TOKEN' }} }}\n", api.endpoint);
    azurite.put("config/silversmith.toml", toml).await;
    let host = start(&azurite, &[("TOKEN", "@Microsoft.KeyVault(VaultName=v;SecretName=TOKEN)")]).await;
    let error = host.timer("extract").await.unwrap_err();
    assert!(error.contains("TOKEN is a Key Vault reference"), "{error}");
    assert_eq!(api.requests(), [""; 0]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Azurite"]
async fn a_kept_upload_is_taken_once_although_its_etag_changes() {
    let azurite = Azurite::new().await;
    azurite.put("config/silversmith.toml", "").await;
    azurite.put("raw/k.json", r#"{"v": 1}"#).await;
    let host = start(&azurite, &[("SILVERSMITH_KEEP_RAW", "true")]).await;
    let csv = crate::open(&services::azurite(), &azurite.url("csv"));
    let taken = async || {
        host.deliver("ingest", &azurite.event("raw/k.json").to_string()).await.unwrap();
        host.timer("sweep").await.unwrap();
        csv.get("records/k.json.csv").await.unwrap().unwrap()
    };
    let first = taken().await;
    azurite.put_with("raw/k.json", "comp=metadata", &[("x-ms-meta-owner", "sales")], "").await;
    assert_eq!(taken().await, first);
    azurite.put("raw/k.json", r#"{"v": 2}"#).await;
    assert_eq!(taken().await.1, "v\n2\n");
    assert_eq!(azurite.names("raw/").await, ["raw/k.json"]);
}
