//! Which rows a file replaces, and which of two records is the newer.

use std::collections::BTreeMap;

use serde_json::json;

use crate::site::{Site, numbered};

crate::on_every_database!(
    without_a_key_a_file_replaces_its_own_rows,
    a_record_replaces_all_rows_of_its_key,
    a_record_that_occurs_twice_loads_once,
    a_repeat_far_into_the_first_file_is_no_conflict,
    the_keys_of_a_large_first_file_are_as_old_as_it_is,
    a_null_key_rejects_the_file,
    keys_differ_by_case_accent_and_final_space,
    a_unique_index_that_ignores_case_never_merges_two_keys,
    one_number_spelled_two_ways_is_one_key,
    upload_time_then_key_decide_without_a_version,
    the_version_goes_before_upload_time,
    a_version_in_text_is_refused,
    an_existing_table_needs_no_more_columns,
    rows_that_others_refer_to_are_updated_in_place,
    a_changed_key_is_refused,
    any_order_of_arrival_gives_the_newest_records,
);

const LINES: [&str; 2] = ["id", "sku=$.lines[*]"];
const KEY: &str = "key = [\"id\"]";
const VERSIONED: &str = "key = [\"id\"], version = \"n\", types = { n = \"integer\" }";

fn without_a_key_a_file_replaces_its_own_rows(site: &Site) {
    site.configure(&["v"], "");
    site.upload_and_load("a.json", 1, r#"[{"v": 1}, {"v": 1}, {"v": 2}]"#);
    site.upload_and_load("A.json", 2, r#"[{"v": 1}]"#);
    site.upload_and_load("it's \\.json", 2, r#"[{"v": 5}]"#);
    let idle = site.load();
    assert_eq!(["loaded", "unchanged", "rejected", "failed", "rows"].map(|name| &idle[name]), [0, 3, 0, 0, 0]);
    assert_eq!(site.db.rows(&["v"]), ["1", "1", "1", "2", "5"]);
    site.upload_and_load("a.json", 3, r#"[{"v": 3}]"#);
    site.upload_and_load("it's \\.json", 4, "[]");
    assert_eq!(site.db.rows(&["v", "_file"]), ["1 t/A.json.csv", "3 t/a.json.csv"]);
}

fn a_record_replaces_all_rows_of_its_key(site: &Site) {
    site.configure(&LINES, KEY);
    site.upload_and_load(
        "a.json",
        1,
        r#"[{"id":1,"lines":["a","b"]}, {"id":2,"lines":["c"]}, {"id":3,"lines":["d"]}]"#,
    );
    site.upload_and_load("b.json", 2, r#"[{"id":1,"lines":["b"]}, {"id":2,"lines":[]}, {"id":4,"lines":["e","e"]}]"#);
    assert_eq!(site.db.rows(&["id", "sku"]), ["1 b", "2 ∅", "3 d", "4 e", "4 e"]);
    assert_eq!(site.db.columns("t"), ["id", "sku"]);
}

fn a_record_that_occurs_twice_loads_once(site: &Site) {
    site.configure(&LINES, KEY);
    site.upload_and_load("a.json", 1, r#"[{"id":1,"lines":["a","b"]}, {"id":1,"lines":["a","b"]}]"#);
    assert_eq!(site.db.rows(&["id", "sku"]), ["1 a", "1 b"]);
    site.upload_and_load(
        "b.json",
        2,
        r#"[{"id":1,"lines":["c"]}, {"id":2,"lines":["x"]}, {"id":1,"lines":["d","e"]}]"#,
    );
    assert_eq!(site.db.rows(&["id", "sku"]), ["1 d", "1 e", "2 x"]);
}

fn a_repeat_far_into_the_first_file_is_no_conflict(site: &Site) {
    site.configure(&["id", "v", "filler"], KEY);
    site.upload("a.json", 1, numbered(0..17_000, "old") + &numbered(7..8, "new") + &numbered(17_000..30_000, "old"));
    for constraint in ["", "PRIMARY KEY"] {
        site.db.query(&format!("CREATE TABLE t (id int {constraint}, v varchar(3), filler varchar(200))"));
        site.load();
        assert_eq!(site.db.count("t"), 30_000);
        assert_eq!(site.db.query("SELECT v FROM t WHERE id = 7"), [[Some("new".to_owned())]]);
        site.db.query("DROP TABLE t");
    }
}

fn the_keys_of_a_large_first_file_are_as_old_as_it_is(site: &Site) {
    site.configure(&["id", "v", "filler"], KEY);
    site.write_upload("older.json", 1, numbered(5999..6001, "older"));
    site.write_upload("large.json", 2, numbered(0..6000, "large"));
    site.write_upload("newer.json", 3, numbered(0..1, "newer"));
    site.ingest();
    site.load_only(&["large.json"]);
    assert_eq!(site.db.count("_silversmith_keys"), 0);
    assert_eq!(site.load()["outdated"], 1);
    let others = site.db.query("SELECT id, v FROM t WHERE v <> 'large' ORDER BY id").concat();
    assert_eq!(others.into_iter().flatten().collect::<Vec<_>>(), ["0", "newer", "6000", "older"]);
}

fn a_null_key_rejects_the_file(site: &Site) {
    site.db.query("CREATE TABLE t (id varchar(9))");
    site.configure(&["id"], KEY);
    site.upload("a.json", 1, r#"[{"id": ""}, {"id": null}]"#);
    site.assert_rejected(&["row 2, column \"id\"", "key is null"]);
    assert_eq!(site.db.count("t"), 0);
}

fn keys_differ_by_case_accent_and_final_space(site: &Site) {
    site.configure(&["id", "v"], KEY);
    let records =
        |ids: &[&str], v: u8| json!(ids.iter().map(|id| json!({"id": id, "v": v})).collect::<Vec<_>>()).to_string();
    // First in a table that a load creates, then in one with the server's default collation.
    for create in [None, Some(site.db.pick("varchar(9)", "varchar(9)", "nvarchar(9)"))] {
        if let Some(text) = create {
            site.db.query("DROP TABLE t");
            site.db.query(&format!("CREATE TABLE t (id {text}, v {text})"));
            site.clear_files();
        }
        site.upload_and_load("a.json", 1, records(&["aB", "Ab", "a", "á"], 1));
        site.upload_and_load("b.json", 2, records(&["Ab", "AB", "a ", "á"], 2));
        assert_eq!(site.db.rows(&["id", "v"]), ["AB 2", "Ab 2", "a 1", "a  2", "aB 1", "á 2"]);
    }
}

fn a_unique_index_that_ignores_case_never_merges_two_keys(site: &Site) {
    site.db.query("CREATE TABLE t (id varchar(9) PRIMARY KEY, v int)");
    if site.db.pick(true, false, false) {
        site.db.query("CREATE UNIQUE INDEX folded ON t (lower(id))");
    }
    site.configure(&["id", "v"], KEY);
    site.upload_and_load("a.json", 1, r#"{"id": "aB", "v": 1}"#);
    site.upload("b.json", 2, r#"{"id": "Ab", "v": 2}"#);
    site.assert_rejected(&[if site.db.is_sqlite() { "UNIQUE" } else { "uplicate" }]);
    assert_eq!(site.db.rows(&["id", "v"]), ["aB 1"]);
}

fn one_number_spelled_two_ways_is_one_key(site: &Site) {
    site.configure(&["a", "b", "c", "v"], r#"key = ["a", "b", "c"], types = { a = "decimal(5,2)" }"#);
    let records = r#"{"a": 1.5, "b": "x", "c": "yz", "v": 1} {"a": 1.50, "b": "x", "c": "yz", "v": 2}
                     {"a": 15e-1, "b": "xy", "c": "z", "v": 3}"#;
    site.upload_and_load("a.json", 1, records);
    let stored = if site.db.is_sqlite() { ["1.5 2", "1.5 3"] } else { ["1.50 2", "1.50 3"] };
    assert_eq!(site.db.rows(&["a", "v"]), stored);
}

fn upload_time_then_key_decide_without_a_version(site: &Site) {
    site.configure(&["id", "v"], KEY);
    let records =
        |ids: &[u8], v: &str| json!(ids.iter().map(|id| json!({"id": id, "v": v})).collect::<Vec<_>>()).to_string();
    let uploads: [(_, _, &[u8], _); 6] = [
        ("m.json", 20, &[1, 2, 3], "first"),
        ("z.json", 10, &[1, 4], "older"),
        ("a.json", 20, &[2, 4], "earlier key"),
        ("n.json", 20, &[3], "later key"),
        ("Z.json", 20, &[3], "earlier key, by its code"),
        ("y.json", 15, &[3, 4], "late"),
    ];
    uploads.iter().for_each(|(key, second, ids, v)| site.write_upload(key, *second, records(ids, v)));
    site.ingest();
    let outdated = uploads.map(|(key, ..)| site.load_only(&[key])["outdated"].clone());
    assert_eq!(outdated, [0, 1, 1, 0, 1, 2]);
    let expected = ["1 first", "2 first", "3 later key", "4 earlier key"];
    assert_eq!(site.db.rows(&["id", "v"]), expected);

    // Writing the CSVs again makes none of them newer.
    site.configure(&["id", "v", "again=$.id"], KEY);
    site.run(&["replay", "--from", "silver"], 0);
    site.load();
    assert_eq!(site.db.rows(&["again", "v"]), expected);
}

fn the_version_goes_before_upload_time(site: &Site) {
    site.configure(&["id", "n", "v"], r#"key = ["id"], version = "n", types = { n = "timestamp" }"#);
    let first = r#"{"id": 1, "n": "2024-01-01T10:00:00Z", "v": "kept"} {"id": 2, "n": "2024-01-01T10:00:00Z", "v": "old"}
                   {"id": 3, "n": "2024-01-01T10:00:00Z", "v": "kept"} {"id": 4, "v": "old"}"#;
    let second = r#"{"id": 1, "n": "2024-01-01T11:00:00+02:00", "v": "old"} {"id": 3, "v": "old"}
                    {"id": 2, "n": "2024-01-01T09:30:00-01:00", "v": "new"} {"id": 2, "n": "2024-01-01T10:10:00Z", "v": "old"}
                    {"id": 4, "n": "2020-01-01T00:00:00Z", "v": "new"} {"id": 4, "v": "old"}"#;
    site.upload_and_load("a.json", 1, first);
    site.upload_and_load("b.json", 2, second);
    assert_eq!(site.db.rows(&["id", "v"]), ["1 kept", "2 new", "3 kept", "4 new"]);
}

fn a_version_in_text_is_refused(site: &Site) {
    site.configure(&["id", "n"], r#"key = ["id"], version = "n""#);
    site.upload("a.json", 1, r#"{"id": 1, "n": 10}"#);
    site.assert_fails(&["version column \"n\"", "types"]);
    assert!(site.db.columns("t").is_empty());
}

fn an_existing_table_needs_no_more_columns(site: &Site) {
    site.db.query("CREATE TABLE t (v varchar(9), id int, n int)");
    site.db.query("INSERT INTO t VALUES ('theirs', 1, 10), ('theirs', 2, 10), ('theirs', 2, 10), ('theirs', 3, 10)");
    site.configure(&["ID=$.id", "n", "v"], r#"key = ["ID"], version = "n""#);
    site.upload_and_load("a.json", 1, r#"{"id": 1, "n": 9, "v": "ours"} {"id": 2, "n": 10, "v": "ours"}"#);
    assert_eq!(site.db.rows(&["id", "v"]), ["1 theirs", "2 ours", "3 theirs"]);
    assert_eq!(site.db.columns("t"), ["v", "id", "n"]);
}

fn rows_that_others_refer_to_are_updated_in_place(site: &Site) {
    site.db.query("CREATE TABLE t (id int PRIMARY KEY, v int, note varchar(9))");
    site.db.query("CREATE TABLE child (id int, FOREIGN KEY (id) REFERENCES t (id) ON DELETE CASCADE)");
    site.db.query("INSERT INTO t VALUES (1, 0, 'mine'), (2, 5, 'mine')");
    site.db.query("INSERT INTO child VALUES (1)");
    site.configure(&["id", "v"], KEY);
    site.upload_and_load("a.json", 1, r#"{"id": 1, "v": 7} {"id": 2, "v": 5} {"id": 3, "v": 8} {"id": 1}"#);
    assert_eq!(site.db.rows(&["id", "v", "note"]), ["1 ∅ mine", "2 5 mine", "3 8 ∅"]);

    // Rows from an array can only be deleted and inserted.
    site.configure(&["id", "v=$.v[*]"], KEY);
    site.clear_files();
    site.db.query("UPDATE t SET note = NULL");
    site.upload("b.json", 2, r#"{"id": 1, "v": [1]}"#);
    site.assert_fails(&["ON DELETE"]);
    assert_eq!(site.db.count("child"), 1);
}

fn a_changed_key_is_refused(site: &Site) {
    site.configure(&["id"], KEY);
    site.upload_and_load("a.json", 1, r#"{"id": 1}"#);
    site.configure(&["id"], "");
    site.run(&["replay", "--from", "silver"], 0);
    site.assert_fails(&["key = [\"id\"]"]);
    site.db.query("DELETE FROM t");
    site.load();
    assert_eq!(site.db.rows(&["id"]), ["1"]);
}

fn any_order_of_arrival_gives_the_newest_records(site: &Site) {
    let mut random = fastrand::Rng::with_seed(5);
    site.configure(&["id", "n", "sku=$.lines[*]"], VERSIONED);
    let (mut newest, mut steps) = (BTreeMap::new(), Vec::new());
    for file in 0..12 {
        let (key, second) = (format!("{}{file}.json", random.lowercase()), random.u64(..4));
        let mut records = String::new();
        for place in 0..8 {
            let (id, version) = (random.u8(..20), random.choice([None, Some(9), Some(10)]).unwrap());
            let lines: Vec<_> = (0..random.u8(1..4)).map(|line| format!("{file}-{place}-{line}")).collect();
            records += &format!("{}\n", json!({"id": id, "n": version, "lines": lines}));
            let rank = ((version, second, key.clone(), place), lines);
            let held = newest.entry(id).or_insert_with(|| rank.clone());
            *held = rank.max(held.clone());
        }
        site.write_upload(&key, second, records);
        let mut expected: Vec<_> =
            newest.iter().flat_map(|(id, (_, lines))| lines.iter().map(move |line| format!("{id} {line}"))).collect();
        expected.sort();
        steps.push((key, expected));
    }
    site.ingest();
    for mut steps in [&steps[..1], &steps[1..2], &steps[2..6], &steps[6..7], &steps[7..]].map(<[_]>::to_vec) {
        site.load_only(&steps.iter().map(|(key, _)| key.as_str()).collect::<Vec<_>>());
        let (key, expected) = steps.pop().unwrap();
        assert_eq!(site.db.rows(&["id", "sku"]), expected, "after {key}");
    }
}
