//! What every back end must do.

use std::io::{Read, Write};
use std::sync::Arc;

use aws::S3;
use futures::{StreamExt, TryStreamExt, stream};
use pipeline::store::{Condition, Error, Metadata, Object, Store, Upload, Version, digest};

use crate::fixture::{Site, keys, lines, list, on_every_back_end, put, text};

on_every_back_end!(
    a_write_comes_back_with_its_metadata,
    what_is_absent_is_none,
    writes_obey_their_conditions,
    deletes_obey_their_conditions,
    one_of_many_racing_writers_wins,
    listings_are_in_byte_order,
    listings_go_past_one_page,
    keys_are_kept_exactly,
    a_large_upload_obeys_its_condition_and_can_be_committed_again,
    many_uploads_at_once_keep_their_own_content,
    a_dropped_upload_leaves_nothing,
    a_reader_never_sees_another_version,
    a_copy_is_of_one_version_and_obeys_its_condition,
);

/// Three parts on S3, and three ranges.
const LARGE: usize = 11 << 20;

fn metadata(value: &str) -> Metadata {
    [("some-name".to_owned(), value.to_owned())].into()
}

fn is_conflict<T>(result: Result<T, Error>) -> bool {
    result.is_err_and(|error| error.is_conflict())
}

async fn read(store: &Arc<dyn Store>, object: &Object) -> Result<String, Error> {
    let (store, object) = (Arc::clone(store), object.clone());
    let read = move || {
        let mut text = String::new();
        store.open(&object)?.read_to_string(&mut text)?;
        Ok(text)
    };
    tokio::task::spawn_blocking(read).await.unwrap()
}

fn staged(store: &Arc<dyn Store>, key: &str, content: &str) -> Box<dyn Upload> {
    let mut upload = store.upload(key, metadata("staged")).unwrap();
    content.as_bytes().chunks(300_001).for_each(|chunk| upload.write_all(chunk).unwrap());
    upload
}

async fn a_write_comes_back_with_its_metadata(site: Site) {
    let store = &site.stores.silver;
    for content in ["", "some text"] {
        let version =
            store.put("a/b", content.into(), metadata(content.get(..4).unwrap_or("-")), Condition::Any).await.unwrap();
        let (object, bytes) = store.get("a/b").await.unwrap().unwrap();
        assert_eq!((&*bytes, object.size, &object.version), (content.as_bytes(), content.len() as u64, &version));
        assert_eq!(object.metadata, metadata(content.get(..4).unwrap_or("-")));
        assert_eq!(store.head("a/b").await.unwrap().unwrap(), object);
        assert_eq!(read(store, &object).await.unwrap(), content);
        assert_eq!(list(store, "").await, [Object { metadata: Metadata::new(), ..object }]);
    }
    assert_eq!(store.fetch("a/b", 8).await.unwrap().unwrap().1, None);
    assert_eq!(store.fetch("a/b", 9).await.unwrap().unwrap().1.unwrap(), "some text");
    store.sync(&["a/b".to_owned()]).await.unwrap();
}

async fn what_is_absent_is_none(site: Site) {
    let store = &site.stores.silver;
    store.check_access().await.unwrap();
    assert!(keys(store).await.is_empty());
    put(store, "a/b", "x").await;
    for key in ["c", "a/c", "a/b/c"] {
        assert_eq!(store.head(key).await.unwrap(), None, "{key}");
        assert_eq!(store.get(key).await.unwrap(), None, "{key}");
    }
}

async fn writes_obey_their_conditions(site: Site) {
    let store = &site.stores.silver;
    let write = |content: &'static str, condition| store.put("k", content.into(), metadata(content), condition);
    assert!(is_conflict(write("zero", Condition::Is(Version("0".repeat(32)))).await));
    let first = write("one", Condition::Absent).await.unwrap();
    assert!(is_conflict(write("two", Condition::Absent).await));
    write("three", Condition::Is(first.clone())).await.unwrap();
    assert!(is_conflict(write("four", Condition::Is(first)).await));
    let (object, bytes) = store.get("k").await.unwrap().unwrap();
    assert_eq!((&*bytes, object.metadata), (&b"three"[..], metadata("three")));
}

