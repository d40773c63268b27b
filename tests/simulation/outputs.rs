//! What one upload after another leaves in silver, csv, error and state, on every back end.

use std::time::Duration;

use engine::{Problem, Reason, Report};
use futures::TryStreamExt;
use pipeline::store::{Condition, Location, Metadata, Stores};
use pipeline::{BatchOptions, Error, Pipeline, Provenance, Status};

use crate::fixture::{Site, config_with_schema, keys, lines, on_every_back_end, put, text};

on_every_back_end!(
    a_good_upload_moves_to_silver_and_csv,
    a_bad_upload_moves_to_error_with_a_report,
    a_newer_upload_replaces_outputs_and_keeps_what_it_displaces,
    a_rejected_upload_leaves_the_last_good_outputs,
    good_records_go_on_and_a_replay_completes_them,
    a_replay_keeps_the_first_upload_and_goes_by_prefix_and_reason,
    a_replay_never_displaces_a_newer_upload,
    an_original_that_a_person_repaired_can_be_replayed,
    an_original_that_a_person_moved_back_to_raw_leaves_no_report,
    a_replay_says_when_an_original_is_gone,
    a_replay_from_silver_builds_new_tables,
    an_odd_name_without_metadata_keeps_its_csv,
    large_files_are_copied_rewritten_and_rejected,
    a_file_that_is_too_slow_twice_is_set_aside,
    a_failed_load_has_a_report_of_its_own,
    a_newer_format_stops_the_work,
);

const IDS: &str = "[datasets.all]\n[tables.ids]\ndataset = 'all'\ncolumns = { id = '$.id' }";
const CHECKED: &str = "[datasets.all]\nschema = 's.json'";
const NEEDS_ID: &str = r#"{"required": ["id"]}"#;

async fn ingest(site: &Site, pipeline: &Pipeline, key: &str, content: &str) -> Status {
    site.upload(key, content).await;
    let status = pipeline.ingest(key).await.unwrap().status;
    assert_eq!(site.stores.raw.head(key).await.unwrap(), None);
    status
}

