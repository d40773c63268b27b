//! The merge handler with a second run, or the deadline, arriving at a chosen moment of the first.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use engine::Files;
use merge::{Options, Progress, Summary};
use pipeline::config::{Config, Overrides};
use pipeline::store::{Condition, Metadata, Stores};
use pipeline::{Deadline, Pipeline, Provenance};

struct NoFiles;

impl Files for NoFiles {
    fn read(&self, _: &str) -> io::Result<Vec<u8>> {
        Err(io::ErrorKind::NotFound.into())
    }
}

fn pipeline(stores: &Stores, column: &str) -> Pipeline {
    let text = format!(
        "datasets.d.match = '{{g}}/*'
         tables.t = {{ merge = '{{g}}.csv', columns = {{ {column} = '$.n' }}, load.url.env = 'DB' }}"
    );
    let config = Config::parse("test", text.as_bytes(), &Overrides::default(), &NoFiles).unwrap();
    Pipeline::new(Arc::new(config), stores.clone(), pipeline::Platform::default()).unwrap()
}

async fn upload(stores: &Stores, key: &str, n: u32) {
    stores.raw.put(key, format!("{{\"n\":{n}}}").into(), Metadata::new(), Condition::Any).await.unwrap();
    pipeline(stores, "n").ingest(key).await.unwrap();
}

async fn csv(stores: &Stores, key: &str) -> String {
    String::from_utf8(stores.csv.get(key).await.unwrap().unwrap().1.into()).unwrap()
}

async fn merge_now(pipeline: &Pipeline) -> Summary {
    merge::merge(pipeline, &Options::default()).await.unwrap()
}

/// A run in which `meanwhile` happens once, at the first progress report that `is_moment`.
async fn merge_around(
    pipeline: &Pipeline,
    is_moment: fn(Progress) -> bool,
    meanwhile: impl Future<Output = ()> + Send + 'static,
) -> Summary {
    let meanwhile = Arc::new(Mutex::new(Some(meanwhile)));
    let waiting = meanwhile.clone();
    let progress = move |progress| {
        if let Some(work) = waiting.lock().unwrap().take_if(|_| is_moment(progress)) {
            tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(work));
        }
    };
    let summary = merge::merge(pipeline, &Options { progress: Some(Arc::new(progress)), ..Options::default() }).await;
    assert!(meanwhile.lock().unwrap().is_none());
    summary.unwrap()
}

const AFTER_LISTING: fn(Progress) -> bool = |progress| matches!(progress, Progress::Found(_));
const AFTER_READING: fn(Progress) -> bool = |progress| matches!(progress, Progress::Read(_));

