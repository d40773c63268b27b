//! Many files at once: what a sweep takes, leaves and hands over, and what `run` never touches.

use std::fs;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use pipeline::platform::IngestQueue;
use pipeline::store::{BoxError, Condition, Location, Metadata, Object};
use pipeline::{BatchOptions, Pipeline, Progress, Status};

use crate::fixture::{Site, config_with_schema, keys, on_every_back_end};

on_every_back_end!(
    a_sweep_sorts_everything_and_a_dry_run_nothing,
    a_file_that_keeps_failing_stops_no_other,
    a_kept_upload_is_taken_once_by_events_and_sweeps
);

const CHOOSY: &str = "[storage]\nignore = ['keep.txt']\n[datasets.all]\nmatch = '*.json'\n\
    [tables.t]\ndataset = 'all'\ncolumns = { id = '$.id', note = '$.note', typo = '$.idd' }";

async fn fill(site: &Site, count: usize) {
    for number in 0..count {
        site.upload(&format!("{number:02}.json"), format!("{{\"id\":{number}}}")).await;
    }
}

async fn a_sweep_sorts_everything_and_a_dry_run_nothing(site: Site) {
    fill(&site, 20).await;
    for (key, content) in [("note.json", "{'note':1}"), ("cut.json", "[1,"), ("keep.txt", "?"), ("stray.txt", "{}")] {
        site.upload(key, content).await;
    }
    let pipeline = site.pipeline(CHOOSY);
    for dry_run in [true, false] {
        assert_eq!(keys(&site.stores.raw).await.len(), 24);
        for (_, store) in &site.stores.named()[1..] {
            assert!(keys(store).await.is_empty());
        }
        let counts: Arc<[AtomicU64; 3]> = Arc::default();
        let counter = Arc::clone(&counts);
        let progress = move |progress: Progress<'_>| {
            match progress {
                Progress::Found { bytes } => counter[0].fetch_add(bytes, SeqCst),
                Progress::Read { bytes } => counter[1].fetch_add(bytes, SeqCst),
                _ => counter[2].fetch_add(1, SeqCst),
            };
        };
        let options = BatchOptions { dry_run, progress: Some(Arc::new(progress)), ..BatchOptions::default() };
        let summary = pipeline.sweep(&options).await.unwrap();
        assert_eq!((summary.accepted, summary.rejected, summary.ignored, summary.failed), (21, 2, 1, 0), "{summary:?}");
        assert_eq!(summary.reasons, [("truncated".into(), 1), ("unmatched".into(), 1)].into());
        assert_eq!(Vec::from_iter(summary.unfilled.iter()), [("t", &["typo".to_owned()][..])]);
        assert_eq!(counts.each_ref().map(|count| count.load(SeqCst)), [185, 185, 24]);
    }
    assert_eq!(keys(&site.stores.raw).await, ["keep.txt"]);
    assert_eq!(keys(&site.stores.csv).await.len(), 21);
}

async fn a_file_that_keeps_failing_stops_no_other(site: Site) {
    fill(&site, 10).await;
    let unreadable = Metadata::from([("silversmith-format".into(), "99".into())]);
    site.stores.silver.put("00.json", "{}".into(), unreadable, Condition::Any).await.unwrap();
    let summary = site.pipeline("").sweep(&BatchOptions::default()).await.unwrap();
    assert_eq!((summary.accepted, summary.failed, summary.failures[0].key.as_str()), (9, 1, "00.json"));
    assert_eq!(keys(&site.stores.raw).await, ["00.json"]);
    assert!(keys(&site.stores.error).await.is_empty());
}

