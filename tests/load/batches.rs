//! Many files in one transaction, of which a bad one fails alone, and loads that race.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::site::{Site, assert_says, numbered, text};

crate::on_every_database!(
    bad_files_in_a_batch_fail_alone,
    files_with_different_columns_share_a_batch,
    racing_loads_load_each_file_once,
    racing_loads_keep_the_newest_records,
);

const COLUMNS: [&str; 3] = ["id", "v", "filler"];

fn bad_files_in_a_batch_fail_alone(site: &Site) {
    site.db.query("CREATE TABLE t (id int UNIQUE, v varchar(3))");
    site.configure(&["id", "v"], "");
    let file = |n: usize| match n {
        7 => numbered(70..72, "ok") + &numbered(72..73, "long"),
        // Only the database can tell that these ids are another file's.
        21 => numbered(30..32, "ok"),
        _ => numbered(n * 10..n * 10 + 2, "ok"),
    };
    site.upload_all((0..30).map(|n| (format!("{n:02}.json"), file(n))));
    let summary = site.load_with_status(1);
    assert_eq!(["loaded", "rows", "rejected", "rejected_before"].map(|name| &summary[name]), [28, 56, 2, 0]);
    assert_eq!([0, 1].map(|n| &summary["rejections"][n]["key"]), ["t/07.json.csv", "t/21.json.csv"]);
    assert_says(summary["rejections"][0]["message"].as_str().unwrap(), &["row 3, column \"v\""]);
    assert_eq!((site.db.count("t"), site.reports().len()), (56, 2));

    site.upload("21.json", 1, numbered(210..212, "ok"));
    let summary = site.load_with_status(1);
    assert_eq!(["loaded", "unchanged", "rejected", "rejected_before"].map(|name| &summary[name]), [1, 28, 1, 1]);
    assert_eq!((site.db.count("t"), site.reports().len()), (58, 1));
}

fn files_with_different_columns_share_a_batch(site: &Site) {
    site.configure(&[], "");
    let files = [json!({"a": 1, "b": 2}), json!([]), json!({"c": 3, "a": 4})];
    site.upload_all(files.iter().enumerate().map(|(n, json)| (format!("{n}.json"), json.to_string())));
    assert_eq!(site.load()["loaded"], 3);
    assert_eq!(site.db.rows(&["a", "b", "c", "_file"]), ["1 2 ∅ t/0.json.csv", "4 ∅ 3 t/2.json.csv"]);
}

/// Three loads start together on a database that has no table and no ledger yet. Counts the files that they loaded.
fn race(site: &Site) -> u64 {
    let loads = [(); 3].map(|()| site.command(&["load", "--json"]).stdout(Stdio::piped()).spawn().unwrap());
    let loaded = loads.map(|load| {
        let output = load.wait_with_output().unwrap();
        assert!(output.status.success(), "{}", text(&output));
        serde_json::from_slice::<Value>(&output.stdout).unwrap()["loaded"].as_u64().unwrap()
    });
    loaded.iter().sum()
}

fn racing_loads_load_each_file_once(site: &Site) {
    site.configure(&COLUMNS, "");
    site.upload_all((0..8).map(|file| (format!("{file}.json"), numbered(file..file + 500, "v"))));
    assert_eq!((race(site), site.db.count("t")), (8, 4000));
}

fn racing_loads_keep_the_newest_records(site: &Site) {
    site.configure(&COLUMNS, "key = [\"id\"]");
    for (file, second) in [3, 1, 7, 2, 9, 4].into_iter().enumerate() {
        site.write_upload(&format!("{file}.json"), second, numbered(0..500, &second.to_string()));
    }
    site.ingest();
    assert_eq!(race(site), 6);
    assert_eq!(site.db.rows(&["v"]), ["9"; 500]);
}