async fn deletes_obey_their_conditions(site: Site) {
    let store = &site.stores.raw;
    let old = put(store, "d/k", "old").await;
    let new = put(store, "d/k", "newer").await;
    assert!(is_conflict(store.delete("d/k", Some(&old.version)).await));
    assert!(is_conflict(store.take_away(&old).await));
    assert_eq!(text(store, "d/k").await.unwrap(), "newer");
    store.take_away(&new).await.unwrap();
    assert!(is_conflict(store.take_away(&new).await));
    let third = put(store, "d/k", "third").await;
    store.delete("d/k", Some(&third.version)).await.unwrap();
    store.delete("d/k", None).await.unwrap();
    assert!(keys(store).await.is_empty());
}

async fn one_of_many_racing_writers_wins(site: Site) {
    let store = &site.stores.silver;
    let mut condition = Condition::Absent;
    // moto checks and writes in two steps.
    let racers = if site.honours_all_conditions { 8 } else { 1 };
    for round in 0..10 {
        let mut writers = tokio::task::JoinSet::new();
        for writer in 0..racers {
            let (store, condition, content) = (Arc::clone(store), condition.clone(), format!("{round} {writer}"));
            writers.spawn(async move {
                (store.put("k", content.clone().into(), Metadata::new(), condition).await, content)
            });
        }
        let (mut won, lost): (Vec<_>, Vec<_>) =
            writers.join_all().await.into_iter().partition(|(result, _)| result.is_ok());
        assert_eq!(won.len(), 1);
        assert!(lost.into_iter().all(|(result, _)| is_conflict(result)));
        let (version, content) = won.remove(0);
        assert_eq!(text(store, "k").await.unwrap(), content);
        condition = Condition::Is(version.unwrap());
    }
}

async fn listings_are_in_byte_order(site: Site) {
    let store = &site.stores.silver;
    // SeaweedFS, unlike S3, puts `a/` before `a-b`.
    let is_seaweedfs = site.server.is_some() && site.honours_all_conditions;
    let all = if is_seaweedfs {
        ["B", "a/a", "a/a0", "a/b/c", "a/d", "a0", "é"]
    } else {
        ["B", "a-b", "a.json", "a/b/c", "a/d", "a0", "é"]
    };
    for key in all.iter().rev() {
        put(store, key, "x").await;
    }
    put(&site.stores.state, "elsewhere", "x").await;
    let listed =
        async |prefix| -> Vec<String> { store.list(prefix).map_ok(|object| object.key).try_collect().await.unwrap() };
    assert_eq!(listed("").await, all);
    assert_eq!(listed("a").await, all[1..6]);
    assert_eq!(listed("a/b").await, ["a/b/c"]);
    assert_eq!(listed("a/").await, all[if is_seaweedfs { 1 } else { 3 }..5]);
    assert_eq!(listed("a/b/c").await, ["a/b/c"]);
    assert!(listed("none/").await.is_empty());
}

async fn listings_go_past_one_page(site: Site) {
    let store = &site.stores.silver;
    let all: Vec<_> = (0..1_005).map(|number| format!("{number:04}")).collect();
    let writes = stream::iter(&all).map(|key| store.put(key, "x".into(), Metadata::new(), Condition::Any));
    writes.buffer_unordered(8).try_collect::<Vec<_>>().await.unwrap();
    assert_eq!(keys(store).await, all);
}

async fn keys_are_kept_exactly(site: Site) {
    let store = &site.stores.silver;
    let all = ["100%25", "a b", "a&b=<c>?#", "a+b", "日本語/😀"];
    for key in all {
        assert!(store.accepts(key));
        put(store, key, key).await;
    }
    assert_eq!(keys(store).await, all);
    for key in all {
        assert_eq!(text(store, key).await.unwrap(), key);
    }
    for key in ["", "../x", "/x", "a//b", "a/", "a/./b", "a\nb", &"x".repeat(1_025)] {
        assert!(!store.accepts(key), "{key:?}");
    }
}

async fn a_large_upload_obeys_its_condition_and_can_be_committed_again(site: Site) {
    let (store, content) = (&site.stores.silver, lines(LARGE, "a"));
    let mut upload = staged(store, "k", &content);
    assert_eq!((upload.size(), upload.digest().unwrap()), (content.len() as u64, digest(content.as_bytes()).unwrap()));
    assert!(keys(store).await.is_empty());
    let first = put(store, "k", "first").await;
    let second = put(store, "k", "second").await;
    if site.honours_all_conditions {
        assert!(is_conflict(upload.commit(Condition::Absent).await));
        assert!(is_conflict(upload.commit(Condition::Is(first.version)).await));
        assert_eq!(text(store, "k").await.unwrap(), "second");
    }
    let version = upload.commit(Condition::Is(second.version)).await.unwrap();
    let object = store.head("k").await.unwrap().unwrap();
    assert_eq!((&object.version, &object.metadata), (&version, &metadata("staged")));
    assert!(read(store, &object).await.unwrap() == content);
}

