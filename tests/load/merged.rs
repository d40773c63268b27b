//! Merged CSVs: each row keeps its upload, and one that is out of date is not loaded.

use std::fs;

use pipeline::store::{Condition, Folder, Store};
use serde_json::Value;

use crate::site::{Site, assert_says, text};

crate::on_every_database!(
    the_later_upload_of_a_key_wins_within_and_between_merged_csvs,
    a_rejected_row_is_traced_to_its_upload,
    csvs_that_the_first_release_merged_load_and_give_way,
);

fn configure(site: &Site, load: &str) {
    site.configure_with("match = \"{month}/*\"", "merge = \"{month}.csv\"", &["id", "v"], load);
}

fn the_later_upload_of_a_key_wins_within_and_between_merged_csvs(site: &Site) {
    configure(site, "key = \"id\"");
    site.upload_and_load("jan/z.json", 1, r#"{"id": 1, "v": "old"} {"id": 2, "v": "old"}"#);
    site.upload_and_load("jan/a.json", 2, r#"{"id": 1, "v": "new"}"#);
    site.upload_and_load("feb/a.json", 3, r#"{"id": 2, "v": "new"}"#);
    // January's CSV is now the later one, but its record 2 is not.
    site.upload_and_load("jan/b.json", 4, r#"{"id": 3, "v": "new"}"#);
    assert_eq!(site.db.rows(&["id", "v"]), ["1 new", "2 new", "3 new"]);
}

/// Makes a merged CSV like those of the first release, which name no list of their uploads.
fn forget_parts(site: &Site, key: &str) {
    let store = Folder::new(site.path("data/csv"));
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let (mut csv, bytes) = store.get(key).await.unwrap().unwrap();
        csv.metadata.remove("merge-parts").unwrap();
        store.put(key, bytes, csv.metadata, Condition::Any).await.unwrap();
    });
}

fn csvs_that_the_first_release_merged_load_and_give_way(site: &Site) {
    configure(site, "key = \"id\"");
    site.upload("jan/a.json", 1, r#"{"id": 1, "v": "jan"}"#);
    site.upload("feb/a.json", 2, r#"{"id": 2, "v": "feb"}"#);
    ["jan.csv", "feb.csv"].into_iter().for_each(|key| forget_parts(site, key));
    assert_eq!(site.load()["loaded"], 2);

    site.upload("feb/b.json", 3, r#"{"id": 1, "v": "feb"}"#);
    forget_parts(site, "feb.csv");
    site.assert_rejected(&["another CSV", "load.version"]);
    fs::remove_file(site.path("data/csv/feb.csv")).unwrap();
    let summary = site.load();
    assert_eq!([&summary["rows"], &summary["outdated"]], [2, 0]);
    assert_eq!(site.db.rows(&["id", "v"]), ["1 feb", "2 feb"]);
}

fn a_rejected_row_is_traced_to_its_upload(site: &Site) {
    configure(site, "types = { v = \"text(2)\" }");
    site.upload("jan/a.json", 1, r#"{"v": "a"} {"v": "b"}"#);
    site.upload("jan/b.json", 2, "[]");
    site.upload("jan/c.json", 3, r#"{"v": "c"} {"v": "long"} {"v": "e"}"#);
    site.assert_rejected(&["row 4, column \"v\"", "row 2 of the upload jan/c.json"]);
}

#[test]
fn the_function_loads_no_stale_csv_and_the_command_merges_first() {
    let site = Site::new(crate::database::Product::Sqlite);
    let timer = || -> Value {
        site.write("timer.json", "{}");
        let output = site.command(&["invoke", "load", "--event", "timer.json"]).output().unwrap();
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{}", text(&output)))
    };
    configure(&site, "");
    site.upload("jan/a.json", 1, r#"{"v": "kept"}"#);
    site.upload("jan/b.json", 1, r#"{"v": "taken back"}"#);
    for folder in ["in", "data/silver"] {
        fs::remove_file(site.path(format!("{folder}/jan/b.json"))).unwrap();
    }
    assert_says(timer()["waits"][0]["message"].as_str().unwrap(), &["jan.csv is out of date"]);
    assert_eq!(site.db.count("t"), 0);

    assert_eq!(site.load()["merge"]["written"], 1);
    assert_eq!(site.db.rows(&["v"]), ["kept"]);
    site.upload("feb/a.json", 2, r#"{"v": "by the timer"}"#);
    assert_eq!(timer()["loaded"], 1);
    assert_eq!(site.db.rows(&["v"]), ["by the timer", "kept"]);
}
