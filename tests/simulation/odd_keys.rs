//! Keys and file names that could lead outside a location, share an output, or stay in raw for ever.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::sync::Arc;

use aws::S3;
use futures::TryStreamExt;
use pipeline::store::{Memory, Store, Stores};
use pipeline::{BatchOptions, Pipeline, Provenance, Status, odd_name};

use crate::fixture::{Site, keys, text};

fn odd_keys() -> Vec<String> {
    let short = [
        "a b",
        "a+b",
        "100%",
        "%2F",
        "日本語/данные",
        "a//b",
        "a/b",
        "a",
        "a.csv/c",
        "../x",
        "../../x",
        "x",
        "/x",
        "./x",
        "..",
        "x.error.json",
        "x.error.json/y",
        "_odd",
        "_load/x",
        "tab\there",
        "line\nbreak",
        "back\\slash",
        "ends/",
    ];
    let long = ["k".repeat(1_024), "é".repeat(512), "m".repeat(1_015), "n".repeat(250), odd_name("a//b")];
    short.into_iter().map(String::from).chain(long).collect()
}

fn record(number: usize) -> String {
    format!("{{\"id\":{number}}}")
}

/// Each key is rejected, then replaced by a good upload, and has outputs of its own both times.
async fn check(pipeline: &Pipeline, all: &[String], upload: impl AsyncFn(&str, String)) {
    let Stores { raw, silver, error, csv, .. } = &pipeline.stores;
    let sweep = async |content: fn(usize) -> String| {
        for (number, key) in all.iter().enumerate() {
            upload(key, content(number)).await;
        }

        let summary = pipeline.sweep(&BatchOptions::default()).await.unwrap();
        assert_eq!((summary.files(), summary.failed), (all.len() as u64, 0), "{summary:?}");
        assert!(keys(raw).await.is_empty());
    };

    sweep(|number| format!("[{number},")).await;
    assert_eq!(keys(error).await.len(), 2 * all.len());
    for (number, key) in all.iter().enumerate() {
        let rejection = pipeline.error_store().rejection(key).await.unwrap().unwrap();
        assert_eq!((&rejection.key, text(error, &rejection.stored_as).await), (key, Some(format!("[{number},"))));
    }

    sweep(record).await;
    assert!(keys(error).await.is_empty());
    let expected =
        |content: fn(usize) -> String| -> BTreeMap<_, _> { all.iter().cloned().zip((0..).map(content)).collect() };
    assert_eq!(by_true_key(silver, Provenance::of_silver).await, expected(record));
    assert_eq!(by_true_key(csv, Provenance::of_csv).await, expected(|number| format!("id\n{number}\n")));
}

async fn by_true_key(
    store: &Arc<dyn Store>,
    provenance: fn(&pipeline::store::Object) -> pipeline::Result<Provenance>,
) -> BTreeMap<String, String> {
    let mut found = BTreeMap::new();
    for key in keys(store).await {
        let (object, bytes) = store.get(&key).await.unwrap().unwrap();
        assert_eq!(found.insert(provenance(&object).unwrap().key, String::from_utf8(bytes.into()).unwrap()), None);
    }
    found
}

