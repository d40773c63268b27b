//! The safe move under Azure's own rules, on Azurite. tests/simulation runs what all stores share.

use std::io::Write;

use pipeline::store::{Condition, Metadata};
use serde_json::Value;
use support::{Azurite, services};

use crate::{open, project, run, variables};

const BLOCK_BLOB: (&str, &str) = ("x-ms-blob-type", "BlockBlob");

fn sweep(azurite: &Azurite, more: &[(&str, &str)], status: i32) -> Value {
    let environment = [azurite.environment(), variables(more)].concat();
    let text = run(&project(""), &environment, &["sweep", "--json"], status);
    serde_json::Deserializer::from_str(&text).into_iter().next().unwrap().unwrap()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Azurite"]
async fn what_may_still_be_written_or_cannot_be_read_is_left_and_counted() {
    let azurite = Azurite::new().await;
    azurite.put("raw/done.json", r#"{"a":1}"#).await;
    azurite.put("raw/begun.json", "").await;
    azurite.put_with("raw/day", "", &[BLOCK_BLOB, ("x-ms-meta-hdi_isfolder", "true")], "").await;
    azurite.put_with("raw/log.json", "", &[("x-ms-blob-type", "AppendBlob")], "").await;
    azurite.put_with("raw/log.json", "comp=appendblock", &[], "{\"a\":2}\n").await;
    azurite.put("raw/cold.json", r#"{"a":3}"#).await;
    azurite.put_with("raw/cold.json", "comp=tier", &[("x-ms-access-tier", "Archive")], "").await;
    let left = ["raw/begun.json", "raw/cold.json", "raw/day", "raw/log.json"];

    let summary = sweep(&azurite, &[], 0);
    assert_eq!(["accepted", "waiting", "archived", "rejected"].map(|count| &summary[count]), [1, 2, 1, 0]);
    let folder = project("");
    std::fs::write(folder.path().join("event"), Value::from_iter(left.map(|name| azurite.event(name))).to_string())
        .unwrap();
    run(&folder, &azurite.environment(), &["invoke", "ingest", "--event", "event"], 0);
    assert_eq!(azurite.names("raw/").await, left);

    azurite.put_with("raw/cold.json", "comp=tier", &[("x-ms-access-tier", "Hot")], "").await;
    let summary = sweep(&azurite, &[("SILVERSMITH_UNFINISHED_SECONDS", "0")], 1);
    assert_eq!(["accepted", "waiting", "archived", "rejected"].map(|count| &summary[count]), [2, 0, 0, 1]);
    assert_eq!(azurite.names("raw/").await, ["raw/day"]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Azurite"]
async fn a_blob_with_a_content_encoding_is_read_as_it_is_stored() {
    let azurite = Azurite::new().await;
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(br#"{"a":1}"#).unwrap();
    let bytes = gzip.finish().unwrap();
    azurite.put_with("k", "", &[BLOCK_BLOB, ("x-ms-blob-content-encoding", "gzip")], bytes.clone()).await;
    assert_eq!(open(&services::azurite(), &azurite.url("")).get("k").await.unwrap().unwrap().1, bytes);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Azurite"]
async fn writers_of_one_blob_do_not_mix_their_blocks_and_a_dead_one_blocks_nobody() {
    let azurite = Azurite::new().await;
    let store = open(&services::azurite(), &azurite.url(""));
    let staged = |key, letter: &str| {
        let mut upload = store.upload(key, Metadata::new()).unwrap();
        upload.write_all(letter.repeat(21 << 20).as_bytes()).unwrap();
        upload
    };
    let (mut first, _second, _dead) = (staged("k", "a"), staged("k", "b"), staged("left", "c"));
    first.commit(Condition::Absent).await.unwrap();
    assert!(azurite.text("k").await == "a".repeat(21 << 20));
    store.put("left", "small".into(), Metadata::new(), Condition::Absent).await.unwrap();
    assert_eq!(azurite.text("left").await, "small");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Azurite"]
async fn metadata_from_another_store_gets_names_that_azure_takes() {
    let azurite = Azurite::new().await;
    let store = open(&services::azurite(), &azurite.url(""));
    let metadata = |names: [&str; 4]| Metadata::from(names.map(|name| (name.to_owned(), "v".to_owned())));
    store.put("k", "x".into(), metadata(["silversmith-format", "a1", "a.b", "2nd"]), Condition::Any).await.unwrap();
    assert_eq!(store.head("k").await.unwrap().unwrap().metadata, metadata(["silversmith-format", "a1", "a-b", "-2nd"]));
}

/// A copy that the server refuses is streamed instead, so only the blocks tell: a streamed copy would have three.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Azurite"]
async fn the_server_copies_a_large_blob_with_a_key_and_with_a_sas() {
    let azurite = Azurite::new().await;
    azurite.put("a b+é", vec![b'x'; 11 << 20]).await;
    let with_sas = format!("BlobEndpoint={};SharedAccessSignature={}", azurite.endpoint, azurite.sas);
    for connection_string in [services::azurite(), with_sas] {
        let store = open(&connection_string, &azurite.url(""));
        let source = store.head("a b+é").await.unwrap().unwrap();
        let mut copy = store.stage_copy(&store, &source, "copy", Metadata::new()).await.unwrap();
        copy.commit(Condition::Any).await.unwrap();
        assert_eq!(azurite.get("copy", "comp=blocklist&blocklisttype=committed").await.matches("<Block>").count(), 1);
    }
}