async fn a_kept_upload_is_taken_once_by_events_and_sweeps(site: Site) {
    fill(&site, 3).await;
    site.upload("cut.json", "[1,").await;
    let pipeline = site.pipeline("storage.keep_raw = true");
    let sweep = async || {
        let summary = pipeline.sweep(&BatchOptions::default()).await.unwrap();
        [summary.accepted, summary.rejected, summary.unchanged, summary.failed]
    };
    assert_eq!(pipeline.ingest("00.json").await.unwrap().status, Status::Accepted);
    assert_eq!(sweep().await, [2, 1, 1, 0]);
    assert_eq!(pipeline.ingest("cut.json").await.unwrap().status, Status::Unchanged);
    assert_eq!(sweep().await, [0, 0, 4, 0]);
    site.upload("01.json", r#"{"id":7}"#).await;
    site.stores.csv.delete("records/02.json.csv", None).await.unwrap();
    assert_eq!(sweep().await, [2, 0, 2, 0]);
    assert_eq!((keys(&site.stores.raw).await.len(), keys(&site.stores.csv).await.len()), (4, 3));
}

#[tokio::test]
async fn a_sweep_stops_at_its_deadline_and_the_next_goes_on() {
    let site = Site::memory().await;
    fill(&site, 30).await;
    let pipeline = site.pipeline("");
    let late =
        pipeline.sweep(&BatchOptions { deadline: Some(Instant::now()), ..BatchOptions::default() }).await.unwrap();
    assert!(late.stopped && late.files() == 0);

    let next = pipeline.sweep(&BatchOptions::default()).await.unwrap();
    assert!(!next.stopped && next.accepted == 30);
}

#[derive(Default)]
struct Sent(Mutex<Vec<String>>);

#[async_trait::async_trait]
impl IngestQueue for Sent {
    async fn has_backlog(&self) -> Result<bool, BoxError> {
        Ok(false)
    }

    async fn send(&self, objects: &[Object]) -> Result<(), BoxError> {
        assert!(objects.len() <= 10);
        self.0.lock().unwrap().extend(objects.iter().map(|object| object.key.clone()));
        Ok(())
    }
}

#[tokio::test]
async fn a_backlog_is_handed_over_and_fresh_uploads_are_left() {
    let site = Site::memory().await;
    fill(&site, 28).await;
    site.upload("keep.txt", "").await;
    let sent = Arc::new(Sent::default());
    let options = BatchOptions { queue: Some(sent.clone()), ..BatchOptions::default() };
    let pipeline = site.pipeline(CHOOSY);
    let fresh = pipeline.sweep(&BatchOptions { min_age: Duration::from_secs(3_600), ..options.clone() }).await.unwrap();
    assert_eq!((fresh.waiting, fresh.files(), fresh.handed_over), (28, 0, 0));

    let summary = pipeline.sweep(&options).await.unwrap();
    assert_eq!((summary.accepted, summary.handed_over, summary.ignored), (0, 28, 1));
    let left = keys(&site.stores.raw).await;
    assert_eq!(*sent.0.lock().unwrap(), left[..28]);
}

#[tokio::test(flavor = "multi_thread")]
async fn run_takes_a_file_or_a_folder_and_skips_hidden_files_and_its_own_output() {
    let folder = tempfile::tempdir().unwrap();
    let inputs = ["a.json", "sub/b.json", ".hidden.json", ".git/c.json", "out/notes.json"];
    for name in inputs {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, "{'a': 1}").unwrap();
    }
    let run = async |input: &str, out: &str| {
        let (input, out) = (folder.path().join(input), Location::Folder(folder.path().join(out)));
        let pipeline =
            Pipeline::for_run(config_with_schema("", ""), input.to_str().unwrap(), &out, pipeline::Platform::default())
                .await?;
        assert_eq!(pipeline.sweep(&BatchOptions::default()).await?.failed, 0);
        assert_eq!(keys(&pipeline.stores.state).await, ["fields/records.json", "receipts/index.json"]);
        Ok::<_, pipeline::Error>(keys(&pipeline.stores.silver).await)
    };
    for _ in 0..2 {
        assert_eq!(run("", "out").await.unwrap(), ["a.json", "out/notes.json", "sub/b.json"]);
    }
    assert_eq!(run(".hidden.json", "one").await.unwrap(), [".hidden.json"]);
    assert!(run("absent", "out").await.unwrap_err().to_string().contains("absent"));
    for input in ["out/silver", "out/silver/a.json"] {
        assert!(run(input, "out").await.unwrap_err().to_string().contains("lies inside"));
    }
    for name in inputs {
        assert_eq!(fs::read_to_string(folder.path().join(name)).unwrap(), "{'a': 1}");
    }
}