#[tokio::test(flavor = "multi_thread")]
async fn keys_from_a_bucket_stay_inside_their_folders() {
    let mut site = Site::folder().await;
    site.stores.raw = Arc::new(Memory::new("raw"));
    check(&site.pipeline(""), &odd_keys(), async |key, content| site.upload(key, content).await).await;
    let written = fs::read_dir(site.folder.as_ref().unwrap().path()).unwrap().map(|entry| entry.unwrap().file_name());
    assert_eq!(written.collect::<BTreeSet<_>>(), ["csv", "error", "silver", "state"].map(Into::into).into());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs moto"]
async fn keys_in_a_bucket_get_outputs_of_their_own() {
    let mut site = Site::moto().await;
    let (aws, _) = site.server.clone().unwrap();
    let bucket = aws.bucket("odd").await;
    site.stores.raw = Arc::new(S3::with_client(aws.s3.clone(), &bucket, ""));
    // moto has no route for a key with a line break.
    let all: Vec<_> = odd_keys().into_iter().filter(|key| !key.contains('\n')).collect();
    check(&site.pipeline(""), &all, async |key, content| aws.put(&bucket, key, content).await).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_folder_marker_is_left_alone() {
    let site = Site::memory().await;
    site.upload("folder/", "").await;
    assert_eq!(site.pipeline("").ingest("folder/").await.unwrap().status, Status::Ignored);
    assert_eq!(keys(&site.stores.raw).await, ["folder/"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_event_cannot_reach_outside_a_raw_folder() {
    let site = Site::folder().await;
    let root = site.folder.as_ref().unwrap().path();
    fs::create_dir(root.join("raw")).unwrap();
    fs::write(root.join("private.json"), "{}").unwrap();
    symlink(root, root.join("raw/up")).unwrap();
    for key in ["../private.json", "up/private.json", root.join("private.json").to_str().unwrap()] {
        // The temporary folder has a hidden name, so its path is taken only by a pattern that names one.
        assert!(
            site.pipeline("datasets.all = {}\ndatasets.hidden.match = '**/.*/*'").ingest(key).await.is_err(),
            "{key}"
        );
    }
    assert!(root.join("private.json").exists() && !root.join("silver").exists());
}

#[tokio::test(flavor = "multi_thread")]
async fn links_and_odd_names_leave_a_raw_folder_and_their_targets_stay() {
    let site = Site::folder().await;
    let root = site.folder.as_ref().unwrap().path();
    let (raw, outside) = (root.join("raw"), root.join("outside"));
    fs::create_dir(&raw).unwrap();
    fs::create_dir(&outside).unwrap();
    fs::write(outside.join("data.json"), record(1)).unwrap();
    symlink("../outside/data.json", raw.join("to-file")).unwrap();
    symlink(&outside, raw.join("to-folder")).unwrap();
    symlink("nowhere", raw.join("dangling")).unwrap();
    symlink("loop", raw.join("loop")).unwrap();
    fs::write(raw.join("n".repeat(255)), record(2)).unwrap();
    // macOS refuses such a name.
    let latin1 = fs::write(raw.join(OsStr::from_bytes(b"caf\xe9.json")), record(3)).is_ok();

    let pipeline = site.pipeline("");
    let summary = pipeline.sweep(&BatchOptions::default()).await.unwrap();
    assert_eq!((summary.accepted, summary.rejected, summary.failed), (2 + u64::from(latin1), 3, 0), "{summary:?}");
    assert_eq!(fs::read_dir(&raw).unwrap().count(), 0);
    assert_eq!(fs::read_to_string(outside.join("data.json")).unwrap(), record(1));
    assert_eq!(text(&site.stores.silver, "to-file").await.unwrap(), record(1));
    assert_eq!(text(&site.stores.error, "dangling").await.unwrap(), "nowhere");
    let rejected: Vec<_> =
        pipeline.error_store().rejections("").map_ok(|rejection| rejection.key).try_collect().await.unwrap();
    assert_eq!(rejected, ["dangling", "loop", "to-folder"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_is_written_through_a_link_in_an_output() {
    let site = Site::folder().await;
    let root = site.folder.as_ref().unwrap().path();
    let outside = root.join("outside");
    fs::create_dir_all(root.join("silver")).unwrap();
    fs::create_dir(&outside).unwrap();
    fs::write(outside.join("file"), "precious").unwrap();
    symlink(&outside, root.join("silver/folder")).unwrap();
    symlink(outside.join("file"), root.join("silver/file")).unwrap();
    for key in ["file", "folder/new"] {
        site.upload(key, record(1)).await;
        assert_eq!(site.pipeline("").ingest(key).await.unwrap().status, Status::Accepted, "{key}");
    }
    assert_eq!(text(&site.stores.silver, &odd_name("folder/new")).await.unwrap(), record(1));
    assert_eq!(fs::read_to_string(outside.join("file")).unwrap(), "precious");
    assert_eq!(fs::read_dir(outside).unwrap().count(), 1);
}
