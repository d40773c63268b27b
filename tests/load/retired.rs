//! The rows of a file that `run --mirror` retires leave the database, and so do records that new rules reject.

use std::fs;

use serde_json::Value;

use crate::site::{Site, numbered};

crate::on_every_database!(
    without_a_key_its_rows_go,
    with_a_key_its_records_go_and_older_ones_return,
    records_that_new_rules_reject_go_and_older_ones_return,
    keys_of_every_type_are_recognised,
    rows_that_others_added_are_not_taken_for_a_retired_files,
);

fn retire(site: &Site, key: &str, status: i32) -> Value {
    fs::remove_file(site.path(format!("in/{key}"))).unwrap();
    site.run(&["run", "in", "--out", "data", "--mirror"], 0);
    site.load_with_status(status)
}

fn without_a_key_its_rows_go(site: &Site) {
    site.configure(&["v"], "");
    site.upload_and_load("a.json", 1, r#"{"v": 1} {"v": 2}"#);
    site.upload_and_load("b.json", 1, r#"{"v": 3}"#);
    assert_eq!(retire(site, "a.json", 0)["removed"], 2);
    assert_eq!((site.db.rows(&["v"]), &site.load()["removed"]), (vec!["3".into()], &0.into()));
    site.upload_and_load("a.json", 1, r#"{"v": 1} {"v": 2}"#);
    assert_eq!(site.db.rows(&["v"]), ["1", "2", "3"]);
}

fn with_a_key_its_records_go_and_older_ones_return(site: &Site) {
    for merge in ["", "merge = 'all.csv'"] {
        site.configure_with("", merge, &["id", "v"], "key = 'id'");
        site.upload_and_load("a.json", 1, r#"{"id": 1, "v": "a"} {"id": 2, "v": "a"}"#);
        site.upload_and_load("b.json", 2, r#"{"id": 2, "v": "b"} {"id": 3, "v": "b"}"#);
        site.upload_and_load("c.json", 3, r#"{"id": 1, "v": "c"}"#);
        retire(site, "b.json", 0);
        assert_eq!(site.db.rows(&["id", "v"]), ["1 c", "2 a"]);
        retire(site, "a.json", 0);
        assert_eq!(site.db.rows(&["id", "v"]), ["1 c"]);
        assert_eq!(site.load()["loaded"], 0);
        site.db.query("DROP TABLE t");
        site.clear_files();
    }
}

fn records_that_new_rules_reject_go_and_older_ones_return(site: &Site) {
    site.configure(&["id", "v"], "key = 'id'");
    site.upload_and_load("a.json", 1, r#"{"id": 1, "v": "a"}"#);
    site.upload_and_load("b.json", 2, r#"{"id": 1, "v": "bad"} {"id": 2, "v": "bad"} {"id": 3, "v": "b"}"#);
    site.db.query("INSERT INTO t (id, v) VALUES ('4', 'theirs')");
    site.write("short.json", r#"{"properties": {"v": {"maxLength": 1}}}"#);
    site.configure_with("schema = 'short.json'\nreject = 'record'", "", &["id", "v"], "key = 'id'");
    site.run(&["run", "in", "--out", "data"], 1);
    assert_eq!(site.load()["removed"], 2);
    assert_eq!(site.db.rows(&["id", "v"]), ["1 a", "3 b", "4 theirs"]);
    assert_eq!(site.load()["loaded"], 0);
}

fn keys_of_every_type_are_recognised(site: &Site) {
    let types = "a = 'decimal(9,2)', b = 'timestamp', c = 'boolean', d = 'date', e = 'integer'";
    site.configure(&["a", "b", "c", "d", "e"], &format!("key = ['a', 'b', 'c', 'd', 'e'], types = {{ {types} }}"));
    for e in [1, 2] {
        let record =
            format!(r#"{{"a": 1.50, "b": "2024-01-01T01:00:00.10+02:00", "c": true, "d": "2024-02-29", "e": {e}}}"#);
        site.upload_and_load(&format!("{e}.json"), e, record);
    }
    retire(site, "2.json", 0);
    assert_eq!(site.db.rows(&["e"]), ["1"]);
}

fn rows_that_others_added_are_not_taken_for_a_retired_files(site: &Site) {
    site.configure(&["id", "filler"], "key = 'id'");
    site.upload_and_load("small.json", 1, r#"{"id": "a"}"#);
    site.upload_and_load("other.json", 2, r#"{"id": "b"}"#);
    site.db.query("INSERT INTO t (id) VALUES ('theirs')");
    retire(site, "small.json", 0);
    assert_eq!(site.db.rows(&["id"]), ["b", "theirs"]);

    // The ledger lists no key of a large first file.
    site.db.query("DROP TABLE t");
    site.clear_files();
    site.upload_and_load("large.json", 1, numbered(0..6000, "v"));
    site.upload_and_load("other.json", 2, r#"{"id": "b"}"#);
    site.db.query("INSERT INTO t (id) VALUES ('theirs')");
    // With one of its keys taken over, the number of unlisted rows is the file's own again.
    site.upload_and_load("update.json", 3, numbered(0..1, "w"));
    retire(site, "large.json", 2);
    assert_eq!(site.db.count("t"), 6002);
    site.db.query("DELETE FROM t");
    site.load();
    assert_eq!(site.db.count("t"), 2);
}
