//! Zip and tar archives in raw, on every back end.

use std::io::{Cursor, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use pipeline::{BatchOptions, BatchSummary, Pipeline, Progress, Status};
use zip::write::SimpleFileOptions;

use crate::fixture::{Site, keys, lines, on_every_back_end, text};

on_every_back_end!(
    an_event_takes_each_member_by_itself,
    a_newer_upload_retires_the_members_that_it_lacks,
    a_damaged_archive_goes_to_error_whole,
    an_archive_past_a_limit_is_replayed_once_that_is_raised,
    sweeps_that_are_cut_short_go_on_where_they_stopped,
    large_members_are_streamed,
    a_kept_archive_is_taken_once,
);

const IDS: &str = "tables.ids.columns = { id = '$.id' }\n";

pub fn zip(members: &[(impl AsRef<str>, impl AsRef<[u8]>)]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in members {
        zip.start_file(name.as_ref(), SimpleFileOptions::default().compression_level(Some(1))).unwrap();
        zip.write_all(content.as_ref()).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

pub fn tar(members: &[(impl AsRef<str>, impl AsRef<[u8]>)]) -> Vec<u8> {
    let mut tar = tar::Builder::new(Vec::new());
    for (name, content) in members {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.as_ref().len() as u64);
        tar.append_data(&mut header, name.as_ref(), content.as_ref()).unwrap();
    }
    tar.into_inner().unwrap()
}

async fn sweep(pipeline: &Pipeline) -> BatchSummary {
    let summary = pipeline.sweep(&BatchOptions::default()).await.unwrap();
    assert_eq!(summary.failed, 0, "{:?}", summary.failures);
    summary
}

async fn an_event_takes_each_member_by_itself(site: Site) {
    let members = [("x/a.json", r#"{"id":1}"#), ("b.json", r#"{"no":2}"#), ("__MACOSX/x/._a.json", "junk")];
    site.upload("day.zip", zip(&members)).await;
    let strict = site.pipeline_with_schema(&format!("datasets.d.schema = 's.json'\n{IDS}"), r#"{"required":["id"]}"#);
    let mut summary = BatchSummary::default();
    summary.add(&strict.ingest("day.zip").await.unwrap());
    assert_eq!((summary.unpacked, summary.accepted, summary.rejected, summary.unfinished), (1, 1, 1, 1));
    assert_eq!(keys(&site.stores.raw).await, [""; 0]);
    assert_eq!(text(&site.stores.csv, "ids/day.zip/x/a.json.csv").await.unwrap(), "id\n1\n");
    assert_eq!(text(&site.stores.error, "day.zip/b.json").await.unwrap(), members[1].1);
    assert_eq!(strict.ingest("day.zip").await.unwrap().status, Status::Missing);

    let replayed = site.pipeline(IDS).replay(None, &BatchOptions::default()).await.unwrap();
    assert_eq!((replayed.summary.accepted, keys(&site.stores.error).await.len()), (1, 0));
}

async fn a_newer_upload_retires_the_members_that_it_lacks(site: Site) {
    let pipeline = site.pipeline(IDS);
    site.upload("d.tar", tar(&[("a", r#"{"id":1}"#), ("b", r#"{"id":2}"#), ("c", "{")])).await;
    pipeline.ingest("d.tar").await.unwrap();
    site.upload("d.tar", tar(&[("a", r#"{"id":1}"#)])).await;
    let summary = sweep(&pipeline).await;
    assert_eq!((summary.unchanged, summary.retired), (1, 2));
    assert_eq!(keys(&site.stores.silver).await, ["d.tar/a"]);
    assert_eq!(keys(&site.stores.csv).await, ["ids/d.tar/a.csv"]);
    assert_eq!(keys(&site.stores.error).await, [""; 0]);
    assert_eq!(site.replaced().await, ["{", r#"{"id":2}"#]);
    assert_eq!(pipeline.retired().await.unwrap(), [("d.tar/b".to_owned(), None)].into());
}

async fn a_damaged_archive_goes_to_error_whole(site: Site) {
    let (pipeline, whole) = (site.pipeline(IDS), tar(&[("a", r#"{"id":1}"#), ("b", r#"{"id":2}"#)]));
    site.upload("d.tar", &whole[..1024]).await;
    assert_eq!(pipeline.ingest("d.tar").await.unwrap().status, Status::Rejected);
    assert_eq!(site.report("d.tar").await["reason"], "truncated");
    assert_eq!(site.stores.error.get("d.tar").await.unwrap().unwrap().1, whole[..1024]);
    assert_eq!((keys(&site.stores.silver).await, keys(&site.stores.raw).await), (vec![], vec![]));

    site.upload("d.tar", whole).await;
    assert_eq!(pipeline.ingest("d.tar").await.unwrap().members.len(), 2);
    assert_eq!(keys(&site.stores.error).await, [""; 0]);
}

async fn an_archive_past_a_limit_is_replayed_once_that_is_raised(site: Site) {
    let narrow = site.pipeline(&format!("limits.archive_members = 1\n{IDS}"));
    site.upload("d.zip", zip(&[("a", r#"{"id":1}"#), ("b", r#"{"id":2}"#)])).await;
    narrow.ingest("d.zip").await.unwrap();
    assert_eq!(narrow.replay(None, &BatchOptions::default()).await.unwrap().summary.rejected, 1);
    assert!(site.report("d.zip").await["errors"][0]["message"].as_str().unwrap().contains("limits.archive_members"));

    let summary = site.pipeline(IDS).replay(None, &BatchOptions::default()).await.unwrap().summary;
    assert_eq!((summary.accepted, keys(&site.stores.error).await.len()), (2, 0));
    site.upload("d.zip", zip(&[("b", r#"{"id":2}"#)])).await;
    assert_eq!(narrow.ingest("d.zip").await.unwrap().retired_members, ["d.zip/a"]);
}

async fn sweeps_that_are_cut_short_go_on_where_they_stopped(site: Site) {
    let members: Vec<_> = (0..70).map(|id| (format!("{id}.json"), format!(r#"{{"id":{id}}}"#))).collect();
    site.upload("d.zip", zip(&members)).await;
    let (pipeline, mut sweeps) = (site.pipeline(IDS), 0);
    while !keys(&site.stores.raw).await.is_empty() {
        sweeps += 1;
        assert!(sweeps <= 5, "the sweeps do not get on");
        let (stop, done) = (Arc::<AtomicBool>::default(), AtomicUsize::new(0));
        let flag = Arc::clone(&stop);
        let stop_after_20 = move |progress: Progress<'_>| {
            if matches!(progress, Progress::Done(_)) && done.fetch_add(1, Relaxed) == 19 {
                flag.store(true, Relaxed);
            }
        };
        let options = BatchOptions { stop, progress: Some(Arc::new(stop_after_20)), ..BatchOptions::default() };
        assert_eq!(pipeline.sweep(&options).await.unwrap().failed, 0);
    }
    assert!(sweeps > 1);
    assert_eq!(keys(&site.stores.csv).await.len(), members.len());
}

async fn large_members_are_streamed(site: Site) {
    let members = [("a", lines(9 << 20, "a")), ("small", lines(1, "s")), ("b", lines(9 << 20, "b") + "{")];
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
    gzip.write_all(&tar(&members)).unwrap();
    for (key, archive) in [("d.tar", tar(&members)), ("d.tgz", gzip.finish().unwrap()), ("d.zip", zip(&members))] {
        site.upload(key, archive).await;
        let outcome = site.pipeline(IDS).ingest_within(key, Duration::from_secs(600)).await.unwrap();
        assert_eq!(outcome.status, Status::Unpacked);
        for ((name, content), store) in
            members.iter().zip([&site.stores.silver, &site.stores.silver, &site.stores.error])
        {
            assert!(text(store, &format!("{key}/{name}")).await.as_ref() == Some(content), "{key}/{name}");
        }
    }
}

async fn a_kept_archive_is_taken_once(site: Site) {
    let pipeline = site.pipeline(&format!("storage.keep_raw = true\n{IDS}"));
    site.upload("d.zip", zip(&[("a", r#"{"id":1}"#), ("b", r#"{"id":2}"#)])).await;
    assert_eq!(pipeline.ingest("d.zip").await.unwrap().members.len(), 2);
    assert_eq!(pipeline.ingest("d.zip").await.unwrap().status, Status::Unchanged);
    let summary = sweep(&pipeline).await;
    assert_eq!((summary.accepted, summary.unchanged), (0, 2));

    site.upload("d.zip", zip(&[("b", r#"{"id":3}"#), ("c", "{")])).await;
    let summary = sweep(&pipeline).await;
    assert_eq!((summary.replaced, summary.rejected, summary.retired, summary.departed), (1, 1, 1, 0));
    assert_eq!(keys(&site.stores.silver).await, ["d.zip/b"]);
    assert_eq!(keys(&site.stores.raw).await, ["d.zip"]);
    assert_eq!(pipeline.replay(None, &BatchOptions::default()).await.unwrap().summary.rejected, 1);
}
