//! Several handlers on the same blobs at once.

use std::collections::BTreeMap;

use futures::{StreamExt, future, stream};
use serde_json::Value;
use support::{Azurite, FunctionsHost};

const BLOBS: usize = 2_000;

fn name(n: usize) -> String {
    format!("raw/{n:04}.json")
}

/// Clean, repaired and cut-off files.
async fn backlog() -> Azurite {
    let azurite = Azurite::new().await;
    let text = |n: usize| match n % 10 {
        0 => format!("{{\"n\": {n}"),
        1..5 => format!("{{'n': {n}}}"),
        _ => format!("{{\"n\": {n}}}"),
    };
    stream::iter(0..BLOBS).for_each_concurrent(16, &async |n| azurite.put(&name(n), text(n)).await).await;
    azurite
}

async fn handler(azurite: &Azurite, blobs: impl Iterator<Item = usize>) {
    let host = FunctionsHost::start(azurite.environment()).await;
    let deliver = async |n| host.deliver("ingest", &azurite.event(&name(n)).to_string()).await.unwrap();
    stream::iter(blobs).for_each_concurrent(8, &deliver).await;
}

/// Every output's text, less what a report says of the upload's own time and ETag.
async fn outputs(azurite: &Azurite) -> BTreeMap<String, String> {
    let read = async |name: String| {
        let mut text = azurite.text(&name).await;
        if name.ends_with(".error.json") {
            let mut report: Value = serde_json::from_str(&text).unwrap();
            report["uploaded"].take();
            report["source_version"].take();
            text = report.to_string();
        }
        (name, text)
    };
    // Of the state, only displaced files are data. The rest is notes, whose names and stamps are random.
    let is_data = |name: &String| !name.starts_with("state/") || name.starts_with("state/replaced/");
    stream::iter(azurite.names("").await.into_iter().filter(is_data)).map(read).buffer_unordered(16).collect().await
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Azurite"]
async fn four_handlers_leave_what_one_leaves() {
    let alone = backlog().await;
    handler(&alone, 0..BLOBS).await;
    let expected = outputs(&alone).await;
    alone.remove().await;

    let raced = backlog().await;
    // Two handlers get each blob, in the same order, so that they collide.
    future::join_all((0..4).map(|worker| handler(&raced, (worker % 2..BLOBS).step_by(2)))).await;
    let found = outputs(&raced).await;
    raced.remove().await;

    let counts =
        ["raw/", "silver/", "error/", "csv/"].map(|it| expected.keys().filter(|name| name.starts_with(it)).count());
    assert_eq!(counts, [0, BLOBS / 10 * 9, BLOBS / 10 * 2, BLOBS / 10 * 9]);
    let differing: Vec<_> =
        expected.keys().chain(found.keys()).filter(|it| expected.get(*it) != found.get(*it)).collect();
    assert!(differing.is_empty(), "{differing:?}");
}
