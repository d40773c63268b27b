//! `mode = "snapshot"`.

use std::fs;

use crate::site::Site;

crate::on_every_database!(a_snapshot_is_the_newest_file, a_partly_accepted_file_is_no_snapshot);

fn a_snapshot_is_the_newest_file(site: &Site) {
    site.configure(&["id"], "mode = 'snapshot', types = { id = 'integer' }");
    site.upload("z.json", 1, r#"{"id": 1} {"id": 2}"#);
    site.upload_and_load("b.json", 2, r#"{"id": 2} {"id": 3}"#);
    assert_eq!(site.db.rows(&["id"]), ["2", "3"]);
    site.upload("c.json", 3, r#"{"id": 4}"#);
    let summary = site.load();
    assert_eq!(["rows", "removed", "passed_over"].map(|name| &summary[name]), [1, 2, 2]);
    assert_eq!(site.load()["unchanged"], 1);

    // Neither a newest CSV that has expired nor one that is refused takes the table back in time.
    fs::remove_file(site.path("data/csv/t/c.json.csv")).unwrap();
    fs::remove_file(site.path("in/c.json")).unwrap();
    assert_eq!(site.load()["loaded"], 0);
    site.upload("d.json", 4, r#"{"id": 5} {"id": "x"}"#);
    site.assert_rejected(&["row 2"]);
    assert_eq!(site.db.rows(&["id"]), ["4"]);
    site.upload_and_load("e.json", 5, "[]");
    assert_eq!((site.db.count("t"), &site.load()["unchanged"]), (0, &1.into()));
    assert!(site.reports().is_empty());
}

fn a_partly_accepted_file_is_no_snapshot(site: &Site) {
    site.configure_with("reject = 'record'", "", &["id"], "mode = 'snapshot', key = 'id'");
    site.upload_and_load("a.jsonl", 1, "{\"id\": 1}\n{\"id\": 2}\n{\"id\": 2}\n");
    site.write_upload("b.jsonl", 2, "{\"id\": 1}\n{\"id\": 02}\n{\"id\": 3}\n");
    site.run(&["run", "in", "--out", "data"], 1);
    site.assert_rejected(&["records were rejected"]);
    assert_eq!(site.db.rows(&["id"]), ["1", "2"]);
    site.upload_and_load("b.jsonl", 3, "{\"id\": 2}\n{\"id\": 3}\n");
    assert_eq!(site.db.rows(&["id"]), ["2", "3"]);
}