async fn a_good_upload_moves_to_silver_and_csv(site: Site) {
    let (pipeline, Stores { raw, silver, error, csv, state, .. }) = (site.pipeline(""), &site.stores);
    let upload = put(raw, "a/b.json", "{'id': 1}").await;
    let outcome = pipeline.ingest("a/b.json").await.unwrap();
    assert_eq!((outcome.status, outcome.stats.records), (Status::Accepted, 1));
    assert_eq!(text(silver, "a/b.json").await.unwrap().replace([' ', '\n'], ""), r#"{"id":1}"#);
    assert_eq!(text(csv, "records/a/b.json.csv").await.unwrap(), "id\n1\n");
    assert!(keys(raw).await.is_empty() && keys(error).await.is_empty());
    let [original] = &keys(state).await[..] else { panic!("state holds more or less than the original") };
    assert!(original.starts_with("originals/a/b.json/") && text(state, original).await.unwrap().contains("'id'"));
    let of_silver = Provenance::of_silver(&silver.head("a/b.json").await.unwrap().unwrap());
    let of_csv = Provenance::of_csv(&csv.head("records/a/b.json.csv").await.unwrap().unwrap());
    for Provenance { key, source_version, uploaded, .. } in [of_silver.unwrap(), of_csv.unwrap()] {
        assert_eq!((&key, &source_version, uploaded), (&upload.key, &upload.version.0, upload.modified));
    }
    assert_eq!(pipeline.ingest("a/b.json").await.unwrap().status, Status::Missing);
}

async fn a_bad_upload_moves_to_error_with_a_report(site: Site) {
    let content = "{\"id\": 1}\n{\"id\": ?}\n";
    assert_eq!(ingest(&site, &site.pipeline(""), "k", content).await, Status::Rejected);
    assert_eq!(keys(&site.stores.error).await, ["k", "k.error.json"]);
    assert_eq!(text(&site.stores.error, "k").await.unwrap(), content);
    let report = site.report("k").await;
    assert!(report["format"] == 1 && report["key"] == "k" && report["reason"] == "syntax", "{report}");
    assert!(report["errors"][0]["line"] == 2 && report["earlier_outputs_kept"] == false, "{report}");
    assert!(keys(&site.stores.silver).await.is_empty() && keys(&site.stores.csv).await.is_empty());
}

async fn a_newer_upload_replaces_outputs_and_keeps_what_it_displaces(site: Site) {
    let pipeline = site.pipeline(IDS);
    for content in [r#"{"id":1}"#, r#"{"id":2}"#] {
        assert_eq!(ingest(&site, &pipeline, "k", content).await, Status::Accepted);
        let written = site.stores.csv.head("ids/k.csv").await.unwrap();
        assert_eq!(ingest(&site, &pipeline, "k", content).await, Status::Unchanged);
        assert_eq!(site.stores.csv.head("ids/k.csv").await.unwrap(), written);
    }
    assert_eq!(text(&site.stores.csv, "ids/k.csv").await.unwrap(), "id\n2\n");
    assert_eq!(site.replaced().await, [r#"{"id":1}"#]);
}

async fn a_rejected_upload_leaves_the_last_good_outputs(site: Site) {
    let pipeline = site.pipeline(IDS);
    for content in [r#"{"id":1}"#, "[2,", "[3,", "[3,"] {
        ingest(&site, &pipeline, "k", content).await;
    }
    assert_eq!(text(&site.stores.csv, "ids/k.csv").await.unwrap(), "id\n1\n");
    assert_eq!(text(&site.stores.error, "k").await.unwrap(), "[3,");
    assert_eq!(site.report("k").await["earlier_outputs_kept"], true);
    assert_eq!(site.replaced().await, ["[2,"]);

    ingest(&site, &pipeline, "k", r#"{"id":4}"#).await;
    assert!(keys(&site.stores.error).await.is_empty());
    assert_eq!(site.replaced().await, ["[2,", "[3,", r#"{"id":1}"#]);
}

async fn good_records_go_on_and_a_replay_completes_them(site: Site) {
    let (toml, content) = (format!("{CHECKED}\nreject = 'record'"), "{\"id\":1}\n{\"n\":2}\n");
    assert_eq!(ingest(&site, &site.pipeline_with_schema(&toml, NEEDS_ID), "k", content).await, Status::Partial);
    assert_eq!(text(&site.stores.csv, "records/k.csv").await.unwrap(), "id\n1\n");
    assert_eq!(text(&site.stores.error, "k").await.unwrap(), content);
    assert_eq!(site.report("k").await["partial"], true);

    assert_eq!(site.pipeline(&toml).replay(None, &BatchOptions::default()).await.unwrap().summary.accepted, 1);
    assert_eq!(text(&site.stores.csv, "records/k.csv").await.unwrap(), "id,n\n1,\n,2\n");
    assert!(keys(&site.stores.error).await.is_empty());
}

async fn a_replay_keeps_the_first_upload_and_goes_by_prefix_and_reason(site: Site) {
    let (strict, fixed) = (site.pipeline_with_schema(CHECKED, NEEDS_ID), site.pipeline(CHECKED));
    let upload = put(&site.stores.raw, "a/1", r#"{"n":1}"#).await;
    strict.ingest("a/1").await.unwrap();
    for (key, content) in [("a/2.error.json", r#"{"n":2}"#), ("a/cut", "[3,"), ("b/4.error.json", r#"{"n":4}"#)] {
        ingest(&site, &strict, key, content).await;
    }
    let under_a = BatchOptions { prefix: "a/".into(), ..BatchOptions::default() };
    assert_eq!(strict.replay(None, &under_a).await.unwrap().summary.rejected, 3);
    assert_eq!(
        fixed.replay(None, &BatchOptions { dry_run: true, ..under_a.clone() }).await.unwrap().summary.accepted,
        2
    );
    assert!(keys(&site.stores.silver).await.is_empty());

    let summary = fixed.replay(Some(Reason::Schema), &under_a).await.unwrap().summary;
    assert_eq!((summary.accepted, summary.files()), (2, 2));
    let mut left: Vec<_> =
        fixed.error_store().rejections("").map_ok(|rejection| rejection.key).try_collect().await.unwrap();
    left.sort();
    assert_eq!(left, ["a/cut", "b/4.error.json"]);
    let provenance = Provenance::of_silver(&site.stores.silver.head("a/1").await.unwrap().unwrap()).unwrap();
    assert_eq!((provenance.source_version, provenance.uploaded), (upload.version.0, upload.modified));
    assert!(site.replaced().await.is_empty());
}

async fn a_replay_never_displaces_a_newer_upload(site: Site) {
    let (strict, fixed) = (site.pipeline_with_schema(CHECKED, NEEDS_ID), site.pipeline(CHECKED));
    ingest(&site, &strict, "k", r#"{"old":1}"#).await;
    site.upload("k", r#"{"id":2}"#).await;
    assert_eq!(fixed.replay(None, &BatchOptions::default()).await.unwrap().summary.superseded, 1);
    assert_eq!(fixed.ingest("k").await.unwrap().status, Status::Accepted);
    assert_eq!(fixed.replay(None, &BatchOptions::default()).await.unwrap().summary.files(), 0);
    assert_eq!(text(&site.stores.silver, "k").await.unwrap(), r#"{"id":2}"#);
    assert_eq!(site.replaced().await, [r#"{"old":1}"#]);
}

async fn an_original_that_a_person_repaired_can_be_replayed(site: Site) {
    let pipeline = site.pipeline(IDS);
    ingest(&site, &pipeline, "k", r#"{"id":"#).await;
    put(&site.stores.error, "k", r#"{"id":7}"#).await;
    assert_eq!(pipeline.replay(None, &BatchOptions::default()).await.unwrap().summary.accepted, 1);
    assert_eq!(text(&site.stores.csv, "ids/k.csv").await.unwrap(), "id\n7\n");
}

async fn an_original_that_a_person_moved_back_to_raw_leaves_no_report(site: Site) {
    let Stores { raw, error, .. } = &site.stores;
    for key in ["k", "odd.error.json"] {
        ingest(&site, &site.pipeline_with_schema(CHECKED, NEEDS_ID), key, r#"{"n":1}"#).await;
        let (original, bytes) = error.get(&keys(error).await[0]).await.unwrap().unwrap();
        // A move between buckets keeps metadata. An editor may not.
        let metadata = if !raw.capabilities().copies_keep_metadata { Metadata::new() } else { original.metadata };
        raw.put(key, bytes, metadata, Condition::Any).await.unwrap();
        error.delete(&original.key, None).await.unwrap();
        assert_eq!(site.pipeline(CHECKED).ingest(key).await.unwrap().status, Status::Accepted);
        assert_eq!(keys(error).await, [""; 0]);
    }
}

async fn a_replay_says_when_an_original_is_gone(site: Site) {
    let pipeline = site.pipeline(IDS);
    ingest(&site, &pipeline, "k", "[1,").await;
    site.stores.error.delete("k", None).await.unwrap();
    let summary = pipeline.replay(None, &BatchOptions::default()).await.unwrap().summary;
    assert!(summary.failed == 1 && format!("{summary:?}").contains("or delete this report"), "{summary:?}");
    assert_eq!(keys(&site.stores.error).await, ["k.error.json"]);
}

async fn an_odd_name_without_metadata_keeps_its_csv(site: Site) {
    let (pipeline, Stores { silver, csv, state, .. }) = (site.pipeline(IDS), &site.stores);
    ingest(&site, &pipeline, "k.error.json", r#"{"id":1}"#).await;
    let tables = keys(csv).await;
    put(silver, &keys(silver).await[0], r#"{"id":2}"#).await;
    let under_k = BatchOptions { prefix: "k".into(), ..BatchOptions::default() };
    assert_eq!(pipeline.replay_silver(&under_k).await.unwrap().accepted, 1);
    assert_eq!(text(csv, &tables[0]).await.unwrap(), "id\n2\n");

    state.delete(&keys(state).await[0], None).await.unwrap();
    assert_eq!(pipeline.replay_silver(&BatchOptions::default()).await.unwrap().failed, 1);
    assert_eq!(keys(csv).await, tables);
}

async fn a_replay_from_silver_builds_new_tables(site: Site) {
    ingest(&site, &site.pipeline("[datasets.all]\nrecords = '$.data[*]'"), "k", r#"{"data":[{"id":1},{"id":2}]}"#)
        .await;
    // Today's configuration no longer speaks of an envelope.
    let pipeline = site.pipeline(IDS);
    assert_eq!(pipeline.replay_silver(&BatchOptions::default()).await.unwrap().accepted, 1);
    let (built, bytes) = site.stores.csv.get("ids/k.csv").await.unwrap().unwrap();
    assert_eq!(bytes, "id\n1\n2\n");
    pipeline.replay_silver(&BatchOptions::default()).await.unwrap();
    assert_eq!(site.stores.csv.head("ids/k.csv").await.unwrap().unwrap(), built);
}

async fn large_files_are_copied_rewritten_and_rejected(site: Site) {
    let (pipeline, clean, other) = (site.pipeline(IDS), lines(6 << 20, "a"), lines(6 << 20, "b"));
    let cut = &other[..other.len() - 9];
    // It starts clean, so a copy is begun and has to be thrown away.
    let (start, end) = other.split_at(other.len() - 3);
    let repaired_late = format!("{start}{}", end.replace('}', ",}"));
    for content in [&clean, &clean, &other.replace('"', "'"), &repaired_late, cut] {
        ingest(&site, &pipeline, "k", content).await;
    }
    assert!(text(&site.stores.silver, "k").await.unwrap() == other);
    assert!(text(&site.stores.error, "k").await.unwrap() == cut);
    assert!(site.replaced().await == [clean]);
    assert_eq!(text(&site.stores.csv, "ids/k.csv").await.unwrap().lines().count(), other.lines().count() + 1);
    if let Some((aws, bucket)) = &site.server {
        assert_eq!(aws.s3.list_multipart_uploads().bucket(bucket).send().await.unwrap().uploads(), []);
    }
}

async fn a_file_that_is_too_slow_twice_is_set_aside(site: Site) {
    let (pipeline, content) = (site.pipeline(IDS), lines(5 << 20, "a"));
    site.upload("k", &content).await;
    assert!(matches!(pipeline.ingest_within("k", Duration::ZERO).await, Err(Error::TooSlow)));
    assert!(keys(&site.stores.error).await.is_empty());
    assert_eq!(pipeline.ingest_within("k", Duration::ZERO).await.unwrap().status, Status::Rejected);
    let report = site.report("k").await;
    assert!(report["reason"] == "limit" && report.to_string().contains("command line"), "{report}");
    assert!(keys(&site.stores.raw).await.is_empty());

    assert_eq!(pipeline.replay(Some(Reason::Limit), &BatchOptions::default()).await.unwrap().summary.accepted, 1);
    assert!(text(&site.stores.silver, "k").await.unwrap() == content);
}

async fn a_failed_load_has_a_report_of_its_own(site: Site) {
    let (pipeline, csv_key) = (site.pipeline(IDS), "ids/k.csv");
    ingest(&site, &pipeline, "k", r#"{"id":1}"#).await;
    ingest(&site, &pipeline, csv_key, "a raw key that looks the same").await;
    let provenance = Provenance::of_csv(&site.stores.csv.head(csv_key).await.unwrap().unwrap()).unwrap();
    let report = Report::single(Reason::Load, Problem::new("too long"));
    pipeline.error_store().report_load_failure(csv_key, &provenance, report).await.unwrap();
    let replayed = pipeline.replay(Some(Reason::Load), &BatchOptions::default()).await.unwrap();
    assert_eq!((replayed.loads, replayed.summary.files()), (vec![csv_key.to_owned()], 0));
    pipeline.error_store().clear_load_failure(csv_key).await.unwrap();
    assert_eq!(keys(&site.stores.error).await, ["ids/k.csv", "ids/k.csv.error.json"]);
}

async fn a_newer_format_stops_the_work(site: Site) {
    let pipeline = site.pipeline("");
    let newer = Metadata::from([("silversmith-format".into(), "2".into())]);
    site.stores.silver.put("k", "{}".into(), newer, Condition::Any).await.unwrap();
    site.upload("k", "[]").await;
    assert!(matches!(pipeline.ingest("k").await, Err(Error::Format { .. })));
    assert_eq!(keys(&site.stores.raw).await, ["k"]);
    put(&site.stores.error, "x.error.json", r#"{"format": 2}"#).await;
    assert!(matches!(pipeline.error_store().rejection("x").await, Err(Error::Format { .. })));
}

#[test]
fn outputs_inside_raw_are_refused() {
    for (raw, silver) in [("/data", "/data/silver"), ("s3://b", "s3://b/silver"), ("/data/in/raw", "/data/in")] {
        let locations = [raw, silver, "/error", "/csv", "/state"].map(|text| Location::parse(text).unwrap());
        let error = Pipeline::new(
            config_with_schema("", ""),
            aws::platform().open_stores(locations).unwrap(),
            pipeline::Platform::default(),
        )
        .unwrap_err();
        assert!(error.to_string().contains("lies inside"), "{error}");
    }
}