#[tokio::test(flavor = "multi_thread")]
async fn a_slower_run_never_overwrites_a_newer_result() {
    for (moment, has_csv) in
        [(AFTER_LISTING, false), (AFTER_LISTING, true), (AFTER_READING, false), (AFTER_READING, true)]
    {
        let stores = Stores::in_memory();
        let (slow, fast) = (pipeline(&stores, "n"), pipeline(&stores, "n"));
        upload(&stores, "a/1", 1).await;
        if has_csv {
            merge_now(&slow).await;
        }
        upload(&stores, "a/2", 2).await;
        let summary = merge_around(&slow, moment, async move {
            upload(&fast.stores, "a/3", 3).await;
            assert_eq!(merge_now(&fast).await.written, 1);
        })
        .await;
        assert_eq!((summary.written, summary.unchanged, summary.pending), (0, 1, 0));
        assert_eq!(csv(&stores, "a.csv").await, "n\n1\n2\n3\n");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_newer_result_with_the_old_bytes_is_kept_too() {
    let stores = Stores::in_memory();
    let (slow, fast) = (pipeline(&stores, "n"), pipeline(&stores, "n"));
    upload(&stores, "a/1", 1).await;
    merge_now(&slow).await;
    upload(&stores, "a/1", 2).await;
    merge_around(&slow, AFTER_READING, async move {
        upload(&fast.stores, "a/1", 1).await;
        merge_now(&fast).await;
    })
    .await;
    assert_eq!(csv(&stores, "a.csv").await, "n\n1\n");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_run_with_the_old_configuration_yields_to_one_with_the_new() {
    let stores = Stores::in_memory();
    let (old, new) = (pipeline(&stores, "old"), pipeline(&stores, "new"));
    upload(&stores, "a/1", 1).await;
    merge_around(&old, AFTER_READING, async move { drop(merge_now(&new).await) }).await;
    assert_eq!(csv(&stores, "a.csv").await, "new\n1\n");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_file_replaced_after_the_listing_is_merged_as_it_is_now() {
    let stores = Stores::in_memory();
    let (pipeline, uploader) = (pipeline(&stores, "n"), stores.clone());
    upload(&stores, "a/1", 1).await;
    merge_around(&pipeline, AFTER_LISTING, async move { upload(&uploader, "a/1", 2).await }).await;
    assert_eq!(csv(&stores, "a.csv").await, "n\n2\n");
    assert_eq!(merge_now(&pipeline).await.unchanged, 1);
}

#[tokio::test]
async fn each_csv_is_later_than_the_one_that_it_replaces() {
    let stores = Stores::in_memory();
    let pipeline = pipeline(&stores, "n");
    let time = async || Provenance::of_csv(&stores.csv.head("a.csv").await.unwrap().unwrap()).unwrap().uploaded;
    upload(&stores, "a/1", 1).await;
    upload(&stores, "a/2", 2).await;
    merge_now(&pipeline).await;
    let newest = Provenance::of_silver(&stores.silver.head("a/2").await.unwrap().unwrap()).unwrap().uploaded;
    assert_eq!(time().await, newest);
    stores.silver.delete("a/2", None).await.unwrap();
    merge_now(&pipeline).await;
    assert!(time().await > newest);
}

#[tokio::test]
async fn the_next_run_picks_up_after_a_deadline() {
    let stores = Stores::in_memory();
    let pipeline = pipeline(&stores, "n");
    upload(&stores, "a/1", 1).await;
    merge_now(&pipeline).await;
    upload(&stores, "b/1", 2).await;
    let late = merge::handle(&pipeline, Deadline::after(Duration::ZERO)).await.unwrap();
    assert_eq!((late.stopped, late.written), (true, 0));
    let next = merge::handle(&pipeline, Deadline::none()).await.unwrap();
    assert_eq!((next.stopped, next.written, next.unchanged), (false, 1, 1));
    assert_eq!(csv(&stores, "b.csv").await, "n\n2\n");
}

#[tokio::test]
async fn a_run_that_is_cut_off_keeps_what_it_finished_and_shows_nothing_else() {
    let whole = |files: u32| (0..files).fold("n\n".to_owned(), |csv, n| format!("{csv}{n}\n"));
    let mut finished_at_cuts = Vec::new();
    for polls in 0..100 {
        let stores = Stores::in_memory();
        let pipeline = pipeline(&stores, "n");
        for (group, n) in (0..70).map(|n| ("large", n)).chain([("small", 0)]) {
            upload(&stores, &format!("{group}/{n:02}"), n).await;
        }
        let cut = async {
            for _ in 0..polls {
                tokio::task::yield_now().await;
            }
        };
        tokio::select! {
            biased;
            () = cut => {}
            _ = merge_now(&pipeline) => break,
        }
        let next = merge_now(&pipeline).await;
        assert_eq!(next.written + next.unchanged, 2);
        assert_eq!([csv(&stores, "small.csv").await, csv(&stores, "large.csv").await], [whole(1), whole(70)]);
        finished_at_cuts.push(next.unchanged);
    }
    assert!(finished_at_cuts.contains(&0) && finished_at_cuts.contains(&1), "{finished_at_cuts:?}");
}