/// More than fit in memory, or may keep a file open. The first goes in two parts.
async fn many_uploads_at_once_keep_their_own_content(site: Site) {
    let store = &site.stores.csv;
    let contents: Vec<_> = (0..56).map(|n| lines(if n == 0 { 6 << 20 } else { 300_000 }, &n.to_string())).collect();
    let mut uploads: Vec<_> = (0..56).map(|n| store.upload(&n.to_string(), Metadata::new()).unwrap()).collect();
    for start in (0..contents[0].len()).step_by(100_000) {
        for (upload, content) in uploads.iter_mut().zip(&contents).rev() {
            let rest = content.as_bytes().get(start..).unwrap_or_default();
            upload.write_all(&rest[..rest.len().min(100_000)]).unwrap();
        }
    }
    for (n, (mut upload, content)) in uploads.into_iter().zip(contents).enumerate() {
        assert_eq!(upload.digest().unwrap(), digest(content.as_bytes()).unwrap());
        upload.commit(Condition::Absent).await.unwrap();
        assert!(text(store, &n.to_string()).await.unwrap() == content, "upload {n}");
    }
}

async fn a_dropped_upload_leaves_nothing(site: Site) {
    let store = &site.stores.silver;
    drop(staged(store, "a/k", &lines(LARGE, "a")));
    site.stores.finish_aborts().await;
    assert!(keys(store).await.is_empty());
    if let Some(folder) = &site.folder {
        assert_eq!(std::fs::read_dir(folder.path().join("silver")).unwrap().count(), 0);
    }
    if let Some((aws, bucket)) = &site.server {
        assert_eq!(aws.s3.list_multipart_uploads().bucket(bucket).send().await.unwrap().uploads(), []);
    }
}

async fn a_reader_never_sees_another_version(site: Site) {
    let store = &site.stores.raw;
    let old = put(store, "k", "old").await;
    put(store, "k", "newer").await;
    assert!(is_conflict(read(store, &old).await));
    store.delete("k", None).await.unwrap();
    assert!(is_conflict(read(store, &old).await));
}

async fn a_copy_is_of_one_version_and_obeys_its_condition(site: Site) {
    let (from, to, key) = (&site.stores.raw, &site.stores.silver, "a b+c%20é");
    for content in [String::new(), "small".to_owned(), lines(LARGE, "a")] {
        let source = put(from, key, &content).await;
        let present = put(to, "k", "present").await;
        let mut copy = to.stage_copy(from, &source, "k", metadata("copy")).await.unwrap();
        assert_eq!((copy.size(), copy.digest().unwrap()), (source.size, digest(content.as_bytes()).unwrap()));
        if site.honours_all_conditions {
            assert!(is_conflict(copy.commit(Condition::Absent).await));
        }
        copy.commit(Condition::Is(present.version)).await.unwrap();
        let (object, bytes) = to.get("k").await.unwrap().unwrap();
        assert!(bytes == content && object.metadata == metadata("copy"));

        put(from, key, format!("changed {content}")).await;
        if !content.is_empty() {
            assert!(is_conflict(to.stage_copy(from, &source, "other", Metadata::new()).await));
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs moto"]
async fn a_missing_bucket_is_not_a_missing_file() {
    let store = S3::with_client(support::Aws::moto().await.s3, &support::unique("absent"), "");
    let error = store.get("k").await.unwrap_err();
    assert!(error.to_string().contains("NoSuchBucket"), "{error}");
    assert!(store.delete("k", Some(&Version("v".into()))).await.is_err_and(|error| !error.is_conflict()));
    assert!(store.check_access().await.is_err());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_file_that_grows_while_it_is_read_is_a_conflict() {
    let site = Site::folder().await;
    let object = put(&site.stores.raw, "k", "start").await;
    let mut reader = site.stores.raw.open(&object).unwrap();
    reader.read_exact(&mut [0; 2]).unwrap();
    let path = site.folder.as_ref().unwrap().path().join("raw/k");
    std::fs::File::options().append(true).open(path).unwrap().write_all(b" and more").unwrap();
    assert!(Error::from(reader.read_to_end(&mut Vec::new()).unwrap_err()).is_conflict());
}
